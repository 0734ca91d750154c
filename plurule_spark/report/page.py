"""`report`: one HTML file that needs no network, with its tables and figures beside it as files."""

from datetime import timedelta

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.release.folder import check_text_may_go
from plurule_spark.report import figures
from plurule_spark.report.formats import table_files
from plurule_spark.report.layout import page_html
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
    page = page_html(workspace, content, settings.seed)
    # An earlier report's tables and figures would pass for this one's. A page under another name stands alone.
    output = report_folder(folder)
    output.write({**written, page_name: page}, keep=[name for name in output.own if name.endswith(".html")])
    return f"{folder}/{page_name}"
