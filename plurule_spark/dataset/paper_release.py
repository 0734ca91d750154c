"""Recognising the benchmark that PluRule's authors published."""

from plurule_spark.storage.workspace import Workspace

RELEASE_INSTANCES = {"train": 9155, "val": 1382, "test": 2834}


def is_paper_release(workspace: Workspace) -> bool:
    """Whether the workspace holds the authors' release, or some whole splits of it, going by each split's size."""
    if not workspace.is_imported:
        return False
    sizes: dict[str, int] = workspace.manifest.stages["instances"].notes["splits"]
    return bool(sizes) and sizes.items() <= RELEASE_INSTANCES.items()
