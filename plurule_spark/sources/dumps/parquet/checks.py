"""What is checked about a set of Parquet dumps before a build does any work."""

from collections.abc import Sequence

from plurule_spark.errors import UserError
from plurule_spark.sources.dumps.find import Dump
from plurule_spark.sources.dumps.parquet.file import all_refused, open_parquet


def check_can_build(dumps: Sequence[Dump], allow_unknown_edits: bool) -> None:
    """Refuse dumps of one kind whose records are all refused, or whose comments cannot show an edit."""
    has_usable = not all(dump.is_parquet for dump in dumps)
    refused = []
    for dump in (dump for dump in dumps if dump.is_parquet):
        needs_edits = dump.kind == "comments" and not allow_unknown_edits
        if has_usable and not needs_edits:
            return
        with open_parquet(dump) as source:
            if source.is_all_refused:
                refused.append(dump)
            elif source.groups:
                has_usable = True
                if needs_edits and not source.shows_edits:
                    raise UserError(
                        f"{dump.file.uri} has no edited column, or an empty one, so it cannot show that a violation "
                        "was edited away. Use dumps that have it, or set candidates.allow_unknown_edits=true; the "
                        "audit and the dataset card then count the instances concerned."
                    )
    if refused and not has_usable:
        raise all_refused(refused[0].file.uri)
