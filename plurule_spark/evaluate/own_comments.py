"""A file of the user's own comments, as the questions that `predict` asks and that `train --data` learns from."""

from collections.abc import Sequence
from typing import NamedTuple

from plurule_spark.dataset.options import shuffled_options
from plurule_spark.dataset.questions import (
    MENTION,
    Question,
    ShownComment,
    ShownCommunity,
    ShownPost,
    ShownRule,
    labelled,
)
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.options import folded
from plurule_spark.progress import say
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import NO_RULE
from plurule_spark.schema.reddit import Rule, Subreddit
from plurule_spark.sources.reddit.text import subreddit_name
from plurule_spark.sources.rules import find_rule_files, read_rules
from plurule_spark.storage.flat_files import Row, read_rows

VIOLATING = ("1", "1.0", "true")
COMPLIANT = ("0", "0.0", "false", folded(NO_RULE))


class OwnComment(NamedTuple):
    """A row of the file, with its question and what its label says."""

    row: Row
    question: Question
    is_violation: bool | None  # None for a row without a label
    right_option: str | None  # the option's label, unless the row has no label or does not name the rule


def question_about(row: Row, community: Subreddit, rules: Sequence[Rule]) -> Question:
    """A row's question, at the richest level that its cells allow. It has no date, author or flair."""
    body, parent, title = row.text("body"), row.text("parent"), row.text("title")
    if not body:
        raise UserError(f"{row.place} has no body. Fill it in, or delete the row.")
    context, post = "discussion" if parent else "comment", None
    if title:
        # The body is empty and not None, which would tell a model that the post has no text.
        context, post = "submission", ShownPost(title, "", "", None, None, None, has_images=False, images=())
    # By content alone, so that a comment's cached answer is found wherever its row moves.
    name = digest([community.subreddit, title, parent, body])[:16]
    shown_rules = tuple(
        ShownRule(rule.rule_index, rule.short_name_clean, rule.description_clean, rule.violation_reason_clean)
        for rule in rules
    )
    return Question(
        id=name,
        context=context,
        subreddit=community.subreddit,
        submission_id=digest([community.subreddit, title or parent or body])[:16],
        options=labelled(shuffled_options([rule.name for rule in shown_rules], name, "violating")),
        community=ShownCommunity(community.title, community.description, shown_rules),
        post=post,
        thread=tuple(ShownComment(MENTION.sub("", text), None, None, None) for text in (parent, body) if text),
    )


def read_label(row: Row, question: Question, rules: Sequence[Rule]) -> tuple[bool | None, str | None]:
    """Whether the row is labelled as a violation, and the label of its right option."""
    given = folded(row.text("label"))
    if not given:
        return None, None
    if given in COMPLIANT:
        return False, question.no_rule_label
    if given in VIOLATING:
        return True, None
    names = {rule.short_name_clean for rule in rules if given in map(folded, (rule.short_name, rule.short_name_clean))}
    for label, name in question.options.items():
        if name in names:
            return True, label
    known = "; ".join(rule.short_name_clean for rule in rules)
    raise UserError(
        f"{row.place}: the label {row.text('label')[:80]!r} is no rule of r/{question.subreddit}. "
        f"Give {NO_RULE}, 1 or 0, true or false, or one of: {known}"
    )


def read_comments(file: str, rules_places: Sequence[str]) -> list[OwnComment]:
    """Every row of the file, in its order."""
    if not (rows := read_rows(file, ["subreddit", "body"])):
        raise UserError(f"{file} holds no comments. Put one in each row below the header.")
    if not rules_places:
        raise UserError(f"Give --rules for the subreddits of {file}. plurule fetch-rules saves them.")
    names = [subreddit_name(row.text("subreddit")) for row in rows]
    communities = {found.subreddit: found for found in read_rules(find_rule_files(rules_places), set(names))}
    comments = []
    for row, name in zip(rows, names, strict=True):
        if not name:
            raise UserError(f"{row.place} has no subreddit. Fill it in, or delete the row.")
        if not (rules := communities[name].rules):
            raise UserError(
                f"{row.place}: r/{name[:80]} has no rules in {', '.join(rules_places)}. "
                "Check its spelling, or save its rules with plurule fetch-rules."
            )
        question = question_about(row, communities[name], rules)
        comments.append(OwnComment(row, question, *read_label(row, question, rules)))
    return comments


def labelled_examples(file: str, rules_places: Sequence[str]) -> list[tuple[Question, str | None]]:
    """The questions that have a label, each with its right option, or with None for a violation of an unknown rule."""
    comments = read_comments(file, rules_places)
    examples = [(comment.question, comment.right_option) for comment in comments if comment.is_violation is not None]
    if not examples:
        raise UserError(f"{file} has no labels. Add a label column with a rule's name, {NO_RULE}, or 1 and 0.")
    if unlabelled := len(comments) - len(examples):
        say(f"{unlabelled:,} of the {len(comments):,} rows of {file} have no label, and are left out.")
    return examples
