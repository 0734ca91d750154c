"""The interface of a method: it turns questions into answers."""

import html
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from plurule_spark.dataset.questions import Question
from plurule_spark.errors import UserError
from plurule_spark.schema.digest import digest


class Description(Struct, frozen=True):
    """What a method is. A run's id is a digest of `name`, `identity` and the run's instances."""

    name: str
    identity: Any = None  # everything else that can change an answer, as values that JSON can hold
    protocol: str = "custom"
    # The rest is only recorded with the run.
    paper_name: str | None = None
    phrase: str | None = None
    wording: str = ""
    trained_on: Collection[str] = ()  # the `training_key` of each question that it learned from
    models: Sequence[Any] = ()  # the entry and the endpoint of each language model


class Answer(Struct, gc=False):
    """A method's answer to one question. Only `label` is needed. The fields become columns of `predictions`."""

    label: str | None  # one of the question's options, or None where there is no answer
    probabilities: list[float] | None = None  # in the order of the options
    failure: str = "unanswered"  # where there is no label, the reason: one of FAILURES
    label_source: str | None = None
    finish_reason: str | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    images_shown: int = 0
    response_key: str | None = None
    second_response_key: str | None = None
    revision: str | None = None  # of the model that answered; `runs` lists these


def training_key(question: Question) -> str:
    """Stands for a question's comment in any workspace or file, and at any level, without holding its text."""
    words = html.unescape(question.thread[-1].body).split()
    return digest([question.subreddit.lower(), " ".join(words)])[:16]


class Example(NamedTuple):
    """A question of the train split, with the label of its right answer."""

    question: Question
    label: str


# Reads the train split at a level of context. It leaves out instances that lack text, and those being asked.
Train = Callable[[str], list[Example]]


class StoppedEarlyError(UserError):
    """A method could not finish. The run is saved with `answers`, which has one for each question."""

    def __init__(self, cause: UserError, answers: Sequence[Answer]) -> None:
        super().__init__(str(cause))
        self.cause, self.answers = cause, answers


class Method(ABC):
    """A way to answer the benchmark's questions."""

    # A method that reads only the options can score a release that is not hydrated.
    needs_text = True
    # `eval` sets this, by level of context, for --no-cache. A prompted method puts it into its requests.
    attempts: Mapping[str, str] = {}
    # Levels that are asked one at a time make one run, unless the method can change while its description does not.
    levels_add_up = True

    @abstractmethod
    def describe(self) -> Description:
        """Say what the method is. Two methods that could answer differently must differ in name or identity."""

    @abstractmethod
    def answer(self, questions: Sequence[Question], train: Train) -> Sequence[Answer]:
        """Give one answer for each question, in their order."""

    def adds_to(self, given: Mapping[tuple[str, str], str]) -> bool:
        """Whether it is sure to repeat these labels, which are by a question's id and context."""
        return False

    def estimate(self, questions: Sequence[Question]) -> list[str]:
        """The lines that --dry-run prints: what answering would take."""
        return [f"{len(questions):,} questions"]
