"""A model run by vLLM in this process, over one node's GPUs and without Ray.

The engine is stepped by hand. Each response is then saved when it ends, one bad prompt fails
alone, and a label is asked for while its free text is still in the prefix cache.
"""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plurule_spark.errors import UserError
from plurule_spark.models.catalog import Model
from plurule_spark.models.chat import Chat
from plurule_spark.models.pictures import BadImageError, open_picture
from plurule_spark.models.request import Keep, Request, Response
from plurule_spark.models.weights import hub_revision, loading

# Few enough that a second step does not queue until its first has left the cache.
SPARE_REQUESTS = 16
MAX_IMAGES = 64  # a gallery holds up to 20


@dataclass
class Flight:
    request: Request
    prompt: dict[str, Any]
    response: Response
    is_choosing: bool = False


class VllmBackend:
    def __init__(self, model: Model, media: str, gpus: Sequence[str] = ()) -> None:
        if gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)  # Spark assigns GPUs but does not hide the others
        os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
        os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
        os.environ.setdefault("VLLM_HOST_IP", "127.0.0.1")
        # A fork would copy the threads that talk to the JVM and write the journal.
        os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
        try:
            import vllm
        except ModuleNotFoundError:
            raise UserError(
                f"{model.name} needs vLLM. Install it with `pip install vllm`, or use transformers/{model.id}."
            ) from None
        self.vllm, self.chat, self.media = vllm, Chat(model), media
        arguments: dict[str, Any] = {
            "revision": hub_revision(model.revision),
            "tensor_parallel_size": model.engine.tensor_parallel,
            "max_model_len": model.engine.max_context and self.chat.max_context,
            "max_logprobs": 128,
            "dtype": model.engine.dtype,
            "seed": 0,
            "generation_config": "vllm",  # not the sampling defaults that a model's maker chose
        }
        if model.engine.tensor_parallel > 1:
            arguments["distributed_executor_backend"] = "mp"
        if model.takes_images:
            arguments["limit_mm_per_prompt"] = {"image": MAX_IMAGES, "video": 0}
            arguments["mm_processor_kwargs"] = self.chat.image_options
        with loading(model.id):
            self.engine = vllm.LLM(model.id, **arguments | model.engine.vllm).llm_engine
        self.max_context = self.engine.model_config.max_model_len
        self.window = self.engine.vllm_config.scheduler_config.max_num_seqs + SPARE_REQUESTS

    def close(self) -> None:
        self.engine.engine_core.shutdown()

    def respond(self, requests: dict[str, Request], keep: Keep) -> None:
        waiting = deque(sorted(requests.items(), key=lambda entry: repr(entry[1].parts)))
        flights: dict[str, Flight] = {}
        while waiting or flights:
            while waiting and len(flights) < self.window:
                key, request = waiting.popleft()
                try:
                    flights[key] = self.start(key, request)
                except UnfitError as unfit:
                    keep(Response(key, str(unfit)))
            for output in self.engine.step() if flights else []:
                key = output.request_id.removesuffix("-label")
                if output.finished and self.advance(flights[key], output.outputs[0]):
                    keep(flights.pop(key).response)

    def render(self, prompt: dict[str, Any]) -> Any:
        return self.engine.renderer.render_cmpl([prompt])[0]

    def start(self, key: str, request: Request) -> Flight:
        prompt: dict[str, Any] = {"prompt_token_ids": self.chat.encode(self.chat.render(request))}
        if len(prompt["prompt_token_ids"]) >= self.max_context:
            raise UnfitError("too_long")
        try:
            if request.pictures:
                prompt["multi_modal_data"] = {"image": [open_picture(self.media, image) for image in request.pictures]}
            rendered = self.render(prompt)
        except (BadImageError, ValueError) as error:
            if not request.pictures:
                raise
            raise UnfitError("bad_image") from error
        length = len(rendered["prompt_token_ids"])
        room = self.max_context - length - len(self.chat.label_tokens(request)[0]) - 1
        if room < min(1, request.max_tokens):
            raise UnfitError("too_long")
        flight = Flight(
            request, prompt, Response(key, "stop", prompt_tokens=length, images_shown=len(request.pictures))
        )
        if not request.max_tokens:
            self.choose(flight, [])
            return flight
        sampling = self.vllm.SamplingParams(
            temperature=request.temperature,
            seed=request.sample,
            max_tokens=min(room, request.max_tokens),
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
            raise UserError(f"vLLM ended a request with {completion.finish_reason}. Repeat the command to resume.")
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
