"""The tasks of `match.method=cited`: reading each template, and matching each community's replies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct

from plurule_spark.build.matching.evidence import Decision, Matcher, Reply
from plurule_spark.build.matching.meaning import Community, Moderators, Vectors, reply_parts, rule_parts
from plurule_spark.build.matching.quotes import QuoteFinder, Quotes
from plurule_spark.build.tasks.embedding import as_matrix
from plurule_spark.schema.arrow import to_batch, to_table
from plurule_spark.schema.reddit import Rule
from plurule_spark.spark.tasks import forget_archives


class Part(Struct):
    """A text to embed. It belongs to a `template`, or else to a rule of the subreddit."""

    subreddit: str
    template: str | None
    text: str
    is_query: bool


class Reading(Struct):
    """What a template says of its subreddit's rules. `Scores` explains the fields."""

    subreddit: str
    text: str
    scores: list[float]
    quoted_rules: list[int]
    quote_form: str | None
    warning_odds: float


def split_into_parts(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """From rows that have a template as `text`, or else a subreddit's `rules`, to their distinct Parts."""
    for batch in batches:
        parts = []
        for row in batch.to_pylist():
            if row["rules"] is None:
                texts = reply_parts(row["text"])
            else:
                texts = [text for rule in msgspec.convert(row["rules"], list[Rule]) for text in rule_parts(rule)]
            parts += [Part(row["subreddit"], row["text"], text, row["rules"] is None) for text in dict.fromkeys(texts)]
        yield to_batch(parts, Part)
    forget_archives()


def read_templates(moderators: Moderators, group: pa.Table) -> pa.Table:
    """Read some templates of one subreddit. The group has their Parts and the rules', and one row with the `rules`."""
    parts, (name,) = group.filter(group["vector"].is_valid()), group["subreddit"].unique().to_pylist()
    rules = msgspec.convert(group["rules"].drop_null()[0].as_py(), list[Rule])
    # In float64, so that a score does not depend on which other replies share its group.
    matrix = as_matrix(parts["vector"].to_pylist()).astype(np.float64)
    positions: dict[str | None, dict[str, int]] = defaultdict(dict)
    for position, part in enumerate(parts.select(["template", "text"]).to_pylist()):
        positions[part["template"]][part["text"]] = position

    def vectors(template: str | None, texts: list[str]) -> Vectors:
        return matrix[[positions[template][text] for text in texts]]

    community, finder = Community([vectors(None, rule_parts(rule)) for rule in rules], moderators), QuoteFinder(rules)
    readings = []
    for template in positions:
        if template is not None:
            reply, quotes = vectors(template, reply_parts(template)), finder.quotes(template)
            if quotes.form == "passing" and not finder.quotes(community.without_courtesy(template, reply)).rules:
                quotes = Quotes([], None)
            scores = community.scores(reply).round(4).tolist()
            odds = round(moderators.warning_odds(reply), 3)
            readings.append(Reading(name, template, scores, quotes.rules, quotes.form, odds))
    return to_table(readings, Reading)


def match_community(
    corrections: Mapping[str, Mapping[str, int | None]], min_likeness: float, min_lead: float, group: pa.Table
) -> pa.Table:
    """From Replies of one subreddit, with all that cite the same number as any of them, to a Decision for each."""
    replies = msgspec.convert(group.select(Reply.__struct_fields__).to_pylist(), list[Reply])
    matcher = Matcher(replies, corrections.get(group["subreddit"][0].as_py(), {}), min_likeness, min_lead)
    return to_table(map(matcher.decide, replies), Decision).append_column("subreddit", group["subreddit"])
