"""What a stage can declare that it needs, beside tables and settings."""

from dataclasses import dataclass, field
from typing import Any

from plurule_spark import files
from plurule_spark.build.embeddings import EmbeddingCache
from plurule_spark.build.language_models import LanguageModels
from plurule_spark.build.sources import Sources
from plurule_spark.build.split_history import SplitHistory
from plurule_spark.dataset.images import ImageStore, forget_failures
from plurule_spark.sources.dumps.scan import Scanner
from plurule_spark.spark.compute import Compute
from plurule_spark.storage.job import Job


@dataclass
class Resources:
    """A name in `Stage.needs` is one of these attributes. `is_forced` makes each forget what would spare work."""

    job: Job
    table: str
    sources: Sources  # the dumps, the rules files and --subreddits
    is_forced: bool = False
    notes: dict[str, Any] = field(default_factory=dict)  # facts to record with the table, such as its thresholds

    def get(self, name: str) -> Any:
        assert name not in ("job", "table", "is_forced"), f"a stage is never given the {name}"
        return getattr(self, name)

    @property
    def compute(self) -> Compute:
        """The Spark session, and scratch space."""
        return self.job.compute

    @property
    def scanner(self) -> Scanner:
        """Adds dump files to the stage's own table."""
        return Scanner(self.job, self.table, self.notes, start_afresh=self.is_forced)

    @property
    def parts_folder(self) -> str:
        """Where the stage's tasks write the Parquet files that it returns."""
        return self.job.table(self.table).parts_folder

    @property
    def embeddings(self) -> EmbeddingCache:
        """Embeds texts, each once."""
        return EmbeddingCache(self.job, self.notes)

    @property
    def models(self) -> LanguageModels:
        """Asks language models, each distinct request once."""
        return LanguageModels(self.job)

    @property
    def image_store(self) -> ImageStore:
        """The images that are downloaded, and the failures that are known."""
        store = ImageStore.of(self.job.workspace)
        if self.is_forced:
            forget_failures(store)
        return store

    @property
    def split_history(self) -> SplitHistory:
        """The split that each submission has had."""
        return SplitHistory(self.job, start_afresh=self.is_forced)

    @property
    def cache_folder(self) -> str:
        """A folder of the stage's own, which lasts from build to build."""
        folder = self.job.workspace.internal_path(f"journal/{self.table}")
        if self.is_forced:
            files.remove(folder)
        return folder
