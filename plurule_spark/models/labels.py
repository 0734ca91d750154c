"""Reading the label that a model chose out of its text. Where in doubt there is none."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress

from plurule_spark.schema.responses import Response

# Raise it when a text can be read differently, so that older runs ask to be scored again.
READER_VERSION = 2
# A "* " that opens a line is a bullet, and stays.
EMPHASIS = re.compile(r"(?!^\* )[*_`]|^#+ ")
ANSWER = re.compile(
    r"(?P<announcement>(?:(?:so|thus|therefore),? )?(?:the |my )?(?:final |correct |best )?"
    r"(?:answer|choice)(?: ?:| is:?) ?)?"
    r"(?P<label>\([a-z]+\))(?: ?[:–—-])? ?(?P<name>.*)"
)
REFUSAL = re.compile(
    r"(?:(?:i[’']m |i am )?sorry,? (?:but )?)?i(?: can(?:not|[’']t)| won[’']t|(?:[’']m| am) unable to) "
    r"(?:help|assist|comply|continue)(?: with (?:that|this)(?: request)?)?"
)


def after_reasoning(text: str) -> str:
    """The text after a <think> block. It is empty if the block was never closed."""
    answer = text.rpartition("</think>")[2]
    return "" if "<think>" in answer else answer.strip()


def normalized(line: str) -> str:
    """The line in lower case, without emphasis or a final full stop."""
    return " ".join(EMPHASIS.sub("", line.strip()).lower().split()).rstrip(".")


def read_label(text: str, options: Collection[str]) -> str | None:
    """The label that is the last line of a finished text, alone or announced as the answer.

    Where `options` maps each label to its name, that name may follow the label.
    """
    *_, above, last = ["", "", *after_reasoning(text).splitlines()]
    found = ANSWER.fullmatch(normalized(last))
    if not found or found["label"] not in options:
        return None
    if not found["announcement"] and re.match(r"\([a-z]+\)", normalized(above)):
        return None  # the end of a list of options
    name = options[found["label"]] if isinstance(options, Mapping) else ""
    return found["label"] if found["name"] in ("", normalized(name)) else None


def is_refusal(text: str) -> bool:
    """Whether the whole reply is one stock sentence that declines."""
    return bool(REFUSAL.fullmatch(normalized(after_reasoning(text))))


def chosen_label(response: Response, options: Collection[str]) -> str | None:
    """The answer to a request that asked for a label and no free text."""
    if response.label or response.finish_reason != "stop":
        return response.label
    reply = after_reasoning(response.text)
    with suppress(ValueError, KeyError, TypeError):
        reply = str(json.loads(reply)["choice"])
    label = f"({normalized(reply).removesuffix(')')})"  # the whole reply may be the label's letter
    return label if label in options else read_label(reply, options)
