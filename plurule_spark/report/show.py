"""`show ID`: an instance, or why a moderator's reply did not become one."""

import re
import textwrap

from plurule_spark.errors import UserError
from plurule_spark.report.reasons import explain
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.schema.reddit import Comment, Subreddit
from plurule_spark.sources.reddit.text import is_gone
from plurule_spark.storage.workspace import Workspace

REPLY_TABLES = ("candidates", "matches", "pairs", "images", "verdicts", "instances")


def quoted(text: str) -> str:
    # Strangers wrote this, and a terminal obeys control characters.
    return textwrap.indent(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text), "    ", lambda _: True)


def instance_lines(instance: Instance) -> list[str]:
    lines = [f"Instance {instance.mod_comment_id} in r/{instance.subreddit}, split {instance.split}"]
    lines += [f"Rule {instance.rule_index}:", quoted(instance.rule)]
    lines += ["  This rule is for posts only."] * instance.post_only_rule
    lines += ["  This rule is newer than the comment."] * instance.rule_newer_than_comment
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


def scan_verdict(workspace: Workspace, name: str) -> str:
    """For an id that `mod_replies` lacks. The scans keep no row of those, but `comments` may have it."""
    found = workspace.rows("comments", Comment, id=name)
    if not found or workspace.is_imported:
        raise UserError(
            f"{name} is not the id of a human moderator's reply in {workspace.uri}. The scan keeps no row for "
            "bots, deleted accounts, top-level comments or comments without a moderator's mark."
        )
    comment = found[0]
    if comment.distinguished != "moderator":
        reason = "not_a_moderator"
    else:
        reason = "not_a_reply" if comment.parent_id is None else "author_gone" if is_gone(comment.author) else "bot"
    meaning = explain("mod_replies", workspace.require("mod_replies"), reason)
    return f"{name} was dropped at mod_replies: {reason}. {meaning}\n{quoted(comment.body)}"


def show(workspace: Workspace, mod_comment_id: str) -> str:
    name = mod_comment_id.strip().removeprefix("t1_")
    stages = workspace.manifest.stages
    workspace.require("instances" if workspace.is_imported else "mod_replies")
    current = [table for table in REPLY_TABLES if table in stages and not workspace.is_outdated(table)]
    if "instances" in current:
        for instance in workspace.rows("instances", Instance, mod_comment_id=name):
            if not instance.drop_reason:
                return "\n".join(instance_lines(instance))
    if not (replies := workspace.rows("mod_replies", Comment, id=name)):
        return scan_verdict(workspace, name)
    details, reached = [quoted(replies[0].body)], "mod_replies"
    for table in current:
        for row in workspace.select(table, mod_comment_id=name):
            reached = table
            if table == "matches":
                (subreddit,) = workspace.rows("subreddits", Subreddit, subreddit=row["subreddit"])
                rule = (subreddit.rules or [])[row["rule_index"] - 1].short_name_clean
                threshold = stages[table].notes["min_score"]
                details += [f"Best rule, with score {row['score']:.4f} (threshold {threshold:.4f}):", quoted(rule)]
            if reason := row["drop_reason"]:
                return "\n".join(
                    [f"{name} was dropped at {table}: {reason}. {explain(table, stages[table], reason)}", *details]
                )
    return "\n".join([f"{name} is kept as far as {reached}; the build has not gone further.", *details])
