"""The benchmark as a task of Inspect: `inspect eval plurule_spark/plurule -T workspace=PATH --model PROVIDER/NAME`.

Inspect makes the calls. The requests, and the reading of their replies, are those of `eval` on a chat server.
"""

from collections.abc import Mapping, Sequence

from inspect_ai import Task, task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.model import GenerateConfig, ModelOutput, messages_from_openai
from inspect_ai.scorer import CORRECT, INCORRECT, Score, Scorer, Target, accuracy, grouped, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver

from plurule_spark.api import PluRule
from plurule_spark.errors import UserError
from plurule_spark.evaluate.asking import make_questions
from plurule_spark.evaluate.methods.prompted.model import PromptedModel
from plurule_spark.evaluate.methods.prompted.protocol import second_request
from plurule_spark.evaluate.methods.prompted.reading import read_answer
from plurule_spark.evaluate.plan import parse_contexts, plan_run
from plurule_spark.models.backends.openai import OpenAIModel
from plurule_spark.models.backends.openai.calls import FINISH_REASONS, messages
from plurule_spark.models.cost import output_limit
from plurule_spark.models.pictures import BadImageError
from plurule_spark.models.replies import response_from
from plurule_spark.models.request import Request
from plurule_spark.schema.responses import Response

# Inspect gives every provider the form of a chat, in which a model cannot continue its own text.
AS_CHAT = ["openai.api=chat", "openai.can_continue=false"]


def as_response(output: ModelOutput) -> Response:
    if output.empty:
        return Response("", "stop")
    is_refusal = any(getattr(part, "refusal", False) for part in output.message.content)
    finish_reason = "refused" if is_refusal else FINISH_REASONS.get(output.stop_reason, "stop")
    return response_from(key="", finish_reason=finish_reason, text=output.completion)


def protocol(model: OpenAIModel, requests: Mapping[str, Request], media: str) -> Solver:
    """Ask each sample's request, and then for a label where the free text ends in none."""

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        async def ask(request: Request) -> Response:
            try:
                state.messages = await messages_from_openai(messages(model, request, media))
            except BadImageError:
                return Response("", "bad_image")
            # The first call's limit is the task's, which Inspect's --max-tokens can change.
            limits = {} if request.max_tokens else {"max_tokens": output_limit(model, request)}
            return as_response((await generate(state, **limits)).output)

        request, options = requests[str(state.sample_id)], state.metadata["options"]
        first = await ask(request)
        call = second_request(request, options, first, model, model)
        second = await ask(call) if call else None
        answer = read_answer(options, (None, None), first, second, is_direct=not request.max_tokens)
        state.store.set("label", answer.label)
        state.store.set("outcome", "answered" if answer.label else answer.failure)
        return state

    # Inspect logs a solver's arguments, so the requests are not among them.
    return solver(name="protocol")(lambda: solve)()


@scorer(metrics=[grouped(accuracy(), "context", all=False), grouped(accuracy(), "recall", all=False)])
def right_option() -> Scorer:
    """Accuracy at each level, and the recall of each side. A reply that holds no label is wrong."""

    async def score(state: TaskState, target: Target) -> Score:
        label = state.store.get("label")
        return Score(
            value=CORRECT if label == target.text else INCORRECT, answer=label, explanation=state.store.get("outcome")
        )

    return score


@task
def plurule(
    workspace: str,
    context: str | Sequence[str] = "all",
    split: str = "test",
    limit: int | None = None,
    conf: str | None = None,
) -> Task:
    """Which rule of its community does a Reddit comment break?

    Args:
        workspace: A workspace whose instances have their text. It is only read.
        context: One or more levels of context, or all.
        split: The split to ask about.
        limit: Ask about the same sample of whole instances as `plurule eval --limit`.
        conf: A settings file, for eval.protocol, eval.system, eval.template, eval.shots and the like.
    """
    job = PluRule(str(workspace), conf, AS_CHAT).job()
    if job.settings.eval.second_model or job.settings.eval.max_cost is not None:
        raise UserError(f"Inspect cannot follow eval.second_model or eval.max_cost. Remove them from {conf}.")
    method = PromptedModel(job, "openai/inspect")
    assert isinstance(method.model, OpenAIModel)
    run, keys = plan_run(job.workspace, job.settings, method, method.describe(), split, limit)
    questions, predictions = make_questions(job.workspace, run, keys, parse_contexts(context), with_text=True)
    samples, requests = [], {}
    for question, row, request in zip(questions, predictions, method.requests(questions), strict=True):
        name = f"{row.mod_comment_id}-{row.side}-{row.context}"
        metadata = {
            "mod_comment_id": row.mod_comment_id,
            "side": row.side,
            "context": row.context,
            "recall": f"{row.context}_{row.side}_recall",
            "subreddit": question.subreddit,
            "options": question.options,
        }
        samples.append(Sample(request.messages[-1].text, target=row.answer, id=name, metadata=metadata))
        requests[name] = request
    return Task(
        dataset=MemoryDataset(samples, name=f"plurule-{split}"),
        solver=protocol(method.model, requests, job.workspace.media),
        scorer=right_option(),
        config=GenerateConfig(temperature=0, max_tokens=job.settings.eval.max_tokens),
        metadata={key: getattr(run, key) for key in ("instances", "split_instances", "instances_version", "wording")},
    )
