"""The data behind the page's browser of instances: as many of them as fit, and then the models' texts."""

import base64
import html
import random
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from plurule_spark.dataset.anonymous import CLUSTER_FIELDS, accounts_of, anonymiser, community_name, hider
from plurule_spark.report.findings import ScoredRun
from plurule_spark.schema.instance import SIDES, Instance, Side
from plurule_spark.schema.runs import Prediction
from plurule_spark.storage.workspace import Workspace

MOST_INSTANCES = 5000  # of one split; with more, a search is no longer instant
# The dumps escape what the author had already escaped, as in &amp;#x200B;.
ENTITY = re.compile(r"&(?:amp;)?(#?\w+;)")
Answers = dict[tuple[str, str, str], Prediction]  # one run's, by instance, side and level


class Sample(Struct):
    """The instances of a split that the page has, in a seeded order."""

    total: int
    instances: list[dict[str, Any]] = []
    communities: list[msgspec.Raw] = []  # an instance has the position of its own


def script_json(value: object) -> bytes:
    """JSON with no "<" in it, so that no text can end the script element that holds it."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def rows_among(
    workspace: Workspace, table: str, columns: Sequence[str], wanted: Collection[str]
) -> Iterator[dict[str, Any]]:
    """Stream the rows whose first column has one of these values."""
    values = pa.array(list(wanted), pa.string())
    for batch in workspace.batches(table, columns):
        yield from batch.filter(pc.is_in(batch[0], values)).to_pylist()


def drawn_instances(workspace: Workspace, split: str, runs: Sequence[ScoredRun], seed: int) -> list[Instance]:
    """A seeded sample of a split. Those that more runs scored come first, or a run on a few would hardly show."""
    every = sorted(workspace.arrow("instances", ["mod_comment_id"], split=split)[0].to_pylist())
    random.Random(seed).shuffle(every)
    times_scored = Counter(name for scored in runs for name in scored.ids.tolist())
    drawn = sorted(every, key=lambda name: -times_scored[name])[:MOST_INSTANCES]
    required = {field.name for field in msgspec.structs.fields(Instance) if field.required}
    found = {}
    for row in rows_among(workspace, "instances", Instance.__struct_fields__, drawn):
        # A column that is newer than a row is null in it, and then takes its default.
        filled = {name: value for name, value in row.items() if value is not None or name in required}
        found[row["mod_comment_id"]] = msgspec.convert(filled, Instance)
    return [found[name] for name in drawn]


def answers_of(scored: ScoredRun, instances: Sequence[Instance]) -> Answers:
    wanted = {instance.mod_comment_id for instance in instances}
    return {
        (row.mod_comment_id, row.side, row.context): row for row in scored.predictions if row.mod_comment_id in wanted
    }


@lru_cache(maxsize=1)  # instances without text have no accounts, and repeat their communities' rules
def readable_without(accounts: frozenset[str]) -> Callable[[str], str]:
    """A function that gives a text as Reddit shows it, less mentions and these accounts' names."""
    hide = hider(accounts)
    return cache(lambda text: hide(ENTITY.sub(lambda entity: html.unescape(f"&{entity[1]}"), text)))


def readable(instance: Instance) -> Callable[[str], str]:
    return readable_without(frozenset(accounts_of(instance)))


def community_of(instance: Instance) -> dict[str, Any]:
    show = readable(instance)
    rules = [{"name": show(rule.short_name_clean), "text": show(rule.description_clean)} for rule in instance.rules]
    return {"description": show(instance.subreddit_description), "rules": rules}


