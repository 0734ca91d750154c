"""The prompt for a question, laid out as the paper's is."""

from datetime import UTC, datetime

from plurule_spark.dataset.questions import Question, ShownComment, ShownCommunity, ShownPost
from plurule_spark.schema.instance import Picture

# Spelled out, because strftime follows the machine's locale.
DAYS = "Mon Tue Wed Thu Fri Sat Sun".split()
MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()


def format_time(seconds: int) -> str:
    time = datetime.fromtimestamp(seconds, UTC)
    clock = f"{time.hour % 12 or 12}:{time.minute:02}{'AM' if time.hour < 12 else 'PM'}"
    return f"{DAYS[time.weekday()]}, {MONTHS[time.month - 1]} {time.day}, {time.year}, {clock}"


def community_section(subreddit: str, community: ShownCommunity) -> str:
    rules = (
        f"{rule.number}. {rule.name}\nDescription: {rule.description}\nViolation: {rule.violation_reason}"
        for rule in community.rules
    )
    about = f"Subreddit: r/{subreddit}\nTitle: {community.title}\nDescription: {community.description}"
    return f"{about}\n\nRules:\n" + "\n\n".join(rules)


def heading(title: str, record: ShownComment | ShownPost) -> str:
    """The lines that come before the body of a post or comment."""
    lines = [title]
    if record.flair:
        lines.append(f"Flair: {record.flair}")
    if record.author:
        lines.append(f"Author: {record.author}")
    return "\n".join([*lines, f"Posted: {format_time(record.created_utc)}", "Body: "])


def post_body(post: ShownPost) -> str:
    lines = []
    if post.url:
        lines.append(post.url)
    if post.has_images and not post.images:
        lines.append("[Image present but not shown]")
    if post.body is not None:
        lines.append(post.body)
    return "\n".join(lines) if lines or post.has_images else "[No text]"


def prompt(question: Question, ending: str | None = None) -> tuple[str | Picture, ...]:
    """The prompt's text, with the post's images in their place. `ending` follows the options."""
    assert question.community, "a prompt needs the question's text"
    opening, sections = community_section(question.subreddit, question.community), [""]
    if post := question.post:
        opening += "\n\n" + heading(f"Submission Title: {post.title}", post)
        sections = [post_body(post)]
    for number, comment in enumerate(question.thread, 1):
        title = f"Comment {number}{' [TARGET COMMENT]' if number == len(question.thread) else ''}:"
        sections.append(heading(title, comment) + comment.body)
    sections.append("Question: Does the [TARGET COMMENT] violate a rule?")
    sections.append("\n".join(f"{label} {name}" for label, name in question.options.items()))
    if ending:
        sections.append(ending)
    rest = "\n\n".join(sections)
    return (opening, *post.images, rest) if post and post.images else (opening + rest,)
