"""A synthetic archive with the proportions that we estimate for the real one."""

import calendar
import io
import json
import random
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
import zstandard

from benchmarks.phrases import moderator_reply, rules_of, team_notice

LINE_BYTES = 1400
SUBREDDITS = 400
BOT_SHARE = 0.03
REMOVED_PARENT_SHARE = 0.9
STANDING = ',"_meta":{"retrieved_2nd_on":1800000000}'
REMOVED = ',"_meta":{"removal_type":"removed","retrieved_2nd_on":1800000000,"was_deleted_later":true}'

COMMENT = (
    '{"all_awardings":[],"archived":false,"associated_award":null,"author":"%s",'
    '"author_created_utc":%d,"author_flair_background_color":null,"author_flair_css_class":null,'
    '"author_flair_richtext":[],"author_flair_template_id":null,"author_flair_text":null,'
    '"author_flair_text_color":null,"author_flair_type":"text","author_fullname":"t2_%x",'
    '"author_patreon_flair":false,"author_premium":false,"awarders":[],"body":"%s","can_gild":true,'
    '"can_mod_post":false,"collapsed":false,"collapsed_because_crowd_control":null,'
    '"collapsed_reason":null,"collapsed_reason_code":null,"comment_type":null,"controversiality":0,'
    '"created_utc":%d,"distinguished":%s,"edited":false,"gilded":0,"gildings":{},"id":"%s",'
    '"is_submitter":false,"link_id":"t3_%s","locked":false,"name":"t1_%s","no_follow":true,'
    '"parent_id":"%s","permalink":"/r/%s/comments/%s/%s/%s/","quarantined":false,'
    '"removal_reason":null,"retrieved_on":%d,"score":%d,"score_hidden":false,"send_replies":true,'
    '"stickied":false,"subreddit":"%s","subreddit_id":"t5_2qh1i","subreddit_name_prefixed":"r/%s",'
    '"subreddit_type":"public","top_awarded_type":null,"total_awards_received":0,'
    '"treatment_tags":[],"unrepliable_reason":null%s}\n'
)
DIGITS = "0123456789abcdefghijklmnopqrstuvwxyz"
PAIRS = [a + b for a in DIGITS for b in DIGITS]


@dataclass(frozen=True)
class Era:
    """A kind of corpus. From 2024 on every line has `_meta`, removed text is kept, and a team account replies."""

    name: str
    year: int
    moderated_share: float  # of the discussions, since moderators gather in few
    reply_share: float  # of their comments

    @property
    def is_recent(self) -> bool:
        return self.year >= 2024


OLD = Era("monthly", 2021, 0.075, 0.0093)  # 0.07% replies, in 5% of the comments
OLD_DENSE = Era("dense", 2021, 1, 0.2)  # so that few lines give many replies
RECENT = Era("recent", 2025, 1, 0.004)
RECENT_DENSE = Era("recent-dense", 2025, 1, 0.0417)


@dataclass
class Discussion:
    id: str
    subreddit: str
    slug: str
    left: int
    is_moderated: bool
    comments: list[str] = field(default_factory=list)


