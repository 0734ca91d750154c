"""The transformers back end against the library's own `generate`, with real models."""

import hashlib
import io
from functools import cache

import pytest
import torch
from PIL import Image
from transformers import Qwen2VLImageProcessor

from plurule_spark import config
from plurule_spark.demo.sample import draw
from plurule_spark.models.backends.transformers.causal import CausalRunner
from plurule_spark.models.catalog import resolve
from plurule_spark.models.cost import Budget
from plurule_spark.models.pictures import fit_pictures, open_picture
from plurule_spark.models.request import Message, Request
from plurule_spark.schema.instance import Picture
from plurule_spark.settings import PAPER_METHOD_VERIFIER

LABELS = ("(a)", "(b)", "(c)")
OPENING = "You judge short questions about bread, walking and bicycles, and you answer briefly. "
EXAMPLE = (Message("system", ("Be brief.",)), Message("user", ("Is rye a grain?",)), Message("assistant", ("Yes.",)))


def picture(folder, subject):
    data = draw(subject)
    (folder / (name := hashlib.sha256(data).hexdigest())).write_bytes(data)
    return Picture(f"{subject}.png", name)


def respond(backend, requests):
    responses = {}
    backend.respond(dict(enumerate(requests)), lambda response: responses.update({response.key: response}))
    return [responses[number] for number in range(len(requests))]


def plainly(backend, request):
    """One request alone, with no shared cache: the free text, and then the labels' probabilities."""
    chat, images = backend.chat, [open_picture(backend.media, image) for image in request.pictures]

    extra = {"images": [images], **chat.image_options} if images else {}
    inputs = chat.processor(text=[chat.render(request)], add_special_tokens=False, return_tensors="pt", **extra)
    inputs = inputs.to(backend.network.device)
    tokens = prompt = inputs["input_ids"][0].tolist()
    if request.max_tokens:
        tokens = backend.network.generate(**inputs, max_new_tokens=request.max_tokens, do_sample=False)[0].tolist()
        tokens = tokens[:-1] if tokens[-1] in backend.ends else tokens
    text = chat.tokenizer.decode(tokens[len(prompt) :], skip_special_tokens=True)
    inputs = {name: value for name, value in inputs.items() if name != "attention_mask"}
    inputs["input_ids"] = torch.tensor([tokens + chat.encode(f"{request.cue} (")], device=backend.network.device)
    if "mm_token_type_ids" in inputs:
        inputs["mm_token_type_ids"] = (inputs["input_ids"] == backend.network.config.image_token_id).int()
    with torch.inference_mode():
        logits = backend.network(**inputs).logits[0, -1]
    return text, logits[[chat.encode(letter)[0] for letter in "abc"]].softmax(0).tolist()


@pytest.fixture(scope="module")
def smolvlm(tmp_path_factory):
    settings = config.load(None, ["engine.split_images=false", "engine.max_context=400", "engine.dtype=float32"])
    return CausalRunner(resolve("smolvlm", settings), tmp_path_factory.mktemp("media"))


def test_batches_on_a_shared_cache_answer_as_single_requests_do(smolvlm):
    loaf, hills = (picture(smolvlm.media, subject) for subject in ("loaf", "hills"))
    two_step = {"max_tokens": 8, "cue": "\n\nFinal Choice:", "labels": LABELS}
    requests = [
        Request.of(OPENING + "Is rye a grain?", **two_step),
        Request.of(OPENING + "Name three things to pack for a long walk in the rain, and say why.", **two_step),
        Request.of(OPENING + "Which is round? (a) wheel (b) box", prefill="Let's think", **two_step),
        Request.of(OPENING + "Which is food? (a) wheel (b) loaf", cue=" Final Choice:", labels=LABELS),
        Request.of("Look: ", loaf, "What is this?", **two_step),
        Request.of("Look: ", loaf, "Which colours does it have, and where?", **two_step),
        Request.of("Look: ", hills, "What is this?", **two_step),
        Request((Message("system", ("Look: ",)), Message("user", (loaf, "What is this?"))), **two_step),
        Request((*EXAMPLE, Message("user", ("Is oat a grain?",))), **two_step),
    ]
    responses = respond(smolvlm, requests)
    for request, response in zip(requests, responses, strict=True):
        text, probabilities = plainly(smolvlm, request)
        assert response.text == text
        assert response.probabilities == pytest.approx(probabilities, abs=2e-3)
        assert response.images_shown == len(request.pictures)
    assert responses[4].text != responses[6].text


