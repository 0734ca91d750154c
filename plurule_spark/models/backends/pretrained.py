"""What the back ends share that load a model's weights from Hugging Face or a folder."""

import json
from collections.abc import Sequence

from plurule_spark.errors import require
from plurule_spark.models.backends.base import Model
from plurule_spark.models.backends.chat import Chat
from plurule_spark.models.request import Request
from plurule_spark.models.weights import TORCH_LIBRARIES, config_file, folder_revision, revision_of
from plurule_spark.settings import NamedModel, Settings


class PretrainedModel(Model):
    runs_in_process = True
    can_continue = True
    can_constrain = True
    is_seq2seq = False
    extra = "models"  # the optional extra that installs its libraries

    def __init__(self, name: str, entry: NamedModel, settings: Settings) -> None:
        super().__init__(name, entry, settings)
        self.revision = folder_revision(self.id)

    def key_parts(self) -> list[object]:
        return [self.engine.dtype, self.engine.max_context, self.engine.split_images]

    def check_installed(self) -> None:
        require(TORCH_LIBRARIES, self.extra)

    def resolve(self) -> None:
        # Not `check_installed`: a dry run, or scoring saved answers, needs no vLLM.
        require(TORCH_LIBRARIES, self.extra)
        self.revision = revision_of(self.id)
        architecture = json.loads(config_file(self.id).read_bytes())
        self.is_seq2seq = bool(architecture.get("is_encoder_decoder"))
        self.takes_images = "vision_config" in architecture and not self.is_seq2seq

    def count_tokens(self, requests: Sequence[Request]) -> int:
        chat = Chat(self)
        return sum(len(chat.encode(chat.render(request))) for request in requests)