def entry_of(
    instance: Instance, runs: Sequence[ScoredRun], answers: Sequence[Answers], aliases: Mapping[str, str]
) -> dict[str, Any]:
    """An instance as the script takes it."""
    show, post = readable(instance), instance.submission

    def given(side: Side, scored: ScoredRun, own: Answers) -> list[str | None]:
        """A run's label at each of its levels, or the reason that it has none."""
        rows = (own.get((instance.mod_comment_id, side, level)) for level in scored.run.contexts)
        return [row.label or row.outcome if row else None for row in rows]

    sides: dict[str, Any] = {
        side: {
            "thread": [show(comment.body) for comment in instance.thread(side)] if instance.has_text else [],
            "options": {label: show(name) for label, name in instance.options(side).items()},
            "answer": instance.answer(side),
            "given": [given(side, scored, own) for scored, own in zip(runs, answers, strict=True)],
        }
        for side in SIDES
    }
    clusters = {field: getattr(instance, field) for field in CLUSTER_FIELDS}
    return {
        "id": instance.mod_comment_id,
        "subreddit": community_name(instance),
        "rule": show(instance.rule),
        "rule_index": instance.rule_index,
        "language": instance.language,
        "evidence": instance.evidence,
        **{field: aliases.get(name, name) for field, name in clusters.items()},
        "title": show(post.title) if post else "",
        "post": show(post.selftext) if post else "",
        "images": instance.num_images,
        "reply": show(instance.mod_comment.body) if instance.mod_comment else "",
        **sides,
    }


class Browser:
    """Fills `room` bytes of the page. Each split gets an equal share, and passes on what it does not use."""

    def __init__(self, workspace: Workspace, aliases: Mapping[str, str], seed: int, room: int) -> None:
        self.workspace, self.aliases, self.seed, self.room = workspace, aliases, seed, room
        # For each instance in the page, the keys of the runs' responses at their highest levels, by side.
        self.responses: list[tuple[Instance, dict[Side, list[str | None]]]] = []

    def samples(self, runs: Mapping[str, Sequence[ScoredRun]]) -> dict[str, Sample]:
        """A sample of each split that is a key of `runs`."""
        sizes = self.workspace.count_by("instances", "split")
        samples: dict[str, Sample] = {}
        for split in sorted(runs, key=lambda name: sizes[name]):
            share = self.room // (len(runs) - len(samples))
            samples[split] = self.sample(split, sizes[split], runs[split], share)
            self.room -= len(script_json(samples[split]))
        return samples

    def sample(self, split: str, total: int, runs: Sequence[ScoredRun], room: int) -> Sample:
        instances = drawn_instances(self.workspace, split, runs, self.seed)
        answers = [answers_of(scored, instances) for scored in runs]
        sample, positions = Sample(total), dict[bytes, int]()
        for instance in instances:
            entry, community = entry_of(instance, runs, answers, self.aliases), script_json(community_of(instance))
            entry["community"] = positions.get(community, len(positions))
            room -= len(script_json(entry))
            if community not in positions:
                room -= len(community)
            if room < 0:
                break
            positions[community] = entry["community"]
            sample.instances.append(entry)
            self.responses.append((instance, {side: response_keys(instance, side, runs, answers) for side in SIDES}))
        sample.communities = [msgspec.Raw(community) for community in positions]
        return sample

    def model_texts(self) -> dict[str, str]:
        """What the runs wrote about each sampled instance, while there is room: JSON, deflated and in base 64."""
        wanted = {key for _, sides in self.responses for keys in sides.values() for key in keys if key}
        written: dict[str | None, str] = {
            row["key"]: "\n\n".join(filter(None, [row.get("reasoning"), row["text"]]))
            for row in rows_among(self.workspace, "responses", ["key", "text", "reasoning"], wanted)
        }
        texts = {}
        for instance, sides in self.responses:
            hide = anonymiser(instance)
            own = {side: [hide(written.get(key, "")) for key in keys] for side, keys in sides.items()}
            packed = base64.b64encode(zlib.compress(msgspec.json.encode(own))).decode()
            self.room -= len(script_json({instance.mod_comment_id: packed}))
            if self.room < 0:
                break
            texts[instance.mod_comment_id] = packed
        return texts


def response_keys(
    instance: Instance, side: Side, runs: Sequence[ScoredRun], answers: Sequence[Answers]
) -> list[str | None]:
    """The key of each run's response at its highest level."""
    rows = (own.get((instance.mod_comment_id, side, scored.level)) for scored, own in zip(runs, answers, strict=True))
    return [row.response_key if row else None for row in rows]
