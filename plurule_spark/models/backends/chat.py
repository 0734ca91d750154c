"""What the two hosted engines share: a request as the model's own chat text, and labels as tokens."""

import os
import re
from typing import Any

from plurule_spark.errors import UserError
from plurule_spark.models.catalog import Model
from plurule_spark.models.request import Message, Request
from plurule_spark.models.weights import hub_revision, loading

OTHER_TASK = re.compile("Classification|QuestionAnswering|MultipleChoice|RewardModel")


class Chat:
    def __init__(self, model: Model) -> None:
        from transformers import AutoConfig, AutoProcessor, AutoTokenizer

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

    def defuse(self, text: str) -> str:
        """A comment that spells `<|im_end|>` or `<image>` stays text: a zero-width space breaks the token."""
        return self.control_token.sub(lambda token: f"{token[0][0]}\u200b{token[0][1:]}", text)

    def content(self, message: Message) -> Any:
        """A message's content, in the form that the chat template takes."""
        if not self.takes_images:
            return "".join(self.defuse(part) for part in message.parts if isinstance(part, str))
        return [
            {"type": "text", "text": self.defuse(part)} if isinstance(part, str) else {"type": "image"}
            for part in message.parts
        ]

    def render(self, request: Request) -> str:
        """Render the conversation, up to where the model starts to write."""
        turns = [{"role": message.role, "content": self.content(message)} for message in request.messages]
        text: str = self.processor.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        if not request.max_tokens and not request.prefill and text.endswith("<think>\n"):
            text += "\n</think>\n\n"  # a label is wanted at once
        return text + (" " if request.prefill and text.endswith(":") else "") + request.prefill

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False)["input_ids"])

    def label_length(self, request: Request) -> int:
        """How much of the context the cue and the label take."""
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
            telling = [tokens[len(shared)] for tokens in spelled]
            if len(set(telling)) < len(telling):
                raise UserError(f"This model's tokens do not tell {len(telling)} labels apart. Choose another model.")
            self.label_cache[key] = (list(shared), telling)
        return self.label_cache.get(key, ([], []))
