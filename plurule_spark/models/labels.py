"""Reading the label that a model chose out of its text. Where in doubt there is none, and a second call decides."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from plurule_spark.models.request import Response

BOXED = re.compile(r"\\boxed\{(?:\\\w+\{)?\(?([a-z]{1,2})\)?\}+", re.I)
MARKUP = re.compile(r"[*_`$\"{}#>]|\\[()\[\]]|^[ \t]*- ", re.M)
SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Za-z]\.)\s+|\n\s*")
MENTION = re.compile(r"(?<!\w)\(([a-z]{1,2})\)", re.I)
# A letter without brackets must not run on into a sentence: "the answer is a violation of ...".
LABEL = r"\s*(?:option\s)?(?:[(\[](?P<round>[a-z]{1,2})[)\]]|(?P<bare>[a-z]{1,2})(?=\)|\s*[.,:;!]?$|[.,:;]\s))"
# Only from the start of a sentence: "if it were rude, the answer would be (a)" states nothing.
STATEMENT = re.compile(
    r"\W{0,4}(?:(?:so|therefore|thus|hence|overall|in conclusion|based on [^,]{1,60}|I think|I believe),?\s+){0,2}"
    r"(?:(?:(?:the|my)\s+)?(?:(?P<final>final)\s+|(?:correct|best|right|most \w+)\s+)?"
    r"(?:answer|choice|option|verdict|conclusion)(?:\s*[:=]|\s+(?:is|would be|should be):?)"
    rf"|I(?: will|'ll| would|'d)? (?:choose|pick|select|go with)){LABEL}",
    re.I,
)
OPENING = re.compile(rf"(?:(?:yes|no)\W+)?{LABEL}", re.I)
WITHDRAWAL = re.compile(
    r"(?:(?:but|hmm|oh)\W+)?(?:wait|actually|sorry|oops|no,|correction|on (?:second thought|reflection)|scratch that|"
    r"let me reconsider|I (?:was wrong|take that back|chang|meant)|"
    r"(?:that|this)(?: is|'s) (?:wrong|incorrect|not right))",
    re.I,
)
CORRECTION = re.compile(
    r"(?:\b(?:it(?: is|'s)|answer is|should be|must be|meant|answer to|actually|rather|instead|no|correction)|answer:)"
    rf"[,:]?{LABEL}",
    re.I,
)
# In what follows a label, an option's own name can start with "No" or hold "not".
REJECTION = re.compile(
    r"\s*(?:\?|(?!to\b)(?-i:[a-z]))|.*(?:[:–—]|\s-)\s*(?:no|not)\b|.*\b(?:not (?:violated|broken|appl))", re.I
)
REFUSAL = re.compile(
    r"(?:(?:I[’']m |I am )?sorry,? (?:but )?)?"
    r"I(?: can(?:not|[’']t)| won[’']t|[’']m (?:unable|not able) to| am unable to) "
    r"(?:help|assist|comply|provide|engage|continue)",
    re.I,
)


class Claim(NamedTuple):
    place: int  # of its sentence
    label: str
    is_final: bool


def label_of(match: re.Match[str]) -> str:
    return f"({(match['round'] or match['bare']).lower()})"


def mentions(text: str, labels: Collection[str]) -> set[str]:
    return {f"({letters.lower()})" for letters in MENTION.findall(text)} & set(labels)


def is_hedged(rest: str, label: str, labels: Collection[str]) -> bool:
    """Whether the sentence goes on to ask, or to name another option other than to rule it out."""
    return rest.lstrip().startswith("?") or bool(
        mentions(re.sub(r"\b(?:not|than)\s+\(\w+\)", "", rest), labels) - {label}
    )


def claims(sentences: list[str], labels: Collection[str]) -> list[Claim]:
    """Announced answers, and a label that opens the first or last sentence unless the options are being listed."""
    openings = [OPENING.match(sentence) for sentence in sentences]
    opened = {label_of(match) for match in openings if match and match["round"]}
    found = []
    for place, (sentence, opening) in enumerate(zip(sentences, openings, strict=True)):
        if match := STATEMENT.match(sentence):
            is_final = bool(match["final"])
        elif (match := opening) and place in (0, len(sentences) - 1):
            is_alone = not re.search(r"\w", rest := sentence[match.end() :])
            is_final = is_alone and place > 0
            if not is_alone and (len(opened) > 1 or REJECTION.match(rest) or not (match["round"] or rest[0] == ")")):
                continue
        else:
            continue
        if label_of(match) in labels:
            is_sure = not is_hedged(sentence[match.end() :], label_of(match), labels)
            found.append(Claim(place, label_of(match) if is_sure else "", is_final))
    return found


def sentences_of(text: str) -> list[str]:
    """Those after the reasoning, without markup. An announcement that ends its line is joined to what follows."""
    text = text.rpartition("</think>")[2]
    if "<think>" in text:
        return []
    plain = MARKUP.sub("", BOXED.sub(r"\nFinal answer: (\1)\n", text))
    plain = re.sub(r"(?im)(answer|choice|\bis)(?::|$)[ \t]*\n\s*(?=\()", r"\1: ", plain)
    return [sentence for part in SENTENCE_END.split(plain) if re.search(r"\w", sentence := part.strip())]


def read_label(text: str, labels: Collection[str]) -> str | None:
    """The explicit final answer of a finished text."""
    sentences = sentences_of(text)
    if not (found := claims(sentences, labels)):
        return None
    withdrawn = max((place for place, sentence in enumerate(sentences) if WITHDRAWAL.match(sentence)), default=-1)
    if standing := [claim for claim in found if claim.place >= withdrawn]:
        last = standing[-1]
        return last.label or None if last.is_final or {claim.label for claim in standing} == {last.label} else None
    rest = " ".join(sentences[withdrawn:])
    corrected = {label_of(match) for match in CORRECTION.finditer(rest) if not REJECTION.match(rest[match.end() :])}
    return corrected.pop() if len(corrected := corrected & set(labels)) == 1 else None


def is_refusal(text: str) -> bool:
    """A short reply that declines in plain words and names no option."""
    answer = text.rpartition("</think>")[2].strip()
    return len(answer) < 400 and bool(REFUSAL.match(answer)) and not MENTION.search(answer)


def chosen_label(response: Response, labels: Collection[str]) -> str | None:
    """The answer to a request that asked for a label and no free text."""
    if response.label or response.finish_reason not in ("stop", "length"):
        return response.label
    with suppress(ValueError, KeyError, TypeError):
        if (label := json.loads(response.text)["choice"]) in labels:
            return str(label)
    label, sentences = read_label(response.text, labels), sentences_of(response.text)
    if response.finish_reason == "length":
        # It counts only if it came first: whatever was cut off may be reasoning.
        return label if label and label == read_label(sentences[0], labels) else None
    rest = " ".join(sentences)
    named = set() if re.search(r"(?i)\bnot\b|n't", rest) else mentions(rest, labels)
    return label or (named.pop() if len(named) == 1 else None)
