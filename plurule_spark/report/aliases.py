"""New names for the clusters and profiles whose own names would give an account away."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, cast

import pyarrow as pa
import pyarrow.compute as pc

from plurule_spark.dataset.anonymous import (
    CLUSTER_FIELDS,
    WORD,
    cluster_aliases,
    decoded,
    profile_aliases,
    profile_owner,
)
from plurule_spark.schema.instance import Instance
from plurule_spark.storage.workspace import Workspace

RECORDS = ("submission", "mod_comment")
THREADS = ("violating_thread", "compliant_thread")


class Place(NamedTuple):
    """What `cluster_aliases` reads of an instance."""

    subreddit: str
    subreddit_cluster: str
    rule_cluster: str


def spelling(name: str) -> str:
    return "".join(WORD.findall(name)).lower()


def authors(batch: pa.RecordBatch) -> Iterator[tuple[int, str | None]]:
    """Each author in the batch, with the position of the instance."""
    for column in RECORDS:
        yield from enumerate(pc.struct_field(batch[column], "author").to_pylist())
    for column in THREADS:
        names = pc.struct_field(batch[column].flatten(), "author").to_pylist()
        yield from zip(pc.list_parent_indices(batch[column]).to_pylist(), names, strict=True)


def read_aliases(workspace: Workspace) -> tuple[dict[str, str], dict[str, str]]:
    """The aliases of the clusters, and those of the profiles. Only one batch of instances is held at a time."""

    @cache
    def spelt_clusters(place: Place) -> str:
        return " ".join(spelling(decoded(getattr(place, field))) for field in CLUSTER_FIELDS)

    suspects: dict[Place, set[str]] = defaultdict(set)  # the accounts whose letters are in a cluster's name
    profiles = {}
    for batch in workspace.batches("instances", ["mod_comment_id", *Place._fields, *RECORDS, *THREADS]):
        places = [Place(**row) for row in batch.select(list(Place._fields)).to_pylist()]
        for instance, place in zip(batch["mod_comment_id"].to_pylist(), places, strict=True):
            suspects.setdefault(place, set())
            if profile_owner(place.subreddit):
                profiles[instance] = place.subreddit
        for position, name in authors(batch):
            if name and not name.startswith("[") and spelling(name) in spelt_clusters(places[position]):
                suspects[places[position]].add(name)
    clusters = cluster_aliases(cast(list[Instance], list(suspects)), lambda place: suspects[cast(Place, place)])
    return clusters, profile_aliases(profiles)


def accounts_in(workspace: Workspace, split: str, ids: Collection[str]) -> dict[str, set[str]]:
    """The accounts of each of these instances, as `accounts_of` gives them."""
    accounts: dict[str, set[str]] = defaultdict(set)
    if not ids:
        return accounts
    for whole in workspace.batches("instances", ["mod_comment_id", "subreddit", *RECORDS, *THREADS], split=split):
        batch = whole.filter(pc.is_in(whole["mod_comment_id"], pa.array(ids)))
        instances = batch["mod_comment_id"].to_pylist()
        owners = enumerate(map(profile_owner, batch["subreddit"].to_pylist()))
        for position, name in (*authors(batch), *owners):
            if name and not name.startswith("["):
                accounts[instances[position]].add(name)
    return accounts


def rename(rows: Sequence[object], fields: Sequence[str], aliases: Mapping[str, str]) -> None:
    """Replace the names in these fields by their aliases."""
    for row in rows:
        for field in fields:
            if (name := getattr(row, field)) in aliases:
                setattr(row, field, aliases[name])
