"""A language model that is prompted with each question."""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from plurule_spark.dataset.prompts import load_template
from plurule_spark.dataset.questions import Question
from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.evaluate.methods.base import Answer, Description, Method, StoppedEarlyError, Train
from plurule_spark.evaluate.methods.prompted.estimate import estimate
from plurule_spark.evaluate.methods.prompted.examples import EXAMPLES_VERSION, ExamplePool
from plurule_spark.evaluate.methods.prompted.protocol import check_protocol, first_request, second_request
from plurule_spark.evaluate.methods.prompted.reading import read_answer
from plurule_spark.evaluate.methods.prompted.templates import is_own, keep_template
from plurule_spark.evaluate.methods.prompted.wording import wording
from plurule_spark.models.asking import ask, fold_journal
from plurule_spark.models.catalog import resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.request import Request
from plurule_spark.progress import say
from plurule_spark.schema.responses import NOT_ASKED
from plurule_spark.schema.runs import FIRST_WORDING
from plurule_spark.spark.tasks import paused_gc
from plurule_spark.storage.job import Job


class PromptedModel(Method):
    """Follows `eval.protocol`. Every response is kept in the workspace, so no request is sent twice."""

    def __init__(self, job: Job, name: str) -> None:
        self.job, self.name, self.settings = job, name, job.settings.eval
        self.template = load_template(self.settings.template)
        self.model = self.second_model = resolve(name, job.settings)
        check_protocol(self.settings, self.model)
        if self.settings.second_model and self.settings.protocol == "two_step" and not self.model.can_continue:
            self.second_model = resolve(self.settings.second_model, job.settings)
        for model in (self.model, self.second_model):
            if self.settings.max_cost is not None and not model.runs_in_process and not model.entry.price:
                raise UserError(
                    f"eval.max_cost needs a price for {model.name}. Name it under `models` in a settings file."
                )

    def describe(self) -> Description:
        settings, models, words = self.settings, (self.model, self.second_model), wording()
        # A change to these values, or to their order, gives every existing run a new id.
        identity = [
            [model.key for model in models],
            (self.model.entry.max_tokens or settings.max_tokens) if settings.protocol == "two_step" else False,
            settings.phrase,
            settings.phrase_position if settings.phrase else None,
        ]
        if words != FIRST_WORDING:
            identity.append(words)
        if settings.system:
            identity.append({"system": settings.system})
        if is_own(self.template):
            identity.append({"template": self.template.source})
        if settings.shots:
            train_version = self.job.workspace.require("instances").notes["versions"].get("train")
            identity.append({"examples": [settings.shots, EXAMPLES_VERSION, train_version]})
        return Description(
            name=self.name,
            identity=identity,
            protocol=settings.protocol,
            paper_name=self.model.entry.paper_name,
            phrase=settings.phrase,
            wording=words,
            models=[[model.entry, model.endpoint] for model in models],
        )

    @cached_property
    def pool(self) -> ExamplePool:
        """All of train, so that a question's examples do not depend on which other questions are asked."""
        return ExamplePool.of_train(self.job.workspace, self.settings.shots)

    @paused_gc()
    def requests(self, questions: Sequence[Question]) -> list[Request]:
        requests = []
        for question in questions:
            examples = self.pool.examples_for(question, self.template) if self.settings.shots else []
            request = first_request(question, self.settings, self.model, self.template, examples)
            requests.append(replace(request, attempt=self.attempts.get(question.context, "")))
        return requests

    def estimate(self, questions: Sequence[Question]) -> list[str]:
        options = [question.options for question in questions]
        lines = estimate(self.job.workspace, self.model, self.second_model, self.requests(questions), options)
        if shots := self.settings.shots:
            lines.insert(1, f"Examples: {shots} in each prompt, of {len(self.pool.solved):,} in train, counted below")
        return lines

    def answer(self, questions: Sequence[Question], train: Train) -> list[Answer]:
        budget = Budget(self.settings.max_cost)
        answers, stop = self.ask_both_steps(questions, budget)
        if budget.spent:
            say(f"Spent at most ${budget.spent:.4g} at the listed price.")
        if stop and not any(answer.finish_reason for answer in answers):
            raise stop
        if all(answer.failure in NOT_ASKED for answer in answers):
            raise UserError(
                f"No prompt reached {self.name}: all were too long or had a bad image. "
                "Lower eval.max_tokens, or raise engine.max_context or the server's context (OLLAMA_CONTEXT_LENGTH)."
            )
        fold_journal(self.job)
        if stop:
            raise StoppedEarlyError(stop, answers)
        return answers

    def ask_both_steps(self, questions: Sequence[Question], budget: Budget) -> tuple[list[Answer], UserError | None]:
        """Make the first calls, and then the second calls that are needed. Also give the error that stopped them."""
        requests = self.requests(questions)
        keep_template(self.job.workspace, self.template)
        responses, stop = ask(self.job, self.model, requests, "answering", budget)
        calls = [
            second_request(request, question.options, response, self.model, self.second_model)
            for question, request, response in zip(questions, requests, responses, strict=True)
        ]
        needed = [call for call in calls if call]
        # What stopped the first calls would stop the second, so only the cache is read then.
        cached_only = stop is not None and not isinstance(stop, UnansweredError)
        replies, second_stop = ask(
            self.job, self.second_model, needed, "choosing labels", budget, cached_only=cached_only
        )
        reply_to = dict(zip(needed, replies, strict=True))
        model_key, second_key, answers = self.model.key, self.second_model.key, []
        for question, request, response, call in zip(questions, requests, responses, calls, strict=True):
            keys = request.key(model_key), call.key(second_key) if call else None
            second = reply_to[call] if call else None
            answers.append(read_answer(question.options, keys, response, second, is_direct=not request.max_tokens))
        return answers, stop or second_stop
