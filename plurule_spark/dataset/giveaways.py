"""How well the target comment's length and depth alone tell the violating side from the compliant one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from plurule_spark.dataset.display import Result, text_table
from plurule_spark.schema.instance import SIDES
from plurule_spark.storage.workspace import Workspace

if TYPE_CHECKING:
    import pandas as pd

Array = NDArray[Any]
MEASURES = {"paired_accuracy": "paired accuracy", "auc": "AUC"}
MIN_INSTANCES_TO_FIT = 20
NEWTON_STEPS = 20
NOTE = (
    "The longer or deeper comment is taken for the violating one, and a tie counts half.\n"
    "50 is chance, and a score far below it gives away as much as one above. Length needs text."
)


class Giveaway(NamedTuple):
    """One cue's score by one measure, in percent, with its 95% interval."""

    cue: str  # length, depth or length_and_depth
    measure: str  # one of MEASURES
    value: float
    low: float
    high: float
    instances: int


@dataclass(repr=False)
class Giveaways(Result):
    """The scores of guessing the side without reading a comment."""

    rows: list[Giveaway]

    def __str__(self) -> str:
        lines = []
        for cue, scores in self.to_dict().items():
            cells = ["{value:.1f} [{low:.1f}, {high:.1f}]".format(**scores[measure]) for measure in MEASURES]
            lines.append([cue, *cells, f"{scores['instances']:,}"])
        table = text_table(["cue", *MEASURES.values(), "instances"], lines)
        return f"Telling the two sides apart without reading them, in percent with 95% intervals:\n{table}\n{NOTE}"

    def to_pandas(self) -> "pd.DataFrame":
        """One row for each cue and measure."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=list(Giveaway._fields))

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """For each cue, its number of instances and its score by each measure."""
        cues: dict[str, dict[str, Any]] = {row.cue: {"instances": row.instances} for row in self.rows}
        for row in self.rows:
            cues[row.cue][row.measure] = {"value": row.value, "low": row.low, "high": row.high}
        return cues


def target_lengths(threads: pa.ListArray) -> Array:
    """The number of characters in the last comment of each thread. No thread may be empty."""
    last = np.cumsum(threads.value_lengths().to_numpy()) - 1
    return np.asarray(pc.utf8_length(threads.flatten().field("body").take(last)))


def depths_of(batch: pa.RecordBatch) -> Array:
    return np.column_stack([batch[f"{side}_thread_ids"].value_lengths().to_numpy() - 1 for side in SIDES])


def read_cues(workspace: Workspace) -> tuple[Array, Array]:
    """The depths of all instances, and the lengths and depths of those with text. Only one batch of text is held.

    The first array is indexed by instance and side, and the second by instance, side and cue.
    """
    columns = ["split", "has_text", *(f"{side}_thread{ending}" for side in SIDES for ending in ("", "_ids"))]
    depths, both = [np.empty((0, 2))], [np.empty((0, 2, 2))]
    for batch in workspace.batches("instances", columns):
        kept = batch.filter(batch["split"].is_valid())
        depths.append(depths_of(kept))
        with_text = kept.filter(kept["has_text"])
        lengths = np.column_stack([target_lengths(with_text[f"{side}_thread"]) for side in SIDES])
        both.append(np.stack([lengths, depths_of(with_text)], axis=2))
    cues = np.concatenate(both)
    # Sorted, so that the order of the table's files changes no result.
    return np.concatenate(depths), cues[np.lexsort(cues.reshape(-1, 4).T)]


def pair_wins(scores: Array) -> Array:
    """For each instance, 1 if its violating side scores higher than its compliant one, 0 if lower, and else half."""
    return np.asarray((np.sign(scores[:, 0] - scores[:, 1]) + 1) / 2)


def share_below(values: Array, others: Array) -> Array:
    """For each value, the share of `others` that lie below it. A tie counts half."""
    ordered = np.sort(others)
    return np.asarray((ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2 / len(others))


def auc_terms(scores: Array) -> Array:
    """A number for each instance, such that their mean is the AUC and its standard error is DeLong's for pairs."""
    violating, compliant = scores.T
    beats, is_beaten = share_below(violating, compliant), 1 - share_below(compliant, violating)
    return np.asarray(beats + is_beaten - beats.mean())


def fit_weights(differences: Array) -> Array:
    """The weights of a logistic regression that gives each of these rows a positive score."""
    weights, penalty = np.zeros(differences.shape[1]), np.eye(differences.shape[1])  # keeps a sure cue's weight finite
    for _ in range(NEWTON_STEPS):
        wrong = (1 - np.tanh(differences @ weights / 2)) / 2
        curvature = (differences.T * (wrong * (1 - wrong))) @ differences + penalty
        weights = weights + np.linalg.solve(curvature, wrong @ differences - penalty @ weights)
    return weights


def combined_terms(cues: Array) -> dict[str, Array]:
    """Each measure's terms for both cues together. Each half of the instances gets the weights fitted on the other."""
    shuffled = np.log1p(cues)[np.random.default_rng(0).permutation(len(cues))]
    first, second = np.array_split(shuffled, 2)
    paired, unpaired = [], []
    for fitted, scored in ((first, second), (second, first)):
        violating, compliant = fitted[:, 0], fitted[:, 1]
        paired.append(pair_wins(scored @ fit_weights(violating - compliant)))
        # The AUC compares comments of different instances, where depth tells far less than within one.
        unpaired.append(auc_terms(scored @ fit_weights(violating - np.roll(compliant, 1, axis=0))))
    return {"paired_accuracy": np.concatenate(paired), "auc": np.concatenate(unpaired)}


def single_terms(scores: Array) -> dict[str, Array]:
    return {"paired_accuracy": pair_wins(scores), "auc": auc_terms(scores)}


def estimate(cue: str, measure: str, terms: Array) -> Giveaway:
    """The mean of the instances' terms, with a normal interval."""
    value, margin = 100 * float(terms.mean()), 196 * float(terms.std()) / len(terms) ** 0.5
    # The last digits of a sum change with the order of its terms.
    rounded = (round(number, 6) for number in (value, max(0.0, value - margin), min(100.0, value + margin)))
    return Giveaway._make([cue, measure, *rounded, len(terms)])


def measure_cues(depths: Array, cues: Array) -> Giveaways:
    """Score each cue that there are instances for. The arguments are as `read_cues` gives them."""
    terms = {}
    if len(cues):
        terms["length"] = single_terms(cues[:, :, 0])
    if len(depths):
        terms["depth"] = single_terms(depths)
    if len(cues) >= MIN_INSTANCES_TO_FIT:
        terms["length_and_depth"] = combined_terms(cues)
    return Giveaways([estimate(cue, measure, own[measure]) for cue, own in terms.items() for measure in MEASURES])


def find_giveaways(workspace: Workspace) -> Giveaways:
    return measure_cues(*read_cues(workspace))
