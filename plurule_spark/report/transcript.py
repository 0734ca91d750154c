"""`show ID --run NAME`: every message that a run sent for an instance, and what came back."""

from plurule_spark.dataset.questions import CONTEXTS
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.prompted.calls import Call, run_calls
from plurule_spark.evaluate.results import find_run
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.schema.responses import NOT_ASKED
from plurule_spark.schema.runs import Prediction
from plurule_spark.storage.workspace import Workspace

LOST = "What was sent cannot be shown: the instance, the train split or the wording has changed since the run."


def call_lines(number: int, call: Call) -> list[str]:
    response = call.response
    sent = "not read by the model" if response.finish_reason in NOT_ASKED else "sent"
    lines = [f"--- call {number}: {LOST}"] if call.messages is None else []
    for role, text in call.messages or []:
        lines += [f"--- call {number}, {sent}: {role}", text]
    if response.reasoning:
        lines += [f"--- call {number}, got: reasoning", response.reasoning]
    if response.text or not response.label:
        lines += [f"--- call {number}, got: text ({response.finish_reason})", response.text]
    if response.label:
        if call.cue:
            lines += [f"--- call {number}, sent: cue", call.cue]
        lines += [f"--- call {number}, got: label", response.label]
    return lines


def outcome_lines(row: Prediction, options: dict[str, str]) -> list[str]:
    """The answer as it was scored. A label has its option's name where `options` has it."""
    given, right = (f"{label} {options.get(label or '', '')}".strip() for label in (row.label, row.answer))
    lines = ["--- scored", f"Answer: {given if row.label else row.outcome}", f"Right answer: {right}"]
    if row.probabilities:
        lines.append("Probabilities, by option: " + ", ".join(f"{value:.3f}" for value in row.probabilities))
    return lines


def transcript(workspace: Workspace, instance: Instance, name: str) -> tuple[str, list[Call]]:
    """The text to print for the run of this name, and the calls in it."""
    run, instance_id = find_run(workspace, name), instance.mod_comment_id
    predictions = workspace.rows("predictions", Prediction, run_id=run.run_id, mod_comment_id=instance_id)
    if not predictions:
        raise UserError(f"Run {name} did not ask about {instance_id}. It covers {run.coverage}; give one of those.")
    predictions.sort(key=lambda row: (SIDES.index(row.side), CONTEXTS.index(row.context)))
    calls = run_calls(workspace, run.row, instance, predictions) if run.row.is_prompted else []
    lines = [f"Run {run.run_id}: {run.title} on instance {instance_id}", *run.caveats]
    if not run.row.is_prompted:
        lines.append("Its method sends no prompts, so there are only its answers.")
    for row in predictions:
        lines += ["", f"=== {row.side} side, {row.context} level"]
        own = [call for call in calls if (call.side, call.context) == (row.side, row.context)]
        if run.row.is_prompted and not own:
            lines.append("No response is stored.")
        for number, call in enumerate(own, 1):
            lines += call_lines(number, call)
        # An outdated run's labels may have stood for other options.
        lines += outcome_lines(row, instance.options(row.side) if run.is_current else {})
    return "\n".join(lines), calls