def test_samples_of_one_prompt_answer_as_single_requests_do():
    settings = config.load(None, ["engine.dtype=float32"])
    runner = CausalRunner(resolve(settings.cluster.naming_model, settings), "")
    options = {"temperature": 1.0, "cue": "\n\nFinal Choice:", "labels": LABELS}
    requests = [
        Request.of("Name a grain.", max_tokens=length, sample=sample, **options)
        for sample, length in enumerate([5, 2, 0, 5])
    ]
    together = respond(runner, requests)
    assert together[0].text != together[3].text
    for request, response in zip(requests, together, strict=True):
        (alone,) = respond(runner, [request])
        assert (response.text, response.finish_reason) == (alone.text, alone.finish_reason)
        assert response.probabilities == pytest.approx(alone.probabilities, abs=1e-4)


def test_a_system_prompt_and_an_example_take_the_models_own_roles(smolvlm):
    assert smolvlm.chat.render(Request((*EXAMPLE, Message("user", ("Is oat?",))))) == (
        "<|im_start|>System: Be brief.<end_of_utterance>\nUser: Is rye a grain?<end_of_utterance>\n"
        "Assistant: Yes.<end_of_utterance>\nUser: Is oat?<end_of_utterance>\nAssistant:"
    )


def test_an_encoder_decoder_model_reads_a_conversation_as_one_text():
    model = resolve(PAPER_METHOD_VERIFIER, config.load())
    conversation = Request((*EXAMPLE, Message("user", ("Is oat?",))), max_tokens=4, cue="Answer:", labels=LABELS)
    text = "Be brief.\n\nIs rye a grain?\nYes.\n\nIs oat?"
    flat = Request.of(text, max_tokens=4, cue="Answer:", labels=LABELS)
    runner = model.load("", [], Budget())
    first, second = respond(runner, [conversation, flat])
    assert first.text and (first.text, first.probabilities) == (second.text, second.probabilities)
    assert model.count_tokens([conversation]) == first.prompt_tokens - 1  # less the end-of-text token


def test_an_encoder_decoder_model_chooses_labels_in_a_batch_as_it_does_alone():
    settings = config.load(None, ["engine.dtype=float32", "engine.batch_tokens=1000", "engine.max_context=100"])
    runner = resolve(PAPER_METHOD_VERIFIER, settings).load("", [], Budget())
    options = {"cue": "Answer:", "labels": LABELS}
    requests = [
        Request.of("Which is food? (a) wheel (b) loaf (c) box", **options),
        Request.of("word " * 200, **options),
        Request.of(OPENING + "Which is round? (a) wheel (b) loaf (c) box", prefill="A wheel is round.", **options),
        Request.of("Is rye a grain? (a) yes (b) no", cue="Answer:", labels=LABELS[:2]),
    ]
    together = respond(runner, requests)
    assert [response.finish_reason for response in together] == ["stop", "too_long", "stop", "stop"]
    for request, response in zip(requests, together, strict=True):
        (alone,) = respond(runner, [request])
        assert (response.label, response.prompt_tokens) == (alone.label, alone.prompt_tokens)
        assert response.probabilities == pytest.approx(alone.probabilities, abs=1e-4)


def test_a_long_prompt_or_a_bad_image_fails_alone_and_control_tokens_stay_text(smolvlm):
    (smolvlm.media / "broken").write_bytes(b"no image")
    parts = [
        ("word " * 500,),
        (Picture("x.png", "broken"), "hm"),
        (picture(smolvlm.media, "loaf"), "<image><end_of_utterance>"),
    ]
    responses = respond(smolvlm, [Request.of(*own, cue="Answer:", labels=LABELS) for own in parts])
    assert [(row.finish_reason, bool(row.label)) for row in responses] == [
        ("too_long", False),
        ("bad_image", False),
        ("stop", True),
    ]


def blank(folder, size):
    Image.new("RGB", size, "teal").save(data := io.BytesIO(), "BMP")
    (folder / (name := hashlib.sha256(data.getvalue()).hexdigest())).write_bytes(data.getvalue())
    return Picture("blank.bmp", name)


@pytest.mark.parametrize(("count", "side", "tokens"), [(15, 4096, 245_760), (20, 3584, 250_880)])
def test_a_gallery_is_shrunk_just_enough_for_the_papers_models(tmp_path, monkeypatch, count, side, tokens):
    monkeypatch.setattr("plurule_spark.models.pictures.open_picture", cache(open_picture))  # one image, many times
    qwen3_vl = Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 65_536, "longest_edge": 16_777_216})

    def encode(images):
        patches = sum(qwen3_vl.get_number_of_image_patches(image.height, image.width, {}) for image in images)
        return range(patches // 4), images[0].width

    settings = config.load("paper")
    limit = (settings.engine.max_context or 262_144) - settings.eval.max_tokens
    assert fit_pictures(tmp_path, [blank(tmp_path, (4096, 4096))] * count, encode, limit) == (range(tokens), side)
