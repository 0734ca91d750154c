"""The tables of a run's mistakes: their kinds, and the rules that it confuses."""

from collections import defaultdict
from collections.abc import Sequence

from plurule_spark.dataset.anonymous import hider
from plurule_spark.dataset.questions import AnswerKey
from plurule_spark.evaluate.metrics import Mean, pairs_by_context
from plurule_spark.report.aliases import accounts_in
from plurule_spark.report.cells import Score, Table, size_remark
from plurule_spark.report.findings import ScoredRun
from plurule_spark.settings import Settings
from plurule_spark.storage.workspace import Workspace

KINDS = (
    Mean("Missed violations", lambda violating, _: violating.label is not None and not violating.finds_violation),
    Mean("Wrong rules", lambda violating, _: violating.finds_violation and not violating.is_correct),
    Mean("False alarms", lambda _, compliant: compliant.finds_violation),
    Mean("Violating, no answer", lambda violating, _: violating.label is None),
    Mean("Compliant, no answer", lambda _, compliant: compliant.label is None),
)
ALWAYS_SHOWN = KINDS[:3]
CONFUSIONS_SHOWN = 10  # for each run


def mistake_table(runs: Sequence[ScoredRun], settings: Settings) -> Table:
    """How often each run makes each kind of mistake, at its highest level."""
    pairs = [pairs_by_context(scored.predictions, scored.ids.tolist())[scored.level] for scored in runs]
    kinds = [kind for kind in KINDS if kind in ALWAYS_SHOWN or any(kind.values(own).any() for own in pairs)]
    rows = [
        [
            *(scored.label, scored.level, len(own), size_remark(len(own))),
            *(Score.of(kind.estimate(kind.values(own), settings.eval.resamples, settings.seed)) for kind in kinds),
        ]
        for scored, own in zip(runs, pairs, strict=True)
    ]
    header = ["Model", "Level", "Instances", "Size", *(kind.title for kind in kinds)]
    note = "Percent of the violating comments, or for false alarms of the compliant ones, with 95% intervals."
    return Table("mistakes", "Kinds of mistake", header, rows, note).without_empty_columns()


def confusions(scored: ScoredRun, keys: dict[str, AnswerKey]) -> list[tuple[tuple[str, str], list[AnswerKey]]]:
    """The run's commonest pairs of a cited rule and the wrong one that it answered, each with its instances."""
    found = defaultdict(list)
    for row in scored.predictions:
        is_wrong_rule = row.side == "violating" and row.finds_violation and not row.is_correct
        if row.context == scored.level and row.label and is_wrong_rule:
            key = keys[row.mod_comment_id]
            options = key.options("violating")
            found[options[row.answer], options[row.label]].append(key)
    return sorted(found.items(), key=lambda entry: (-len(entry[1]), entry[0]))[:CONFUSIONS_SHOWN]


def confusion_table(workspace: Workspace, runs: Sequence[ScoredRun]) -> Table:
    """The rules that each of a split's runs confuses most often, at its highest level."""
    split = runs[0].run.split
    keys = {key.mod_comment_id: key for key in workspace.rows("instances", AnswerKey, split=split)}
    found = [(scored, *entry) for scored in runs for entry in confusions(scored, keys)]
    accounts = accounts_in(workspace, split, {key.mod_comment_id for *_, cases in found for key in cases})
    rows = []
    for scored, (cited, answered), cases in found:
        hide = hider(name for key in cases for name in accounts[key.mod_comment_id])
        subreddits = len({key.subreddit for key in cases})
        rows.append([scored.label, scored.level, hide(cited), hide(answered), len(cases), subreddits])
    header = ["Model", "Level", "Rule cited", "Rule answered", "Times", "Subreddits"]
    note = f"Each run's {CONFUSIONS_SHOWN} commonest wrong rules. Rules of the same name count together."
    return Table("confusions", "Rules most often confused", header, rows, note)
