"""Hashes of values, for keys and fingerprints."""

import hashlib

import msgspec


def digest(value: object) -> str:
    """The SHA-256 of a value's JSON."""
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()


def template_id(text: str) -> str:
    """A short name for a reply's template. It starts with a letter, so a spreadsheet does not take it for a number."""
    return "t" + hashlib.sha256(text.encode()).hexdigest()[:15]
