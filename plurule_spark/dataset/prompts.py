"""The prompt for one side of an instance at one level of context, laid out as the paper's is."""

import re
from datetime import UTC, datetime

from plurule_spark.schema.instance import Instance, Picture, Side
from plurule_spark.schema.reddit import Comment, Submission

CONTEXTS = ("comment", "discussion", "submission", "user", "images")
MENTION = re.compile(r"(?<!\w)u/\w+")
# Spelled out, because strftime follows the machine's locale.
DAYS = "Mon Tue Wed Thu Fri Sat Sun".split()
MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


def posted(seconds: int) -> str:
    time = datetime.fromtimestamp(seconds, UTC)
    clock = f"{time.hour % 12 or 12}:{time.minute:02}{'AM' if time.hour < 12 else 'PM'}"
    return f"{DAYS[time.weekday()]}, {MONTHS[time.month - 1]} {time.day}, {time.year}, {clock}"


def community(instance: Instance) -> str:
    rules = (
        f"{rule.rule_index}. {rule.short_name_clean}\n"
        f"Description: {rule.description_clean}\nViolation: {rule.violation_reason_clean}"
        for rule in instance.rules
    )
    return (
        f"Subreddit: r/{instance.subreddit}\nTitle: {instance.subreddit_title}\n"
        f"Description: {instance.subreddit_description}\n\nRules:\n" + "\n\n".join(rules)
    )


def heading(title: str, record: Comment | Submission, users: dict[str, int] | None) -> str:
    lines = [title, *([f"Flair: {record.flair}"] if record.flair else [])]
    if users is not None:
        lines.append(f"Author: USER{users.setdefault(record.author, len(users) + 1)}")
    return "\n".join([*lines, f"Posted: {posted(record.created_utc)}", "Body: "])


def post_body(post: Submission, has_images: bool, shows_images: bool) -> str:
    lines = [url] if (url := (post.url or "").strip()) else []
    lines += ["[Image present but not shown]"] * (has_images and not shows_images)
    lines += [MENTION.sub("", text)] if (text := post.selftext.strip()) else []
    return "\n".join(lines) if lines or has_images else "[No text]"


def prompt(instance: Instance, side: Side, context: str, ending: str | None = None) -> tuple[str | Picture, ...]:
    """Text, with the post's images in their place at the last level. `ending` follows the options."""
    assert instance.has_text and instance.submission, "an instance that lacks text is never put to a model"
    level = CONTEXTS.index(context)
    users: dict[str, int] | None = {} if level >= CONTEXTS.index("user") else None
    pictures = instance.images if context == "images" else []
    opening, sections = community(instance), [""]
    if level >= CONTEXTS.index("submission"):
        post = instance.submission
        opening += "\n\n" + heading(f"Submission Title: {post.title}", post, users)
        sections = [post_body(post, instance.num_images > 0, bool(pictures))]
    thread = instance.thread(side)[-1:] if context == "comment" else instance.thread(side)
    for number, comment in enumerate(thread, 1):
        title = f"Comment {number}{' [TARGET COMMENT]' if number == len(thread) else ''}:"
        sections.append(heading(title, comment, users) + MENTION.sub("", comment.body))
    sections.append("Question: Does the [TARGET COMMENT] violate a rule?")
    sections.append("\n".join(f"{label} {name}" for label, name in instance.options(side).items()))
    rest = "\n\n".join([*sections, ending] if ending else sections)
    return (opening, *pictures, rest) if pictures else (opening + rest,)
