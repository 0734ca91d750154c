"""One split as the authors' JSON document, dehydrated or hydrated."""

import datetime
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from scipy.spatial.distance import jensenshannon

from plurule_spark.release.reading import PLACEHOLDER
from plurule_spark.release.spool import Outline, Spool, extras_of, is_from_team_notice
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.schema.reddit import Comment, Submission

Json = dict[str, Any]


class Pieces(NamedTuple):
    """A value that is given as the pieces of its JSON, since it need not fit in memory."""

    pieces: Iterable[bytes]


def pieces_of(value: object) -> Iterable[bytes]:
    return value.pieces if isinstance(value, Pieces) else [msgspec.json.encode(value)]


def array_pieces(values: Iterable[object]) -> Iterator[bytes]:
    yield b"["
    for number, value in enumerate(values):
        if number:
            yield b","
        yield from pieces_of(value)
    yield b"]"


def object_pieces(members: Iterable[tuple[str, object]]) -> Iterator[bytes]:
    yield b"{"
    for number, (key, value) in enumerate(members):
        if number:
            yield b","
        yield msgspec.json.encode(key) + b":"
        yield from pieces_of(value)
    yield b"}"


def missing(name: str) -> Json:
    """The authors' placeholder for a record that was not found."""
    return {"hydration_status": "missing", "id": name}


def takedown_json(record: Comment | Submission) -> Json:
    """The mark that the dumps give a record that was taken down after it was archived."""
    if not record.takedown:
        return {}
    removal_type = "removed" if record.takedown == "removed" else "deleted"
    return {"_meta": {"was_deleted_later": True, "removal_type": removal_type}}


def flags_json(**flags: bool | None) -> Json:
    """Those of our own flags that are set. The authors' files have none."""
    return {name: True for name, is_set in flags.items() if is_set}


def comment_json(comment: Comment) -> Json:
    return {
        "id": comment.id,
        "link_id": f"t3_{comment.submission_id}",
        "parent_id": f"t1_{comment.parent_id}" if comment.parent_id else f"t3_{comment.submission_id}",
        "author_flair_text": comment.flair,
        "edited": comment.is_edited,
        **{
            key: getattr(comment, key)
            for key in ("subreddit", "author", "body", "created_utc", "score", "distinguished")
        },
        **takedown_json(comment),
        **flags_json(_edits_unknown=comment.edits_unknown),
    }


def submission_json(post: Submission) -> Json:
    same = ("id", "subreddit", "author", "title", "selftext", "created_utc", "distinguished", "over_18", "is_video")
    # The authors' prompt code fails on a null url. The image URLs are kept so that hydrate can try them again.
    media = {str(number): {"s": {"u": url}} for number, url in enumerate(post.image_urls)}
    renamed = {"url": post.url or "", "link_flair_text": post.flair, "media_metadata": media or None}
    marks = takedown_json(post) | flags_json(_marks_unknown=post.marks_unknown)
    return {key: getattr(post, key) for key in same} | renamed | marks


def media_paths(instance: Instance) -> list[str]:
    return [f"media/{instance.subreddit}/{picture.name}" for picture in instance.images]


def post_json(instance: Instance, hydrated: bool) -> Json:
    content = submission_json(instance.submission) if instance.submission else missing(instance.submission_id)
    return {
        "id": instance.submission_id,
        "submission_object": content if hydrated else PLACEHOLDER,
        "num_media": instance.num_images,
        "media_files": media_paths(instance) if hydrated else [PLACEHOLDER] * instance.num_images,
    }


