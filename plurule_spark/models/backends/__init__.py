"""The ways to run a language model. To add one, subclass `base.Model` in a file here, and add a line below."""

from plurule_spark.models.backends.base import Model
from plurule_spark.models.backends.openai import OpenAIModel
from plurule_spark.models.backends.transformers import TransformersModel
from plurule_spark.models.backends.vllm import VllmModel

# By the prefix of a model's name: `vllm/Qwen/Qwen3-8B` is a VllmModel whose id is `Qwen/Qwen3-8B`.
BACKENDS: dict[str, type[Model]] = {
    "vllm": VllmModel,
    "transformers": TransformersModel,
    "openai": OpenAIModel,
}
