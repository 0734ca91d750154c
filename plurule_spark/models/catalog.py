"""From a model's name to everything that decides its answers."""

import difflib
import json
import os
import re
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct

from plurule_spark.config import Engine, NamedModel, OpenAI, Settings
from plurule_spark.errors import UserError
from plurule_spark.models.weights import config_file, folder_revision, revision_of
from plurule_spark.schema.digest import digest

BACKENDS = ("vllm", "transformers", "openai")
OPENAI_HOST = "api.openai.com"
# vLLM's arguments for speed, memory, loading and logs. Any other is taken to shape the answers.
OPERATIONAL_ARGUMENT = re.compile(
    r"gpu_memory_utilization|kv_cache_memory_bytes|num_gpu_blocks_override|block_size|swap_space|.*offload.*|"
    r"max_num_seqs|max_num_batched_tokens|enable_prefix_caching|enable_chunked_prefill|async_scheduling|"
    r"scheduling_policy|enforce_eager|compilation_config|.*cudagraph.*|mm_processor_cache_.*|skip_mm_profiling|"
    r"(?:tensor|pipeline|data)_parallel_size|distributed_executor_backend|disable_custom_all_reduce|"
    r"download_dir|max_parallel_loading_workers|safetensors_load_strategy|use_tqdm_on_load|"
    r"(?:.*_)?log(?:ging)?(?:_.*)?|otlp_traces_endpoint|collect_detailed_traces"
)
SECRET_ARGUMENT = re.compile(
    r"(?:.*_)?(?:key|key_id|secret|password|credentials)|(?:(?:.*_)?(?:hf|hub|api|auth|access|session)_)?token", re.I
)


def without_secrets(arguments: dict[str, Any]) -> dict[str, Any]:
    return {
        name: without_secrets(value) if isinstance(value, dict) else value
        for name, value in arguments.items()
        if not SECRET_ARGUMENT.fullmatch(str(name))
    }


def answer_arguments(vllm: dict[str, Any]) -> dict[str, Any]:
    """Those of `engine.vllm` that can change an answer. None of them is a secret."""
    return {name: value for name, value in without_secrets(vllm).items() if not OPERATIONAL_ARGUMENT.fullmatch(name)}


class Model(Struct):
    name: str
    backend: str
    id: str
    entry: NamedModel
    engine: Engine
    openai: OpenAI
    revision: str | None = None
    endpoint: str | None = None  # the scheme and host, which are safe to show
    secret_path: str = ""  # a gateway can take its key there, so it goes only into `key`
    api: str | None = None
    takes_images: bool = True
    is_seq2seq: bool = False

    def __repr__(self) -> str:
        return f"Model({self.name})"

    @property
    def runs_in_process(self) -> bool:
        return self.backend != "openai"

    @property
    def gpus_per_copy(self) -> int:
        return self.engine.tensor_parallel if self.backend == "vllm" else 1

    @property
    def is_at_openai(self) -> bool:
        return urlsplit(self.endpoint or "").hostname == OPENAI_HOST

    @property
    def can_continue(self) -> bool:
        return self.runs_in_process or (self.openai.can_continue and self.api == "chat")

    @property
    def key(self) -> str:
        """Two models that could answer differently never have the same key."""
        engine = self.engine
        if self.runs_in_process:
            how: list[object] = [
                engine.dtype,
                engine.max_context,
                engine.split_images,
                self.backend == "vllm" and answer_arguments(engine.vllm),
            ]
        else:
            address = f"{self.endpoint}{self.secret_path}"
            how = [address, self.api, self.entry.reasoning_effort, self.openai.image_detail, self.can_continue]
        return digest([self.backend, self.id, self.revision, *how])[:32]


def origin(address: str) -> str:
    """Without a password, a path or a query, any of which can be a key."""
    url = urlsplit(address)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"


def look_up(name: str, settings: Settings) -> Model:
    """Needs no network, so a hub's revision is left out."""
    entry = settings.models.get(name, NamedModel(name))
    backend, _, model_id = entry.id.partition("/")
    if backend not in BACKENDS or not model_id:
        nearest = difflib.get_close_matches(name, [*settings.models, "baseline"], 1)
        hint = f" Did you mean {nearest[0]}?" if nearest else ""
        raise UserError(
            f"Unknown model {entry.id}.{hint} Give vllm/ID, transformers/ID, openai/ID, "
            f"or one of: {', '.join(settings.models)}."
        )
    model = Model(name, backend, model_id, entry, settings.engine, settings.openai)
    if model.runs_in_process:
        model.revision = folder_revision(model_id)
        return model
    url = urlsplit(os.environ.get("OPENAI_BASE_URL") or f"https://{OPENAI_HOST}/v1")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise UserError("OPENAI_BASE_URL must be an address such as http://127.0.0.1:8000/v1.")
    model.endpoint, model.secret_path = origin(url.geturl()), url.path.rstrip("/")
    default_api = "responses" if model.is_at_openai else "chat"
    model.api = default_api if settings.openai.api == "auto" else settings.openai.api
    return model


def describe(name: str, settings: Settings) -> str:
    """For a stage's fingerprint."""
    return look_up(name, settings).key


def resolve(name: str, settings: Settings) -> Model:
    model = look_up(name, settings)
    if model.runs_in_process:
        model.revision = revision_of(model.id)
        architecture = json.loads(config_file(model.id).read_bytes())
        model.is_seq2seq = bool(architecture.get("is_encoder_decoder"))
        model.takes_images = "vision_config" in architecture and not model.is_seq2seq
    return model
