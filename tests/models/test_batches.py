"""Both kinds of batch against one plain pass for each row, on tiny networks of the real architectures."""

import random

import pytest
import torch
import transformers

from plurule_spark.models.backends.transformers.batches import Batch, TreeBatch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SIZES = {
    "vocab_size": 40,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "initializer_range": 0.3,  # so that positions matter
}
IMAGE_START, IMAGE, IMAGE_END = 30, 31, 32


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)), [1, 2, 3], {}


def qwen3_vl():
    """The paper's family. An image takes fewer positions than tokens."""
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2], "mrope_interleaved": True}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 1, "out_hidden_size": 32}
    config = transformers.Qwen3VLConfig(
        text_config=SIZES | {"head_dim": 16, "rope_parameters": rope},
        vision_config=vision | {"patch_size": 2, "deepstack_visual_indexes": [0]},
        image_token_id=IMAGE,
        vision_start_token_id=IMAGE_START,
        vision_end_token_id=IMAGE_END,
    )
    shared = [1, IMAGE_START, *[IMAGE] * 9, IMAGE_END, 2]
    image = {"pixel_values": torch.randn(36, 24), "image_grid_thw": torch.tensor([[1, 6, 6]])}
    return transformers.Qwen3VLForConditionalGeneration(config), shared, image


def with_token_types(image, tokens):
    features = image and image | {"mm_token_type_ids": (torch.tensor([tokens]) == IMAGE).int()}
    return {name: value.to(DEVICE) for name, value in features.items()}


@pytest.mark.parametrize("kind", [Batch, TreeBatch])
@pytest.mark.parametrize("make", [llama, qwen3_vl])
@pytest.mark.parametrize("seed", range(3))
@torch.inference_mode()
def test_each_row_gets_the_logits_that_it_would_alone(kind, make, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    network, shared, image = make()
    network.to(DEVICE).eval()
    texts = [list(shared) for _ in range(5)]
    batch = kind(network, shared, len(texts), with_token_types(image, shared))
    for _ in range(4):
        # With two tokens to choose from, rows often begin alike.
        fed = [rng.choices([4, 5], k=rng.randint(number == 0, 4)) for number in range(len(texts))]
        for text, tokens, logits in zip(texts, fed, batch.feed(fed), strict=True):
            text += tokens
            if tokens:
                alone = network(input_ids=batch.tensor([text]), **with_token_types(image, text)).logits[0, -1]
                assert logits.tolist() == pytest.approx(alone.tolist(), abs=1e-3)
