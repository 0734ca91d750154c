"""The dataset card that goes with an export."""

import re
from collections.abc import Collection, Sequence

from plurule_spark import __version__
from plurule_spark.dataset.counts import SplitCounts
from plurule_spark.schema.instance import Instance

CARD = "README.md"
SIGNATURE = "Exported by plurule-spark"
HOLDS_TEXT = "This export holds Reddit users' text, account names and images. Check Reddit's terms before you share it."
HOLDS_NO_TEXT = "This export holds ids, rules, options and labels, and no comment text, account name or image."
AS_WRITTEN = (
    "A subreddit's rules and description are as its moderators published them, with any account that they mention."
)
LIMITS = [
    "Only public moderator replies are seen, so silent removals and the worst violations are missing.",
    "Most of the data is English.",
    "A rule may be newer than the comment that it labels.",
    "Offences that need a user's history cannot be judged.",
    "The data could teach people to evade moderation.",
    "A model matched each reply to its rule, so some labels are wrong. A compliant comment is only one that no "
    "moderator answered.",
]


def source_gaps(instances: Sequence[Instance]) -> list[str]:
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


def card(counts: Sequence[SplitCounts], origin: str, has_text: bool, parquet_splits: Collection[str]) -> str:
    """The Markdown of the dataset card. `origin` is its sentence on where the labels come from."""
    front = ["pretty_name: PluRule", "task_categories: [multiple-choice]"]
    if parquet_splits:
        front += ["configs:", "- config_name: default", "  data_files:"]
        front += [f"  - {{split: {split}, path: {split}.parquet}}" for split in parquet_splits]
    content = HOLDS_TEXT if has_text else f"{HOLDS_NO_TEXT} {AS_WRITTEN}"
    lines = [
        *("---", *front, "---", "", "# PluRule", ""),
        "Which rule of a Reddit community does a comment break, if any? Each instance pairs a thread in which a "
        "moderator cited a rule with one from the same submission that no moderator answered.",
        "",
        "The benchmark and its method are the work of Kachwala, Truong, Muralidharan, Kwak, An and Menczer "
        "(2026, arXiv:2605.17187). Cite their paper when you use it.",
        *("", f"{SIGNATURE} {__version__}. {origin} {content}", ""),
        "| Split | Instances | Comments | Images | Subreddits | Rules |",
        "|---|--:|--:|--:|--:|--:|",
        *(
            f"| {r.split} | {r.instances:,} | {r.comments:,} | {r.images:,} | {r.subreddits:,} | {r.rules:,} |"
            for r in counts
        ),
        *("", "## Limits", ""),
        *(f"- {limit}" for limit in LIMITS),
    ]
    return "\n".join(lines) + "\n"


def is_unedited(text: str) -> bool:
    """Whether a card is as `card` wrote it, apart from the lines that differ between exports."""
    varying = re.compile(
        rf"configs:|- config_name: default|  data_files:|  - {{split: \w+, path: \w+\.parquet}}|\| \w+ [\d,| ]+|"
        rf"{SIGNATURE} .*({re.escape(HOLDS_TEXT)}|{re.escape(HOLDS_NO_TEXT)}( {re.escape(AS_WRITTEN)})?)"
    )
    theirs, ours = (
        [line for line in version.splitlines() if not varying.fullmatch(line)]
        for version in (text, card([], "", False, []))
    )
    return theirs == ours
