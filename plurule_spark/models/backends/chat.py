"""A pretrained model's tokenizer and chat template: a request as the text that it reads, and labels as tokens."""

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from plurule_spark.errors import UserError
from plurule_spark.models.request import Message, Request
from plurule_spark.models.weights import hub_revision, loading

if TYPE_CHECKING:
    from plurule_spark.models.backends.pretrained import PretrainedModel

OTHER_TASK = re.compile("Classification|QuestionAnswering|MultipleChoice|RewardModel")


def transcript(request: Request) -> str:
    """The conversation as one text, as these models know no roles. An example's answer follows on the next line."""
    text = request.messages[0].text
    for message in request.messages[1:]:
        separator = "\n" if message.role == "assistant" else "\n\n"
        text += separator + message.text
    return text


class Chat:
    def __init__(self, model: "PretrainedModel") -> None:
        from transformers import AutoConfig, AutoProcessor, AutoTokenizer

        self.model_id, self.is_seq2seq = model.id, model.is_seq2seq
        revision = hub_revision(model.revision)
        with loading(model.id):
            config = AutoConfig.from_pretrained(model.id, revision=revision)
            # vLLM would turn it into a classifier, or give it a language head that was never trained.
            if heads := [name for name in config.architectures or [] if OTHER_TASK.search(name)]:
                raise UserError(f"{model.id} is a {heads[0]}, which writes no text. Choose a chat model.")
            self.takes_images = model.takes_images
            loader: Any = AutoProcessor if self.takes_images else AutoTokenizer
            self.processor = loader.from_pretrained(model.id, revision=revision)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        if not self.processor.chat_template and not model.is_seq2seq:
            raise UserError(f"{model.id} has no chat template. Choose an instruction-tuned chat model.")
        self.text_config = config.get_text_config()
        own_limit = getattr(self.text_config, "max_position_embeddings", None) or 1 << 20
        self.max_context: int = min(own_limit, model.engine.max_context or own_limit)
        can_split = hasattr(getattr(self.processor, "image_processor", None), "do_image_splitting")
        self.image_options = {"do_image_splitting": False} if can_split and not model.engine.split_images else {}
        controls = [text for text in self.tokenizer.get_added_vocab() if re.fullmatch(r"[<\[].+[>\]]", text)]
        self.control_token = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        self.label_cache: dict[tuple[str, tuple[str, ...]], tuple[list[int], list[int]]] = {}

    def escape(self, text: str) -> str:
        """Break control tokens with a zero-width space, so that a comment that spells `<image>` stays text."""
        return self.control_token.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", text)

    def content(self, message: Message) -> Any:
        """A message's content, in the form that the chat template takes."""
        if not self.takes_images:
            return "".join(self.escape(part) for part in message.parts if isinstance(part, str))
        return [
            {"type": "text", "text": self.escape(part)} if isinstance(part, str) else {"type": "image"}
            for part in message.parts
        ]

    def apply_template(self, messages: Sequence[Message]) -> str:
        """Apply the model's chat template. Raise a UserError if it refuses a message, or leaves a system prompt out."""
        from jinja2 import TemplateError

        turns = [{"role": message.role, "content": self.content(message)} for message in messages]
        cure = "Choose another model, or ask without a system prompt and examples."
        try:
            text: str = self.processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        except TemplateError as error:
            raise UserError(f"The chat template of {self.model_id} refuses these messages: {error}. {cure}") from error
        system_texts = [part for message in messages if message.role == "system" for part in message.parts]
        if any(isinstance(part, str) and self.escape(part).strip() not in text for part in system_texts):
            raise UserError(f"The chat template of {self.model_id} leaves out a system prompt. {cure}")
        return text

    def render(self, request: Request) -> str:
        """Render the conversation, up to where the model starts to write."""
        if self.is_seq2seq:
            return self.escape(transcript(request))
        text = self.apply_template(request.messages)
        if not request.max_tokens and not request.prefill and text.endswith("<think>\n"):
            text += "\n</think>\n\n"  # a label is wanted at once
        if request.prefill and text.endswith(":"):
            text += " "
        return text + request.prefill

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False)["input_ids"])

    def label_length(self, request: Request) -> int:
        """The number of tokens that the cue and the label take."""
        return len(self.label_tokens(request)[0]) + 1

    def label_tokens(self, request: Request) -> tuple[list[int], list[int]]:
        """The tokens of the cue and of what all labels start with, and the token that tells each label apart.

        One look at those tokens' logits is then both the constrained choice and its probabilities.
        """
        key = (request.cue, request.labels)
        if request.labels and key not in self.label_cache:
            # After a full stop, so that the cue is not tokenised as the start of a text.
            start = self.encode(".")
            spelled = [self.encode(f".{request.cue} {label}") for label in request.labels]
            if all(tokens[: len(start)] == start for tokens in spelled):
                spelled = [tokens[len(start) :] for tokens in spelled]
            else:
                spelled = [self.encode(f"{request.cue} {label}") for label in request.labels]
            shared = os.path.commonprefix([*spelled, self.encode(f"{request.cue} ?")] if len(spelled) < 2 else spelled)
            distinguishing = [tokens[len(shared)] for tokens in spelled]
            if len(set(distinguishing)) < len(distinguishing):
                raise UserError(f"This model's tokens do not tell {len(spelled)} labels apart. Choose another model.")
            self.label_cache[key] = (list(shared), distinguishing)
        return self.label_cache.get(key, ([], []))
