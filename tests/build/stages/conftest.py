import msgspec
import pyarrow.parquet as pq
import pytest

from plurule_spark import config
from plurule_spark.build.resources import Resources
from plurule_spark.build.sources import Sources
from plurule_spark.schema.arrow import from_table, schema_of
from plurule_spark.schema.tables import ROW_TYPES


@pytest.fixture
def run_stage(job):
    """Runs one stage on inline rows, and returns its rows by their first column.

    A stage that reads a setting that it has not declared fails here, and so does one that gives an unexplained reason.
    """

    def run(stage, settings=(), sources=None, force=False, **tables):
        job.settings = config.load(None, dict(settings))
        resources = Resources(job, stage.table, sources or Sources(job.workspace), force)
        result = stage.run(job.settings, lambda name: job.compute.frame(tables[name], ROW_TYPES[name]), resources.get)
        run.notes, row_type = resources.notes, ROW_TYPES[stage.table]
        if isinstance(result, dict):  # a scan writes its own table
            run.counts = {reason: count for reason, count in result.items() if count}
            reasons, rows = set(run.counts), job.workspace.rows(stage.table, row_type)
        elif isinstance(result, list):  # of the files that its tasks wrote
            written = [pq.read_table(f"{resources.parts_folder}/{part.name}") for part in result]
            rows = [row for table in written for row in from_table(table, row_type)]
            reasons = {row.drop_reason for row in rows}
        else:
            assert result.columns == schema_of(row_type).names
            rows = msgspec.convert(result.toArrow().to_pylist(), list[row_type])
            reasons = {getattr(row, "drop_reason", None) for row in rows}
        assert reasons - {None} <= stage.reasons.keys()
        run.rows = rows
        return {msgspec.structs.astuple(row)[0]: row for row in rows}

    return run
