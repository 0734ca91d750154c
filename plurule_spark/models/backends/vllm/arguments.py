"""Which of the arguments under `engine.vllm` can change an answer."""

import re
from typing import Any

from plurule_spark.models.secrets import without_secrets

# vLLM's arguments for speed, memory, loading and logs. Any other is taken to shape the answers.
OPERATIONAL_ARGUMENT = re.compile(
    r"gpu_memory_utilization|kv_cache_memory_bytes|num_gpu_blocks_override|block_size|swap_space|.*offload.*|"
    r"max_num_seqs|max_num_batched_tokens|enable_prefix_caching|enable_chunked_prefill|async_scheduling|"
    r"scheduling_policy|enforce_eager|compilation_config|.*cudagraph.*|mm_processor_cache_.*|skip_mm_profiling|"
    r"(?:tensor|pipeline|data)_parallel_size|distributed_executor_backend|disable_custom_all_reduce|"
    r"download_dir|max_parallel_loading_workers|safetensors_load_strategy|use_tqdm_on_load|"
    r"(?:.*_)?log(?:ging)?(?:_.*)?|otlp_traces_endpoint|collect_detailed_traces"
)


def answer_arguments(vllm: dict[str, Any]) -> dict[str, Any]:
    """The arguments that can change an answer. None of them is a secret."""
    return {name: value for name, value in without_secrets(vllm).items() if not OPERATIONAL_ARGUMENT.fullmatch(name)}
