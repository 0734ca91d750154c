"""A digest of the words that a model is shown, taken by putting made-up instances through the real code."""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from plurule_spark import config
from plurule_spark.dataset.questions import CONTEXTS, question_of
from plurule_spark.evaluate.methods.prompted.protocol import first_request, second_request
from plurule_spark.models.backends.openai import OpenAIModel
from plurule_spark.models.backends.openai.calls import messages
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import SIDES, Instance, Picture
from plurule_spark.schema.reddit import Comment, Rule, Submission
from plurule_spark.schema.responses import Response
from plurule_spark.settings import NamedModel, Settings

TEXT = " Ask u/fern_1 about the menu/items &amp; *more*.\n\nThanks. "


def probe_instances() -> list[Instance]:
    """Instances that between them take every branch of the prompt. Any change to them outdates every run."""
    top = Comment(
        id="c1", submission_id="p", parent_id=None, subreddit="garden", author="fern", body=TEXT, created_utc=1,
        score=1, flair="Grower", distinguished=None, is_edited=False, has_media=False, is_gone=False,
    )  # fmt: skip
    answer = replace(top, id="c2", parent_id="c1", author="moss", flair=None, created_utc=1_600_000_000)
    post = Submission(
        id="p", subreddit="garden", author="moss", title="Title", selftext=TEXT, url=" link ", created_utc=0,
        flair="Help", distinguished=None, over_18=False, is_crosspost=False, is_video=False, is_gone=False,
        image_urls=[],
    )  # fmt: skip
    rule = Rule(1, "all", "raw name", "raw text", "raw reason", 0, "Name", "Text", "Reason", "All of it")
    full = Instance(
        mod_comment_id="m", subreddit="garden", subreddit_title="Gardens", subreddit_description=TEXT, language="en",
        rules=[rule, replace(rule, rule_index=2, description_clean="", violation_reason_clean="")],
        rule="Name", rule_index=1, rule_score=None, submission_id="p", submission=post, common_ancestors=1,
        violating_thread_ids=["c1", "c2"], violating_thread=[top, answer], violating_options=["Name", "None"],
        compliant_thread_ids=["c1"], compliant_thread=[top], compliant_options=["None", "Name"],
        violating_answer="(a)", compliant_answer="(a)", has_text=True,
        num_images=2, images=[Picture("1.png", "1"), Picture("2.png", "2")],
    )  # fmt: skip
    empty_post = replace(post, selftext="", url=None, flair=None)
    return [
        full,
        replace(full, submission=empty_post, images=[]),
        replace(full, submission=empty_post, images=[], num_images=0),
    ]


@cache
def probe_settings() -> Settings:
    return config.load()


def renderings() -> Iterator[object]:
    """The made-up instances as requests, under each protocol."""
    settings, instances = probe_settings(), probe_instances()
    two_step = replace(settings.eval, protocol="two_step", max_tokens=1, phrase=None, phrase_position="question")
    direct = replace(two_step, protocol="direct")
    phrased = [replace(two_step, phrase="Think."), replace(direct, phrase="Think.", phrase_position="answer")]
    for can_continue in (False, True):
        server = replace(settings, openai=replace(settings.openai, api="chat", can_continue=can_continue))
        model = OpenAIModel("probe", NamedModel("openai/probe"), server, base_url="http://probe.invalid")
        for instance in instances:
            yield [
                first_request(question_of(instance, side, level), two_step, model).key("")
                for side in SIDES
                for level in CONTEXTS
            ]
        for how in (two_step, direct, *phrased):
            first = first_request(question_of(instances[0], "violating", "comment"), how, model)
            second = second_request(first, {}, Response("", "stop", "Free text."), model, model)
            yield [(request.key(""), messages(model, request, "")) for request in (first, second) if request]


def wording() -> str:
    """A digest that changes whenever the words of a prompt do."""
    return digest(list(renderings()))[:16]