def pair_json(instance: Instance, hydrated: bool) -> Json:
    """An instance as an entry of the authors' `thread_pairs`."""
    reply = comment_json(instance.mod_comment) if instance.mod_comment else missing(instance.mod_comment_id)
    pair: Json = {"mod_comment_id": instance.mod_comment_id, "mod_comment": reply if hydrated else PLACEHOLDER}
    facts: Json = {
        "common_ancestors": instance.common_ancestors,
        "rule": instance.rule,
        "rule_similarity_score": instance.rule_score,
        "submission_id": instance.submission_id,
        "violating_depth": len(instance.violating_thread_ids) - 1,
        "rule_cluster_id": instance.rule_cluster_id,
        "rule_cluster_label": instance.rule_cluster,
        "rule_cluster_probability": instance.rule_cluster_probability,
        **flags_json(unknown_edits=instance.unknown_edits, unknown_post_marks=instance.unknown_post_marks),
    }
    if instance.evidence:
        facts["evidence"] = instance.evidence
    if not instance.release_extras:  # an imported pair says only what its file said
        facts |= {"violation_utc": instance.violation_utc, **flags_json(team_notice=is_from_team_notice(instance))}
    for side in SIDES:
        ids, found = instance.thread_ids(side), {comment.id: comment for comment in instance.thread(side)}
        thread = [
            comment_json(found[name]) | {"level": level} if name in found else missing(name)
            for level, name in enumerate(ids)
        ]
        pair[f"{side}_thread"] = thread if hydrated else [PLACEHOLDER] * len(ids)
        pair[f"{side}_thread_ids"] = ids
        pair[f"{side}_answer_options"] = [
            {"label": label, "rule": rule} for label, rule in instance.options(side).items()
        ]
        pair[f"{side}_correct_answer"] = instance.answer(side)
        facts |= {
            f"{side}_comment_id": ids[-1],
            f"{side}_length": len(ids),
            f"{side}_score": thread[-1].get("score") or 0,
        }
    return pair | {"metadata": facts | extras_of(instance).get("pair", {})}


def jsd_from_uniform(instances: Sequence[Outline]) -> float:
    """The Jensen-Shannon divergence of the violated rules' counts from equal counts, in nats."""
    counts = list(Counter(instance.rule for instance in instances).values())
    return 0.0 if len(set(counts)) == 1 else float(jensenshannon(counts, [1] * len(counts)) ** 2)


def community_json(spool: Spool, instances: Sequence[Outline], rank: int, hydrated: bool) -> Pieces:
    """One subreddit's instances as an entry of the authors' `subreddits`."""
    first = spool.instance(instances[0])
    one_of_each_post = spool.instances({instance.submission_id: instance for instance in instances}.values())
    posts = ((instance.submission_id, post_json(instance, hydrated)) for instance in one_of_each_post)
    pairs = (pair_json(instance, hydrated) for instance in spool.instances(instances))
    rules = [
        {"subreddit": first.subreddit, "priority": rule.rule_index - 1} | msgspec.to_builtins(rule)
        for rule in first.rules
    ]
    community = {
        "subreddit": first.subreddit,
        "title": first.subreddit_title,
        "description": first.subreddit_description,
        "language": first.language,
        "data_version": "1.0",
        "last_updated": str(datetime.date.today()),
        "total_thread_pairs": len(instances),
        "jsd_from_uniform": jsd_from_uniform(instances),
        "rules": rules,
        "submissions": Pieces(object_pieces(posts)),
        "thread_pairs": Pieces(array_pieces(pairs)),
        "rank": rank,
        "subreddit_cluster_id": first.subreddit_cluster_id,
        "subreddit_cluster_label": first.subreddit_cluster,
        "subreddit_cluster_probability": first.subreddit_cluster_probability,
        **extras_of(first).get("subreddit", {}),
    }
    return Pieces(object_pieces(community.items()))


def release_json(spool: Spool, instances: Sequence[Outline], provenance: Json, hydrated: bool) -> Iterator[bytes]:
    """One split as the authors' document, in pieces.

    An imported split keeps its order and metadata. A built one is ranked by `jsd_from_uniform`, as theirs is.
    """
    instances = sorted(instances, key=lambda instance: (instance.position, instance.mod_comment_id))
    first = spool.instance(instances[0])
    by_subreddit = defaultdict(list)
    for instance in instances:
        by_subreddit[instance.subreddit].append(instance)
    groups = list(by_subreddit.values())
    if not first.release_extras:
        groups.sort(key=lambda group: (jsd_from_uniform(group), -len(group), group[0].subreddit))
    images = {instance.submission_id: instance.num_images for instance in instances}
    metadata = extras_of(first).get("file") or {
        "version": "1.1",
        "split": first.split,
        "creation_date": str(datetime.date.today()),
        "total_subreddits": len(groups),
        "total_thread_pairs": len(instances),
        "total_submissions": len(images),
        "total_submissions_with_media": sum(map(bool, images.values())),
        "total_media_files": sum(images.values()),
        "total_comments": sum(instance.comments for instance in instances),
        **provenance,
    }
    if hydrated:
        metadata.pop("instructions", None)  # they say that the text is yet to be filled in
    communities = (community_json(spool, group, rank, hydrated) for rank, group in enumerate(groups, 1))
    return object_pieces([("metadata", metadata), ("subreddits", Pieces(array_pieces(communities)))])
