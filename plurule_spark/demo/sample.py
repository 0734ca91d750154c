"""Writes `sample.yaml` out as dumps, a rules file and images, in the forms that real ones have."""

import io
import itertools
import json
import re
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

import yaml
import zstandard
from PIL import Image, ImageDraw

from plurule_spark import files
from plurule_spark.errors import UserError
from plurule_spark.sources.dumps.records import base36

START = 1_614_589_200  # 2021-03-01
TIMES = {"early": 1_600_000_000, "late": 1_700_000_000}  # outside the dates of conf/demo.yaml
METAS = {
    "removed": {"was_deleted_later": True, "removal_type": "removed"},
    "withdrawn": {"was_deleted_later": True, "removal_type": "deleted"},
    "restored": {"was_initially_deleted": True},
}
LINE = re.compile(
    r'(?P<indent> *)"?(?P<author>[^\s"]+?)"?(?: \[(?P<marks>[a-z, ]+)\])?: (?P<body>.*?)(?: -> (?P<fate>\w+))?'
)
# For a post or a community that is there only to be dropped.
STOCK_THREAD = """\
soapbox: None of this would happen under a different government.
  rowan [mod]: Your comment breaks the house rule. No politics, leave elections and parties at home. -> {}
skylark: Thanks for posting this.
"""


@dataclass
class Sample:
    """The sample's records, as the dumps and the rules file hold them."""

    comments: list[dict[str, Any]] = field(default_factory=list)
    submissions: list[dict[str, Any]] = field(default_factory=list)
    rules: list[dict[str, Any]] = field(default_factory=list)
    images: dict[str, str] = field(default_factory=dict)
    fates: dict[str, str] = field(default_factory=dict)  # what should become of each moderator's comment
    subreddits: list[str] = field(default_factory=list)
    numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    def add_thread(self, subreddit: str, post: dict[str, Any], thread: str) -> None:
        path: list[str] = []
        for text in thread.splitlines():
            line = LINE.fullmatch(text)
            assert line, text
            number, marks = next(self.numbers), (line["marks"] or "").split(", ")
            created_utc = next((TIMES[mark] for mark in marks if mark in TIMES), START + 1380 * number)
            name = base36(36**6 * 16 + number)
            path[len(line["indent"]) // 2 :] = [name]
            parent = f"t1_{path[-2]}" if len(path) > 1 else f"t3_{post['id']}"
            comment = {
                "id": name,
                "link_id": f"t3_{post['id']}",
                "parent_id": f"t1_{base36(36**6 * 16 + number + 1)}" if "loop" in marks else parent,
                "subreddit": subreddit,
                "author": post["author"] if line["author"] == "poster" else line["author"],
                "body": line["body"],
                "created_utc": created_utc,
                "score": number * 7 % 23,
                "distinguished": "moderator" if "mod" in marks else None,
                "edited": "edited" in marks,
                "media_metadata": {"gif": {"e": "AnimatedImage"}} if "media" in marks else None,
            }
            for mark in METAS.keys() & marks:
                comment["_meta"] = METAS[mark]
            if "lost" not in marks:
                self.comments.append(comment)
            if line["fate"]:
                self.fates[name] = line["fate"]

    def add_post(self, subreddit: str, source: dict[str, Any]) -> None:
        number = next(self.numbers)
        name = base36(36**5 * 20 + number)
        post = {"id": name, "subreddit": subreddit, "author": f"poster{number}", "title": source["title"]}
        post |= {"selftext": source.get("text", ""), "created_utc": START + 1380 * number, "is_self": True}
        post |= {"link_flair_text": source.get("flair"), "over_18": False, **source.get("record", {})}
        if image := source.get("image"):
            post |= {"url": f"https://images.example/{image}.png", "is_self": False}
            if image != "gone":
                self.images[f"{subreddit}/{name}_direct.png"] = image
        if not source.get("lost"):
            self.submissions.append(post)
        self.add_thread(subreddit, post, source.get("thread") or STOCK_THREAD.format(source["drop"]))


def load_sample() -> Sample:
    sample = Sample()
    for name, community in yaml.safe_load((resources.files(__package__) / "sample.yaml").read_text("utf-8")).items():
        rules = [
            {"short_name": title, "description": text, "kind": "all", "created_utc": 1_500_000_000, **dict(*extra)}
            for title, text, *extra in community.get("rules", [])
        ]
        about = {"title": community.get("title", name), "public_description": community.get("description", "")}
        about |= {"lang": community.get("lang", "en"), "over18": community.get("over18", False)}
        if rules:
            sample.rules.append({"subreddit": name, **about, "rules": rules})
        if community.get("drop") != "other_subreddit":
            sample.subreddits.append(name)
        for post in community.get("posts") or [{"title": "How was your week?", "drop": community["drop"]}]:
            sample.add_post(name, post)
    return sample


def draw(subject: str) -> bytes:
    image = Image.new("RGB", (320, 240), {"loaf": "linen", "hills": "lightsalmon", "bicycle": "lightgray"}[subject])
    pen = ImageDraw.Draw(image)
    if subject == "loaf":
        pen.ellipse((40, 110, 280, 190), "peru")
        for left in (100, 150, 200):
            pen.line((left, 165, left + 25, 130), "wheat", 6)
    elif subject == "hills":
        pen.ellipse((200, 40, 260, 100), "gold")
        pen.polygon([(0, 240), (90, 80), (170, 190), (230, 120), (320, 240)], "darkslategray")
    else:
        for left in (50, 190):
            pen.ellipse((left, 120, left + 80, 200), outline="black", width=5)
        pen.line(
            [(90, 160), (130, 100), (210, 100), (160, 160), (90, 160), (130, 100), (210, 100), (230, 160)], "red", 5
        )
    image.save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def json_lines(records: list[dict[str, Any]]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def write_sample(folder: str) -> Sample:
    """Write the sample's files. Unchanged ones are left alone, so that a second demo has nothing to do."""
    sample = load_sample()
    readme = b"This sample is synthetic. A language model wrote it, and none of it is from Reddit.\n"
    if files.names_in(folder) and not (files.exists(uri := f"{folder}/README.txt") and files.read_bytes(uri) == readme):
        raise UserError(f"{folder} holds files that the demo did not write. Give another --workspace.")
    duplicates = [comment for comment in sample.comments if comment["subreddit"] == "huerto_urbano"]
    contents = {
        "README.txt": readme,
        "dumps/RC_2021-03.zst": zstandard.compress(json_lines(sample.comments) + b"an unreadable line\n"),
        "dumps/RS_2021-03.zst": zstandard.compress(json_lines(sample.submissions)),
        "dumps/r_huerto_urbano_comments.jsonl": json_lines(duplicates),
        "rules.jsonl": json_lines(sample.rules),
        **{f"images/{path}": draw(subject) for path, subject in sample.images.items()},
    }
    for name, content in contents.items():
        if not files.exists(uri := f"{folder}/{name}") or files.read_bytes(uri) != content:
            files.write_bytes(uri, content)
    return sample
