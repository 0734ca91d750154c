"""`report`: one HTML file that needs no network, with its tables and figures beside it as files."""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from importlib import resources

import jinja2
import msgspec

from plurule_spark import __version__, files
from plurule_spark.dataset.anonymous import CLUSTER_FIELDS, cluster_aliases, profile_aliases
from plurule_spark.dataset.counts import dataset_counts
from plurule_spark.dataset.flaws import audit
from plurule_spark.dataset.groups import counted_languages, groupings
from plurule_spark.errors import UserError
from plurule_spark.release.card import LIMITS
from plurule_spark.release.folder import check_text_may_go
from plurule_spark.report import figures, tables
from plurule_spark.report.browser import browser_data
from plurule_spark.report.findings import ScoredRun, scored_runs
from plurule_spark.report.formats import Bold, Table, cell_text, latex, markdown
from plurule_spark.report.status import state
from plurule_spark.schema.build import Membership
from plurule_spark.schema.instance import Instance
from plurule_spark.schema.runs import Metric
from plurule_spark.settings import Settings
from plurule_spark.storage.flat_files import csv_bytes
from plurule_spark.storage.output_folder import OutputFolder
from plurule_spark.storage.workspace import Workspace

Block = Table | figures.Chart
# Bytes that every file of a report has in it, by its extension.
SIGNATURES = {
    "html": b"<title>PluRule report</title>",
    "csv": b"\xef\xbb\xbf",
    "md": b"**",
    "tex": b"% Needs",
    "png": b"Matplotlib",
    "pdf": b"Matplotlib",
}


def asset(name: str) -> str:
    return (resources.files(__package__) / name).read_text("utf-8")


def rename(rows: Sequence[object], fields: Sequence[str], aliases: Mapping[str, str]) -> None:
    """Replace the cluster names in these fields by their aliases."""
    for row in rows:
        for field in fields:
            if (name := getattr(row, field)) in aliases:
                setattr(row, field, aliases[name])


def sections(
    workspace: Workspace, settings: Settings, runs: Sequence[ScoredRun], aliases: Mapping[str, str]
) -> dict[str, list[Block]]:
    """The page's tables and charts, by the title of their section."""
    stages = workspace.manifest.stages
    build: list[Block] = [*tables.funnel_tables(workspace)]
    if "matches" in stages and "histogram" in stages["matches"].notes:
        build.insert(1, figures.score_distribution(stages["matches"].notes))
    if "instances" not in stages or not (dataset := groupings(workspace)):
        return {"Construction": build}
    points = workspace.rows("clusters", Membership) if "clusters" in stages else []
    rename(points, ["cluster"], aliases)
    rename(dataset, CLUSTER_FIELDS, aliases)
    languages = counted_languages(dataset, settings)
    charts: list[Block] = [chart for scored in runs for chart in figures.run_charts(scored, dataset)]
    if languages:
        charts.append(figures.languages(dataset, languages, runs))
    return {
        "Scores": [*tables.score_tables(runs)],
        "Dataset": [tables.dataset_table(dataset_counts(workspace, settings)), figures.maps(dataset, points)],
        "Breakdowns": [*charts, *tables.detail_tables(runs)],
        "Construction": build,
        "Audit": [tables.audit_table(audit(workspace))],
    }


def notices(workspace: Workspace, runs: Sequence[ScoredRun], outdated: int) -> Iterator[str]:
    """The warnings at the top of the page."""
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
        yield f"{outdated} run(s) with other instances or other wording are left out."
    if "clusters" in stages:
        yield from stages["clusters"].notes.get("remarks", [])


def block_files(block: Block) -> dict[str, bytes]:
    if isinstance(block, figures.Chart):
        return {f"figures/{block.name}.{form}": block.encoded(form) for form in ("png", "pdf")}
    return {
        f"tables/{block.name}.csv": csv_bytes([block.header, *block.rows]),
        f"tables/{block.name}.md": markdown(block).encode(),
        f"tables/{block.name}.tex": latex(block).encode(),
    }


def report_folder(place: str) -> OutputFolder:
    """Open the report's folder, and claim the files of a report of format 1.

    Such a report listed its files without hashes, after writing them. So a newer file has been changed by someone else.
    """
    folder = OutputFolder(place, "report")
    if folder.exists(folder.listing_name) and not folder.has_hashes:
        # Copying a folder gives its files new times, a little apart.
        finished = folder.system.modified(f"{folder.path}/{folder.listing_name}") + timedelta(seconds=10)
        for name in [*folder.listed(), *(name for name in files.names_in(place) if name.endswith(".html"))]:
            signature = SIGNATURES.get(name.rpartition(".")[2])
            if not signature or signature not in folder.read(name):
                continue
            if folder.system.modified(f"{folder.path}/{name}") <= finished:
                folder.adopt([name])
    return folder


def report(workspace: Workspace, settings: Settings, out: str | None = None) -> str:
    """Write the page with its tables and figures, and return the page's path."""
    place = files.absolute(out) if out else f"{workspace.uri}/report"
    folder, _, page_name = (place if place.endswith(".html") else f"{place}/index.html").rpartition("/")
    if not workspace.manifest.stages:
        raise UserError(f"{workspace.uri} has nothing to report. Run plurule build or plurule import first.")
    check_text_may_go(folder)
    record = workspace.manifest.stages.get("instances")
    runs, outdated = scored_runs(workspace, settings) if record else ([], [])
    instances = workspace.rows("instances", Instance) if record else []
    aliases = cluster_aliases(instances)
    profiles = profile_aliases({row.mod_comment_id: row.subreddit for row in instances})
    for scored in runs:
        rename([row for row in scored.metrics if row.breakdown in CLUSTER_FIELDS], ["group"], aliases)
        rename([row for row in scored.metrics if row.breakdown == "subreddit"], ["group"], profiles)
    with figures.styled():
        content = sections(workspace, settings, runs, aliases)
        written = {
            name: data for blocks in content.values() for block in blocks for name, data in block_files(block).items()
        }
    numbers = ((*msgspec.structs.astuple(row), scored.run.row.name) for scored in runs for row in scored.metrics)
    written["tables/metrics.csv"] = csv_bytes([(*Metric.__struct_fields__, "run"), *numbers])
    present = record.notes["splits"] if record else {}
    splits = sorted({scored.run.split for scored in runs})
    if not splits:  # with no run, the browser shows one split
        splits = [name for name in ("test", "val", "train") if name in present][:1]
    script = asset("page.js")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(asset("page.html")).render(
        version=__version__,
        notices=list(notices(workspace, runs, len(outdated))),
        sections={title: blocks for title, blocks in content.items() if blocks},
        limits=LIMITS,
        cell_text=cell_text,
        is_bold=lambda cell: isinstance(cell, Bold),
        png=lambda chart: base64.b64encode(written[f"figures/{chart.name}.png"]).decode(),
        # With no "<" in it, no text can end the script element.
        data=msgspec.json.encode(browser_data(workspace, runs, splits, aliases)).decode().replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # An earlier report's tables and figures would pass for this one's. A page under another name stands alone.
    output = report_folder(folder)
    output.write({**written, page_name: page.encode()}, keep=[name for name in output.own if name.endswith(".html")])
    return f"{folder}/{page_name}"
