"""The methods. To add one, write a subclass of `base.Method` and add a line to `METHODS`."""

from collections.abc import Callable

from plurule_spark.evaluate.methods.base import Method
from plurule_spark.evaluate.methods.baseline import Baseline
from plurule_spark.evaluate.methods.judge import TrainedJudge
from plurule_spark.storage.job import Job

# By the value of --model. A key that ends in a slash stands for every value that starts with it.
METHODS: dict[str, Callable[[Job, str], Method]] = {
    "baseline": lambda job, name: Baseline(),
    "judge/": TrainedJudge,
}


def load_method(job: Job, name: str) -> Method:
    """The method that --model names. Any name that is not in `METHODS` is that of a language model to prompt."""
    if make := METHODS.get(name) or METHODS.get(name.partition("/")[0] + "/"):
        return make(job, name)
    from plurule_spark.evaluate.methods.prompted.model import PromptedModel  # slow to import

    return PromptedModel(job, name)
