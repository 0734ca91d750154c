"""What a drop reason means, as its stage declares it."""

from plurule_spark.storage.manifest import StageRecord


def explain(table: str, record: StageRecord, reason: str) -> str:
    """The meaning of one of the table's drop reasons. It is empty only where no stage knows it."""
    if reason in record.reasons:
        return record.reasons[reason]
    try:
        from plurule_spark.build.pipeline import STAGES  # a record of format 1 holds no meanings
    except ModuleNotFoundError:
        return ""
    return next((stage.reasons.get(reason, "") for stage in STAGES if stage.table == table), "")
