"""The report's content as one HTML page, from the templates, styles and scripts in `web`."""

import base64
import hashlib
from collections.abc import Iterable
from functools import partial
from importlib import resources
from typing import Any

import jinja2

from plurule_spark import __version__
from plurule_spark.dataset.anonymous import CLUSTER_FIELDS
from plurule_spark.evaluate.metrics import METRICS
from plurule_spark.release.card import LIMITS
from plurule_spark.report.browser import Browser, Sample, script_json
from plurule_spark.report.cells import SMALL_GROUP, Score, cell_text, is_bold
from plurule_spark.report.gaps import Gap
from plurule_spark.report.glossary import terms_in
from plurule_spark.report.sections import Content, SplitContent
from plurule_spark.schema.instance import OTHER
from plurule_spark.storage.workspace import Workspace

MOST_BYTES = 49_000_000
MOST_ROWS = 500  # of a table in the page; its CSV has them all
STYLES = ("page.css", "browser.css")
# They are joined into one script, so each can use what the others declare.
SCRIPTS = (
    "vendor/htm-preact.js",
    "address.js",
    "controls.js",
    "filters.js",
    "instance.js",
    "browser.js",
    "comparison.js",
    "main.js",
)


def asset(name: str) -> str:
    return (resources.files(__package__) / "web" / name).read_text("utf-8")


def gap_data(gap: Gap) -> dict[str, Any]:
    """A gap as the script takes it. Its numbers are rounded here, as JavaScript would round a half the other way."""
    return {
        "first": gap.first,
        "second": gap.second,
        "level": gap.level,
        "score": METRICS[gap.metric].title,
        "difference": str(Score.of(gap.difference, is_signed=True)),
        "p_value": "under 0.001" if gap.p_value < 0.001 else f"{gap.p_value:.3f}",
        "is_real": bool(gap.is_real),
        "instances": gap.instances,
        "is_small": gap.instances < SMALL_GROUP,
    }


def split_data(split: SplitContent) -> dict[str, Any]:
    """A split as the script takes it. The runs are ranked, and `position` is where an instance has a run's answers."""
    positions = {scored.run.run_id: position for position, scored in enumerate(split.runs)}
    runs = [
        {
            "id": standing.run_id,
            "title": standing.name,
            "caveats": "; ".join(standing.caveats),
            "position": positions[standing.run_id],
            "levels": split.runs[positions[standing.run_id]].run.contexts,
        }
        for standing in (split.ranking.standings if split.ranking else [])
    ]
    gaps = [gap_data(own) for gap in split.gaps for own in (gap, gap.mirrored())]
    return {"name": split.name, "runs": runs, "gaps": gaps}


def browser_terms(content: Content, samples: Iterable[Sample]) -> list[str]:
    """The terms of the glossary that the browser of instances will use."""
    instances = [instance for sample in samples for instance in sample.instances]
    terms = ["instance", "split"]
    if content.runs:
        terms += ["missed violation", "wrong rule", "false alarm"]
    if any(instance["evidence"] for instance in instances):
        terms.append("evidence")
    if any(instance[field] != OTHER for instance in instances for field in CLUSTER_FIELDS):
        terms.append("cluster")
    return terms


def page_html(workspace: Workspace, content: Content, seed: int) -> bytes:
    """The page. The browser of instances gets the room that the tables and charts leave."""
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(asset), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals.update(
        cell_text=cell_text, is_bold=is_bold, terms_in=terms_in, glossary=content.glossary, most_rows=MOST_ROWS
    )
    script = ";\n".join(map(asset, SCRIPTS))
    render = partial(
        environment.get_template("page.html").render,
        version=__version__,
        content=content,
        limits=LIMITS,
        splits=script_json([split_data(split) for split in content.splits]).decode(),
        style="".join(map(asset, STYLES)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    browser = Browser(workspace, content.aliases, seed, MOST_BYTES - len(render().encode()))
    samples = browser.samples({split.name: split.runs for split in content.splits})
    return render(
        samples=script_json(samples).decode(),
        model_texts=script_json(browser.model_texts()).decode(),
        browser_terms=browser_terms(content, samples.values()),
    ).encode()
