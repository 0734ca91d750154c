"""`predict`: put a file of the user's own comments to a method, and write its rows with the answers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from plurule_spark import files
from plurule_spark.dataset.display import Result, text_table
from plurule_spark.errors import UserError
from plurule_spark.evaluate.asking import ask_method
from plurule_spark.evaluate.methods import load_method
from plurule_spark.evaluate.methods.base import training_key
from plurule_spark.evaluate.methods.function import Function
from plurule_spark.evaluate.own_comments import read_comments
from plurule_spark.evaluate.own_scores import Judged, Score, score_comments
from plurule_spark.progress import say
from plurule_spark.storage.flat_files import writable_folder, write_rows
from plurule_spark.storage.job import Job

if TYPE_CHECKING:
    import pandas as pd

ADDED_COLUMNS = ("answer", "probability")


@dataclass(repr=False)
class Predicted(Result):
    """The rows that were written, and the scores of those that have a label."""

    rows: list[dict[str, Any]]
    scores: dict[str, Score]  # by the name of the metric
    remarks: list[str]

    def __str__(self) -> str:
        lines = list(self.remarks)
        if self.scores:
            cells = [
                [title, f"{value:.1f}", f"{low:.1f} to {high:.1f}", f"{count:,}"]
                for title, (value, low, high), count in self.scores.values()
            ]
            lines.append(text_table(["", "%", "95% interval", "Comments"], cells))
        return "\n".join(lines)

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows)


def output_row(judged: Judged) -> dict[str, Any]:
    (row, question, *_), answer = judged
    chosen = question.options[answer.label] if answer.label else None
    return row.cells | {"answer": chosen, "probability": judged.probability}


def remarks_on(judged: Sequence[Judged], trained_on: set[str]) -> list[str]:
    """What the reader of the scores must know: which rows have no answer, and which the model has learned from."""
    remarks = []
    if failures := Counter(row.answer.failure for row in judged if row.answer.label is None):
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in failures.most_common())
        remarks.append(f"Without an answer: {kinds}. Where they have a label, they count as wrong.")
    if seen := sum(training_key(row.comment.question) in trained_on for row in judged):
        remarks.append(f"The model was trained on {seen:,} of these comments, so it does better here than on new ones.")
    return remarks


def predict(job: Job, file: str, rules_places: Sequence[str], model: str | Callable[..., Any], out: str) -> Predicted:
    """Judge the file's comments, write them to `out`, and print the scores."""
    if files.absolute(out) == files.absolute(file):
        raise UserError(f"{out} is the file that is read. Give another --out.")
    writable_folder(out, "predict")
    comments = read_comments(file, rules_places)
    for column in ADDED_COLUMNS:
        if column in comments[0].row.titles:
            raise UserError(f"{file} has a column {column} already, and predict adds one. Rename yours.")
    if isinstance(model, str):
        method = load_method(job, model)
    else:
        method = Function(model, getattr(model, "__name__", type(model).__name__))
    description = method.describe()
    with job.writing():  # a language model's responses are cached in the workspace
        questions = [comment.question for comment in comments]
        answers, stop = ask_method(job.workspace, method, description.name, questions, keys=[])
    judged = list(map(Judged, comments, answers))
    rows = list(map(output_row, judged))
    write_rows(out, rows, "predict")
    found = sum(row.finds_violation for row in judged)
    remarks = [f"Wrote {len(rows):,} comments to {out}. {description.name} finds a violation in {found:,}."]
    remarks += remarks_on(judged, set(description.trained_on))
    result = Predicted(rows, score_comments(judged, job.settings), remarks)
    say(str(result))
    if stop:
        raise UserError(f"{out} is incomplete. {stop}")
    return result
