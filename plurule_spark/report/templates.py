"""The distinct replies of `matches` that are worth a look, with what became of each.

`matches` is streamed twice: once to count by hash, and once for the chosen templates. No other text is held.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from plurule_spark.report.show import is_current
from plurule_spark.schema.build import Match
from plurule_spark.schema.digest import template_id
from plurule_spark.storage.workspace import Workspace

MATCHED = "matched"
# A reply that is below the threshold is listed only if one of these holds.
NEAR = 0.1  # its score is this close to the threshold
FREQUENT = 3  # its template has this many replies
SMALL_COMMUNITY = 1_000  # its subreddit has at most this many replies

Hashes = NDArray[np.uint64]
TemplateName = tuple[str, str]  # a subreddit and a template's id


@dataclass(slots=True)
class Finding:
    """The replies of one template that have the same rule, evidence and outcome in `matches`."""

    example: Match
    progress: int  # how far the example got in the build
    replies: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)

    @property
    def outcome(self) -> str:
        """The verifier's most frequent outcome where it saw any of the replies, and otherwise the matcher's."""
        return min(self.verdicts, key=lambda name: (-self.verdicts[name], name), default=outcome_of(self.example))


@dataclass(slots=True)
class Template:
    replies: int = 0
    instances: int = 0
    findings: dict[tuple[int, str, str], Finding] = field(default_factory=dict)

    @property
    def usual(self) -> Finding:
        """The most frequent finding. There are several where the meaning of a rule's number changed."""
        return min(self.findings.values(), key=lambda found: (-found.replies, found.example.mod_comment_id))


class Selection(NamedTuple):
    templates: dict[TemplateName, Template]
    far: int  # templates left out because they are rare and far from every rule
    over_limit: int  # templates left out because the sheet is full


def outcome_of(match: Match) -> str:
    # Whether a reply came first says nothing about its template.
    return MATCHED if match.drop_reason in (None, "later_reply") else str(match.drop_reason)


def hashes(texts: Iterable[str]) -> Hashes:
    return np.frombuffer(b"".join(hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts), np.uint64)


def template_hashes(names: Iterable[TemplateName]) -> Hashes:
    return hashes(map("/".join, names))


def names_in(batch: pa.RecordBatch) -> Iterator[TemplateName]:
    return zip(batch["subreddit"].to_pylist(), map(template_id, batch["text"].to_pylist()), strict=True)


def is_among(values: Hashes, ordered: Hashes) -> NDArray[np.bool_]:
    """`np.isin`, without sorting `ordered` again for every batch."""
    return np.searchsorted(ordered, values, "left") < np.searchsorted(ordered, values, "right")


def ids_by_outcome(workspace: Workspace, table: str) -> dict[str, Hashes]:
    """The sorted hashes of a later table's ids, by drop reason or MATCHED. A table that is not current has none."""
    parts: dict[str, list[Hashes]] = defaultdict(list)
    if is_current(workspace, table):
        for batch in workspace.batches(table, ["mod_comment_id", "drop_reason"]):
            ids = hashes(batch["mod_comment_id"].to_pylist())
            outcomes = batch["drop_reason"].fill_null(MATCHED).to_numpy(zero_copy_only=False)
            for outcome in set(outcomes):
                parts[outcome].append(ids[outcomes == outcome])
    return {outcome: np.sort(np.concatenate(ids)) for outcome, ids in parts.items()}


def choose(workspace: Workspace, corrected: Collection[TemplateName], limit: int) -> tuple[Hashes, int, int]:
    """The sorted hashes of the templates to list, and the counts of `Selection`. Corrected ones are always listed."""
    near = workspace.require("matches").notes["min_score"] - NEAR
    sizes = workspace.count_by("matches", "subreddit")
    every, close, matched = [hashes([])], [hashes([])], [hashes([])]
    for batch in workspace.batches("matches", ["subreddit", "text", "score", "drop_reason"]):
        keys, reasons = template_hashes(names_in(batch)), batch["drop_reason"].to_numpy(zero_copy_only=False)
        is_small = np.array([sizes[name] <= SMALL_COMMUNITY for name in batch["subreddit"].to_pylist()], bool)
        every.append(keys)
        close.append(keys[(reasons != "below_threshold") | (batch["score"].to_numpy() >= near) | is_small])
        matched.append(keys[batch["drop_reason"].is_null().to_numpy(zero_copy_only=False)])
    keys, counts = np.unique(np.concatenate(every), return_counts=True)
    always = template_hashes(corrected)
    is_open = ~np.isin(keys, always)
    is_wanted = is_open & (np.isin(keys, np.concatenate(close)) | (counts >= FREQUENT))
    order = np.lexsort((~np.isin(keys, np.concatenate(matched)), -counts))  # of equally frequent ones, matched first
    wanted = keys[order][is_wanted[order]]
    listed = wanted[: max(limit - len(always), 0)]
    return np.union1d(listed, always), int(is_open.sum()) - len(wanted), len(wanted) - len(listed)


def add_reply(template: Template, match: Match, verdict: str | None, is_instance: bool) -> None:
    template.replies += 1
    if is_instance:
        template.instances += 1
        progress = 3
    elif verdict:
        progress = 2
    else:
        progress = 0 if match.drop_reason else 1
    kind = (match.rule_index, match.evidence or "", outcome_of(match))
    if kind not in template.findings:
        template.findings[kind] = Finding(match, progress)
    finding = template.findings[kind]
    finding.replies += 1
    if verdict:
        finding.verdicts[verdict] += 1
    if (-progress, match.mod_comment_id) < (-finding.progress, finding.example.mod_comment_id):
        finding.example, finding.progress = match, progress


def select_templates(workspace: Workspace, corrected: Collection[TemplateName], limit: int) -> Selection:
    """The corrected templates, and the most frequent of the others that are worth a look, up to `limit` in all."""
    chosen, far, over_limit = choose(workspace, corrected, limit)
    verdicts = ids_by_outcome(workspace, "verdicts")
    instances = ids_by_outcome(workspace, "instances").get(MATCHED, hashes([]))
    templates: dict[TemplateName, Template] = defaultdict(Template)
    for whole in workspace.batches("matches", Match.__struct_fields__):
        batch = whole.filter(is_among(template_hashes(names_in(whole)), chosen))
        matches = msgspec.convert(batch.to_pylist(), list[Match])
        ids = hashes(match.mod_comment_id for match in matches)
        judged = np.full(len(ids), None)
        for outcome, judged_ids in verdicts.items():
            judged[is_among(ids, judged_ids)] = outcome
        for match, verdict, is_instance in zip(matches, judged, is_among(ids, instances), strict=True):
            add_reply(templates[match.subreddit, template_id(match.text)], match, verdict, is_instance)
    return Selection(dict(templates), far, over_limit)
