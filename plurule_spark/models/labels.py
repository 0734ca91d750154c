"""Reading the label that a model chose out of its text. Where in doubt there is none."""

import json
import re
from collections.abc import Collection
from contextlib import suppress

from plurule_spark.models.request import Response

DECOR = r"[\s*_`$\"'{}\[\]]{0,12}"
LATEX = r"(?:\\[(\[]\s*)?(?:\\(?:boxed|text|textbf|mathrm|mathbf)\{){0,2}"
# A letter without brackets must not run on into a sentence: "the answer is a violation of ...".
LABEL = r"(?:\((?P<round>[a-z]{1,2})\)|(?P<bare>[a-z]{1,2})(?=[*_`$\"}\])]|[.,:;!]?[ \t]*$|[.,:;!]\s))"
ANNOUNCEMENT = (
    r"\b(?<!wrong )(?<!incorrect )(?<!tempting )"
    r"(?:(?:answer|choice|option|verdict|conclusion|label|correction)[*_\"]{0,3}"
    r"(?:\s*[:=]|\s+(?:is|would be|should be):?)"
    r"|I(?: will|'ll| would|'d)? (?:choose|pick|select|go with)|(?:change|changing) my answer to)"
)
STATED = re.compile(
    rf"{ANNOUNCEMENT}{DECOR}(?:option\s)?{LATEX}{DECOR}{LABEL}|\\boxed\{{{LATEX}\(?(?P<boxed>[a-z]{{1,2}})\)?\}}",
    re.I | re.M,
)
LINE_START = re.compile(rf"^[ \t>#*_`$-]{{0,12}}{LABEL}(?P<rest>.*)", re.I | re.M)
EMPHASISED = re.compile(r"\*\*\((?P<round>[a-z]{1,2})\)[^*\n]{0,200}\*\*|\$\(?(?P<bare>[a-z]{1,2})\)?\$")
MENTION = re.compile(r"(?<!\w)\((?P<round>[a-z]{1,2})\)", re.I)
HEDGE = re.compile(r"[\s*_,]{0,6}(?:or|and|/)\s*\**\([a-z]{1,2}\)|\**\s*\?", re.I)
DOUBT = re.compile(
    r"\b(?:wait|actually|on (?:second thoughts?|reflection)|scratch that|reconsider\w*|I was wrong|"
    r"(?:that|this)(?: is|'s) (?:wrong|incorrect|not right)|take that back)\b",
    re.I,
)
SETTLES = re.compile(
    r"(?:\b(?:it(?: is|'s)|should be|must be|make (?:it|that)|actually|rather|instead|no)|:)"
    r"[\s,*]{0,6}\((?P<round>[a-z]{1,2})\)"
    r"(?!\s+(?:is|was) (?:not|wrong))",
    re.I,
)


def found(pattern: re.Pattern[str], text: str, labels: Collection[str]) -> list[tuple[str, re.Match[str]]]:
    named = ((match, match.groupdict()) for match in pattern.finditer(text))
    pairs = ((f"({(g.get('round') or g.get('bare') or g['boxed']).lower()})", match) for match, g in named)
    return [(label, match) for label, match in pairs if label in labels]


def standing_alone(text: str, labels: Collection[str]) -> list[tuple[str, re.Match[str]]]:
    """A label that starts a line or is set in bold, unless the text is going through the options."""
    starts = [
        (label, match)
        for label, match in found(LINE_START, text, labels)
        if not re.match(r"[*_\s]*[a-z]", match["rest"])
        and (match["round"] or not re.search(r"\w", match["rest"]) or match["rest"][0] in ").")
    ]
    marked = starts + found(EMPHASISED, text, labels)
    if len({label for label, _ in marked}) == 1:
        return marked[:1]
    last_line = text.rstrip().rfind("\n") + 1
    return [pair for pair in starts if pair[1].start() == last_line and not re.search(r"\w", pair[1]["rest"])]


def read_label(text: str, labels: Collection[str], is_only_a_label: bool = False) -> str | None:
    """The explicit final answer. In a reply that was asked to be only a label, a lone mention will do."""
    text = text.rpartition("</think>")[2]
    if "<think>" in text:
        return None
    answers = found(STATED, text, labels) or standing_alone(text, labels)
    if not answers:
        mentioned = {label for label, _ in found(MENTION, text, labels)}
        return mentioned.pop() if is_only_a_label and len(mentioned) == 1 else None
    label, match = answers[-1]
    after = text[match.start("rest") if "rest" in match.groupdict() else match.end() :]
    if HEDGE.match(after):
        return None
    if doubt := DOUBT.search(after):
        if settled := found(SETTLES, after[doubt.start() :], labels):
            return settled[-1][0]
        # "It does not actually insult anyone" withdraws nothing.
        if doubt[0].lower() not in ("actually", "wait") or doubt[0][0].isupper():
            return None
    return label


def chosen_label(response: Response, labels: Collection[str]) -> str | None:
    """The answer to a request that asked for a label and no free text."""
    if response.label or response.finish_reason not in ("stop", "length"):
        return response.label
    with suppress(ValueError, KeyError, TypeError):
        if (label := json.loads(response.text)["choice"]) in labels:
            return str(label)
    return read_label(response.text, labels, is_only_a_label=response.finish_reason == "stop")
