"""Between comments and the graph that GraphFrames climbs, whose vertices are numbers.

Spark joins numbers several times faster than texts. A vertex is a comment that has replies: most have none, and get
their depth from their parent at the end. Meanwhile the comments wait in scratch space, in groups of whole discussions.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from plurule_spark import files
from plurule_spark.schema.arrow import schema_of, to_table
from plurule_spark.schema.build import ThreadComment
from plurule_spark.spark.tasks import forget_archives, freeze_libraries
from plurule_spark.storage.parts import Part, write_parts

GROUP_BITS = 32  # a vertex's id is its group's number, followed by this many bits
# In each group, these vertices stand for the post and for every parent that the dumps lack. The comments' come after.
POST, MISSING, FIRST_COMMENT = 0, 1, 2


class Vertex(Struct):
    id: int
    ancestor: int | None  # the furthest one known, or null if the thread is known to its end
    depth: int  # of its replies, counted from `ancestor`
    drop_reason: str | None  # of its replies


def parents_of(comments: pa.Table) -> NDArray[np.int64]:
    """The vertex that each comment replies to. A parent in another discussion is a missing one."""
    found = pc.index_in(comments["parent_id"], comments["id"].combine_chunks())
    is_present = pc.equal(comments["submission_id"].take(found), comments["submission_id"]).fill_null(False)
    parents = np.where(is_present, FIRST_COMMENT + np.asarray(found.fill_null(0), np.int64), MISSING)
    return np.where(comments["parent_id"].is_null(), POST, parents)


def vertices_of(parents: NDArray[np.int64], flaws: pa.Array, first_id: int) -> pa.Table:
    """The Vertex of each comment that is a parent. `flaws` says why a comment cannot be an ancestor."""
    replies = np.bincount(parents, minlength=FIRST_COMMENT + len(parents))[FIRST_COMMENT:]
    rows = np.flatnonzero(replies)
    above, flaw = parents[rows], flaws.take(rows)
    columns = {
        "id": first_id + FIRST_COMMENT + rows,
        "ancestor": pa.array(first_id + above, mask=(above == POST) | np.asarray(flaw.is_valid())),
        "depth": np.ones(len(rows), np.int64),
        "drop_reason": flaw,
    }
    stand_ins = [Vertex(first_id + POST, None, 0, None), Vertex(first_id + MISSING, None, 0, "ancestor_missing")]
    return pa.concat_tables([to_table(stand_ins, Vertex), pa.table(columns, schema_of(Vertex))])


def link_comments(scratch: str, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """From the comments of one `group` to its Vertices. The comments are set aside, each with its `parent`."""
    freeze_libraries()
    if listed := [batch for batch in batches if len(batch)]:
        # Sorted, so that a second attempt at this task gives the same numbers.
        comments = pa.Table.from_batches(listed).combine_chunks().sort_by("id")
        group, parents = comments["group"][0].as_py(), parents_of(comments)
        is_answered = np.zeros(FIRST_COMMENT + len(comments), bool)
        is_answered[parents[np.asarray(comments["is_by_moderator"])]] = True
        waiting = comments.drop_columns(["group", "is_by_moderator", "flaw_as_ancestor"])
        waiting = waiting.append_column("has_moderator_reply", pa.array(is_answered[FIRST_COMMENT:]))
        set_aside(waiting.append_column("parent", pa.array(parents)), f"{scratch}/{group}")
        flaws = comments["flaw_as_ancestor"].combine_chunks()
        yield from vertices_of(parents, flaws, group << GROUP_BITS).to_batches()
    forget_archives()


def set_aside(rows: pa.Table, uri: str) -> None:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
        writer.write_table(rows)
    files.write_bytes(uri, sink.getvalue().to_pybytes())


def write_threads(scratch: str, folder: str, max_depth: int, vertices: pa.Table) -> pa.Table:
    """From the climbed Vertices of one group to the Parts of `threads` that hold its comments."""
    freeze_libraries()
    group = vertices["id"][0].as_py() >> GROUP_BITS
    comments = pa.ipc.open_stream(files.read_bytes(f"{scratch}/{group}")).read_all()
    position = np.zeros(FIRST_COMMENT + len(comments), np.int64)
    position[np.asarray(vertices["id"]) - (group << GROUP_BITS)] = np.arange(len(vertices))
    parents = vertices.select(["depth", "drop_reason"]).take(position[np.asarray(comments["parent"])])
    too_deep = pc.if_else(pc.greater(parents["depth"], max_depth), "thread_too_deep", None)
    reason = pc.coalesce(comments["flaw"], parents["drop_reason"], too_deep)
    depth = pc.if_else(reason.is_null(), parents["depth"], None)
    schema = schema_of(ThreadComment)
    rows = comments.append_column("depth", depth).append_column("drop_reason", reason).select(schema.names)
    parts = write_parts(folder, schema, rows.to_batches())
    forget_archives()
    return to_table(parts, Part)
