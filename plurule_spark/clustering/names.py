"""Names of clusters: a model's majority vote, then the user's overrides."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from plurule_spark import files
from plurule_spark.clustering.membership import KINDS, Membership
from plurule_spark.config import Cluster, parse_yaml
from plurule_spark.errors import UserError
from plurule_spark.instance import OTHER
from plurule_spark.models.request import Request, Response

EXAMPLES, EXAMPLE_CHARACTERS = 20, 140
QUESTION = {
    "subreddit": "These subreddits share a topic:\n{}\n\nName the topic in one or two words. Give only the name.",
    "rule": "These community rules share a theme:\n{}\n\nName the theme in one or two words. Give only the name.",
}
Overrides = dict[str, dict[str, str]]


def naming_requests(members: Sequence[Membership], settings: Cluster) -> list[Request]:
    """The members are given with the most typical first."""
    texts = (
        re.sub(r"(?s)^Violation: .*?\nRule: |^Rule: |Subreddit: |Title: |Description: ", "", row.text)
        for row in members
    )
    examples = list(dict.fromkeys("- " + " ".join(text.split())[:EXAMPLE_CHARACTERS] for text in texts))[:EXAMPLES]
    question = QUESTION[members[0].kind].format("\n".join(examples))
    return [
        Request(
            (question,), max_tokens=settings.naming_max_tokens, temperature=settings.naming_temperature, sample=sample
        )
        for sample in range(settings.naming_samples)
    ]


def name_in(response: Response) -> str | None:
    if response.finish_reason != "stop":
        return None
    answer = re.split(r"(?i):|\b(?:is|be)\s", response.text.rpartition("</think>")[2].strip())[-1]
    words = re.findall(r"\w[\w'/-]*", answer)
    return " ".join(word[0].upper() + word[1:] for word in words) if 1 <= len(words) <= 2 else None


def vote(responses: Iterable[Response], taken: set[str], fallback: str) -> str:
    """Two clusters get the same name, and so merge, only when the user says so."""
    names = list(filter(None, map(name_in, responses)))
    counts = Counter(name.lower() for name in names)
    best = min(names, key=lambda name: (-counts[name.lower()], name), default=fallback)
    variants = (best if number == 1 else f"{best} {number}" for number in range(1, len(taken) + 3))
    return next(name for name in variants if name.lower() not in {OTHER.lower(), *map(str.lower, taken)})


def read_overrides(uri: str | None) -> Overrides:
    stated = (parse_yaml(files.read_text(uri), uri, as_text=True) if uri else None) or {}
    sections = {f"{kind}s": kind for kind in KINDS}
    if isinstance(stated, dict) and stated.keys() <= sections.keys():
        parts = {sections[key]: names or {} for key, names in stated.items()}
        if all(
            isinstance(names, dict) and all(isinstance(name, str) and name.strip() for name in names.values())
            for names in parts.values()
        ):
            return {kind: {old.strip(): new.strip() for old, new in names.items()} for kind, names in parts.items()}
    raise UserError(
        f"{uri} must be YAML with `subreddits:` or `rules:`, and under each, indented `old name or id: new name` lines."
    )


def apply_overrides(members: Sequence[Membership], renames: dict[str, str], uri: str | None) -> None:
    """For the members of one kind. Clusters that end with one name take the lowest of their ids."""
    names = {row.cluster_id: row.cluster for row in members if row.cluster_id >= 0}
    # A cluster that has its new name already was renamed by an earlier run.
    pending = {old for old, new in renames.items() if new not in {OTHER, *names.values()}}
    if unknown := pending - {*map(str, names), *names.values()}:
        present = ", ".join(f"{number} {name}" for number, name in sorted(names.items())) or "none"
        raise UserError(f"{uri} renames {min(unknown)!r}, which is no cluster. The clusters are: {present}.")
    names = {number: renames.get(str(number), renames.get(name, name)) for number, name in names.items()} | {-1: OTHER}
    ids = {name: number for number, name in sorted(names.items(), reverse=True)}
    for row in members:
        row.cluster = names[row.cluster_id]
        row.cluster_id = ids[row.cluster]
