"""Finding a model's weights, and loading all of them on the right device."""

import gc
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from plurule_spark import files
from plurule_spark.errors import UserError, require
from plurule_spark.spark.tasks import visible_gpus

TORCH_LIBRARIES = ("torch", "transformers")


def folder_revision(name: str) -> str | None:
    """A digest of a model's folder, which changes when it is trained further. None for a model on the hub."""
    if not os.path.isdir(name):
        return None
    listing = [(file.name, file.size, file.stamp) for file in files.list_files([name])]
    return "folder-" + hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


@cache
def config_file(name: str) -> Path:
    """The model's config.json, downloaded if need be."""
    if os.path.isfile(f"{name}/config.json"):
        return Path(name, "config.json")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars, logging

    logging.set_verbosity_error()
    with loading(name), disable_progress_bars():
        return Path(hf_hub_download(name, "config.json"))


def revision_of(name: str) -> str:
    """The commit of a model on the hub, or the digest of a folder."""
    require(TORCH_LIBRARIES, "models")
    # The hub's cache keeps each file in a folder named after its commit.
    return folder_revision(name) or config_file(name).parent.name


def hub_revision(revision: str | None) -> str | None:
    """The revision as `from_pretrained` takes it: None for a folder."""
    return None if revision is None or revision.startswith("folder-") else revision


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn any failure to load the model into a UserError with a cure."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = first_line(error)
        if "out of memory" in cause:
            cure = "Choose a smaller model, or free the GPU."
        elif "No space left on device" in str(error):
            cure = "Free some space, or set HF_HOME to a folder on a larger disk."
        else:
            cure = "Give a Hugging Face id or a folder, and check the network."
        raise UserError(f"Cannot load the model {name}: {cause} {cure}") from error


def refuse_unloaded(name: str, weights: Iterable[str]) -> None:
    """Raise a UserError if there are any such weights. transformers would fill them at random, or skip them."""
    if weights := sorted(weights):
        raise UserError(
            f"Cannot use the model {name}: {len(weights):,} weight(s) were not loaded, such as {weights[0]}. "
            "Its checkpoint is incomplete or was trained for another task. Choose another model."
        )


def load_network(loader: Any, name: str, revision: str | None, device: str, dtype: Any) -> Any:
    """Load all of a model's weights onto the device. `loader` is one of transformers' Auto classes."""
    with loading(name):
        network, report = loader.from_pretrained(
            name, revision=hub_revision(revision), dtype=dtype, output_loading_info=True
        )
        refuse_unloaded(name, [*report["missing_keys"], *report["unexpected_keys"]])
        return network.to(device)


def gpu_index(address: str) -> int:
    """torch's number for a GPU that a task was given. Spark names it as the machine does."""
    import torch

    visible = visible_gpus()
    index = str(visible.index(address)) if address in visible else address
    if not torch.cuda.is_available() or not index.isdecimal() or int(index) >= torch.cuda.device_count():
        raise UserError(
            f"This task was given GPU {address}, but torch {torch.__version__} cannot use it. Check "
            "CUDA_VISIBLE_DEVICES, and the NVIDIA driver: a torch for CUDA 13 needs 580 or later. "
            "To run on CPUs, use conf/cpu-cluster.properties."
        )
    return int(index)


def prepare_torch(gpus: Sequence[str], threads: int | None = None, dtype: str = "auto") -> tuple[str, Any]:
    """Set up torch, and return the device and the dtype. "auto" is bfloat16 on a GPU and float32 on a CPU."""
    require(TORCH_LIBRARIES, "models")
    import torch
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if threads:
        torch.set_num_threads(threads)  # Spark's workers start with one
    if not gpus and not torch.cuda.is_available():
        return "cpu", getattr(torch, dtype.replace("auto", "float32"))
    # cuDNN's attention builds a plan for each new shape, and nearly every batch and step has one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return f"cuda:{gpu_index(gpus[0]) if gpus else 0}", getattr(torch, dtype.replace("auto", "bfloat16"))


def release_gpu() -> None:
    """Free torch's GPU memory, as Spark may give this GPU to another Python worker next."""
    import torch

    gc.collect()
    torch.cuda.empty_cache()
