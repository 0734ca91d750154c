"""Reddit's records, in one form for every era and source."""

from typing import Literal

from msgspec import Struct

# "removed": a moderator removed it, and its text may be used.
# "withdrawn": its author or Reddit took it down, and its text is not kept.
Takedown = Literal["removed", "withdrawn"]
# Stands in `image_urls` for the images that a post has, or may have, and that its source cannot name.
UNNAMED_IMAGE = "unnamed"


class Comment(Struct, gc=False, omit_defaults=True):
    id: str
    submission_id: str
    parent_id: str | None  # null for a top-level comment
    subreddit: str
    author: str
    body: str
    created_utc: int
    score: int | None
    flair: str | None
    distinguished: str | None
    is_edited: bool
    has_media: bool
    is_gone: bool
    takedown: Takedown | None = None
    edits_unknown: bool | None = None  # true where its source has no `edited`, and otherwise null
    has_meta: bool | None = None  # true where it has `_meta`, so that a removal would show, and otherwise null

    @property
    def is_partial(self) -> bool:
        """Whether its source lacked columns, so that another copy can say more."""
        return bool(self.edits_unknown)


class Submission(Struct, omit_defaults=True):
    id: str
    subreddit: str | None
    author: str
    title: str
    selftext: str
    url: str | None
    created_utc: int
    flair: str | None
    distinguished: str | None
    over_18: bool
    is_crosspost: bool
    is_video: bool
    is_gone: bool
    image_urls: list[str]
    takedown: Takedown | None = None  # a post that a moderator removed counts as withdrawn
    marks_unknown: bool | None = None  # true where its source has no `distinguished`, and otherwise null

    @property
    def is_partial(self) -> bool:
        """Whether its source lacked columns, so that another copy can say more."""
        return bool(self.marks_unknown) or UNNAMED_IMAGE in self.image_urls


class Rule(Struct):
    """One rule of a subreddit. The fields have the names that the release gives them."""

    rule_index: int
    kind: str | None
    short_name: str
    description: str | None
    violation_reason: str | None
    created_utc: int | None
    short_name_clean: str
    description_clean: str
    violation_reason_clean: str
    rule_comprehensive: str

    @property
    def is_for_posts(self) -> bool:
        return self.kind == "link"


class Subreddit(Struct):
    subreddit: str
    title: str = ""
    description: str = ""
    language: str | None = None
    over18: bool | None = None
    rules: list[Rule] | None = None
    drop_reason: str | None = None
