"""`eval.shots`: choosing solved questions of the train split to show before a question."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from plurule_spark.dataset.prompts import Template
from plurule_spark.dataset.questions import Question, question_id, question_of
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.prompted.protocol import example_turns
from plurule_spark.evaluate.methods.prompted.similarity import Index, rarities
from plurule_spark.models.request import Message
from plurule_spark.schema.instance import SIDES, Instance
from plurule_spark.storage.workspace import Workspace

# Part of the id of a run with examples. Raise it when a question would get other examples, or in other words.
EXAMPLES_VERSION = 1


class ExamplePool:
    """Both sides of each instance that has text, from which each question gets `shots`."""

    def __init__(self, instances: Iterable[Instance], shots: int) -> None:
        self.shots = shots
        # By opaque id, so that neither a tie nor an example's place follows its answer.
        self.solved = sorted(
            ((instance, side) for instance in instances if instance.has_text for side in SIDES),
            key=lambda entry: question_id(entry[0].mod_comment_id, entry[1]),
        )
        self.texts = [question_of(instance, side, "comment").thread[-1].body for instance, side in self.solved]
        self.rarity = rarities(self.texts)
        self.communities = defaultdict(list)
        self.submissions_with: dict[tuple[str, str], set[str]] = defaultdict(set)  # by subreddit and comment
        for position, (instance, _) in enumerate(self.solved):
            subreddit = instance.subreddit.lower()
            self.communities[subreddit].append(position)
            self.submissions_with[subreddit, " ".join(self.texts[position].split())].add(instance.submission_id)
        self.indexes: dict[str | None, Index] = {}
        self.choices: dict[tuple[str, frozenset[str], str], list[int]] = {}
        # Kept, so that the requests of a run share the text of their examples in memory.
        self.turns: dict[tuple[int, str, Template], tuple[Message, Message]] = {}

    @classmethod
    def of_train(cls, workspace: Workspace, shots: int) -> "ExamplePool":
        return cls(workspace.rows("instances", Instance, split="train"), shots)

    def index(self, subreddit: str | None) -> Index:
        """The index of one community, or with None of all. Each is made when it is first needed."""
        if subreddit not in self.indexes:
            members = range(len(self.solved)) if subreddit is None else self.communities.get(subreddit, [])
            self.indexes[subreddit] = Index(self.texts, members, self.rarity)
        return self.indexes[subreddit]

    def is_from(self, position: int, subreddit: str) -> bool:
        return self.solved[position][0].subreddit.lower() == subreddit

    def ranked(self, subreddit: str, body: str) -> Iterator[int]:
        """The community's own examples from the most similar on, and then the others."""
        yield from self.index(subreddit).ranked(body)
        yield from (position for position in self.index(None).ranked(body) if not self.is_from(position, subreddit))

    def own_submissions(self, question: Question) -> frozenset[str]:
        """The submissions that a question may be from."""
        target = question.thread[-1]
        if target.created_utc is not None:
            return frozenset([question.submission_id])
        # A user's file has neither times nor Reddit's ids, so only its text tells that train holds the comment.
        return frozenset(self.submissions_with.get((question.subreddit.lower(), " ".join(target.body.split())), ()))

    def choose(self, subreddit: str, left_out: frozenset[str], body: str) -> list[int]:
        """The positions of the examples for a comment. These three values are all that the choice is told."""
        allowed = (
            position
            for position in self.ranked(subreddit, body)
            if self.solved[position][0].submission_id not in left_out
        )
        chosen = list(islice(allowed, self.shots))
        if len(chosen) < self.shots:
            raise UserError(
                f"eval.shots is {self.shots}, but the train split has text for only {len(chosen)} example(s) outside "
                "a question's own submission. Import the train split, run plurule hydrate --split train, or lower "
                "eval.shots."
            )
        sides = {self.solved[position][1] for position in chosen}
        if self.shots > 1 and len(sides) == 1:
            chosen[-1] = next(position for position in allowed if self.solved[position][1] not in sides)
        # Not by similarity: in a fixed order, questions with the same examples share the start of their prompts.
        return sorted(chosen, key=lambda position: (not self.is_from(position, subreddit), position))

    def examples_for(self, question: Question, template: Template) -> list[Message]:
        """The turns of a question's examples: the same ones at every level, shown at that level but without images."""
        known = (question.subreddit.lower(), self.own_submissions(question), question.thread[-1].body)
        if known not in self.choices:
            self.choices[known] = self.choose(*known)
        context = "user" if question.context == "images" else question.context
        messages: list[Message] = []
        for position in self.choices[known]:
            if (key := (position, context, template)) not in self.turns:
                instance, side = self.solved[position]
                self.turns[key] = example_turns(question_of(instance, side, context), instance.answer(side), template)
            messages += self.turns[key]
        return messages
