"""`plurule cluster` on the authors' release, beside version 0.1.0's. It needs --release."""

from collections.abc import Callable
from functools import partial

from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.bench import RELEASED, Bench, as_fast, plurule, released_plurule, row, seconds
from plurule_spark.api import PluRule
from plurule_spark.dataset.clusters import KINDS
from plurule_spark.storage.workspace import Workspace


def cluster_ids(workspace: Workspace, kind: str) -> list[int]:
    """The cluster of each subreddit, or of each rule, in the order of their names."""
    names = ["subreddit", "rule"] if kind == "rule" else ["subreddit"]
    rows = workspace.select("instances", [*names, f"{kind}_cluster_id"])
    by_item = {tuple(found[name] for name in names): found[f"{kind}_cluster_id"] for found in rows}
    return [by_item[item] for item in sorted(by_item)]


def cluster_release(bench: Bench, command: Callable[..., None]) -> tuple[float, Workspace]:
    """Import the release and cluster it with this command. Returns the seconds of the clustering, and the result."""
    place = bench.scratch()
    command("import", bench.release, "--workspace", place)
    return seconds(lambda: command("cluster", "--workspace", place)), PluRule(place).workspace


def quality(workspace: Workspace, kind: str, authors: list[int]) -> str:
    notes = workspace.manifest.stages["clusters"].notes[kind]
    agreement = adjusted_mutual_info_score(authors, cluster_ids(workspace, kind))
    found = f"{notes['clusters']} clusters, DBCV {notes['dbcv']:.3f}, noise {notes['noise']:.1%}"
    return f"{found}, AMI with the authors' {agreement:.2f}"


def clusters(bench: Bench) -> None:
    time, ours = cluster_release(bench, plurule)
    released_time, released = cluster_release(bench, partial(released_plurule, bench))
    as_fast("`plurule cluster` on the release", time, RELEASED, released_time)
    (imported := PluRule(bench.scratch())).import_release(str(bench.release))
    for kind in KINDS:
        authors = cluster_ids(imported.workspace, kind)
        row(
            f"Its {len(authors):,} {kind}s",
            quality(ours, kind, authors),
            f"{RELEASED}: {quality(released, kind, authors)}",
        )
