"""An encoder-decoder model, such as Flan-T5, run with transformers. Small ones judge better than chat models."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from plurule_spark.models.backends.base import OnResponse
from plurule_spark.models.backends.chat import Chat
from plurule_spark.models.backends.pretrained import PretrainedModel
from plurule_spark.models.embedder import batches_by_length
from plurule_spark.models.linear import use_onednn
from plurule_spark.models.request import Request
from plurule_spark.models.weights import load_network, prepare_torch, release_gpu
from plurule_spark.schema.responses import Response

DEFAULT_CONTEXT = 2048  # T5 states no limit, and its attention grows with the square of the length


@dataclass
class Row:
    """One request, with the tokens of its prompt and of its answer so far."""

    request: Request
    prompt: list[int]
    answer: list[int]
    response: Response


class Seq2SeqRunner:
    def __init__(self, model: PretrainedModel, gpus: Sequence[str] = ()) -> None:
        device, dtype = prepare_torch(gpus, dtype=model.engine.dtype)
        from transformers import AutoModelForSeq2SeqLM

        self.chat = Chat(model)
        self.max_context = min(self.chat.max_context, model.engine.max_context or DEFAULT_CONTEXT)
        self.network = load_network(AutoModelForSeq2SeqLM, model.id, model.revision, device, dtype)
        use_onednn(self.network)
        self.budget = model.engine.batch_tokens or (1 if device == "cpu" else 16_384)  # a CPU gains little by batches

    def close(self) -> None:
        del self.network
        release_gpu()

    @torch.inference_mode()
    def respond(self, requests: dict[str, Request], on_response: OnResponse) -> None:
        label_only = []
        for key, request in requests.items():
            row = self.tokenize(key, request)
            if len(row.prompt) > self.max_context:
                row.response.finish_reason = "too_long"
            elif request.max_tokens:
                self.generate(row)
                if request.labels:
                    self.choose_labels([row])
            elif request.labels:
                label_only.append(row)
                continue
            on_response(row.response)
        for batch in batches_by_length([len(row.prompt) for row in label_only], self.budget):
            self.choose_labels(rows := [label_only[position] for position in batch])
            for row in rows:
                on_response(row.response)

    def tokenize(self, key: str, request: Request) -> Row:
        text = self.chat.render(request)
        if not request.max_tokens and not request.prefill:
            # These models expect the cue at the end of the question, and answer with the label alone.
            text, request = f"{text}\n{request.cue}", Request(request.messages, labels=request.labels)
        prompt = self.chat.tokenizer(text)["input_ids"]
        answer = [self.network.config.decoder_start_token_id, *self.chat.encode(request.prefill)]
        return Row(request, prompt, answer, Response(key, "stop", prompt_tokens=len(prompt)))

    def generate(self, row: Row) -> None:
        """Write the row's free text."""
        request, response = row.request, row.response
        torch.manual_seed(request.sample)
        sampling = {"do_sample": True, "temperature": request.temperature} if request.temperature else {}
        written = self.network.generate(
            **self.prompts([row]),
            decoder_input_ids=self.padded([row.answer]),
            max_new_tokens=request.max_tokens,
            **sampling,
        )[0, len(row.answer) :].tolist()
        if written[-1] == self.chat.tokenizer.eos_token_id:
            written.pop()
        else:
            response.finish_reason = "length"
        response.text = self.chat.tokenizer.decode(written, skip_special_tokens=True)
        response.completion_tokens = len(written)
        row.answer += written

    def choose_labels(self, rows: list[Row]) -> None:
        answers = [row.answer + self.chat.label_tokens(row.request)[0] for row in rows]
        # The decoder looks only back, so the padding after an answer needs no mask.
        logits = self.network(**self.prompts(rows), decoder_input_ids=self.padded(answers), use_cache=False).logits
        for row, answer, own in zip(rows, answers, logits, strict=True):
            distinguishing = self.chat.label_tokens(row.request)[1]
            row.response.choose(row.request.labels, own[len(answer) - 1, distinguishing].tolist())

    def prompts(self, rows: list[Row]) -> dict[str, torch.Tensor]:
        return {
            "input_ids": self.padded([row.prompt for row in rows]),
            "attention_mask": self.padded([[1] * len(row.prompt) for row in rows]),
        }

    def padded(self, rows: list[list[int]]) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(self.network.device)
