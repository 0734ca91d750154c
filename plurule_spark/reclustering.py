"""`cluster`: new clusters for a workspace's instances, or only maps of the ones that they have."""

import time
from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec

from plurule_spark import remembered
from plurule_spark.clustering.membership import KINDS, Membership, distinct, items_of, label_instances
from plurule_spark.errors import UserError
from plurule_spark.evaluate.run import refresh_metrics
from plurule_spark.instance import Instance
from plurule_spark.job import Job
from plurule_spark.pipeline import cluster_stage
from plurule_spark.progress import say
from plurule_spark.report.status import stage_lines
from plurule_spark.runner import fingerprint
from plurule_spark.stages.clusters import cluster_items


def items_with_clusters(row: Instance, keep: bool) -> list[Membership]:
    text = row.rules[row.rule_index - 1].rule_comprehensive
    items = items_of(row.subreddit, row.subreddit_title, row.subreddit_description, row.rule, text)
    for item in items if keep else []:
        own = (getattr(row, f"{item.kind}_cluster{part}") for part in ("_id", "", "_probability"))
        item.cluster_id, item.cluster, item.probability = own
    return items


def made_with(job: Job, keep: bool) -> dict[str, Any]:
    """The fingerprint by which a later build judges whether these are the clusters that it would make."""
    if job.workspace.is_imported:
        return {}
    settings = msgspec.structs.replace(
        job.settings, cluster=msgspec.structs.replace(job.settings.cluster, enabled=True)
    )
    now = fingerprint(Job(job.workspace, settings), cluster_stage(settings))
    if not keep:
        return now
    return job.workspace.manifest.stages["clusters"].fingerprint | {key: now[key] for key in now if "overrides" in key}


def recluster(job: Job, given_settings: Collection[str], keep: bool = False) -> None:
    workspace = job.workspace
    workspace.require("instances")
    job.settings = remembered.take_over(job.settings, given_settings, workspace.manifest.settings)
    job.settings = remembered.with_absolute_paths(job.settings)
    with job.writing():
        before = workspace.manifest.stages["instances"]
        if not workspace.is_imported and (before.interrupted or workspace.is_outdated("instances")):
            raise UserError("The instances are older than the tables that they come from. Finish plurule build first.")
        instances = workspace.rows("instances", Instance)
        items = distinct(item for row in instances for item in items_with_clusters(row, keep))
        _, started = job.spark, time.monotonic()
        job.begin("clusters")
        cluster_items(job, items, keep)
        job.write("clusters", job.frame(items, Membership))
        if not workspace.is_imported:
            # The next build must not undo this.
            used = remembered.to_remember(job.settings, ["cluster"]) | {"cluster.enabled": True}
            prefixes = ("cluster.overrides",) if keep else ("cluster.",)
            workspace.manifest.settings |= {key: value for key, value in used.items() if key.startswith(prefixes)}
        record = job.finish("clusters", started, made_with(job, keep))
        label_instances(instances, items)
        job.begin("instances")
        job.write("instances", job.frame(instances, Instance))
        job.notes = before.notes
        made_from = before.fingerprint | ({} if workspace.is_imported else {"table clusters": record.token})
        job.finish("instances", time.monotonic() - before.seconds, made_from)
        refresh_metrics(job)
    say("\n".join(stage_lines("clusters", record)))
    for kind in KINDS:
        sizes = Counter((item.cluster_id, item.cluster) for item in items if item.kind == kind)
        say(f"{kind}s: " + "; ".join(f"{number} {name} ({size})" for (number, name), size in sorted(sizes.items())))
