"""Rule numbers: finding them in a reply, and learning from a community's own replies which rule each one means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from plurule_spark.build.matching.words import CLAUSE_END

RULE_WORDS = (
    r"rules?|r[èe]gles?|reglas?|regras?|normas?|regol[ae]|regul[aăię]\w?|regu[łl]\w{1,2}|regel\w{0,2}|zasad\w{1,2}"
    r"|pravi[dl]\w{1,4}|szabály\w{0,3}|s[äa][äa]n[nt]\w{1,3}|reeg[el]\w{1,2}|taisykl\w{1,2}|kural\w{0,4}"
    r"|(?:per)?aturan|quy tắc|luật|правил\w{1,2}|κανόν\w{1,2}|כלל|חוק|(?:ال)?قاعدة|قانون|नियम"
)
UNSPACED_RULE_WORDS = "ルール|規則|规则|版规|版規|규칙|กฎข้อที่|กฎข้อ|กฎ|§"
NUMBER = r"\d{1,2}(?:\.\d{1,2}|[a-z])?(?![a-z\d%/])"
NUMBER_SIGN = r"(?:#|№|第|n[or°]\.?|n\.o?|number|n[uú]m[eé]ro|nummer|nomor|số|رقم)"
AND = r"(?:[,&+/]|and|or|et|ou|und|en|och|og|ja|y|e|i|и)"
CITATION = re.compile(
    rf"(?:\b(?:{RULE_WORDS})|{UNSPACED_RULE_WORDS})[ (]{{0,2}}(?:{NUMBER_SIGN} ?)?"
    rf"(?P<after>\d{{1,2}}/{NUMBER}|{NUMBER}(?:(?: ?{AND} ?#?|[-–]){NUMBER}(?! ?(?:days?|weeks?)))*)"
    r"|(?-i:\bR)(?P<short>\d{1,2}[a-z]?)(?=[:,)]|\.(?!\d)| ?[-–—] | *$)"
    rf"|\b(?P<before>\d{{1,2}})(?:st|nd|rd|th|e|ème|a|\.) (?:{RULE_WORDS})\b"
    rf"|\b(?:{RULE_WORDS}) (?P<roman>(?-i:[IVX]{{1,4}}))(?= ?[-–—:.,]| *$)",
    re.IGNORECASE | re.MULTILINE,
)
SITE_RULES = re.compile(r"\b(?:reddit|site-?wide|content policy)\b", re.IGNORECASE)  # they have numbers of their own
ROMAN = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII", "XIII", "XIV", "XV"]
MAJORITY = 0.7  # of the votes, for a number to have a meaning
# The weight of a vote, by how the reply points to the rule. A number needs CLEAR, or QUOTED if it has a rival.
FAINT, CLEAR, QUOTED = 1, 2, 3
FULL_MONTH = 2  # votes


def cited_numbers(text: str) -> list[str]:
    """The rule numbers that a text cites, such as "3" and "4b". A number is left out when a part of it is cited."""
    text = unicodedata.normalize("NFKC", text)
    found = set()
    for citation in CITATION.finditer(text):
        before, after = CLAUSE_END.split(text[: citation.start()])[-1], CLAUSE_END.split(text[citation.end() :])[0]
        if SITE_RULES.search(before) or SITE_RULES.search(after):
            continue
        if citation["roman"] in ROMAN:
            found.add(str(ROMAN.index(citation["roman"]) + 1))
        digits = citation["after"] or citation["short"] or citation["before"] or ""
        found.update(number.lstrip("0") for number in re.findall(r"\d+(?:\.\d+|[a-z]\b)?", digits.lower()))
    wholes = {re.split(r"[.a-z]", number)[0] for number in found if not number.isdigit()}
    return sorted(found - wholes - {""})


class Vote(NamedTuple):
    """Replies of one month that cite a number, and whose other words point to a rule."""

    month: int  # counted from any fixed month
    rule_index: int
    weight: int


def meaning_in(month: int, votes: Sequence[Vote]) -> int | None:
    """The rule that a number meant in this month, or None. Rules get reordered, so nearer votes count for more."""
    totals: dict[int, float] = defaultdict(float)
    for vote in votes:
        totals[vote.rule_index] += vote.weight
    votes = [vote for vote in votes if totals[vote.rule_index] >= CLEAR]  # a lone faint vote is noise
    by_month: dict[int, float] = defaultdict(float)
    for vote in votes:
        by_month[vote.month] += vote.weight
    nearby: dict[int, float] = defaultdict(float)
    for vote in votes:
        # However busy a month was, it cannot outvote the next one.
        weight = vote.weight * min(1, FULL_MONTH / by_month[vote.month])
        nearby[vote.rule_index] += weight / (1 + abs(vote.month - month)) ** 2
    for rule_index, support in nearby.items():
        if support >= MAJORITY * sum(nearby.values()) and (len(nearby) == 1 or totals[rule_index] >= QUOTED):
            return rule_index
    return None
