"""Driving vLLM's engine.

It is stepped by hand, through parts that vLLM does not promise to keep, so pyproject.toml pins its version.
`LLM.generate` would return nothing until a whole batch has ended. Stepping saves each response when it ends,
lets one bad prompt fail alone, and asks for a label while its free text is still in the prefix cache.
"""

import math
import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.models.backends.base import OnResponse
from plurule_spark.models.backends.chat import Chat
from plurule_spark.models.backends.pretrained import PretrainedModel
from plurule_spark.models.backends.vllm.memory import CacheUse
from plurule_spark.models.pictures import BadImageError, fit_pictures
from plurule_spark.models.request import Request, in_prefix_order
from plurule_spark.models.weights import gpu_index, hub_revision
from plurule_spark.schema.responses import Response
from plurule_spark.spark.tasks import visible_gpus

SPARE_REQUESTS = 16  # queued beyond what the engine can run at once, so that it never waits for us
LABEL_PRIORITY = -1  # ahead of any queue, at whose end its prompt would have left the cache
MAX_IMAGES = 64  # a gallery holds up to 20
FIT_TO_MEMORY = -1  # as max_model_len: the model's own limit, or as much of it as the GPUs can cache


@dataclass
class ActiveRequest:
    """A request that the engine is working on."""

    request: Request
    prompt: dict[str, Any]  # as `render` gives it, with its images processed
    response: Response
    is_choosing: bool = False


@contextmanager
def only_gpus(gpus: Sequence[str]) -> Iterator[None]:
    """Show only these GPUs to processes that start in the block. Spark may reuse this process with another GPU."""
    before, visible = os.environ.get("CUDA_VISIBLE_DEVICES"), visible_gpus()
    if indices := [gpu_index(address) for address in gpus]:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(visible[index] if visible else str(index) for index in indices)
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        else:
            os.environ["CUDA_VISIBLE_DEVICES"] = before


def start_failure(model: PretrainedModel, error: Exception) -> UserError:
    if "Engine core initialization failed" in str(error):  # in a process of its own, which passes no cause back
        return UserError(
            f"vLLM's engine could not start {model.id}. It printed the cause above, or in the executor's log. "
            "If it lacks memory, free the GPU, raise engine.tensor_parallel, or lower engine.max_context."
        )
    cause = " ".join(str(error).split())[:400]
    return UserError(f"vLLM refused to start {model.id}: {cause} Check the model, and the settings under `engine`.")


