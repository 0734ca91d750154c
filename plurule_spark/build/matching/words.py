"""Splitting text into words and sentences, in any script."""

import re
import unicodedata

# Chinese, Japanese and Thai put no space between words, so each of their characters counts as one.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
CLAUSE_END = re.compile(r"""[\n.,;:!?()\[\]|"“”«»–—。、：「」]|\s-\s""")
SENTENCE_END = re.compile(r"(?<=[.!?:؟।])\s+|(?<=[。！？：])|\n")


def words(text: str) -> list[str]:
    """The text's words, without case or punctuation."""
    return WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in SENTENCE_END.split(text) if WORD.search(sentence)]
