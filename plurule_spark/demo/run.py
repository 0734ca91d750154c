"""`demo`: the whole product on the synthetic sample."""

from plurule_spark.api import PluRule
from plurule_spark.demo.sample import write_sample
from plurule_spark.errors import UserError
from plurule_spark.progress import say

CAVEAT = (
    "The demo's sample is synthetic, and its models are tiny. "
    "They show the machinery and score near chance: do not quote these numbers."
)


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
    project.build(f"{folder}/dumps", f"{folder}/rules.jsonl", sample.subreddits)
    say("")
    project.evaluate("smolvlm")
