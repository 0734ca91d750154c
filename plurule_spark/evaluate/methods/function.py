"""The user's Python function, from a batch of questions to their answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any

from msgspec.structs import replace

from plurule_spark.dataset.questions import Question
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.base import Answer, Description, Method, StoppedEarlyError, Train
from plurule_spark.evaluate.methods.options import option_label
from plurule_spark.progress import bar

BATCH_SIZE = 256


class Function(Method):
    """Calls the function on every question, each time: nothing tells whether its code or its data have changed."""

    levels_add_up = False

    def __init__(self, function: Callable[[list[Question]], Any], name: str) -> None:
        self.function, self.name = function, name

    def describe(self) -> Description:
        return Description(f"function/{self.name}", protocol="function")

    def answer(self, questions: Sequence[Question], train: Train) -> list[Answer]:
        answers: list[Answer] = []
        with bar("answering", len(questions), " questions") as progress:
            for start in range(0, len(questions), BATCH_SIZE):
                batch = questions[start : start + BATCH_SIZE]
                answers += map(self.as_answer, batch, self.call(batch))
                progress.update(len(batch))
        if any(answer.label is None and answer.failure == "unanswered" for answer in answers):
            raise StoppedEarlyError(UserError(f"The function {self.name} gave None for them."), answers)
        return answers

    def call(self, batch: Sequence[Question]) -> list[Any]:
        returned = self.function(list(batch))
        cure = "Return a list with one answer for each question, in their order."
        if isinstance(returned, str | Mapping | Set) or not isinstance(returned, Iterable):
            raise UserError(f"The function {self.name} returned a {type(returned).__name__}. {cure}")
        if len(values := list(returned)) != len(batch):
            raise UserError(f"The function {self.name} gave {len(values):,} answers to {len(batch)} questions. {cure}")
        return values

    def as_answer(self, question: Question, value: Any) -> Answer:
        """A returned label, option's text, None or `Answer`, as an `Answer` with a label."""
        answer = replace(value) if isinstance(value, Answer) else Answer(value)
        place = f"The function {self.name}, on question {question.id} of r/{question.subreddit}"
        if isinstance(answer.label, str):
            answer.label = option_label(str(answer.label), question.options, place)  # NumPy's strings become plain
            answer.label_source = "function"
        elif answer.label is not None:
            raise UserError(f"{place}: {answer.label!r:.80} is no answer. Give a label, an option's text or None.")
        if answer.probabilities is not None:
            try:
                answer.probabilities = [float(probability) for probability in answer.probabilities]
            except (TypeError, ValueError):
                raise UserError(f"{place}: give its probabilities as a list of numbers, one for each option.") from None
            if not all(0 <= probability <= 1 for probability in answer.probabilities) or not (
                0.99 <= sum(answer.probabilities) <= 1.01
            ):
                raise UserError(f"{place}: its probabilities must be from 0 to 1, and add up to 1.")
        return answer
