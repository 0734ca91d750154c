"""Finding the rules whose name, reason or description a reply quotes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from plurule_spark.build.matching.words import CLAUSE_END, sentences, words
from plurule_spark.schema.reddit import Rule

Phrase = tuple[str, ...]
LEADING_NUMBER = re.compile(r"^\W*(?:\w+ ?)?#?\d{1,2}[a-z]?\s*[-–—.:)|]\s*(?=\w)")
RUN = 6  # words in a row that a reply shares with a description only by quoting it
# A reply quotes a description when it has this share or this many of its words. Less may be a stock phrase.
SHARE_OF_DESCRIPTION, WORDS_OF_DESCRIPTION = 0.4, 16


class Quotes(NamedTuple):
    rules: list[int]  # their indexes
    form: str | None  # passing: a name within a sentence; set_off: more than that; whole: half the reply or more


def runs(text: Sequence[str], length: int) -> Iterator[tuple[int, Phrase]]:
    for start in range(len(text) - length + 1):
        yield start, tuple(text[start : start + length])


class QuoteFinder:
    """One community's rules, indexed by their phrases."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self.names: dict[Phrase, set[int]] = defaultdict(set)
        self.passages: dict[Phrase, set[int]] = defaultdict(set)
        self.words_needed: dict[int, float] = {}
        for rule in rules:
            for name in (rule.short_name_clean, rule.violation_reason_clean):
                if phrase := tuple(words(LEADING_NUMBER.sub("", name))):
                    self.names[phrase].add(rule.rule_index)
            description = words(rule.description_clean)
            self.words_needed[rule.rule_index] = min(WORDS_OF_DESCRIPTION, SHARE_OF_DESCRIPTION * len(description))
            passages = [phrase for _, phrase in runs(description, RUN)]
            passages += [own for own in map(tuple, map(words, sentences(rule.description_clean))) if 2 < len(own) < RUN]
            for phrase in passages:
                self.passages[phrase].add(rule.rule_index)
        self.lengths = sorted({len(phrase) for phrase in (*self.names, *self.passages)})

    def quotes(self, text: str) -> Quotes:
        reply = words(text)
        clauses = {tuple(words(clause)) for clause in CLAUSE_END.split(text)}
        named: dict[int, set[int]] = defaultdict(set)
        described: dict[int, set[int]] = defaultdict(set)
        is_set_off = False
        for length in self.lengths:
            for start, phrase in runs(reply, length):
                # A name of one word, such as Spam, turns up in any talk. It counts where it stands alone.
                if phrase in self.names and (phrase in clauses or not is_one_word(phrase)):
                    is_set_off = is_set_off or phrase in clauses
                    for rule_index in self.names[phrase]:
                        named[rule_index].update(range(start, start + length))
                # A passage that several rules have says nothing of which one is meant.
                if len(self.passages.get(phrase, ())) == 1:
                    described[min(self.passages[phrase])].update(range(start, start + length))
        places = {
            rule_index: named[rule_index] | described[rule_index]
            for rule_index, needed in self.words_needed.items()
            if named[rule_index] or len(described[rule_index]) >= max(needed, 1)
        }
        # One rule's name can lie inside the quote of another.
        quoted = [index for index, own in places.items() if not any(own < other for other in places.values())]
        if not quoted:
            return Quotes([], None)
        longest = max(map(len, places.values()))
        if longest >= len(reply) / 2:
            return Quotes(quoted, "whole")
        return Quotes(quoted, "set_off" if is_set_off or longest >= RUN else "passing")


def is_one_word(phrase: Phrase) -> bool:
    """In a script without spaces, that is up to three characters."""
    return len(phrase) == 1 or len("".join(phrase)) <= 3
