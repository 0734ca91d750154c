"""The user's decisions in a sheet from `review`, which a build takes as `match.corrections`.

A row is a correction when its `rule` differs from its `found_rule`, or when it is `confirmed`.
"""

import difflib
import re
import unicodedata
from typing import Any

import msgspec

from plurule_spark.errors import UserError
from plurule_spark.schema.build import Correction
from plurule_spark.schema.reddit import Rule
from plurule_spark.sources.reddit.text import subreddit_name
from plurule_spark.storage.flat_files import Row, read_rows
from plurule_spark.storage.workspace import Workspace

NEEDED_COLUMNS = ("subreddit", "rule", "confirmed", "found_rule", "template_id")
REJECTED = "none"
YES, NO = ("yes", "y", "x", "true", "1"), ("", "no", "n", "false", "0")
SPECIAL_WORDS = ("", REJECTED, "true", "false", "na", "n/a", "nan", "null")  # to us, a spreadsheet or pandas
TEMPLATE_ID = re.compile(r"t[0-9a-f]{15}")
QUOTED = re.compile(r'["“„](.*)["”“]', re.DOTALL)
# A spreadsheet curls the quotes that are typed into it.
PLAIN_QUOTES = str.maketrans("\u2018\u2019“”„", '\'\'"""')


def folded(name: str) -> str:
    """A rule's name without what differs between typists: letter case, spacing and the shape of quotes."""
    return "".join(unicodedata.normalize("NFKC", name).translate(PLAIN_QUOTES).casefold().split())


def rule_cell(name: str | None) -> str:
    """A rule's name as the sheet has it: in quotes where it could be taken for something else."""
    if name is None:
        return REJECTED
    may_be_number_or_date = re.search(r"\d", name) and len(re.findall(r"[^\W\d_]+", name)) <= 2
    is_special = folded(name) in SPECIAL_WORDS or name.startswith(("'", "#"))
    if may_be_number_or_date or is_special or QUOTED.fullmatch(name):
        return f'"{name}"'
    return name


def rule_in(cell: str) -> str | None:
    """The name in a cell of the column `rule`, or None for a rejection."""
    if folded(cell) in ("", REJECTED):
        return None
    quoted = QUOTED.fullmatch(cell)
    return " ".join((quoted[1] if quoted else cell).split())


def is_decided(row: Row) -> bool:
    confirmed = row.text("confirmed")
    if confirmed.lower() not in YES + NO:
        raise UserError(f"{row.place}: confirmed is {confirmed!r}. Write yes, or leave it empty.")
    return confirmed.lower() in YES or folded(row.text("rule")) != folded(row.text("found_rule"))


def correction_in(row: Row) -> Correction:
    subreddit, template = subreddit_name(row.text("subreddit")), row.text("template_id").lower()
    if not subreddit or not TEMPLATE_ID.fullmatch(template):
        raise UserError(
            f"{row.place} has a rule, but not the subreddit and template_id that plurule review wrote. "
            "Restore those two cells, or delete the row."
        )
    return Correction(subreddit, template, rule_in(row.text("rule")))


def decision(correction: Correction) -> tuple[str, str, str | None]:
    """What is equal in two corrections that differ only in how the rule is spelt."""
    return correction.subreddit, correction.template_id, None if correction.rule is None else folded(correction.rule)


def corrections_in(rows: list[Row]) -> list[Correction]:
    """The corrections in a sheet's rows, by subreddit and template."""
    decided = [(correction_in(row), row.place) for row in rows if is_decided(row)]
    found: dict[tuple[str, str], tuple[Correction, str]] = {}
    for correction, place in sorted(decided, key=lambda pair: pair[0].rule or ""):
        first, first_place = found.setdefault((correction.subreddit, correction.template_id), (correction, place))
        if decision(first) != decision(correction):
            raise UserError(
                f"{first_place} and {place.rpartition(', ')[2]} give the same reply in r/{first.subreddit} two rules: "
                f"{first.rule or REJECTED!r} and {correction.rule or REJECTED!r}. Delete one of the rows."
            )
    return [found[key][0] for key in sorted(found)]


def read_corrections(uri: str) -> list[Correction]:
    """The rows of a sheet that the user decided, by subreddit and template."""
    return corrections_in(read_rows(uri, NEEDED_COLUMNS))


def corrections_fingerprint(uri: str | None) -> dict[str, Any]:
    """The sheet as an external input of `matches`. The manifest keeps it, and `applied_corrections` reads it there."""
    corrections = read_corrections(uri) if uri else []
    return {"corrections": msgspec.to_builtins(corrections) or None}


def applied_corrections(workspace: Workspace) -> list[Correction]:
    """The corrections that `matches` was built with, whatever has become of their sheet since."""
    return msgspec.convert(workspace.require("matches").fingerprint.get("corrections") or [], list[Correction])


def resolve_rule(correction: Correction, rules: list[Rule], uri: str) -> int | None:
    """The `rule_index` of the rule that a correction names, or None for a rejection. `uri` is its sheet."""
    name = correction.rule
    if name is None:
        return None
    fitting = [rule for rule in rules if rule.short_name_clean == name]
    if not fitting:
        spellings = {folded(name), folded(f'"{name}"')}
        fitting = [rule for rule in rules if spellings & {folded(rule.short_name_clean), folded(rule.short_name)}]
    if len(fitting) == 1:
        return fitting[0].rule_index
    problem = f"{uri}, template {correction.template_id}: r/{correction.subreddit} has"
    if fitting:
        listed = " and ".join(f"{rule.short_name_clean!r} (rule {rule.rule_index})" for rule in fitting)
        raise UserError(
            f"{problem} several rules named {name!r}: {listed}. Copy one name exactly. "
            "If they are equal, rename one in the rules file."
        )
    names = {folded(rule.short_name_clean): rule.short_name_clean for rule in rules}
    nearest = [repr(names[close]) for close in difflib.get_close_matches(folded(name), names, cutoff=0)]
    raise UserError(
        f"{problem} no rule named {name!r}. The nearest: {', '.join(nearest)}. "
        f"Write a rule's name in the column rule, or {REJECTED} to reject the reply."
    )