class VllmRunner:
    def __init__(self, model: PretrainedModel, media: str, gpus: Sequence[str] = ()) -> None:
        os.environ["PLURULE_OWNER_PID"] = str(os.getpid())
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
        # A fork would copy the threads that talk to the JVM and write the journal.
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
        import vllm

        self.vllm, self.chat, self.media = vllm, Chat(model), media
        arguments: dict[str, Any] = {
            "revision": hub_revision(model.revision),
            "tensor_parallel_size": model.engine.tensor_parallel,
            "max_model_len": self.chat.max_context if model.engine.max_context else FIT_TO_MEMORY,
            "max_logprobs": 128,
            "dtype": model.engine.dtype,
            "seed": 0,
            "scheduling_policy": "priority",
            "generation_config": "vllm",  # not the sampling defaults that a model's maker chose
            "worker_extension_cls": "plurule_spark.models.backends.vllm.worker.Extension",
        }
        if model.engine.tensor_parallel > 1:
            arguments["distributed_executor_backend"] = "mp"
        if model.takes_images:
            arguments["limit_mm_per_prompt"] = {"image": MAX_IMAGES, "video": 0}
            arguments["mm_processor_kwargs"] = self.chat.image_options
            # It takes an image that was only measured for one that the engine has, and then fails the next request.
            arguments["mm_processor_cache_gb"] = 0
        arguments |= model.engine.vllm
        with only_gpus(gpus):
            try:
                self.engine = vllm.LLM(model.id, **arguments).llm_engine
            except Exception as error:
                raise start_failure(model, error) from error
        self.capacity = self.max_context = self.engine.model_config.max_model_len
        if arguments["max_model_len"] == FIT_TO_MEMORY:
            # No answer may depend on how much memory was free.
            self.max_context = max(self.capacity, self.chat.max_context)
        self.window = self.engine.vllm_config.scheduler_config.max_num_seqs + SPARE_REQUESTS

    def close(self) -> None:
        self.engine.engine_core.shutdown()  # frees the GPUs now, as Spark keeps this process

    def respond(self, requests: dict[str, Request], on_response: OnResponse) -> None:
        waiting = deque(in_prefix_order(requests))
        active: dict[str, ActiveRequest] = {}
        failures: list[str] = []
        cache = self.engine.vllm_config.cache_config
        memory = CacheUse(cache.kv_cache_size_tokens or math.inf, cache.block_size)
        unanswered = (UnansweredError, self.vllm.exceptions.VLLMClientError)

        def end(key: str) -> Response:
            response = active.pop(key).response
            memory.remove(key, response.completion_tokens)
            return response

        while waiting or active:
            while waiting and len(active) < self.window and memory.has_room():
                key, request = waiting.popleft()
                try:
                    active[key] = self.start(key, request)
                    memory.add(key, active[key].prompt["prompt_token_ids"])
                except UnfitError as unfit:
                    on_response(Response(key, str(unfit)))
                except unanswered as error:
                    failures.append(str(error))
            for output in self.engine.step() if active else []:
                key = output.request_id.removesuffix("-label")
                try:
                    if output.finished and self.advance(active[key], output.outputs[0]):
                        on_response(end(key))
                except unanswered as error:
                    failures.append(str(error))
                    end(key)
        if failures:
            raise UnansweredError(f"vLLM left {len(failures):,} request(s) unanswered. {failures[-1]}")

    def render(self, prompt: dict[str, Any]) -> Any:
        """Expand a prompt's images into tokens, which tells its length before it is queued."""
        return self.engine.renderer.render_cmpl([prompt])[0]

    def check_fit(self, request: Request, length: int) -> int:
        """Return how many tokens of free text can follow a prompt of this length. Raise if the prompt does not fit."""
        taken = length + self.chat.label_length(request)
        room = min(self.max_context - taken, request.max_tokens)
        if room < min(1, request.max_tokens):
            raise UnfitError("too_long")
        if taken + room > self.capacity:
            raise UnansweredError(
                f"One needs {taken + room:,} tokens, and the GPUs have memory for {self.capacity:,}. Raise "
                "engine.tensor_parallel, or set engine.max_context to what they hold, which shrinks images to fit."
            )
        return room

    def start(self, key: str, request: Request) -> ActiveRequest:
        """Add the request's first step to the engine."""
        text = self.chat.encode(self.chat.render(request))
        self.check_fit(request, len(text))

        def encode(images: list[Any]) -> tuple[list[int], Any]:
            prompt: dict[str, Any] = {"prompt_token_ids": text}
            if images:
                prompt["multi_modal_data"] = {"image": images}
            rendered = self.render(prompt)
            return rendered["prompt_token_ids"], rendered

        limit = self.max_context - request.max_tokens - self.chat.label_length(request)
        try:
            tokens, rendered = fit_pictures(self.media, request.pictures, encode, limit)
        except (BadImageError, ValueError) as error:
            if not request.pictures:
                raise
            raise UnfitError("bad_image") from error
        length = len(tokens)
        room = self.check_fit(request, length)
        current = ActiveRequest(
            request, rendered, Response(key, "stop", prompt_tokens=length, images_shown=len(request.pictures))
        )
        if not request.max_tokens:
            self.choose(current, [])
            return current
        sampling = self.vllm.SamplingParams(
            temperature=request.temperature,
            seed=request.sample,
            max_tokens=room,
            output_kind=self.vllm.sampling_params.RequestOutputKind.FINAL_ONLY,
        )
        self.engine.add_request(key, rendered, sampling)
        return current

    def choose(self, current: ActiveRequest, written: list[int]) -> None:
        """Add the step that chooses a label, after the `written` tokens of free text."""
        cue, distinguishing = self.chat.label_tokens(current.request)
        prompt = current.prompt | {"prompt_token_ids": current.prompt["prompt_token_ids"] + written + cue}
        sampling = self.vllm.SamplingParams(temperature=0, max_tokens=1, logprob_token_ids=distinguishing)
        current.is_choosing = True
        self.engine.add_request(f"{current.response.key}-label", prompt, sampling, priority=LABEL_PRIORITY)

    def advance(self, current: ActiveRequest, completion: Any) -> bool:
        """Take in a finished step, ask for the label if that comes next, and return whether the request is done."""
        response, request = current.response, current.request
        if completion.finish_reason not in ("stop", "length"):
            raise UnansweredError(f"One ended with `{completion.finish_reason}`. Repeat the command to ask again.")
        if current.is_choosing:
            distinguishing = self.chat.label_tokens(request)[1]
            response.choose(request.labels, [completion.logprobs[0][token].logprob for token in distinguishing])
            return True
        written = list(completion.token_ids[:-1] if completion.finish_reason == "stop" else completion.token_ids)
        response.text, response.finish_reason = completion.text, completion.finish_reason
        response.completion_tokens = len(written)
        if request.labels:
            self.choose(current, written)
        return not request.labels


class UnfitError(Exception):
    """A request that cannot be put to the engine. The message is its finish reason."""
