"""`cluster`: new clusters for a workspace's instances, or only maps of the ones that they have."""

import time
from collections import Counter

from plurule_spark.clustering.membership import KINDS, Membership, distinct, items_of, label_instances
from plurule_spark.errors import UserError
from plurule_spark.evaluate.results import Run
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


def recluster(job: Job, keep: bool = False) -> None:
    workspace = job.workspace
    workspace.require("instances")
    with job.writing():
        before = workspace.manifest.stages["instances"]
        if not workspace.is_imported and any(workspace.is_outdated(table) for table in ("clusters", "verdicts")):
            raise UserError("The instances are older than the tables that they come from. Finish plurule build first.")
        instances = workspace.rows("instances", Instance)
        items = distinct(item for row in instances for item in items_with_clusters(row, keep))
        _, started = job.spark, time.monotonic()
        job.begin("clusters")
        cluster_items(job, items, keep)
        job.write("clusters", job.frame(items, Membership))
        job.settings.cluster.enabled = True
        record = job.finish("clusters", started, {} if workspace.is_imported else fingerprint(job, cluster_stage(job)))
        label_instances(instances, items)
        job.begin("instances")
        job.write("instances", job.frame(instances, Instance))
        job.notes = before.notes
        made_from = before.fingerprint | ({} if workspace.is_imported else {"table clusters": record.token})
        job.finish("instances", time.monotonic() - before.seconds, made_from)
        refresh_metrics(job, workspace.rows("runs", Run))
    say("\n".join(stage_lines("clusters", record)))
    for kind in KINDS:
        sizes = Counter((item.cluster_id, item.cluster) for item in items if item.kind == kind)
        say(f"{kind}s: " + "; ".join(f"{number} {name} ({size})" for (number, name), size in sorted(sizes.items())))
