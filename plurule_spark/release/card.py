"""The dataset card that goes with an export: one for the authors' release, and one for any other benchmark."""

import re
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from plurule_spark import __version__
from plurule_spark.dataset.counts import SplitCounts
from plurule_spark.release.provenance import Provenance
from plurule_spark.release.spool import Outline
from plurule_spark.schema.digest import digest

CARD = "README.md"
SIGNATURE = "Exported by plurule-spark"
HOLDS_TEXT = "This export holds Reddit users' text, account names and images. Check Reddit's terms before you share it."
HOLDS_NO_TEXT = "This export holds ids, rules, options and labels, and no comment text, account name or image."
AS_WRITTEN = (
    "A subreddit's rules and description are as its moderators published them, with any account that they mention."
)
TASK = (
    "Which rule of a Reddit community does a comment break, if any? Each instance pairs a thread in which a "
    "moderator cited a rule with one from the same submission that no moderator answered."
)
MOSTLY_ENGLISH = "Most of the data is English."
LIMITS = [
    "Only public moderator replies are seen, so silent removals and the worst violations are missing.",
    MOSTLY_ENGLISH,
    "A rule may be newer than the comment that it labels.",
    "Offences that need a user's history cannot be judged.",
    "The data could teach people to evade moderation.",
    "A model matched each reply to its rule, so some labels are wrong. A compliant comment is only one that no "
    "moderator answered.",
]
OWN_LIMITS = [
    "The labels come from moderators' replies by automatic matching, so they are model-labelled.",
    "A notice may have been posted by a tool, with no person judging the comment.",
]
USE = [
    "`plurule import FOLDER --workspace W` loads the files named `*.json.zst`, where the folder has them.",
    "`plurule hydrate --workspace W` fills in any missing text from the archive, or from `--dumps`. The text of a "
    "removed comment is only in sources that kept it, as the dumps do from November 2023 on.",
]
EVIDENCE_MEANINGS = {
    "correction": "The benchmark's maker set the rule for the reply's text",
    "quote": "The reply quotes the rule",
    "number": "The reply cites the rule's number",
    "meaning": "The reply is close to the rule in meaning",
    None: "None recorded",
}


def source_gaps(instances: Sequence[Outline]) -> list[str]:
    """The card's sentences on the instances that were built from dumps with too few columns."""
    gaps = {
        "the violation was edited away": sum(row.unknown_edits for row in instances),
        "the post is a moderator's or a crosspost": sum(row.unknown_post_marks for row in instances),
    }
    return [
        f"For {count:,} of {len(instances):,} instances, the source cannot show whether {what}."
        for what, count in gaps.items()
        if count
    ]


def heading(title: str, parquet_splits: Collection[str]) -> list[str]:
    """The front matter that Hugging Face reads, the title and the task."""
    front = [f"pretty_name: {title}", "task_categories: [multiple-choice]"]
    if parquet_splits:
        front += ["configs:", "- config_name: default", "  data_files:"]
        front += [f"  - {{split: {split}, path: {split}.parquet}}" for split in parquet_splits]
    return ["---", *front, "---", "", f"# {title}", "", TASK, ""]


def content_sentence(has_text: bool) -> str:
    return HOLDS_TEXT if has_text else f"{HOLDS_NO_TEXT} {AS_WRITTEN}"


def splits_table(counts: Sequence[SplitCounts]) -> list[str]:
    return [
        "| Split | Instances | Comments | Images | Subreddits | Rules |",
        "|---|--:|--:|--:|--:|--:|",
        *(
            f"| {r.split} | {r.instances:,} | {r.comments:,} | {r.images:,} | {r.subreddits:,} | {r.rules:,} |"
            for r in counts
        ),
    ]


def section(title: str, points: Sequence[str]) -> list[str]:
    return ["", f"## {title}", "", *(f"- {point}" for point in points)]


def release_card(counts: Sequence[SplitCounts], has_text: bool, parquet_splits: Collection[str]) -> str:
    """The Markdown of the card of the authors' release."""
    lines = [
        *heading("PluRule", parquet_splits),
        "The benchmark and its method are the work of Kachwala, Truong, Muralidharan, Kwak, An and Menczer "
        "(2026, arXiv:2605.17187). Cite their paper when you use it.",
        "",
        f"{SIGNATURE} {__version__}. The labels are those of the imported release files. {content_sentence(has_text)}",
        "",
        *splits_table(counts),
        *section("Limits", LIMITS),
    ]
    return "\n".join(lines) + "\n"


