"""From subreddits and rules to named clusters: embed, search the grid, name, and apply the user's overrides."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from plurule_spark.build.clustering import grid, names
from plurule_spark.build.clustering.search import Vectors, cached_search
from plurule_spark.build.embeddings import EmbeddingCache
from plurule_spark.build.language_models import LanguageModels
from plurule_spark.build.tasks.embedding import as_matrix
from plurule_spark.dataset.clusters import KINDS
from plurule_spark.models.embedder import EmbeddingModel
from plurule_spark.schema.build import Membership
from plurule_spark.settings import SMALL_EMBEDDER, Settings
from plurule_spark.spark.compute import Compute

Members = list[Membership]  # those of one cluster, the most typical first


@dataclass
class Clusterer:
    settings: Settings
    compute: Compute
    embeddings: EmbeddingCache
    models: LanguageModels
    cache_folder: str
    notes: dict[str, Any]

    def cluster(self, items: Sequence[Membership], keep: bool = False) -> None:
        """Set each item's cluster and map point. With `keep`, the clusters stay as they are."""
        overrides = names.read_overrides(self.settings.cluster.overrides)
        by_kind = {kind: [item for item in items if item.kind == kind] for kind in KINDS}
        self.notes["remarks"], large_enough = [], []
        for kind, own in by_kind.items():
            if len(own) >= grid.FEWEST_ITEMS:
                large_enough.append(own)
            else:
                result = "" if keep else ", so all are Other"
                self.remark(f"{len(own)} {kind}s are too few to cluster ({grid.FEWEST_ITEMS} are needed){result}")
        vectors = self.embed([item for own in large_enough for item in own]) if large_enough else {}
        new_clusters = []
        for own in large_enough:
            new_clusters += self.place(own, as_matrix([vectors[item.text] for item in own]), keep)
        if new_clusters:
            self.name(new_clusters)
        for kind, renames in overrides.items():
            names.apply_overrides(by_kind[kind], renames, self.settings.cluster.overrides)

    def remark(self, text: str) -> None:
        self.notes["remarks"].append(text)

    def embed(self, items: Sequence[Membership]) -> dict[str, bytes]:
        """The vector of each text."""
        rows = [(text, False) for text in {item.text for item in items}]
        texts = self.compute.spark.createDataFrame(rows, "text string, is_query boolean")
        # A vector's last bits depend on its batch, and UMAP magnifies them.
        model = EmbeddingModel(self.settings.match.model or SMALL_EMBEDDER, embeds_one_by_one=True)
        return {row.text: row.vector for row in self.embeddings.add_vectors(texts, model).collect()}

    def place(self, items: Sequence[Membership], vectors: Vectors, keep: bool) -> list[Members]:
        """Set the map points and the cluster ids of the items of one kind, and return the new clusters."""
        kind, settings = items[0].kind, self.settings.cluster
        search = cached_search(self.compute, self.cache_folder, vectors, settings, self.settings.seed, not keep)
        for item, point in zip(items, search.points, strict=True):
            item.x, item.y = point
        if keep:
            return []
        if not (best := search.best):
            wanted = f"{settings.min_clusters} to {settings.max_clusters}"
            self.remark(f"no setting gives {wanted} clusters of {kind}s, so all are Other")
            return []
        for item, label, probability in zip(items, best.labels, best.probabilities, strict=True):
            item.cluster_id, item.probability = label, probability

        count = max(best.labels) + 1
        self.notes[kind] = {"clusters": count, "dbcv": best.dbcv, "noise": best.noise, **best.parameters}
        summary = f"{len(items):,} {kind}s: {count} clusters, DBCV {best.dbcv:.3f}, noise {best.noise:.1%}"
        if grid.scaled(settings, len(items)) != grid.scaled(settings, 10**9):
            summary += ", on a grid scaled down for so few"
        self.remark(summary)

        found = []
        for label in range(count):
            rows = np.flatnonzero(np.array(best.labels) == label)
            likeness_to_centre = vectors[rows] @ vectors[rows].mean(0)
            found.append([items[row] for row in rows[np.argsort(-likeness_to_centre, kind="stable")]])
        return found

    def name(self, clusters: Sequence[Members]) -> None:
        """Give each cluster the name that a model proposes most often."""
        settings = self.settings.cluster
        model = self.models.resolve(settings.naming_model)
        requests = [ask for members in clusters for ask in names.naming_requests(members, settings, model.can_continue)]
        proposals = map(names.name_in, requests, self.models.answer_requests(model, requests, "naming"))
        taken: dict[str, set[str]] = {kind: set() for kind in KINDS}
        for members in clusters:
            first = members[0]
            name = names.vote(
                islice(proposals, settings.naming_samples), taken[first.kind], f"Cluster {first.cluster_id}"
            )
            taken[first.kind].add(name)
            for member in members:
                member.cluster = name
