"""The authors' release files, dehydrated or hydrated, as instances."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import zstandard
from msgspec import Meta, Struct

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.release.provenance import Provenance
from plurule_spark.schema.instance import EVIDENCE, NO_RULE, OTHER, Instance, label
from plurule_spark.schema.reddit import Rule
from plurule_spark.sources.dumps.decode import blocks
from plurule_spark.sources.dumps.records import UNREADABLE, CommentLine, Parser, SubmissionLine
from plurule_spark.sources.reddit.text import language_root
from plurule_spark.sources.rules import MAX_DOCUMENT_BYTES

ZSTD_HEADER_BYTES = 18
PLACEHOLDER = "[NEEDS_HYDRATION]"
Content = dict[str, Any] | str | None


class Option(Struct):
    label: str
    rule: str


class PairFacts(Struct):
    rule: str
    submission_id: str
    common_ancestors: int
    rule_similarity_score: float | None = None
    rule_cluster_id: int = -1
    rule_cluster_label: str = OTHER
    rule_cluster_probability: float = 0.0
    unknown_edits: bool = False
    unknown_post_marks: bool = False
    # The authors' files lack these.
    evidence: str | None = None
    violation_utc: Annotated[int, Meta(ge=0, lt=10**11)] | None = None


class Pair(Struct):
    mod_comment_id: str
    violating_thread_ids: list[str]
    compliant_thread_ids: list[str]
    violating_answer_options: list[Option]
    compliant_answer_options: list[Option]
    violating_correct_answer: str
    compliant_correct_answer: str
    metadata: PairFacts
    mod_comment: Content = None
    violating_thread: list[Content] = []
    compliant_thread: list[Content] = []


class Post(Struct):
    submission_object: Content = None
    num_media: int = 0
    media_files: list[str] = []


class Community(Struct):
    subreddit: str
    rules: list[Rule]
    submissions: dict[str, Post]
    thread_pairs: list[Pair]
    title: str = ""
    description: str = ""
    language: str | None = None
    subreddit_cluster_id: int = -1
    subreddit_cluster_label: str = OTHER
    subreddit_cluster_probability: float = 0.0


class Header(Provenance, kw_only=True):
    split: Literal["train", "val", "test"]


class Release(Struct):
    metadata: Header
    subreddits: list[Community]


class Loaded(NamedTuple):
    instance: Instance
    media_files: list[str]


def record_of(content: Content, line_type: Any) -> Any:
    """The comment or submission, or None for a placeholder or a record that was not found."""
    if not isinstance(content, dict) or content.get("hydration_status") == "missing":
        return None
    return msgspec.convert(content, line_type, strict=False).record()


def problem_with(pair: Pair, community: Community) -> str | None:
    """Why the pair cannot be scored or exported, if anything."""
    facts = pair.metadata
    if all(rule.short_name_clean != facts.rule for rule in community.rules):
        return "its rule is not among its subreddit's"
    if facts.submission_id not in community.submissions:
        return "its submission is not listed"
    if facts.evidence not in (None, *EVIDENCE):
        return f"its evidence is none of {', '.join(EVIDENCE)}"
    if not pair.violating_thread_ids or not pair.compliant_thread_ids:
        return "a thread is empty"
    if pair.mod_comment_id in pair.violating_thread_ids + pair.compliant_thread_ids:
        return "a thread holds the moderator's reply, which gives the answer away"
    if [rule.rule_index for rule in community.rules] != list(range(1, len(community.rules) + 1)):
        return "its subreddit's rules are not numbered from 1"
    # These become parts of file names on export.
    if not re.fullmatch(r"\w[\w.:-]* \w+", f"{community.subreddit} {facts.submission_id}"):
        return "a name has a character that Reddit's lack"
    for side, options, answer, right in (
        ("violating", pair.violating_answer_options, pair.violating_correct_answer, facts.rule),
        ("compliant", pair.compliant_answer_options, pair.compliant_correct_answer, NO_RULE),
    ):
        if [option.label for option in options] != list(map(label, range(len(options)))):
            return f"its {side} options are not labelled (a), (b) and onward"
        if Option(answer, right) not in options:
            return f"its {side} answer is not the right option"
    return None


def instance_of(pair: Pair, community: Community, split: str) -> Loaded:
    if problem := problem_with(pair, community):
        raise ValueError(f"pair {pair.mod_comment_id}: {problem}")
    facts, post = pair.metadata, community.submissions[pair.metadata.submission_id]
    instance = Instance(
        mod_comment_id=pair.mod_comment_id,
        split=split,
        subreddit=community.subreddit,
        subreddit_title=community.title,
        subreddit_description=community.description,
        language=language_root(community.language),
        rules=community.rules,
        rule=facts.rule,
        rule_index=next(rule.rule_index for rule in community.rules if rule.short_name_clean == facts.rule),
        rule_score=facts.rule_similarity_score,
        evidence=facts.evidence,
        submission_id=facts.submission_id,
        violating_thread_ids=pair.violating_thread_ids,
        compliant_thread_ids=pair.compliant_thread_ids,
        common_ancestors=facts.common_ancestors,
        violating_options=[option.rule for option in pair.violating_answer_options],
        compliant_options=[option.rule for option in pair.compliant_answer_options],
        violating_answer=pair.violating_correct_answer,
        compliant_answer=pair.compliant_correct_answer,
        num_images=max(post.num_media, len(post.media_files)),
        violation_utc=facts.violation_utc,
        subreddit_cluster_id=community.subreddit_cluster_id,
        subreddit_cluster=community.subreddit_cluster_label,
        subreddit_cluster_probability=community.subreddit_cluster_probability,
        rule_cluster_id=facts.rule_cluster_id,
        rule_cluster=facts.rule_cluster_label,
        rule_cluster_probability=facts.rule_cluster_probability,
        unknown_edits=facts.unknown_edits,
        unknown_post_marks=facts.unknown_post_marks,
    )
    contents = [pair.mod_comment, *pair.violating_thread, *pair.compliant_thread]
    comments = filter(None, (record_of(content, CommentLine) for content in contents))
    submission = record_of(post.submission_object, SubmissionLine)
    instance.fill({comment.id: comment for comment in comments}, {submission.id: submission} if submission else {})
    return Loaded(instance, [name for name in post.media_files if name != PLACEHOLDER])


def instances_of(document: dict[str, Any]) -> Iterator[Loaded]:
    """The instances of one release file.

    What has no column is kept in `release_extras`, for export. A file's metadata is on its first instance,
    and a subreddit's on its first.
    """
    release, position = msgspec.convert(document, Release, strict=False), 0
    for community, raw in zip(release.subreddits, document["subreddits"], strict=True):
        for number, (pair, raw_pair) in enumerate(zip(community.thread_pairs, raw["thread_pairs"], strict=True)):
            loaded = instance_of(pair, community, release.metadata.split)
            # Numbers only, so that no text of a hydrated file can reach a dehydrated export.
            facts = {key: value for key, value in raw_pair["metadata"].items() if isinstance(value, int | float)}
            extras = {
                "position": position,
                "pair": {key: value for key, value in facts.items() if "cluster" not in key},
            }
            if number == 0:
                own = ("submissions", "thread_pairs", "subreddit_cluster")
                extras["subreddit"] = {key: value for key, value in raw.items() if not key.startswith(own)}
            if position == 0:
                extras["file"] = document["metadata"]
            loaded.instance.release_extras = msgspec.json.encode(extras).decode()
            position += 1
            yield loaded


def check_size(file: files.File, size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        raise UserError(
            f"{file.uri} holds over 1 GB of text, and import takes up to 1 GB for each split. Build a smaller "
            "benchmark with instances.max_per_rule, or share it as Parquet. Dumps go to hydrate."
        )


def read_release(file: files.File) -> list[Loaded]:
    system, path = files.locate(file.uri)
    # An export states its size. Any other fault of a file shows when it is read.
    with suppress(zstandard.ZstdError, OSError):
        check_size(file, zstandard.frame_content_size(system.cat_file(path, start=0, end=ZSTD_HEADER_BYTES)))
    data = bytearray()
    for buffer, length, _ in blocks(file, MAX_DOCUMENT_BYTES):
        data += memoryview(buffer)[:length]
        check_size(file, len(data))
    try:
        document = Parser(dict[str, Any])(data)
    except UNREADABLE as error:
        raise UserError(
            f"{file.uri} is cut off, or is not one JSON document: {str(error)[:200]}. Download it again."
        ) from None
    try:
        if loaded := list(instances_of(document)):
            return loaded
        raise ValueError("it holds no pair")
    except UNREADABLE as error:
        raise UserError(
            f"{file.uri} is not a PluRule release: {str(error)[:200]}. "
            "Give files like test_dehydrated_clustered.json.zst."
        ) from None
