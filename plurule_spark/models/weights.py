"""Finding a model's weights, and loading them quietly on the right device."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from plurule_spark import files
from plurule_spark.errors import UserError


def folder_revision(name: str) -> str | None:
    """Stands for the content of a model kept in a folder, which can be trained on under one name."""
    if not os.path.isdir(name):
        return None
    listing = [(file.name, file.size, file.stamp) for file in files.list_files([name])]
    return "folder-" + hashlib.sha256(repr(listing).encode()).hexdigest()[:16]


@cache
def config_file(name: str) -> Path:
    if os.path.isfile(f"{name}/config.json"):
        return Path(name, "config.json")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import disable_progress_bars, logging

    logging.set_verbosity_error()
    with loading(name), disable_progress_bars():
        return Path(hf_hub_download(name, "config.json"))


def revision_of(name: str) -> str:
    """The hub's cache keeps each file in a folder named after its commit."""
    return folder_revision(name) or config_file(name).parent.name


def hub_revision(revision: str | None) -> str | None:
    return None if revision is None or revision.startswith("folder-") else revision


@contextmanager
def loading(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:300]
        raise UserError(
            f"Cannot load the model {name}: {cause} Give a Hugging Face id or a folder, and check the network."
        ) from error


def prepare_torch(gpus: Sequence[str], threads: int | None = None, dtype: str = "auto") -> tuple[str, Any]:
    """The device and the number type, which is bfloat16 on a GPU and float32 on a CPU unless it is named."""
    import torch
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if threads:
        torch.set_num_threads(threads)  # Spark's workers start with one
    if not torch.cuda.is_available():
        return "cpu", getattr(torch, dtype.replace("auto", "float32"))
    # Spark names a GPU as the machine does, and a container may show only some of those.
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    address = gpus[0] if gpus else "0"
    index = visible.index(address) if gpus and address in visible else address
    return f"cuda:{index}", getattr(torch, dtype.replace("auto", "bfloat16"))


def release_gpu() -> None:
    """Spark may give this GPU to another Python worker next."""
    import gc

    import torch

    gc.collect()
    torch.cuda.empty_cache()
