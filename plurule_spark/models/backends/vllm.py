"""A model run by vLLM in this process, over one node's GPUs and without Ray.

The engine is stepped by hand. Each response is then saved when it ends, one bad prompt fails
alone, and a label is asked for while its free text is still in the prefix cache.
"""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from plurule_spark.errors import UnansweredError, UserError
from plurule_spark.models.backends.base import Keep
from plurule_spark.models.backends.chat import Chat
from plurule_spark.models.catalog import Model
from plurule_spark.models.pictures import BadImageError, fit_pictures
from plurule_spark.models.request import Request
from plurule_spark.models.weights import gpu_index, hub_revision
from plurule_spark.schema.responses import Response
from plurule_spark.spark.tasks import visible_gpus

# Few enough that a second step does not queue until its first has left the cache.
SPARE_REQUESTS = 16
MAX_IMAGES = 64  # a gallery holds up to 20
FIT_TO_MEMORY = -1  # as max_model_len: the model's own limit, or as much of it as the GPUs can cache


@dataclass
class Flight:
    request: Request
    prompt: dict[str, Any]
    response: Response
    is_choosing: bool = False


@contextmanager
def only_gpus(gpus: Sequence[str]) -> Iterator[None]:
    """Hides the others from processes that start in the block. Spark may reuse this process with another GPU."""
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


def start_failure(model: Model, error: Exception) -> UserError:
    if "Engine core initialization failed" in str(error):  # in a process of its own, which passes no cause back
        return UserError(
            f"vLLM's engine could not start {model.id}. It printed the cause above, or in the executor's log. "
            "If it lacks memory, free the GPU, raise engine.tensor_parallel, or lower engine.max_context."
        )
    cause = " ".join(str(error).split())[:400]
    return UserError(f"vLLM refused to start {model.id}: {cause} Check the model, and the settings under `engine`.")


class VllmBackend:
    def __init__(self, model: Model, media: str, gpus: Sequence[str] = ()) -> None:
        os.environ["PLURULE_OWNER_PID"] = str(os.getpid())
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
        # A fork would copy the threads that talk to the JVM and write the journal.
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
        try:
            import vllm
        except ModuleNotFoundError:
            raise UserError(
                f"{model.name} needs vLLM. Install plurule-spark with its `vllm` extra, or use transformers/{model.id}."
            ) from None
        self.vllm, self.chat, self.media = vllm, Chat(model), media
        arguments: dict[str, Any] = {
            "revision": hub_revision(model.revision),
            "tensor_parallel_size": model.engine.tensor_parallel,
            "max_model_len": self.chat.max_context if model.engine.max_context else FIT_TO_MEMORY,
            "max_logprobs": 128,
            "dtype": model.engine.dtype,
            "seed": 0,
            "generation_config": "vllm",  # not the sampling defaults that a model's maker chose
            "worker_extension_cls": "plurule_spark.models.backends.vllm_worker.Extension",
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
        self.engine.engine_core.shutdown()

    def respond(self, requests: dict[str, Request], keep: Keep) -> None:
        waiting = deque(sorted(requests.items(), key=lambda entry: repr(entry[1].parts)))
        flights: dict[str, Flight] = {}
        failures: list[str] = []
        unanswered = (UnansweredError, self.vllm.exceptions.VLLMClientError)
        while waiting or flights:
            while waiting and len(flights) < self.window:
                key, request = waiting.popleft()
                try:
                    flights[key] = self.start(key, request)
                except UnfitError as unfit:
                    keep(Response(key, str(unfit)))
                except unanswered as error:
                    failures.append(str(error))
            for output in self.engine.step() if flights else []:
                key = output.request_id.removesuffix("-label")
                try:
                    if output.finished and self.advance(flights[key], output.outputs[0]):
                        keep(flights.pop(key).response)
                except unanswered as error:
                    failures.append(str(error))
                    del flights[key]
        if failures:
            raise UnansweredError(f"vLLM left {len(failures):,} request(s) unanswered. {failures[-1]}")

    def render(self, prompt: dict[str, Any]) -> Any:
        return self.engine.renderer.render_cmpl([prompt])[0]

    def check_fit(self, request: Request, length: int) -> int:
        """How much free text can follow a prompt of this length."""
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

    def start(self, key: str, request: Request) -> Flight:
        text = self.chat.encode(self.chat.render(request))
        self.check_fit(request, len(text))

        def encode(images: list[Any]) -> tuple[list[int], Any]:
            prompt: dict[str, Any] = {"prompt_token_ids": text}
            if images:
                prompt["multi_modal_data"] = {"image": images}
            rendered = self.render(prompt)
            return rendered["prompt_token_ids"], (prompt, rendered)

        limit = self.max_context - request.max_tokens - self.chat.label_length(request)
        try:
            tokens, (prompt, rendered) = fit_pictures(self.media, request.pictures, encode, limit)
        except (BadImageError, ValueError) as error:
            if not request.pictures:
                raise
            raise UnfitError("bad_image") from error
        length = len(tokens)
        room = self.check_fit(request, length)
        flight = Flight(
            request, prompt, Response(key, "stop", prompt_tokens=length, images_shown=len(request.pictures))
        )
        if not request.max_tokens:
            self.choose(flight, [])
            return flight
        sampling = self.vllm.SamplingParams(
            temperature=request.temperature,
            seed=request.sample,
            max_tokens=room,
            output_kind=self.vllm.sampling_params.RequestOutputKind.FINAL_ONLY,
        )
        self.engine.add_request(key, rendered, sampling)
        return flight

    def choose(self, flight: Flight, written: list[int]) -> None:
        cue, telling = self.chat.label_tokens(flight.request)
        prompt = flight.prompt | {"prompt_token_ids": flight.prompt["prompt_token_ids"] + written + cue}
        sampling = self.vllm.SamplingParams(temperature=0, max_tokens=1, logprob_token_ids=telling)
        flight.is_choosing = True
        self.engine.add_request(f"{flight.response.key}-label", self.render(prompt), sampling)

    def advance(self, flight: Flight, completion: Any) -> bool:
        """Whether the request is finished."""
        response, request = flight.response, flight.request
        if completion.finish_reason not in ("stop", "length"):
            raise UnansweredError(f"One ended with `{completion.finish_reason}`. Repeat the command to ask again.")
        if flight.is_choosing:
            telling = self.chat.label_tokens(request)[1]
            response.choose(request.labels, [completion.logprobs[0][token].logprob for token in telling])
            return True
        written = list(completion.token_ids[:-1] if completion.finish_reason == "stop" else completion.token_ids)
        response.text, response.finish_reason = completion.text, completion.finish_reason
        response.completion_tokens = len(written)
        if request.labels:
            self.choose(flight, written)
        return not request.labels


class UnfitError(Exception):
    """A request that cannot be put to the engine. The message is its finish reason."""
