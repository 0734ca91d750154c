"""A question: all that a method may know of one side of an instance, at one level of context."""

import re
from collections.abc import Sequence
from functools import cache

from msgspec import Struct

from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import NO_RULE, Instance, Picture, Side, label
from plurule_spark.schema.reddit import Comment, Submission

# Each level adds to the one before it.
CONTEXTS = ("comment", "discussion", "submission", "user", "images")
MENTION = re.compile(r"u/(?<!\wu/)\w+")  # a pattern that starts with a literal is found far sooner


class ShownRule(Struct, frozen=True):
    number: int
    name: str
    description: str
    violation_reason: str


class ShownCommunity(Struct, frozen=True):
    title: str
    description: str
    rules: tuple[ShownRule, ...]


class ShownComment(Struct, frozen=True):
    body: str  # without mentions of accounts
    flair: str | None
    created_utc: int | None  # None in a file of the user's own comments
    author: str | None  # such as USER1, from the `user` level on


class ShownPost(Struct, frozen=True):
    title: str
    body: str | None  # None for a post without text
    url: str
    flair: str | None
    created_utc: int | None  # None in a file of the user's own comments
    author: str | None
    has_images: bool
    images: tuple[Picture, ...]  # at the `images` level


class Question(Struct, frozen=True, gc=False):
    """Does the last comment of `thread` break a rule? The answer is one of `options`.

    Nothing here tells the right answer or the side. A method that needs no text gets no community, post or thread.
    """

    id: str  # opaque, and the same at every level
    context: str
    subreddit: str
    submission_id: str  # so that a method can leave out examples from the same discussion
    options: dict[str, str]  # from a label, such as "(a)", to a rule's name or "No rules broken"
    community: ShownCommunity | None = None
    post: ShownPost | None = None  # from the `submission` level on
    thread: tuple[ShownComment, ...] = ()

    @property
    def no_rule_label(self) -> str:
        """The label of `No rules broken`."""
        return label_of_no_rule(self.options)


class AnswerKey(Struct, gc=False):
    """The columns of `instances` that are enough to choose instances and to mark answers."""

    mod_comment_id: str
    subreddit: str
    submission_id: str
    violating_options: list[str]
    compliant_options: list[str]
    violating_answer: str
    compliant_answer: str
    has_text: bool
    num_images: int

    def options(self, side: Side) -> dict[str, str]:
        return labelled(self.violating_options if side == "violating" else self.compliant_options)

    def answer(self, side: Side) -> str:
        return self.violating_answer if side == "violating" else self.compliant_answer


@cache
def labels(count: int) -> list[str]:
    return [label(position) for position in range(count)]


def labelled(names: Sequence[str]) -> dict[str, str]:
    return dict(zip(labels(len(names)), names, strict=True))


def label_of_no_rule(options: dict[str, str]) -> str:
    for name, option in reversed(options.items()):
        if option == NO_RULE:
            return name
    raise ValueError(f"A question lacks the option {NO_RULE!r}.")


def question_id(mod_comment_id: str, side: Side) -> str:
    return digest([mod_comment_id, side])[:16]


def questions_without_text(key: AnswerKey, side: Side, contexts: Sequence[str]) -> list[Question]:
    """One side's question at each of these levels, with only its options."""
    name, options = question_id(key.mod_comment_id, side), key.options(side)
    return [Question(name, context, key.subreddit, key.submission_id, options) for context in contexts]


def question_of(instance: Instance, side: Side, context: str) -> Question:
    """One side's question, with the text that this level of context shows."""
    assert instance.has_text and instance.submission, "an instance that lacks text is never put to a model"
    shown = CONTEXTS[: CONTEXTS.index(context) + 1]
    user_numbers: dict[str, int] = {}

    def author(record: Comment | Submission) -> str | None:
        if "user" not in shown:
            return None
        return f"USER{user_numbers.setdefault(record.author, len(user_numbers) + 1)}"

    post = None
    if "submission" in shown:
        submission = instance.submission
        text = submission.selftext.strip()
        post = ShownPost(
            title=submission.title,
            body=MENTION.sub("", text) if text else None,
            url=(submission.url or "").strip(),
            flair=submission.flair,
            created_utc=submission.created_utc,
            author=author(submission),
            has_images=instance.num_images > 0,
            images=tuple(instance.images) if "images" in shown else (),
        )
    comments = instance.thread(side) if "discussion" in shown else instance.thread(side)[-1:]
    rules = tuple(
        ShownRule(rule.rule_index, rule.short_name_clean, rule.description_clean, rule.violation_reason_clean)
        for rule in instance.rules
    )
    return Question(
        id=question_id(instance.mod_comment_id, side),
        context=context,
        subreddit=instance.subreddit,
        submission_id=instance.submission_id,
        options=instance.options(side),
        community=ShownCommunity(instance.subreddit_title, instance.subreddit_description, rules),
        post=post,
        thread=tuple(
            ShownComment(MENTION.sub("", row.body), row.flair, row.created_utc, author(row)) for row in comments
        ),
    )