def base36(number: int) -> str:
    return "".join([PAIRS[number // 1296**place % 1296] for place in (3, 2, 1, 0)]).lstrip("0")


def subreddit_name(number: int) -> str:
    return f"community{number}"


def lines(seed: int, month: int, count: int, era: Era) -> Iterator[tuple[str, str, str]]:
    """(kind, subreddit, line) for one month, with a thousand discussions going on at once."""
    rng = random.Random(f"{seed}/{month}")
    spelling = random.Random(seed)
    vocabulary = np.array(
        ["".join(spelling.choices("eetaoinshrdlucmwfgy", k=2 + len(str(rank)))) for rank in range(30_000)]
    )
    ranks = np.random.default_rng([seed, month])
    popularity = list(accumulate(1 / (rank + 1) for rank in range(SUBREDDITS)))
    words: list[str] = []
    active: list[Discussion] = []
    comment_number, post_number = 36**6 * 16 + month * 10**8, 36**5 * 20 + month * 10**7
    first_second = calendar.timegm((era.year + month // 12, month % 12 + 1, 1, 0, 0, 0))
    meta = STANDING if era.is_recent else ""
    for position in range(count):
        now = first_second + position * 27 * 86_400 // count
        if len(words) < 2000:
            words = vocabulary[ranks.zipf(1.25, 500_000) % 30_000].tolist()
        if len(active) < min(1000, 1 + count // 200):
            post_number += 1
            name = subreddit_name(rng.choices(range(SUBREDDITS), cum_weights=popularity)[0])
            title = [words.pop() for _ in range(5)]
            size = 1 + int(rng.lognormvariate(3.0, 1.7))
            active.append(
                Discussion(base36(post_number), name, "_".join(title), size, rng.random() < era.moderated_share)
            )
            post = {"author": f"poster{rng.randrange(10**6)}", "created_utc": now, "id": active[-1].id}
            post |= {"is_self": True, "over_18": False, "selftext": " ".join(words[-40:])}
            if era.is_recent:
                post["_meta"] = {"retrieved_2nd_on": now + 129_600}
            yield "submissions", name, json.dumps(post | {"subreddit": name, "title": " ".join(title)}) + "\n"
        slot = rng.randrange(len(active))
        discussion = active[slot]
        length = min(1500, 1 + int(rng.expovariate(1 / 42)))
        user = int(rng.random() ** 3 * 2_000_000)
        turns = [(f"user_{user * 2654435761 % 2**32:x}", " ".join(words[-length:]), "null", meta)]
        del words[-length:]
        draw = rng.random()
        if draw < BOT_SHARE:
            turns = [("AutoModerator", "Please read the rules. *I am a bot.*", '"moderator"', meta)]
        elif era.is_recent and draw > 1 - era.reply_share:
            notice = team_notice(rng, discussion.subreddit)
            turns = [(*turns[0][:3], REMOVED), (f"{discussion.subreddit}-ModTeam", notice, '"moderator"', meta)]
        elif discussion.is_moderated and draw > 1 - era.reply_share:
            if rng.random() < REMOVED_PARENT_SHARE:
                turns = [("[deleted]", "[removed]", "null", meta)]
            turns.append(("warden", moderator_reply(rng, discussion.subreddit), '"moderator"', meta))
        is_top_level = not discussion.comments or rng.random() < 0.35
        parent = f"t3_{discussion.id}" if is_top_level else f"t1_{rng.choice(discussion.comments[-30:])}"
        for author, body, mark, own_meta in turns:
            comment_number += 1
            own = base36(comment_number)
            yield "comments", discussion.subreddit, COMMENT % (
                author, 1_300_000_000 + user * 151, user * 7919, body, now, mark, own, discussion.id, own,
                parent, discussion.subreddit, discussion.id, discussion.slug, own, now + 9_000_000,
                int(rng.paretovariate(1.1)), discussion.subreddit, discussion.subreddit, own_meta,
            )  # fmt: skip
            parent = f"t1_{own}"
            if mark == "null" and own_meta != REMOVED:
                discussion.comments.append(own)
        discussion.left -= 1
        if not discussion.left:
            active[slot] = active[-1]
            active.pop()


def compressing(path: Path, window_log: int = 31, long_matches: bool = True) -> IO[bytes]:
    """Open a zstd file for writing. Its length is not given, so that the frame declares the whole window."""
    parameters = zstandard.ZstdCompressionParameters.from_level(
        3, window_log=window_log, enable_ldm=long_matches, write_checksum=True
    )
    return zstandard.ZstdCompressor(compression_params=parameters).stream_writer(path.open("wb"))


def write_month(folder: Path, seed: int, month: int, count: int, era: Era) -> None:
    with ExitStack() as stack:
        streams = {
            kind: stack.enter_context(
                compressing(folder / f"{prefix}_{era.year + month // 12}-{month % 12 + 1:02}.zst")
            )
            for kind, prefix in (("comments", "RC"), ("submissions", "RS"))
        }
        for kind, _, line in lines(seed, month, count, era):
            streams[kind].write(line.encode())


def write_rules(path: Path) -> None:
    with path.open("w") as file:
        for number in range(SUBREDDITS):
            name = subreddit_name(number)
            rules = [{"short_name": rule, "description": text} for rule, text in rules_of(name)]
            print(json.dumps({"subreddit": name, "lang": "en", "over18": False, "rules": rules}), file=file)


def made_once(folder: Path, write: Callable[[Path], None]) -> Path:
    """Return the folder, after filling it with `write` if it does not exist."""
    if not folder.exists():
        partial = folder.with_name(folder.name + ".partial")
        partial.mkdir(parents=True, exist_ok=True)
        write(partial)
        partial.rename(folder)
    return folder


def monthly(root: Path, seed: int, megabytes: int, era: Era = OLD, months: int = 4) -> Path:
    """A folder of monthly dumps with about this many megabytes of text."""

    def write(folder: Path) -> None:
        count = megabytes * 10**6 // LINE_BYTES // months
        with ProcessPoolExecutor() as pool:
            for done in [pool.submit(write_month, folder, seed, month, count, era) for month in range(months)]:
                done.result()

    root.mkdir(parents=True, exist_ok=True)
    write_rules(root / "rules.jsonl")
    return made_once(root / f"{era.name}-{seed}-{megabytes}-{months}", write)


def reading(path: Path) -> IO[bytes]:
    """Open a zstd file for reading."""
    return io.BufferedReader(zstandard.ZstdDecompressor(max_window_size=2**31).stream_reader(path.open("rb")), 1 << 20)


def with_late_replies(source: Path, seed: int) -> Path:
    """A copy in which each month also has notices in discussions of the month before, and five in older ones."""

    def write(folder: Path) -> None:
        rng, number = random.Random(seed), 36**7
        posts: list[dict[str, Any]] = []
        for submissions in sorted(source.glob("RS_*")):
            shutil.copy(submissions, folder)
            comments = Path(shutil.copy(submissions.with_name(submissions.name.replace("RS_", "RC_")), folder))
            own = [json.loads(line) for line in reading(submissions)]
            answered = posts[-50:] + rng.sample(posts, min(5, len(posts)))
            late = []
            for post in answered:
                number += 1
                name = post["subreddit"]
                notice = {"id": base36(number), "link_id": f"t3_{post['id']}", "parent_id": "t1_0", "subreddit": name}
                notice |= {"author": f"{name}-ModTeam", "body": "Removed.", "distinguished": "moderator"}
                late.append(json.dumps(notice | {"created_utc": own[0]["created_utc"]}) + "\n")
            with comments.open("ab") as file:
                file.write(zstandard.compress("".join(late).encode()))
            posts += own

    return made_once(source.with_name(f"{source.name}-late-replies"), write)


def small_window_copy(source: Path) -> Path:
    """A copy of the comment dumps with an 8 MiB window, for readers that refuse the real one."""

    def write(folder: Path) -> None:
        for path in source.glob("RC_*"):
            with reading(path) as original, compressing(folder / f"{path.stem}.json.zst", 23, False) as copy:
                shutil.copyfileobj(original, copy, 1 << 20)

    return made_once(source.with_name(f"{source.name}-small-window"), write)


def regrouped(source: Path, layout: str, file_of: Callable[[int, bytes], str]) -> Path:
    """The same comments in other files. `file_of` takes a line's number and the line."""

    def write(folder: Path) -> None:
        by_file = defaultdict(list)
        for number, line in enumerate(line for path in sorted(source.glob("RC_*")) for line in reading(path)):
            by_file[file_of(number, line)].append(line)
        for name, own in by_file.items():
            with compressing(folder / f"{name}_comments.zst", long_matches=len(own) > 10_000) as stream:
                stream.write(b"".join(own))

    return made_once(source.with_name(f"{source.name}-{layout}"), write)
