"""Hashes of values, for keys and fingerprints."""

import hashlib

import msgspec


def digest(value: object) -> str:
    """The SHA-256 of a value's JSON."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()
