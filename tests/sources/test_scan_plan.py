"""Which files a scan reads, and in which tasks. The tasks run in this process, without Spark."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.incremental import archive_sizes, simulated_ratio
from plurule_spark import config
from plurule_spark.sources.dumps.find import find_dumps
from plurule_spark.sources.dumps.records import base36
from plurule_spark.sources.dumps.repeats import suspects
from plurule_spark.sources.dumps.scan_plan import added_up, plan_scan
from plurule_spark.sources.dumps.scan_tasks import Reading, ScanTask
from plurule_spark.sources.dumps.selections import ModeratorReplies
from plurule_spark.sources.dumps.wanted import Change, Wanted
from plurule_spark.storage.ledger import Ledger
from tests.helpers import comment, json_lines, reply, write_dump

LIMITS, DAY, START = config.load().scan, 86_400, 1_600_000_000


def run(folder, sought, readings, earlier=None):
    task = ScanTask("comments", sought, earlier, "", LIMITS, *(str(folder / name) for name in ("p", "r", "m")))
    receipt = task.run(readings)
    rows = [row for part in receipt.parts for row in pq.read_table(folder / "p" / part.name).to_pylist()]
    return receipt.files, rows


class Table:
    """A ledger, and the rows that its scans have kept."""

    def __init__(self, folder):
        self.folder, self.ledger, self.rows, self.wanted = folder, Ledger(), [], None

    def scan(self, dumps, wanted, last_times):
        key, change = wanted.selection_key(), self.wanted and Change(self.wanted, wanted)
        kept, readings = plan_scan(self.ledger, dumps, (), key, change, last_times, LIMITS)
        scanned, rows = run(self.folder, wanted, readings, self.wanted)
        self.rows = [row for row in self.rows if row["source"] in kept] + rows
        kept |= {source: added_up(kept.get(source), file) for source, file in scanned.items()}
        self.ledger, self.wanted = Ledger(key, 0, kept), Wanted.from_bytes(wanted.field, wanted.to_bytes())
        return [reading.dump.file.name for reading in readings]

    def build(self, days):
        dumps = find_dumps([str(self.folder / "dumps")])[0]
        scanned, replies = run(self.folder, ModeratorReplies([], []), list(map(Reading, dumps)))
        since = days and np.array([row["created_utc"] - days * DAY for row in replies], np.int64)
        wanted = Wanted.of("link_id", [row["submission_id"] for row in replies], since)
        return self.scan(dumps, wanted, {source: file.last_time for source, file in scanned.items()} if days else {})

    def content(self):
        counts = {source: +Counter(file.counts) for source, file in self.ledger.files.items()}
        return sorted((row["source"], row["id"]) for row in self.rows), counts


def post_of(day):
    return base36(36**4 - 150 + day)  # the ids grow longer on the way


def random_file(rng, folder, month):
    lines = []
    for _ in range(rng.randint(1, 12)):
        day = rng.randrange(360) if rng.random() < 0.05 else month * 30 + rng.randrange(30)
        post = post_of(day - min(day, rng.choice([0, 0, 1, 5, 25, 200])))
        make = reply if rng.random() < 0.3 else comment
        lines.append(make(base36(rng.randrange(36**7)), "c", post, created_utc=START + day * DAY))
    for path in folder.glob(f"*-{month + 1:02}[._]*"):
        path.unlink()
    name, form = f"RC_2021-{month + 1:02}", rng.choice(["plain", "spaced", "irregular", "parquet", "subreddit"])
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(lines), folder / f"{name}.parquet", row_group_size=3)
        return lines
    text = json_lines(lines, separators=(", ", ": ")) if form == "spaced" else json_lines(lines)
    name = f"garden-{month + 1:02}_comments" if form == "subreddit" else name
    write_dump(folder / f"{name}.jsonl", b"\n" + text if form == "irregular" else text)
    return lines


@pytest.mark.parametrize("seed", range(8))
def test_after_any_changes_the_rows_are_a_fresh_scans_and_no_young_discussion_lacks_a_comment(tmp_path, seed):
    rng, table, months, days = random.Random(seed), Table(tmp_path), {}, 28
    (tmp_path / "dumps").mkdir()
    posted = {post_of(day): START + day * DAY for day in range(360)}
    for _ in range(12):
        month = rng.randrange(12)
        if rng.random() < 0.2 and len(months) > 1:
            del months[month := rng.choice(sorted(months))]
            next(tmp_path.glob(f"dumps/*-{month + 1:02}[._]*")).unlink()
        else:
            months[month] = random_file(rng, tmp_path / "dumps", month)
        if rng.random() < 0.2:
            days = rng.choice([None, 3, 28])
        table.build(days)
        (fresh := Table(tmp_path)).build(days)
        assert table.content() == fresh.content()

        lines = [line for own in months.values() for line in own]
        replies = [(line["link_id"][3:], line["created_utc"]) for line in lines if line["distinguished"]]
        young = {post for post, time in replies if not days or time - posted[post] <= days * DAY}
        assert {line["id"] for line in lines if line["link_id"][3:] in young} <= {row["id"] for row in table.rows}


@pytest.mark.parametrize(("days", "late_post", "reopened"), [(28, 40, 1), (None, 160, 6), (None, 329, 1)])
def test_a_new_month_reopens_only_the_months_that_can_hold_its_discussions(tmp_path, days, late_post, reopened):
    def write_month(month, *more):
        ages = [(0, month * 30), (0, month // 5 * 150), *((day, month * 30 + day) for day in (10, 28, 29))]
        lines = [
            comment(f"c{month}x{number}", None, post_of(post), created_utc=START + (month * 30 + day) * DAY)
            for number, (day, post) in enumerate(ages)
        ]
        lines += [
            reply(f"m{month}x{post}", "c", post_of(post), created_utc=START + (month * 30 + 1) * DAY)
            for post in (month * 30, *more)
        ]
        write_dump(tmp_path / f"dumps/RC_2021-{month + 1:02}.zst", lines)

    for month in range(11):
        write_month(month)
    (table := Table(tmp_path)).build(days)
    write_month(11, 328, late_post)
    assert table.build(days) == [f"RC_2021-{month:02}.zst" for month in range(12 - reopened, 13)]
    assert table.build(days) == []


def test_a_post_is_sought_in_its_own_month_whatever_other_ids_the_lines_hold(tmp_path):
    for month in (1, 2, 3):
        nested = {"awards": [{"id": "gid_1"}, {"id": "award_5f123e3d"}], "title": "t", "created_utc": 1}
        write_dump(tmp_path / f"dumps/RS_2021-0{month}.zst", [nested | {"id": f"abc{month}0{n}"} for n in range(3)])
    dumps, table = find_dumps([str(tmp_path / "dumps")])[0], Table(tmp_path)
    task = ScanTask("submissions", Wanted.of("id", ["abc100"]), None, "", LIMITS, *[str(tmp_path / "out")] * 3)
    table.ledger = Ledger("earlier", 0, task.run(list(map(Reading, dumps))).files)
    change = Change(task.sought, Wanted.of("id", ["abc100", "abc201"]))
    assert plan_scan(table.ledger, dumps, (), "now", change, {}, LIMITS).readings == [
        Reading(dumps[1], None, "earlier")
    ]


def test_only_new_rows_and_those_with_ids_among_theirs_are_checked_for_repeats(tmp_path):
    for month, names in enumerate([("a1", "a5"), ("b1", "b5"), ("b4", "c5")], 1):
        write_dump(tmp_path / f"RC_2021-0{month}.zst", [reply(name, "c") for name in names])
    scanned, _ = run(tmp_path / "out", ModeratorReplies([], []), list(map(Reading, find_dumps([str(tmp_path)])[0])))
    first, second, third = scanned
    scanned[first].is_checked = scanned[second].is_checked = True
    assert suspects(scanned) == [second, third]
    scanned[third].is_checked = True
    assert suspects(scanned) == []


@pytest.mark.parametrize("cores", [2, 16, 64, 256])
def test_uneven_files_keep_every_core_busy(cores):
    for seed in range(5):
        assert simulated_ratio(archive_sizes(seed), cores) <= 1.2
    by_subreddit = np.random.default_rng(cores).lognormal(14, 2.5, 40_000).astype(int).tolist()
    assert simulated_ratio(by_subreddit, cores) <= 1.2
