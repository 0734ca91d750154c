"""`report`: one HTML file that needs no network, with its tables and figures beside it as files."""

import base64
import hashlib
from datetime import timedelta
from importlib import resources

import jinja2
import msgspec

from plurule_spark import __version__, files
from plurule_spark.errors import UserError
from plurule_spark.release.card import LIMITS
from plurule_spark.release.folder import check_text_may_go
from plurule_spark.report import figures
from plurule_spark.report.browser import browser_data
from plurule_spark.report.formats import cell_text, is_bold, table_files
from plurule_spark.report.sections import Block, report_content
from plurule_spark.settings import Settings
from plurule_spark.storage.output_folder import OutputFolder
from plurule_spark.storage.workspace import Workspace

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


def block_files(block: Block) -> dict[str, bytes]:
    if isinstance(block, figures.Chart):
        return block.files
    return table_files(block)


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
    content = report_content(workspace, settings)
    written = {name: data for block in content.blocks for name, data in block_files(block).items()}
    written["tables/metrics.csv"] = content.metrics_csv()
    runs, aliases = content.runs, content.aliases
    splits = [split.name for split in content.splits if split.runs] or [split.name for split in content.splits[:1]]
    script = asset("page.js")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(asset("page.html")).render(
        version=__version__,
        notices=content.notices,
        sections={title: blocks for part in [*content.splits[:1], content] for title, blocks in part.sections.items()},
        limits=LIMITS,
        cell_text=cell_text,
        is_bold=is_bold,
        # With no "<" in it, no text can end the script element.
        data=msgspec.json.encode(browser_data(workspace, runs, splits, aliases)).decode().replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    # An earlier report's tables and figures would pass for this one's. A page under another name stands alone.
    output = report_folder(folder)
    output.write({**written, page_name: page.encode()}, keep=[name for name in output.own if name.endswith(".html")])
    return f"{folder}/{page_name}"
