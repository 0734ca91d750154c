"""From the fields of a server's reply to a `Response` that fits its table, whatever the server put in them."""

from typing import Any

import msgspec

from plurule_spark.schema.responses import Response


def text_of(content: object) -> str:
    """A string, or the text among a list of parts. Half a surrogate pair becomes a question mark."""
    match content:
        case str():
            return content.encode(errors="replace").decode()
        case list():
            return "".join(map(text_of, content))
        case {"type": "text" | "output_text", "text": text} | {"type": "refusal", "refusal": text}:
            return text_of(text)
    return ""


def token_count(value: object) -> int:
    """The server's count, or zero if it gave no usable one."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**31 else 0


def response_from(**fields: Any) -> Response:
    """Make a response. Only a bad value in a field that no server fills in raises msgspec.ValidationError."""
    fields["text"] = text_of(fields.get("text"))
    for name in ("reasoning", "revision"):
        fields[name] = text_of(fields.get(name)) or None
    for name in ("prompt_tokens", "completion_tokens"):
        fields[name] = token_count(fields.get(name))
    if not all(isinstance(chance, float) and 0 <= chance <= 1 for chance in fields.get("probabilities") or []):
        fields["probabilities"] = None
    return msgspec.convert(fields, Response)
