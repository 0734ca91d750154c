"""One row of `instances`, which looks the same whether it was built or imported."""

from collections.abc import Mapping
from functools import cache
from string import ascii_lowercase
from typing import Literal

from msgspec import Struct

from plurule_spark.schema.reddit import Comment, Rule, Submission

Side = Literal["violating", "compliant"]
SIDES: tuple[Side, Side] = ("violating", "compliant")
SPLITS = ("train", "val", "test")
NO_RULE = "No rules broken"
OTHER = "Other"
# What can tie a moderator's reply to a rule, the strongest first.
EVIDENCE = ("correction", "quote", "number", "meaning")
# Every comment of the release is older than this: 2023-03-01 UTC.
RELEASE_CUT_OFF = 1_677_628_800


class Picture(Struct, frozen=True):
    """An image in the workspace's `media` folder, where its file is named by its hash."""

    name: str
    sha256: str


class Instance(Struct, kw_only=True):
    """A violating and a compliant thread from one submission, with the rule, the options and the answers."""

    mod_comment_id: str
    split: str | None = None
    subreddit: str
    subreddit_title: str
    subreddit_description: str
    language: str | None
    rules: list[Rule]
    rule: str
    rule_index: int
    rule_score: float | None
    evidence: str | None = None  # one of EVIDENCE; null where the paper's method matched the reply
    submission_id: str
    violating_thread_ids: list[str]
    compliant_thread_ids: list[str]
    common_ancestors: int
    violating_options: list[str]
    compliant_options: list[str]
    violating_answer: str
    compliant_answer: str
    # Until a release is hydrated, these hold only the records found so far.
    mod_comment: Comment | None = None
    submission: Submission | None = None
    violating_thread: list[Comment] = []
    compliant_thread: list[Comment] = []
    has_text: bool = False
    num_images: int = 0
    images: list[Picture] = []
    violation_utc: int | None = None
    post_only_rule: bool = False
    rule_newer_than_comment: bool = False
    unknown_edits: bool = False  # it was built from a source that cannot show whether the violation was edited
    unknown_post_marks: bool = False  # or whether the post is a moderator's, an admin's or a crosspost
    subreddit_cluster_id: int = -1
    subreddit_cluster: str = OTHER
    subreddit_cluster_probability: float = 0.0
    rule_cluster_id: int = -1
    rule_cluster: str = OTHER
    rule_cluster_probability: float = 0.0
    release_extras: str | None = None  # JSON: what else an imported file said, for export
    drop_reason: str | None = None

    def thread(self, side: Side) -> list[Comment]:
        return self.violating_thread if side == "violating" else self.compliant_thread

    def thread_ids(self, side: Side) -> list[str]:
        return self.violating_thread_ids if side == "violating" else self.compliant_thread_ids

    def options(self, side: Side) -> dict[str, str]:
        """A side's answer options, by their labels."""
        names = self.violating_options if side == "violating" else self.compliant_options
        return {label(position): name for position, name in enumerate(names)}

    def answer(self, side: Side) -> str:
        """The label of a side's correct option."""
        return self.violating_answer if side == "violating" else self.compliant_answer

    def fill(self, comments: Mapping[str, Comment], submissions: Mapping[str, Submission]) -> None:
        """Fill in the text from these records, by id, and update `has_text`, `violation_utc` and the flags."""
        self.mod_comment = comments.get(self.mod_comment_id)
        self.submission = submissions.get(self.submission_id)
        if self.submission and self.submission.takedown:
            self.images = []
        self.violating_thread, self.compliant_thread = (
            [comments[name] for name in self.thread_ids(side) if name in comments] for side in SIDES
        )
        records = [self.submission, *map(comments.get, self.violating_thread_ids + self.compliant_thread_ids)]
        # A removed comment may stand only at the end of the violating thread.
        others = map(comments.get, self.violating_thread_ids[:-1] + self.compliant_thread_ids)
        is_clean = not any(comment.takedown for comment in others if comment)
        self.has_text = is_clean and all(record and not record.is_gone for record in records)
        rule, target = self.rules[self.rule_index - 1], comments.get(self.violating_thread_ids[-1])
        if target:  # until it is found, the date that an imported file gave holds
            self.violation_utc = target.created_utc
        self.post_only_rule = rule.is_for_posts
        if self.violation_utc is not None:
            self.rule_newer_than_comment = (rule.created_utc or 0) > self.violation_utc
        else:
            self.rule_newer_than_comment = (rule.created_utc or 0) >= RELEASE_CUT_OFF


@cache
def label(position: int) -> str:
    """The label of the option at a position from 0: (a) to (z), then (aa) and onward."""
    letters = ""
    position += 1
    while position:
        position, last = divmod(position - 1, 26)
        letters = ascii_lowercase[last] + letters
    return f"({letters})"