def date_range(instances: Sequence[Outline]) -> str | None:
    """The days in UTC of the first and the last violating comment, if every one has a date."""
    times = [row.violation_utc for row in instances if row.violation_utc is not None]
    if len(times) < len(instances):
        return None
    return " to ".join(time.strftime("%Y-%m-%d", time.gmtime(seconds)) for seconds in (min(times), max(times)))


def as_code(name: str) -> str:
    """A model's name as Markdown code. It may come from an imported file, and stays text."""
    return f"`{' '.join(name.replace('`', ' ').split())}`"


def method_sentences(made_by: Provenance, is_cited: bool) -> list[str]:
    """How the labels were made, as far as that is recorded."""
    if not made_by.embedding_model:
        return ["The imported files do not say which method and models made the labels."]
    embedder = as_code(made_by.embedding_model)
    if is_cited:
        points = [f"Method `cited`: each reply was matched by its strongest evidence, with {embedder} for meaning."]
    else:
        threshold = "" if made_by.gold_threshold is None else f", from a cosine of {made_by.gold_threshold:.5f} up"
        points = [f"Method `paper`: {embedder} matched each reply to its closest rule{threshold}."]
    if made_by.verification_model is None:
        points.append("No model verified the matches.")
    elif made_by.verification_model:
        points.append(f"The verifier was {as_code(made_by.verification_model)}.")
    if made_by.max_per_rule is None:
        points.append("There is no cap on a rule's instances.")
    elif made_by.max_per_rule:
        points.append(f"The cap is {made_by.max_per_rule:,} instance(s) for each rule in each month.")
    return points


def evidence_table(instances: Sequence[Outline]) -> list[str]:
    counts = Counter(row.evidence for row in instances)
    return [
        "| Evidence | Meaning | Instances |",
        "|---|---|--:|",
        *(
            f"| {kind or 'none'} | {meaning} | {counts[kind]:,} |"
            for kind, meaning in EVIDENCE_MEANINGS.items()
            if counts[kind]
        ),
    ]


def own_card(
    instances: Sequence[Outline],
    provenances: Mapping[str, Provenance],
    counts: Sequence[SplitCounts],
    has_text: bool,
    parquet_splits: Collection[str],
) -> str:
    """The Markdown of the card of a benchmark that is not the authors' release. Its figures are all its own."""
    dates, by_threshold = date_range(instances), {row.split for row in instances if not row.evidence}
    points = [f"The violating comments date from {dates} (UTC)." if dates else "Not every comment's date is known."]
    methods = {" ".join(method_sentences(made_by, split not in by_threshold)) for split, made_by in provenances.items()}
    points += sorted(methods)  # several only where the imported splits come from different builds
    notices = sum(row.team_notice for row in instances)
    points.append(f"{notices:,} of {len(instances):,} instances come from the notices of a moderator team's account.")
    is_mostly_english = sum(row.language == "en" for row in instances) > len(instances) / 2
    limits = [limit for limit in LIMITS if is_mostly_english or limit != MOSTLY_ENGLISH]
    lines = [
        *heading(f"Reddit rule violations, {dates}" if dates else "Reddit rule violations", parquet_splits),
        "The task and the pairing follow Kachwala, Truong, Muralidharan, Kwak, An and Menczer "
        "(2026, arXiv:2605.17187). Cite their paper when you use it. This is not the benchmark that they published, "
        "and scores on it do not compare with theirs.",
        "",
        f"{SIGNATURE} {__version__}. {content_sentence(has_text)}",
        "",
        *splits_table(counts),
        *section("Dates and method", points),
        "",
        *evidence_table(instances),
        *section("Use", USE),
        *section("Limits", [*limits, *OWN_LIMITS, *source_gaps(instances)]),
        "",
    ]
    return with_checksum("\n".join(lines) + "\n")


def with_checksum(text: str) -> str:
    """The text with a last line that Markdown does not show, by which an edit can be told."""
    return f"{text}<!-- {digest(text)[:16]} -->\n"


def is_unedited(text: str) -> bool:
    """Whether a card has its checksum, or is as `release_card` writes it but for the lines that differ by export."""
    if text == with_checksum(text.rpartition("<!--")[0]):
        return True
    varying = re.compile(
        rf"configs:|- config_name: default|  data_files:|  - {{split: \w+, path: \w+\.parquet}}|\| \w+ [\d,| ]+|"
        rf"{SIGNATURE} .*({re.escape(HOLDS_TEXT)}|{re.escape(HOLDS_NO_TEXT)}( {re.escape(AS_WRITTEN)})?)"
    )
    theirs, ours = (
        [line for line in version.splitlines() if not varying.fullmatch(line)]
        for version in (text, release_card([], False, []))
    )
    return theirs == ours
