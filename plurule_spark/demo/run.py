"""`demo`: the whole product on the synthetic sample."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from plurule_spark.api import PluRule
from plurule_spark.demo.sample import write_sample
from plurule_spark.errors import UserError
from plurule_spark.progress import say
from plurule_spark.spark.tasks import paused_gc

CAVEAT = (
    "The demo's sample is synthetic, and its models are tiny. "
    "They show the machinery and score near chance: do not quote these numbers."
)
SLOW_IMPORTS = ("transformers.modeling_utils", "transformers.processing_utils", "sklearn.linear_model")


def demo(project: PluRule) -> None:
    build_and_score(project)
    say("")
    project.train("demo")
    project.evaluate("judge/demo")
    say(f"\n{CAVEAT}\nReport: {project.report()}")


def build_and_score(project: PluRule) -> None:
    """Build the sample's benchmark, and score SmolVLM on it."""
    workspace = project.workspace
    folder = f"{workspace.uri}/sample"
    if workspace.manifest.stages and workspace.manifest.dumps != [f"{folder}/dumps"]:
        raise UserError(f"{workspace.uri} holds other data, which the demo would replace. Give another --workspace.")
    say(f"{CAVEAT}\n")
    workspace.check_is_ours()
    sample = write_sample(folder)
    project.settings.images.folder = f"{folder}/images"
    if "instances" not in workspace.manifest.stages:
        warm_up(project)
    project.build(f"{folder}/dumps", f"{folder}/rules.jsonl", sample.subreddits)
    say("")
    project.evaluate("smolvlm")


@paused_gc()
def warm_up(project: PluRule) -> None:
    """Import the models' libraries while Java starts, as each takes seconds and only one core."""
    import pyspark.sql  # noqa: F401  # two threads must not import one library at once

    with ThreadPoolExecutor(1) as pool:
        pool.map(import_module, SLOW_IMPORTS)  # one that fails does so again where it is needed
        _ = project.job().compute.spark
