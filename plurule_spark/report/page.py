"""`report`: one HTML file that needs no network, with its tables and figures beside it as files."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from importlib import resources

import jinja2
import msgspec

from plurule_spark import __version__, files
from plurule_spark.clustering.membership import Membership
from plurule_spark.config import Settings
from plurule_spark.errors import UserError
from plurule_spark.evaluate.metrics import counted_languages, groupings
from plurule_spark.evaluate.results import Metric
from plurule_spark.release.audit import audit
from plurule_spark.release.card import LIMITS
from plurule_spark.report import figures, tables
from plurule_spark.report.browser import browser_data
from plurule_spark.report.dataset import dataset_counts
from plurule_spark.report.findings import Scored, scored_runs
from plurule_spark.report.formats import Bold, Table, csv_bytes, latex, markdown, shown
from plurule_spark.report.status import state
from plurule_spark.workspace import Workspace

Block = Table | figures.Chart


def asset(name: str) -> str:
    return (resources.files(__package__) / name).read_text("utf-8")


def sections(workspace: Workspace, settings: Settings, runs: Sequence[Scored]) -> dict[str, list[Block]]:
    stages = workspace.manifest.stages
    build: list[Block] = [*tables.funnel_tables(workspace)]
    if "matches" in stages:
        build.insert(1, figures.score_distribution(stages["matches"].notes))
    if "instances" not in stages or not (dataset := groupings(workspace)):
        return {"Construction": build}
    points = workspace.rows("clusters", Membership) if "clusters" in stages else []
    languages = counted_languages(dataset, settings)
    charts: list[Block] = [chart for scored in runs for chart in figures.run_charts(scored, dataset)]
    charts += [figures.languages(dataset, languages, runs)] if languages else []
    return {
        "Scores": [*tables.score_tables(runs)],
        "Dataset": [tables.dataset_table(dataset_counts(workspace, settings)), figures.maps(dataset, points)],
        "Breakdowns": [*charts, *tables.detail_tables(runs)],
        "Construction": build,
        "Audit": [tables.audit_table(audit(workspace))],
    }


def notices(workspace: Workspace, runs: Sequence[Scored], outdated: int) -> Iterator[str]:
    stages = workspace.manifest.stages
    if workspace.manifest.dumps == [f"{workspace.uri}/sample/dumps"]:
        yield "This is the demo. Its sample is synthetic and its models are tiny, so they score near chance."
    elif not workspace.is_imported:
        yield "These instances were built here and are model-labelled. Their scores do not compare with the paper's."
    if "instances" not in stages or state(workspace, "instances") != "finished":
        yield "The build is not finished, so the instances are absent or older than the tables before them."
    if not runs:
        yield "No model has been scored on these instances yet."
    if outdated:
        yield f"{outdated} run(s) on an earlier version of the instances are left out."
    yield from stages["clusters"].notes.get("remarks", []) if "clusters" in stages else []


def block_files(block: Block) -> dict[str, bytes]:
    if isinstance(block, figures.Chart):
        return {f"figures/{block.name}.{form}": block.encoded(form) for form in ("png", "pdf")}
    return {
        f"tables/{block.name}.csv": csv_bytes([block.header, *block.rows]),
        f"tables/{block.name}.md": markdown(block).encode(),
        f"tables/{block.name}.tex": latex(block).encode(),
    }


def report(workspace: Workspace, settings: Settings, out: str | None = None) -> str:
    """Returns the page's path."""
    place = files.absolute(out) if out else f"{workspace.uri}/report"
    folder, _, page_name = (place if place.endswith(".html") else f"{place}/index.html").rpartition("/")
    if not workspace.manifest.stages:
        raise UserError(f"{workspace.uri} has nothing to report. Run plurule build or plurule import first.")
    record = workspace.manifest.stages.get("instances")
    runs, outdated = scored_runs(workspace, settings) if record else ([], [])
    with figures.styled():
        content = sections(workspace, settings, runs)
        written = {
            name: data for blocks in content.values() for block in blocks for name, data in block_files(block).items()
        }
    numbers = (msgspec.structs.astuple(row) for scored in runs for row in scored.metrics)
    written["tables/metrics.csv"] = csv_bytes([Metric.__struct_fields__, *numbers])
    present = record.notes["splits"] if record else {}
    splits = (
        sorted({scored.run.split for scored in runs})
        or [name for name in ("test", "val", "train") if name in present][:1]
    )
    script = asset("page.js")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(asset("page.html")).render(
        version=__version__,
        notices=list(notices(workspace, runs, len(outdated))),
        sections={title: blocks for title, blocks in content.items() if blocks},
        limits=LIMITS,
        shown=shown,
        is_bold=lambda cell: isinstance(cell, Bold),
        png=lambda chart: base64.b64encode(written[f"figures/{chart.name}.png"]).decode(),
        # With no "<" in it, no text can end the script element.
        data=msgspec.json.encode(browser_data(workspace, runs, splits)).decode().replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # An earlier report's files would pass for this one's. Only those that it listed are removed.
    listing = f"{folder}/.plurule-report.json"
    for name in msgspec.json.decode(files.read_bytes(listing)) if files.exists(listing) else []:
        if name not in written and ".." not in name:
            files.remove(f"{folder}/{name}")
    for name, data in {**written, page_name: page.encode()}.items():
        files.write_bytes(f"{folder}/{name}", data)
    files.write_bytes(listing, msgspec.json.encode(list(written)))
    return f"{folder}/{page_name}"
