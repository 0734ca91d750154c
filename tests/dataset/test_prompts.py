"""Templates: what they can see and do, and how their faults are reported."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from plurule_spark.dataset.prompts import PAPER_TEMPLATE, Template, load_template, paper_template, prompt
from plurule_spark.dataset.questions import question_of
from plurule_spark.errors import UserError
from plurule_spark.evaluate.methods.prompted.wording import probe_instances

OPTIONS = "{% for label, name in options.items() %}{{ label }} {{ name }};{% endfor %}"
SHORT = "{{ comment.body | trim }}\n" + OPTIONS
INSTANCE = probe_instances()[0]


def render(source, level="discussion"):
    return prompt(question_of(INSTANCE, "violating", level), template=Template(source, "mine.jinja"))


def test_a_template_lays_out_the_question_with_its_images():
    source = (
        "{{ images }}{{ comment.flair }}{{ comment.author }} r/{{ subreddit }} {{ comment.body | upper }}" + OPTIONS
    )
    text = "USER1 r/garden  ASK  ABOUT THE MENU/ITEMS &AMP; *MORE*.\n\nTHANKS. (a) Name;(b) None;"
    assert render(source, "images") == (*INSTANCE.images, text)
    assert render(source, "comment") == (text.removeprefix("USER1"),)


@pytest.mark.parametrize("text", ["{{ 7 * 7 }} {% raw %} {# x", "{{ images }}", r"\ud800 <image> \ufffc"])
def test_reddit_text_stays_text(text):
    question = question_of(INSTANCE, "violating", "images")
    question = replace(
        question, post=replace(question.post, title=text), thread=(replace(question.thread[0], body=text),)
    )
    before, *pictures, after = prompt(question)
    assert pictures == INSTANCE.images and f"Title: {text}\n" in before and f"Body: {text}\n" in after


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{% if %}", "Expected an expression.* Correct the Jinja syntax"),
        ("{{ 1 | shout }}", "No filter named 'shout'"),
        ("{{ thread | random }}", "No filter named 'random'"),
        ("{% if false %}{{ answer }}{% endif %}", "there is no variable answer. Use subreddit, community"),
        ("{{ comment.score }}", "this value has no attribute 'score'. Use body, flair, created_utc, author"),
        ("{{ post.title }}", "The discussion level has no post"),
        ("{% include 'other.jinja' %}", "cannot read another file"),
        ("{{ comment.__class__ }}", "unsafe"),
        ("{{ options.clear() }}", "unsafe"),
        ("{{ 1 / 0 }}", "division by zero"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(line, message):
    with pytest.raises(UserError, match=f"^mine.jinja, line 3: .*{message}"):
        render(f"{SHORT}\n{line}")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "the target comment"),
        ("{{ thread[0].body }}" + OPTIONS, "the target comment at the discussion level"),
        ("{{ comment.body }}", "every option"),
        ("{{ comment.body }} {{ options | join }}", "every option"),
        ("{{ comment.body }} {{ options.values() | join }}", "every option"),
        ("{{ images }}{{ images }}" + SHORT, "more than once"),
    ],
)
def test_a_template_that_does_not_put_the_question_is_refused(source, message):
    with pytest.raises(UserError, match=f"mine.jinja .*{message}"):
        render(source, "images" if "images" in source else "discussion")


def test_a_file_from_a_windows_editor_is_the_same_template(tmp_path):
    saved = tmp_path / "mine.jinja"
    saved.write_text(Path(PAPER_TEMPLATE).read_text().replace("\n", " \n") + "\n", encoding="utf-8-sig", newline="\r\n")
    assert load_template(str(saved)).source == paper_template().source
    for place, message in [(tmp_path, "Give a Jinja file as eval.template"), (tmp_path / "no", "does not exist")]:
        with pytest.raises(UserError, match=message):
            load_template(str(place))
