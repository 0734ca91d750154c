"""`cluster`: new clusters for a workspace's instances, or only maps of the ones that they have."""

import time
from collections import Counter
from collections.abc import Collection
from typing import Any

from pyspark.sql import DataFrame

from plurule_spark import config
from plurule_spark.build import remembered
from plurule_spark.build.checks import matched_rule
from plurule_spark.build.clustering.clusterer import Clusterer
from plurule_spark.build.resources import Resources
from plurule_spark.build.runner import fingerprint
from plurule_spark.build.sources import Sources
from plurule_spark.build.stages import clusters
from plurule_spark.build.stages.instances import with_clusters
from plurule_spark.dataset.clusters import KINDS, distinct, items_of
from plurule_spark.errors import UserError
from plurule_spark.progress import say
from plurule_spark.schema.build import Membership
from plurule_spark.storage.funnel import stage_lines
from plurule_spark.storage.job import Job


def items_in(instances: DataFrame, with_present_clusters: bool) -> list[Membership]:
    """The distinct subreddits and violated rules of the instances."""
    described: list[Any] = [
        "subreddit",
        "subreddit_title",
        "subreddit_description",
        "rule",
        matched_rule().rule_comprehensive,
    ]
    present = [f"{kind}_cluster{part}" for kind in KINDS for part in ("_id", "", "_probability")]
    items = []
    for row in instances.select(*described, *present).distinct().collect():
        for item in items_of(*row[: len(described)]):
            if with_present_clusters:
                item.cluster_id, item.cluster = row[f"{item.kind}_cluster_id"], row[f"{item.kind}_cluster"]
                item.probability = row[f"{item.kind}_cluster_probability"]
            items.append(item)
    return distinct(items)


def tell_next_build(job: Job, keep: bool) -> dict[str, Any]:
    """Remember the settings that were used, so that a build does not undo this. Returns the table's fingerprint."""
    manifest = job.workspace.manifest
    settings = config.apply_changes([config.Change("cluster.enabled", True, "cluster")], job.settings)
    now = fingerprint(clusters.STAGE, settings, Sources(job.workspace))
    if keep:
        now = manifest.stages["clusters"].fingerprint | {key: now[key] for key in ("overrides", "cluster.overrides")}
    manifest.settings |= {key: value for key, value in now.items() if key.startswith("cluster.")}
    used_models = remembered.to_remember(settings, ["cluster"])["models"]
    manifest.settings["models"] = manifest.settings.get("models", {}) | used_models
    return now


def recluster(job: Job, given_settings: Collection[str], keep: bool = False) -> None:
    """Write `clusters` anew, and give the instances their new clusters. With `keep`, only the maps are new."""
    workspace = job.workspace
    workspace.require("instances")
    job.settings = remembered.take_over_settings(job.settings, given_settings, workspace.manifest)
    with job.writing():
        before = workspace.manifest.stages["instances"]
        if not workspace.is_imported and (before.interrupted or workspace.is_outdated("instances")):
            raise UserError("The instances are older than the tables that they come from. Finish plurule build first.")
        items = items_in(job.read("instances"), with_present_clusters=keep)
        started, given = time.monotonic(), Resources(job, "clusters", Sources(workspace))
        clusterer = Clusterer(
            job.settings, job.compute, given.embeddings, given.models, given.cache_folder, given.notes
        )
        clusterer.cluster(items, keep)

        job.begin("clusters")
        job.write("clusters", job.compute.frame(items, Membership))
        record = job.finish(
            "clusters", started, given.notes, {} if workspace.is_imported else tell_next_build(job, keep)
        )

        job.begin("instances")
        job.write("instances", with_clusters(job.read("instances"), job.read("clusters")))
        made_from = {} if workspace.is_imported else before.fingerprint | {"table clusters": record.token}
        job.finish("instances", time.monotonic() - before.seconds, before.notes, made_from, reasons=before.reasons)
    say("\n".join(stage_lines("clusters", record)))
    for kind in KINDS:
        sizes = Counter((item.cluster_id, item.cluster) for item in items if item.kind == kind)
        say(f"{kind}s: " + "; ".join(f"{number} {name} ({size})" for (number, name), size in sorted(sizes.items())))
