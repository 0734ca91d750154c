"""An encoder-decoder model, such as Flan-T5, run with transformers. Small ones judge better than chat models."""

from collections.abc import Sequence

import torch

from plurule_spark.models.backends.base import OnResponse
from plurule_spark.models.backends.chat import Chat
from plurule_spark.models.backends.pretrained import PretrainedModel
from plurule_spark.models.linear import use_onednn
from plurule_spark.models.request import Request
from plurule_spark.models.weights import load_network, prepare_torch, release_gpu
from plurule_spark.schema.responses import Response

DEFAULT_CONTEXT = 2048  # T5 states no limit, and its attention grows with the square of the length


class Seq2SeqRunner:
    def __init__(self, model: PretrainedModel, gpus: Sequence[str] = ()) -> None:
        device, dtype = prepare_torch(gpus, dtype=model.engine.dtype)
        from transformers import AutoModelForSeq2SeqLM

        self.chat = Chat(model)
        self.max_context = min(self.chat.max_context, model.engine.max_context or DEFAULT_CONTEXT)
        self.network = load_network(AutoModelForSeq2SeqLM, model.id, model.revision, device, dtype)
        use_onednn(self.network)

    def close(self) -> None:
        del self.network
        release_gpu()

    def respond(self, requests: dict[str, Request], on_response: OnResponse) -> None:
        for key, request in requests.items():
            with torch.inference_mode():
                on_response(self.answer(key, request))

    def answer(self, key: str, request: Request) -> Response:
        text = self.chat.render(request)
        if not request.max_tokens and not request.prefill:
            # These models expect the cue at the end of the question, and answer with the label alone.
            text, request = f"{text}\n{request.cue}", Request(request.messages, labels=request.labels)
        prompt = self.chat.tokenizer(text, return_tensors="pt").to(self.network.device)
        response = Response(key, "stop", prompt_tokens=prompt["input_ids"].shape[1])
        if response.prompt_tokens > self.max_context:
            response.finish_reason = "too_long"
            return response
        answer = [self.network.config.decoder_start_token_id, *self.chat.encode(request.prefill)]
        if request.max_tokens:
            torch.manual_seed(request.sample)
            sampling = {"do_sample": True, "temperature": request.temperature} if request.temperature else {}
            written = self.network.generate(
                **prompt, decoder_input_ids=self.tensor(answer), max_new_tokens=request.max_tokens, **sampling
            )[0, len(answer) :].tolist()
            if written[-1] == self.chat.tokenizer.eos_token_id:
                written.pop()
            else:
                response.finish_reason = "length"
            response.text = self.chat.tokenizer.decode(written, skip_special_tokens=True)
            response.completion_tokens = len(written)
            answer += written
        if request.labels:
            cue, distinguishing = self.chat.label_tokens(request)
            logits = self.network(**prompt, decoder_input_ids=self.tensor(answer + cue)).logits[0, -1]
            response.choose(request.labels, logits[distinguishing].tolist())
        return response

    def tensor(self, tokens: list[int]) -> torch.Tensor:
        return torch.tensor([tokens], device=self.network.device)
