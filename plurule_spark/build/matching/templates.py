"""A reply's template: what is left without markup, links, names, small print and the offender's own words.

Notices that differ only in those are one template, which is embedded, verified and reviewed once.
"""

import html
import re
from collections.abc import Iterable
from functools import lru_cache

from plurule_spark.build.matching.words import WORD, words
from plurule_spark.sources.reddit.text import strip_markup

SOMEONE = "u/…"
MENTION = re.compile(r"(?<![\w/])/?u/[\w-]+|(?<!\w)@[\w-]{3,}", re.IGNORECASE | re.ASCII)
BARE_LINK = re.compile(r"(?<!\S)\(?(?:www\.|(?:\w+\.)?(?:reddit\.com|redd\.it)/|/?r/\w+/)\S+")
ESCAPE = re.compile(r"\\([^\w\s]|_)")
LINE_MARKS = re.compile(r"(?:[>\s]|[*+-]\s)*")
IN_QUOTATION_MARKS = re.compile(r"""["“„«「『`][^"“”„«»「」『』`]*["”“»」』`]|(?<!\w)['‘][^'‘’]*['’](?!\w)""")
SMALL_PRINT = "^"  # Markdown's superscript, in which footers remind everyone of other rules
WORDS_PAST_CHANCE = 4  # a reply does not repeat a whole comment of this length by accident


def template(body: str, offence: str, names: Iterable[str]) -> str:
    """The template of a reply to the comment `offence`. `names` are the accounts that it may name without u/."""
    body = unescape(body)
    for name in names:
        if name in body:
            body = re.sub(rf"(?<![A-Za-z0-9_-]){re.escape(name)}(?![A-Za-z0-9_-])", "u/name", body)
    offence_lines = [text for _, text in map(plain_line, unescape(offence).splitlines()) if text]
    said = spaced_words(" ".join(offence_lines))
    kept: list[str] = []
    for is_block_quote, text in map(plain_line, body.splitlines()):
        if text.startswith(SMALL_PRINT) and kept:
            continue
        if text in offence_lines or (is_block_quote and is_part_of(text, said)):
            continue
        text = without_inline_quotes(text, offence_lines, said)
        if WORD.search(text):
            kept.append(f"> {text}" if is_block_quote else text)
    return "\n".join(kept)


def unescape(text: str) -> str:
    text = html.unescape(text)
    return ESCAPE.sub(r"\1", text) if "\\" in text else text


@lru_cache(maxsize=10_000)  # most lines are those of a stock notice
def plain_line(line: str) -> tuple[bool, str]:
    """Whether the line is a block quote, and its text without markup, links and mentions."""
    marks = LINE_MARKS.match(line)
    assert marks
    text = strip_markup(line[marks.end() :])
    if "/" in text or "@" in text or "www." in text:
        text = MENTION.sub(SOMEONE, BARE_LINK.sub("", text).replace("u/u/", "u/"))
    return ">" in marks[0], " ".join(text.replace("*", "").split())


@lru_cache(maxsize=10_000)
def spaced_words(text: str) -> str:
    """The text's words, with a space before each, so that `in` finds whole words."""
    return f" {' '.join(words(text))}"


def is_part_of(quote: str, said: str) -> bool:
    """Whether each stretch of the quote, between its ellipses, is in `said`. A tool may cut the last word short."""
    return all(spaced_words(stretch) in said for stretch in re.split(r"\.\.\.|…", quote))


def without_inline_quotes(text: str, offence_lines: list[str], said: str) -> str:
    for line in offence_lines:
        if line in text and (len(words(line)) >= WORDS_PAST_CHANCE or text.endswith(f": {line}")):
            text = text.replace(line, "")
    # A tool may put the comment on one line, after a colon, and cut it short.
    is_cut = text.endswith(("...", "…")) and not text.endswith(SOMEONE)
    for start in re.finditer(r"^|[:：]", text):
        rest = text[start.end() :]
        if spaced_words(rest) == said or (is_cut and is_part_of(rest, said)):
            text = text[: start.end()]
            break
    text = IN_QUOTATION_MARKS.sub(lambda quote: "" if is_part_of(quote[0], said) else quote[0], text)
    return " ".join(text.split()).replace(" .", ".")
