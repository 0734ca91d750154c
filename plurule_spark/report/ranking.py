"""The runs of one split in the order of their accuracy, and the finding in words."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from plurule_spark.report.cells import SMALL_GROUP, Score, Table
from plurule_spark.report.findings import ScoredRun
from plurule_spark.report.gaps import Gap, gap
from plurule_spark.schema.runs import Metric
from plurule_spark.settings import Settings


@dataclass
class Standing:
    """One run in a ranking, at its highest level."""

    rank: int | None  # none for a run that scored under half as many instances as the fullest
    run_id: str
    name: str
    level: str
    accuracy: Metric
    to_best: Gap | None  # this run minus the first
    to_next: Gap | None  # this run minus the ranked one below it
    tokens_in: int  # of all its levels
    tokens_out: int
    dollars: float | None  # where a price is known
    coverage: str
    caveats: list[str]


@dataclass
class Ranking:
    """The finding in a few sentences, and the runs behind it, best first."""

    finding: str
    standings: list[Standing]
    table: Table


def accuracy_of(scored: ScoredRun) -> Metric:
    return scored.indexed[scored.level, "all", "accuracy"][0]


def dollars_for(scored: ScoredRun, tokens_in: int, tokens_out: int) -> float | None:
    """The price of the run's tokens. There is none if its two models differ in price, as their tokens are summed."""
    prices = [entry.get("price") for entry, _ in json.loads(scored.run.settings).get("models", [])]
    if not prices or not (price := prices[0]) or any(other != price for other in prices):
        return None
    return float(tokens_in * price["input"] + tokens_out * price["output"]) / 1e6


def is_sample(scored: ScoredRun, runs: Sequence[ScoredRun]) -> bool:
    """Whether the run scored too few instances to be ranked among these."""
    return bool(2 * scored.run.instances < max(other.run.instances for other in runs))


def best_first(runs: Sequence[ScoredRun]) -> list[ScoredRun]:
    """The runs by accuracy, with the samples last."""
    return sorted(runs, key=lambda scored: (is_sample(scored, runs), -(accuracy_of(scored).value or 0)))


def standings_of(runs: Sequence[ScoredRun], settings: Settings) -> list[Standing]:
    positions = {scored.run.run_id: position for position, scored in enumerate(runs)}

    def between(first: ScoredRun, second: ScoredRun) -> Gap | None:
        # Each order has its own resamples. That of `all_gaps` is used, so the page has one interval for a pair.
        if positions[first.run.run_id] > positions[second.run.run_id]:
            found = between(second, first)
            return found.mirrored() if found else None
        return gap(first, second, (first.level, second.level), settings)

    ordered, standings = best_first(runs), []
    accuracies = [accuracy_of(scored).value for scored in ordered if not is_sample(scored, runs)]
    for position, scored in enumerate(ordered):
        tokens_in = sum(row.prompt_tokens for row in scored.predictions)
        tokens_out = sum(row.completion_tokens for row in scored.predictions)
        standing = Standing(
            rank=None if is_sample(scored, runs) else 1 + accuracies.index(accuracy_of(scored).value),
            run_id=scored.run.run_id,
            name=scored.run.title,
            level=scored.level,
            accuracy=accuracy_of(scored),
            to_best=between(scored, ordered[0]) if position else None,
            to_next=between(scored, ordered[position + 1]) if position + 1 < len(accuracies) else None,
            tokens_in=tokens_in,
            tokens_out=tokens_out,
            dollars=dollars_for(scored, tokens_in, tokens_out),
            coverage=scored.run.coverage,
            caveats=scored.run.caveats,
        )
        standings.append(standing)
    return standings


def finding(standings: Sequence[Standing], split: str) -> str:
    """Which run leads, and whether its lead is more than chance."""
    best, *others = [standing for standing in standings if standing.rank]
    lead = "has the highest accuracy:" if others else "has an accuracy of"
    sentences = [f"On {split}, {best.name} {lead} {Score.of(best.accuracy)} at the {best.level} level."]
    if others and (found := best.to_next):
        second = others[0].name
        if others[0].level != best.level:
            second += f" (at the {others[0].level} level)"
        if found.difference.value == 0:
            sentences.append(f"It ties with {second} on the {found.instances:,} instances that both scored.")
        else:
            verdict = "a real gap" if found.is_real else "which could be chance"
            sentences.append(
                f"Its paired difference from {second} is {Score.of(found.difference, is_signed=True)} points "
                f"on {found.instances:,} instances, {verdict}."
            )
    if best.accuracy.instances < SMALL_GROUP:
        sentences.append(f"{best.accuracy.instances} instances are too few to conclude much.")
    sentences += [f"{row.name}: {'; '.join(row.caveats)}." for row in [best, *others[:1]] if row.caveats]
    return " ".join(sentences)


def gap_cells(found: Gap | None) -> list[object]:
    if not found:
        return [None, None]
    return [Score.of(found.difference, is_signed=True), "yes" if found.is_real else "could be chance"]


def ranking_table(standings: Sequence[Standing], runs: Sequence[ScoredRun]) -> Table:
    by_id = {scored.run.run_id: scored for scored in runs}
    header = ["Model", "Rank", "Accuracy", "Level", "To the best", "Real gap to the best", "To the next"]
    header += ["Real gap to the next", "Instances", "Coverage, %", "Tokens in", "Tokens out", "Dollars"]
    rows = [
        [
            *(by_id[row.run_id].label, row.rank, Score.of(row.accuracy), row.level),
            *gap_cells(row.to_best),
            *gap_cells(row.to_next),
            *(row.accuracy.instances, 1000 * row.accuracy.instances // by_id[row.run_id].run.split_instances / 10),
            *(row.tokens_in or None, row.tokens_out or None, row.dollars and round(row.dollars, 4)),
        ]
        for row in standings
    ]
    note = "Each run at its highest level, in percent, with 95% intervals."
    if len(standings) > 1:
        note += " To the best and to the next are paired differences, in points."
    if any(row.tokens_in for row in standings):
        note += " Tokens and dollars are for all of a run's levels, cached answers included."
    if any(row.rank is None for row in standings):
        note += " A run with under half as many instances as the fullest has no rank."
    return Table("ranking", "The runs, ranked", header, rows, note).without_empty_columns()


def rank(runs: Sequence[ScoredRun], settings: Settings) -> Ranking:
    """Rank these runs, which are of one split."""
    standings = standings_of(runs, settings)
    return Ranking(finding(standings, runs[0].run.split), standings, ranking_table(standings, runs))
