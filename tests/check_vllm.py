"""vLLM for real, on the CPU. `make test-vllm` runs this file in an environment of its own."""

import pytest

from plurule_spark.api import PluRule
from plurule_spark.evaluate.results import Prediction
from plurule_spark.models.request import Response

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
ON_CPU = {"engine.dtype": "float32", "engine.vllm.enforce_eager": True, "engine.max_context": 2048}


def answers(project, run):
    texts = {row.key: row.text for row in project.workspace.rows("responses", Response)}
    rows = project.workspace.rows("predictions", Prediction, run_id=run.run_id)
    return {(row.context, row.mod_comment_id, row.side): (row, texts[row.response_key]) for row in rows}


@pytest.mark.parametrize("placement", ["driver", "executors"])
def test_vllm_answers_as_transformers_does(demo_copy, spark, placement):
    expected = PluRule(demo_copy, "demo", spark=spark)
    expected = answers(expected, expected.rescore("smolvlm"))
    project = PluRule(demo_copy, "demo", ON_CPU | {"engine.placement": placement}, spark=spark)
    found = answers(project, project.evaluate(f"vllm/{MODEL}"))
    assert found.keys() == expected.keys()
    assert sum(row.images_shown for row, _ in found.values()) > 0
    for key, (row, text) in found.items():
        assert (row.outcome, row.prompt_tokens, text) == ("answered", expected[key][0].prompt_tokens, expected[key][1])
        assert row.probabilities == pytest.approx(expected[key][0].probabilities, abs=0.02)


def test_a_long_prompt_fails_alone_and_the_direct_protocol_gives_probabilities(demo_copy, spark):
    project = PluRule(demo_copy, "demo", ON_CPU | {"engine.max_context": 330, "eval.protocol": "direct"}, spark=spark)
    rows = [row for row, _ in answers(project, project.evaluate("vllm/HuggingFaceTB/SmolLM2-135M-Instruct")).values()]
    assert {row.outcome for row in rows} == {"answered", "too_long"}
    assert all(sum(row.probabilities) == pytest.approx(1) for row in rows if row.label)
