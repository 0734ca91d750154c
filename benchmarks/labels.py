"""The precision and recall of a build's labels, on real replies that someone has labelled."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import zstandard

from benchmarks.bench import Bench, row
from plurule_spark.api import PluRule


def write_clean_discussions(replies: list[dict[str, Any]], comments: Mapping[str, Any], folder: Path) -> None:
    """Give each reply a discussion of its own, so that only matching and verifying can drop it."""
    posts, lines = [], []
    for reply in replies:
        name = reply["id"]
        common = {"subreddit": reply["subreddit"], "created_utc": reply["created_utc"], "author": "someone"}
        posts.append(common | {"id": name, "title": "A post", "is_self": True})
        top = common | {"link_id": f"t3_{name}", "parent_id": f"t3_{name}", "body": "A comment"}
        offence = comments.get(reply["parent_id"][3:], top)["body"]
        lines += [top | {"id": f"{name}a", "body": f"{offence} ."}, top | {"id": f"{name}b"}]
        lines.append(reply | {"link_id": f"t3_{name}", "parent_id": f"t1_{name}a"})
    folder.mkdir(parents=True)
    for name, records in (("r_real_comments", lines), ("r_real_posts", posts)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))


def measure(project: PluRule, real: Path, folder: Path) -> tuple[Counter[tuple[str | None, bool]], int]:
    """Count the instances by their evidence and by whether their rule is right. Also returns the true violations."""
    labels = map(json.loads, (real / "ethfinance-reply-labels.jsonl").read_text().splitlines())
    rules = {label["id"]: label["rule"] for label in labels if label["verdict"] != "unclear"}
    with zstandard.open(
        real / "ethfinance/ethfinance_comments.zst",
        "rt",
        dctx=zstandard.ZstdDecompressor(max_window_size=2**31),
        newline="\n",
    ) as lines:
        comments = {comment["id"]: comment for comment in map(json.loads, lines)}
    write_clean_discussions([comments[name] for name in rules], comments, folder)
    project.settings.cluster.enabled = False
    project.build(folder, real / "ethfinance-rules.jsonl")
    instances = project.workspace.select("instances", ["mod_comment_id", "rule", "evidence"])
    found = Counter((own["evidence"], own["rule"] == rules[own["mod_comment_id"]]) for own in instances)
    return found, sum(rule is not None for rule in rules.values())


def labels(bench: Bench) -> None:
    real = Path(str(bench.release)).parent / "real"
    for method in ("cited", "paper"):
        found, violations = measure(bench.project({"match.method": method}), real, bench.scratch())
        right = sum(count for (_, is_right), count in found.items() if is_right)
        parts = [
            f"{name} {found[name, True]} of {found[name, True] + found[name, False]}"
            for name in sorted({name for name, _ in found if name})
        ]
        row(
            f"Labels by {method}",
            f"precision {right} of {found.total()}",
            f"recall {right} of {violations}",
            ", ".join(parts),
        )
