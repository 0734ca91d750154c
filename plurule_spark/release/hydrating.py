"""`hydrate`: the text and images of an imported release, from dumps or from the archive."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from plurule_spark import files
from plurule_spark.dataset.counts import dataset_text
from plurule_spark.dataset.images import ImageStore, Post, gather_images
from plurule_spark.errors import UserError
from plurule_spark.progress import bar, say
from plurule_spark.release.from_archive import ArchiveJournal, archive_plan
from plurule_spark.release.from_dumps import dumps_plan, find_records
from plurule_spark.release.importing import best_by_id, known_records, save_release
from plurule_spark.release.wanted import KINDS, still_needed, wanted_ids
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import Instance
from plurule_spark.sources.archive.client import Archive, ArchiveError
from plurule_spark.sources.dumps.find import Dump, Kind, find_dumps
from plurule_spark.sources.dumps.month_index import MonthIndex
from plurule_spark.storage.job import Job


def add_images(job: Job, instances: Sequence[Instance]) -> Counter[str]:
    """Add the instances' missing images, and count the failures by status. No instance is dropped."""
    posts = {
        row.submission_id: Post(row.submission_id, row.subreddit, row.submission.image_urls if row.submission else [])
        for row in instances
        if len(row.images) < row.num_images and not (row.submission and row.submission.takedown)
    }
    with bar("images", len(posts), " posts") as progress:
        results = gather_images(
            ImageStore.of(job.workspace), job.settings.images, list(posts.values()), progress.update
        )
    for row in instances:
        stored = [result.picture for result in results.get(row.submission_id, []) if result.status == "ok"]
        row.images = max(row.images, stored[: row.num_images], key=len)
    return Counter(result.status for own in results.values() for result in own if result.status != "ok")


class Hydration:
    """The instances to fill, and the best copy of each record that has been found so far."""

    def __init__(self, job: Job, split: str | None) -> None:
        self.job = job
        self.everything = job.workspace.rows("instances", Instance)
        self.instances = [row for row in self.everything if split in (None, row.split)]
        if not self.instances:
            present = ", ".join(job.workspace.manifest.stages["instances"].notes["splits"])
            raise UserError(f"{job.workspace.uri} has no {split} split. Its splits are: {present}.")
        self.saved_digest = digest(self.everything)
        self.wanted = {kind: wanted_ids(self.instances, kind) for kind in KINDS}
        self.records: dict[Kind, dict[str, Any]] = dict(zip(KINDS, known_records(self.everything), strict=True))
        self.journals = {kind: ArchiveJournal(job.workspace, kind) for kind in KINDS}
        self.read_journals()

    def read_journals(self) -> None:
        for kind, journal in self.journals.items():
            self.records[kind] = best_by_id([*self.records[kind].values(), *journal.records()])

    def needed(self, kind: Kind) -> dict[str, str]:
        return still_needed(self.wanted[kind], self.records[kind])

    def ids_to_ask(self) -> dict[Kind, list[str]]:
        return {kind: self.journals[kind].to_ask(self.needed(kind), self.records[kind]) for kind in KINDS}

    def month_index(self, kind: Kind, dumps: Sequence[Dump]) -> MonthIndex:
        of_kind = [dump for dump in dumps if dump.kind == kind] if self.needed(kind) else []
        return MonthIndex(of_kind, self.job.settings.scan.max_line_mb << 20)

    def scan_dumps(self, dumps: Sequence[Dump]) -> None:
        for kind in KINDS:
            index = self.month_index(kind, dumps)
            self.records[kind] = find_records(self.job, kind, self.wanted[kind], self.records[kind], index)

    def ask_archive(self) -> None:
        with closing(Archive(self.job.settings.archive)) as archive:
            try:
                for kind, ids in self.ids_to_ask().items():
                    self.journals[kind].fetch(archive, ids)
            finally:
                self.read_journals()
        if archive.unreadable:
            say(f"{archive.unreadable:,} record(s) from the archive could not be read, and count as missing.")

    def save(self, started: float) -> None:
        """Give the instances the records that were found, and write them if anything has changed."""
        comments, posts = self.records["comments"], self.records["submissions"]
        images_before = {picture.sha256 for row in self.everything for picture in row.images}
        chosen = {row.mod_comment_id for row in self.instances}
        for row in self.everything:
            if row.mod_comment_id in chosen:
                row.fill(comments, posts)
            else:
                # Another split gains no record, but a takedown holds for the copies that it has.
                own_comments, own_posts = known_records([row])
                row.fill({name: comments[name] for name in own_comments}, {name: posts[name] for name in own_posts})
        if (now := digest(self.everything)) != self.saved_digest:
            save_release(self.job, self.everything, started, self.job.workspace.manifest.stages["instances"].notes)
            self.saved_digest = now
        if any(record.takedown == "withdrawn" for record in (*comments.values(), *posts.values())):
            self.job.delete_history("instances")
            for name in images_before - {picture.sha256 for row in self.everything for picture in row.images}:
                files.remove(f"{self.job.workspace.media}/{name}")

    def found_any(self) -> bool:
        return any(self.wanted[kind].keys() & self.records[kind].keys() for kind in KINDS)


def print_plan(hydration: Hydration, dumps: Sequence[Dump] | None, full_list: bool) -> None:
    if dumps is None:
        say(
            "\n".join(
                archive_plan(hydration.ids_to_ask(), hydration.job.settings.archive.requests_per_second, full_list)
            )
        )
        return
    for kind in KINDS:
        say("\n".join(dumps_plan(kind, hydration.needed(kind), hydration.month_index(kind, dumps), full_list)))


def hydrate(
    job: Job, places: Sequence[str], split: str | None = None, dry_run: bool = False, full_list: bool = False
) -> None:
    """Fill in an imported release's text and images, from the dumps at `places` or else from the archive."""
    started, workspace = time.monotonic(), job.workspace
    if not workspace.is_imported:
        raise UserError(f"{workspace.uri} holds no imported release. Run plurule import first, or check --workspace.")
    if full_list and not dry_run:
        raise UserError("--full-list goes with --dry-run.")
    dumps = find_dumps(places, may_be_none=dry_run)[0] if places else None
    if dry_run:
        print_plan(Hydration(job, split), dumps, full_list)
        return
    with job.writing():
        hydration = Hydration(job, split)
        try:
            if dumps is None:
                hydration.ask_archive()
            else:
                hydration.scan_dumps(dumps)
        except ArchiveError:
            hydration.save(started)
            raise
        hydration.save(started)  # now, as the images can take far longer than the text
        for kind, journal in hydration.journals.items():
            journal.keep_only_ids(saved=hydration.wanted[kind])
        failures = add_images(job, hydration.instances)
        hydration.save(started)
    say(dataset_text(workspace, job.settings))
    if failures["unnamed"]:
        say(f"{failures['unnamed']:,} images are missing, as these dumps cannot name them. The archive may.")
    if failures["gone"] or failures["try_later"]:
        say(f"Images: {failures['gone']:,} gone, and {failures['try_later']:,} that the next hydrate tries again.")
    if dumps is None:
        nothing_found = "The archive holds none of the release's records. Check archive.url."
        cure = "Repeating the command asks again for missing records, and --dumps may have them."
    else:
        nothing_found = "These dumps hold none of the release's records. --dry-run lists the files that are needed."
        cure = "--dry-run lists the dumps that may hold it, and hydrate without --dumps asks the archive."
    if not hydration.found_any():
        raise UserError(nothing_found)
    if without := sum(not instance.has_text for instance in hydration.instances):
        say(f"{without:,} instances lack text, and eval leaves them out. {cure}")
