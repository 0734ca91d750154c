"""`show ID`: an instance, or why a moderator's reply did not become one."""

import re
import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec

from plurule_spark.dataset.display import Result
from plurule_spark.errors import UserError
from plurule_spark.report.reasons import explain
from plurule_spark.schema.build import Match
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.schema.reddit import Comment, Rule, Subreddit
from plurule_spark.sources.reddit.text import is_gone
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

    from plurule_spark.evaluate.methods.prompted.calls import Call

# A terminal would obey these.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# The tables that have a row for each reply, in the order of the build.
REPLY_TABLES = ("candidates", "matches", "pairs", "images", "verdicts", "instances")
EVIDENCE_MEANINGS = {
    "correction": "You decided it, in match.corrections.",
    "quote": "The reply quotes the rule.",
    "number": "The reply cites the rule's number.",
    "meaning": "The reply is closest to this rule in meaning.",
}


@dataclass(repr=False)
class Shown(Result):
    """What became of one moderator's reply."""

    mod_comment_id: str
    table: str  # the last one that it reached
    text: str
    drop_reason: str | None = None
    instance: Instance | None = None
    calls: list["Call"] = field(default_factory=list)  # with a run: what it sent and got

    def __str__(self) -> str:
        return self.text

    def to_pandas(self) -> "pd.DataFrame":
        """One row: the last table that the reply reached, its drop reason, and its instance's columns if it has one."""
        import pandas as pd

        row = {"mod_comment_id": self.mod_comment_id, "table": self.table, "drop_reason": self.drop_reason}
        if self.instance:
            row |= msgspec.to_builtins(self.instance)
        return pd.DataFrame([row])


def quoted(text: str) -> str:
    """Indent text from Reddit, and remove the control characters that a terminal would obey."""
    return textwrap.indent(CONTROL_CHARACTERS.sub("", text), "    ", lambda _: True)


def is_current(workspace: Workspace, table: str) -> bool:
    """Whether the table is built, and from the present tables before it."""
    return table in workspace.manifest.stages and not workspace.is_outdated(table)


def evidence_lines(evidence: str | None) -> list[str]:
    return [f"Evidence: {evidence}. {EVIDENCE_MEANINGS[evidence]}"] if evidence else []


def match_lines(workspace: Workspace, match: Match, rules: list[Rule]) -> list[str]:
    """Why a reply has its rule: the evidence, the score and the runner-up."""
    lines = [*evidence_lines(match.evidence), f"Score: {match.score:.4f}"]
    if match.evidence in (None, "meaning"):  # no threshold applies to the other evidence
        lines[-1] += f" (threshold {workspace.require('matches').notes['min_score']:.4f})"
    if match.runner_up_index is not None:
        runner_up = rules[match.runner_up_index - 1].short_name_clean
        lines += [f"Runner-up, with score {match.runner_up_score:.4f}:", quoted(runner_up)]
    return lines


def instance_lines(workspace: Workspace, instance: Instance) -> list[str]:
    lines = [f"Instance {instance.mod_comment_id} in r/{instance.subreddit}, split {instance.split}"]
    lines += [f"Rule {instance.rule_index}:", quoted(instance.rule)]
    if instance.post_only_rule:
        lines.append("  This rule is for posts only.")
    if instance.rule_newer_than_comment:
        lines.append("  This rule is newer than the comment.")
    if workspace.is_imported:
        lines += evidence_lines(instance.evidence)
    else:
        for match in workspace.rows("matches", Match, mod_comment_id=instance.mod_comment_id):
            lines += match_lines(workspace, match, instance.rules)
    lines += [f"Submission {instance.submission_id}, with {len(instance.images)} of {instance.num_images} image(s):"]
    lines += [quoted(instance.submission.title if instance.submission else "(not hydrated)")]
    lines += ["Moderator's reply:", quoted(instance.mod_comment.body if instance.mod_comment else "(not hydrated)")]
    for side in SIDES:
        bodies = {comment.id: comment.body for comment in instance.thread(side)}
        lines += ["", f"{side.capitalize()} thread:"]
        for name in instance.thread_ids(side):
            lines += [f"  {name}", quoted(bodies.get(name, "(not hydrated)"))]
        for label, option in instance.options(side).items():
            lines.append(f"  {'*' if label == instance.answer(side) else ' '} {label} {quoted(option).strip()}")
    return lines


def dropped_by_scan(workspace: Workspace, name: str) -> Shown:
    """Explain an id that is not in `mod_replies`. The scan keeps no dropped rows, but `comments` may have it."""
    found = workspace.rows("comments", Comment, id=name)
    if not found or workspace.is_imported:
        raise UserError(
            f"{name} is not the id of a human moderator's reply in {workspace.uri}. The scan keeps no row for "
            "bots, deleted accounts, top-level comments or comments without a moderator's mark."
        )
    comment = found[0]
    if comment.distinguished != "moderator":
        reason = "not_a_moderator"
    elif comment.parent_id is None:
        reason = "not_a_reply"
    elif is_gone(comment.author):
        reason = "author_gone"
    else:
        reason = "bot"
    return dropped(workspace, name, "mod_replies", reason, [quoted(comment.body)])


def dropped(workspace: Workspace, name: str, table: str, reason: str, details: list[str]) -> Shown:
    meaning = explain(table, workspace.require(table), reason)
    return Shown(name, table, "\n".join([f"{name} was dropped at {table}: {reason}. {meaning}", *details]), reason)


def show_run(workspace: Workspace, name: str, run: str) -> Shown:
    """What a run sent and got for an instance."""
    from plurule_spark.report.transcript import transcript  # slow to import

    workspace.require("instances")
    found = [row for row in workspace.rows("instances", Instance, mod_comment_id=name) if not row.drop_reason]
    if not found:
        raise UserError(f"{name} is not an instance of {workspace.uri}. Leave out --run to see what became of it.")
    text, calls = transcript(workspace, found[0], run)
    # Spelled out, not removed, since the model did get them.
    text = CONTROL_CHARACTERS.sub(lambda character: repr(character[0])[1:-1], text)
    return Shown(name, "instances", text, instance=found[0], calls=calls)


def show(workspace: Workspace, mod_comment_id: str, run: str | None = None) -> Shown:
    """Follow a moderator's reply through the tables, to its instance or to the stage that dropped it."""
    name = mod_comment_id.strip().removeprefix("t1_")
    if run is not None:
        return show_run(workspace, name, run)
    workspace.require("instances" if workspace.is_imported else "mod_replies")
    current = [table for table in REPLY_TABLES if is_current(workspace, table)]
    if "instances" in current:
        for instance in workspace.rows("instances", Instance, mod_comment_id=name):
            if not instance.drop_reason:
                return Shown(name, "instances", "\n".join(instance_lines(workspace, instance)), instance=instance)
    if not (replies := workspace.rows("mod_replies", Comment, id=name)):
        return dropped_by_scan(workspace, name)
    details, reached = [quoted(replies[0].body)], "mod_replies"
    for table in current:
        for row in workspace.select(table, mod_comment_id=name):
            reached = table
            if table == "matches":
                (subreddit,) = workspace.rows("subreddits", Subreddit, subreddit=row["subreddit"])
                match, rules = msgspec.convert(row, Match), subreddit.rules or []
                details += ["Best rule:", quoted(rules[match.rule_index - 1].short_name_clean)]
                details += match_lines(workspace, match, rules)
            if row["drop_reason"]:
                return dropped(workspace, name, table, row["drop_reason"], details)
    headline = f"{name} is kept as far as {reached}; the build has not gone further."
    return Shown(name, reached, "\n".join([headline, *details]))
