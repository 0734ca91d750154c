"""An export's instances, in a temporary file. Only an outline of each is held in memory."""

import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any

import msgspec
from msgspec import Struct

from plurule_spark.schema.instance import Instance
from plurule_spark.sources.reddit.text import is_team_account


class Outline(Struct, gc=False, kw_only=True):
    """What an export needs of an instance to put it in order, and to count it in the metadata and the card."""

    mod_comment_id: str
    split: str
    subreddit: str
    rule: str
    submission_id: str
    language: str | None
    evidence: str | None
    violation_utc: int | None
    comments: int
    num_images: int
    has_images: bool
    has_text: bool
    team_notice: bool
    unknown_edits: bool
    unknown_post_marks: bool
    position: int  # in an imported file
    header: dict[str, Any] | None  # an imported file's metadata, which its first instance has
    start: int = 0  # where the instance is in the spool, and its bytes there
    size: int = 0


def extras_of(instance: Instance) -> dict[str, Any]:
    """The fields of an imported file that have no column, which an export writes back."""
    return dict(msgspec.json.decode(instance.release_extras or "{}"))


def is_from_team_notice(instance: Instance) -> bool:
    """Whether the moderators' reply came from their team's account. An export records it, since it names no author."""
    if instance.mod_comment and is_team_account(instance.mod_comment.author):
        return True
    return bool(extras_of(instance).get("pair", {}).get("team_notice"))


def outline_of(instance: Instance) -> Outline:
    assert instance.split, "a dropped row is never exported"
    extras = extras_of(instance)
    # Texts that recur are interned, so that each is held once.
    return Outline(
        mod_comment_id=instance.mod_comment_id,
        split=sys.intern(instance.split),
        subreddit=sys.intern(instance.subreddit),
        rule=sys.intern(instance.rule),
        submission_id=instance.submission_id,
        language=instance.language and sys.intern(instance.language),
        evidence=instance.evidence and sys.intern(instance.evidence),
        violation_utc=instance.violation_utc,
        comments=len(instance.violating_thread_ids) + len(instance.compliant_thread_ids),
        num_images=instance.num_images,
        has_images=bool(instance.images),
        has_text=instance.has_text,
        team_notice=is_from_team_notice(instance),
        unknown_edits=instance.unknown_edits,
        unknown_post_marks=instance.unknown_post_marks,
        position=extras.get("position", 0),
        header=extras.get("file"),
    )


class Spool:
    """Instances in an open file. All are added before any is read, and they can be read in any order."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.decoder = msgspec.msgpack.Decoder(Instance)

    def add(self, instance: Instance, outline: Outline) -> None:
        """Store the instance, and note its place in its outline."""
        outline.start = self.file.tell()
        outline.size = self.file.write(msgspec.msgpack.encode(instance))

    def instance(self, outline: Outline) -> Instance:
        self.file.seek(outline.start)
        return self.decoder.decode(self.file.read(outline.size))

    def instances(self, outlines: Iterable[Outline]) -> Iterator[Instance]:
        return map(self.instance, outlines)
