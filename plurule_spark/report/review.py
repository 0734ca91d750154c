"""`review`: a sheet of the distinct replies with their rules, to edit and give back as `match.corrections`."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from plurule_spark import files
from plurule_spark.dataset.anonymous import hider
from plurule_spark.dataset.corrections import NEEDED_COLUMNS, applied_corrections, corrections_in, decision, rule_cell
from plurule_spark.dataset.display import Result, text_table
from plurule_spark.errors import UserError
from plurule_spark.report.show import CONTROL_CHARACTERS, is_current
from plurule_spark.report.templates import MATCHED, Template, TemplateName, select_templates
from plurule_spark.schema.build import Correction
from plurule_spark.storage.flat_files import column_name, encode_rows, format_of, read_rows
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS = 50_000  # Excel takes a million rows, and Google Sheets ten million cells; both are slow long before
hide_mentions = hider([])


class SheetRow(Struct, kw_only=True):
    """The sheet's columns. The prefixes r/ and t1_ keep a spreadsheet from reading a name or an id as a number."""

    subreddit: str
    replies: int = 0
    instances: int | None = None  # null until the build has got that far
    reply: str = ""
    rule: str = ""  # the column to edit
    confirmed: str = ""
    found_rule: str = ""
    evidence: str = ""
    outcome: str = "not_in_data"
    nearest_rule: str = ""
    score: float | None = None
    runner_up: str = ""
    runner_up_score: float | None = None
    example: str = ""
    template_id: str  # last, so that a row that was cut short lacks it and is refused


@dataclass(repr=False)
class Review(Result):
    """The sheet that was written."""

    uri: str
    rows: list[SheetRow]
    far: int  # distinct replies left out because they are rare and far from every rule
    over_limit: int  # distinct replies left out because the sheet is full

    def __str__(self) -> str:
        counts, replies = Counter(row.outcome for row in self.rows), Counter[str]()
        for row in self.rows:
            replies[row.outcome] += row.replies
        table = [(outcome, f"{counts[outcome]:,}", f"{count:,}") for outcome, count in replies.most_common()]
        lines = [f"Wrote {len(self.rows):,} row(s) to {self.uri}.", text_table(["outcome", "rows", "replies"], table)]
        if carried := sum(1 for row in self.rows if row.confirmed):
            lines.append(f"{carried:,} earlier correction(s) are carried over, as confirmed rows.")
        if self.far:
            lines.append(f"Left out: {self.far:,} distinct replies that are rare and far from every rule.")
        if self.over_limit:
            lines.append(f"Left out: the {self.over_limit:,} least frequent, since a sheet has {MAX_ROWS:,} rows.")
        lines.append(f"Edit the column rule, then build with --set match.corrections={self.uri}")
        return "\n".join(lines)

    def to_pandas(self) -> "pd.DataFrame":
        """The sheet's rows."""
        import pandas as pd

        return pd.DataFrame(msgspec.to_builtins(self.rows))


def check_replaceable(workspace: Workspace, uri: str, applied: list[Correction]) -> None:
    """Refuse to replace a file that holds anything which the new sheet would not."""
    if not files.exists(uri):
        return
    try:
        rows = read_rows(uri, NEEDED_COLUMNS)
        in_sheet = set(map(decision, corrections_in(rows)))
    except UserError as error:
        raise UserError(f"Nothing was written, since --out exists and is no readable review sheet: {error}") from None
    in_build = set(map(decision, applied))
    # In the build's own sheet, a correction that was taken back is an edit too.
    is_builds_sheet = workspace.manifest.settings.get("match.corrections") == files.absolute(uri)
    if in_sheet - in_build or (is_builds_sheet and in_build - in_sheet):
        raise UserError(
            f"{uri} has edits that the build has not taken in. Nothing was written. "
            f"Build with --set match.corrections={uri} first, or give another --out."
        )
    for title in dict.fromkeys(title for row in rows for title, cell in row.cells.items() if cell not in (None, "")):
        if column_name(title) not in SheetRow.__struct_fields__:
            raise UserError(
                f"{uri} has a column of your own, {title!r}, which would be lost. Nothing was written. "
                "Give another --out: your corrections are carried over to it."
            )


def rule_cells(workspace: Workspace, subreddits: Collection[str]) -> dict[str, dict[int | None, str]]:
    """The rules' names as the sheet has them, by subreddit and `rule_index`."""
    return {
        row["subreddit"]: {rule["rule_index"]: rule_cell(rule["short_name_clean"]) for rule in row["rules"]}
        for batch in workspace.batches("subreddits", ["subreddit", "rules"])
        for row in batch.to_pylist()
        if row["subreddit"] in subreddits
    }


def sheet_row(name: TemplateName, template: Template, rules: dict[int | None, str], has_instances: bool) -> SheetRow:
    finding = template.usual
    match = finding.example
    rule = rules[match.rule_index] if finding.outcome == MATCHED else ""
    return SheetRow(
        subreddit=f"r/{match.subreddit}",
        replies=template.replies,
        instances=template.instances if has_instances else None,
        reply=hide_mentions(CONTROL_CHARACTERS.sub("", match.text)),
        rule=rule,
        found_rule=rule,
        evidence=match.evidence or "",
        outcome=finding.outcome,
        nearest_rule=rules[match.rule_index],
        score=round(match.score, 3),
        runner_up=rules.get(match.runner_up_index, ""),
        runner_up_score=None if match.runner_up_score is None else round(match.runner_up_score, 3),
        example=f"t1_{match.mod_comment_id}",
        template_id=name[1],
    )


def review(workspace: Workspace, out: str) -> Review:
    """Write the sheet, with every correction that the build was given."""
    format_of(out)
    if workspace.is_imported:
        raise UserError(f"{workspace.uri} holds an imported release, which has no matches to review. Give a built one.")
    applied = applied_corrections(workspace)
    if workspace.is_outdated("matches"):
        raise UserError(f"The matches of {workspace.uri} are out of date. Run plurule build, then review.")
    check_replaceable(workspace, out, applied)

    corrections = {(correction.subreddit, correction.template_id): correction for correction in applied}
    templates, far, over_limit = select_templates(workspace, corrections, MAX_ROWS)
    rules = rule_cells(workspace, {subreddit for subreddit, _ in templates})
    has_instances = is_current(workspace, "instances")
    rows = {name: sheet_row(name, template, rules[name[0]], has_instances) for name, template in templates.items()}
    for name, correction in corrections.items():
        row = rows.setdefault(name, SheetRow(subreddit=f"r/{correction.subreddit}", template_id=correction.template_id))
        row.rule = row.found_rule = rule_cell(correction.rule)
        row.confirmed = "yes"
    if not rows:
        raise UserError(f"{workspace.uri} has no reply that comes near a rule. plurule status says why.")
    ordered = sorted(
        rows.values(),
        key=lambda row: (-row.replies, row.outcome != MATCHED, -(row.score or 0), row.subreddit, row.template_id),
    )
    files.write_bytes(out, encode_rows(out, msgspec.to_builtins(ordered)))
    return Review(out, ordered, far, over_limit)
