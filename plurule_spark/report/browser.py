"""The data behind the page's browser of instances, cut down so that the page stays quick."""

from collections.abc import Mapping, Sequence
from typing import Any

from plurule_spark.dataset.anonymous import CLUSTER_FIELDS, anonymiser, community_name
from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.storage.workspace import Workspace

COMMENTS_SHOWN, COMMENT_CHARACTERS, OUTPUT_CHARACTERS = 8, 1200, 400


def shortened(text: str) -> str:
    return text if len(text) <= COMMENT_CHARACTERS else text[:COMMENT_CHARACTERS] + " […]"


def browser_data(
    workspace: Workspace, runs: Sequence[ScoredRun], splits: Sequence[str], aliases: Mapping[str, str]
) -> dict[str, Any]:
    """The instances of these splits with each run's answers, and without account names."""
    answers = [{(row.mod_comment_id, row.side, row.context): row for row in scored.predictions} for scored in runs]
    shown = {row.response_key for scored in runs for row in scored.predictions if row.context == scored.level}
    outputs = {
        key: text
        for batch in workspace.batches("responses", ["key", "text"])
        for key, text in zip(batch[0].to_pylist(), batch[1].to_pylist(), strict=True)
        if key in shown
    }

    def entry(instance: Instance) -> dict[str, Any]:
        hide, sides = anonymiser(instance), []
        for side in SIDES:
            per_run = []
            for scored, own in zip(runs, answers, strict=True):
                rows = [own.get((instance.mod_comment_id, side, context)) for context in CONTEXTS]
                last = rows[CONTEXTS.index(scored.level)]
                # The name is hidden first: a cut could leave half of one.
                output = hide(outputs.get(last.response_key, "")) if last else ""
                ending = output if len(output) <= OUTPUT_CHARACTERS else "[…] " + output[-OUTPUT_CHARACTERS:]
                per_run.append({"labels": [row and (row.label or row.outcome) for row in rows], "output": ending})
            thread = [shortened(hide(comment.body)) for comment in instance.thread(side)[-COMMENTS_SHOWN:]]
            sides.append(
                {"thread": thread if instance.has_text else [], "length": len(instance.thread_ids(side))}
                | {"options": {label: hide(name) for label, name in instance.options(side).items()}}
                | {"answer": instance.answer(side), "runs": per_run}
            )
        clusters = {field: getattr(instance, field) for field in CLUSTER_FIELDS}
        return {
            "mod_comment_id": instance.mod_comment_id,
            "split": instance.split,
            **{field: aliases.get(name, name) for field, name in clusters.items()},
            "subreddit": community_name(instance),
            "rule": hide(instance.rule),
            "title": hide(instance.submission.title) if instance.submission else "",
            "reply": shortened(hide(instance.mod_comment.body)) if instance.mod_comment else "",
            "sides": sides,
        }

    return {
        "levels": CONTEXTS,
        "runs": [{"label": scored.label, "levels": scored.run.contexts} for scored in runs],
        "instances": [entry(row) for split in splits for row in workspace.rows("instances", Instance, split=split)],
    }
