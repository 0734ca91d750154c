"""The workspace's copies of users' templates, from which `show` makes a run's prompts again."""

from plurule_spark import files
from plurule_spark.dataset.prompts import Template, paper_template
from plurule_spark.schema.digest import digest
from plurule_spark.storage.workspace import Workspace

FOLDER = "templates"


def is_own(template: Template) -> bool:
    """Whether it differs from the paper's."""
    return template.source != paper_template().source


def keep_template(workspace: Workspace, template: Template) -> None:
    if is_own(template):
        place = workspace.internal_path(f"{FOLDER}/{digest(template.source)[:16]}.jinja")
        files.write_bytes(place, template.source.encode())


def kept_templates(workspace: Workspace) -> list[Template]:
    """The paper's template, and each that a run of the workspace has used."""
    folder = workspace.internal_path(FOLDER)
    return [paper_template(), *(Template(files.read_text(f"{folder}/{name}"), name) for name in files.names_in(folder))]
