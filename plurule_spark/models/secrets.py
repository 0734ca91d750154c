"""Keeping keys and passwords out of what is stored or shown."""

import re
from typing import Any
from urllib.parse import urlsplit

SECRET_ARGUMENT = re.compile(
    r"(?:.*_)?(?:key|key_id|secret|password|credentials)|(?:(?:.*_)?(?:hf|hub|api|auth|access|session)_)?token", re.I
)


def without_secrets(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments, less any at any depth whose name suggests a secret."""
    return {
        name: without_secrets(value) if isinstance(value, dict) else value
        for name, value in arguments.items()
        if not SECRET_ARGUMENT.fullmatch(str(name))
    }


def origin(address: str) -> str:
    """The scheme and host of an address. Its password, path and query can each hold a key."""
    url = urlsplit(address)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
