"""Names of clusters: a model's majority vote, then the user's overrides."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from plurule_spark import files
from plurule_spark.config import parse_yaml
from plurule_spark.dataset.clusters import KINDS
from plurule_spark.errors import UserError
from plurule_spark.models.request import Request
from plurule_spark.schema.build import Membership
from plurule_spark.schema.digest import digest
from plurule_spark.schema.instance import OTHER
from plurule_spark.schema.responses import Response
from plurule_spark.settings import Cluster

EXAMPLES, EXAMPLE_CHARACTERS = 15, 70
QUESTION = "{}\n\nWhat broad subject do all of these {} have in common? Answer in one or two words."
PREFILL = 'These {} are all about "'
NOUNS = {"subreddit": "forums", "rule": "rules"}
# A small model takes any word that every example repeats for their subject.
BOILERPLATE = re.compile(r"(?s)^Violation: .*?\nRule: |^Rule: |^Subreddit: .*?\nTitle: |Description: |/?\br/")
Overrides = dict[str, dict[str, str]]


def question_version() -> str:
    """A digest of the question, for the stage's fingerprint."""
    return digest([QUESTION, PREFILL, NOUNS, EXAMPLES, EXAMPLE_CHARACTERS])[:16]


def naming_requests(members: Sequence[Membership], settings: Cluster, can_continue: bool) -> list[Request]:
    """The requests for one cluster's name. Its members are given with the most typical first."""
    texts = (" ".join(BOILERPLATE.sub("", row.text).split()) or row.subreddit for row in members)
    examples = list(dict.fromkeys(f"- {text[:EXAMPLE_CHARACTERS]}" for text in texts))[:EXAMPLES]
    noun = NOUNS[members[0].kind]
    return [
        Request.of(
            QUESTION.format("\n".join(examples), noun),
            prefill=PREFILL.format(noun) if settings.naming_prefill and can_continue else "",
            max_tokens=settings.naming_max_tokens,
            temperature=settings.naming_temperature,
            sample=sample,
        )
        for sample in range(settings.naming_samples)
    ]


def name_in(request: Request, response: Response) -> str | None:
    """The name of one or two words that a response proposes, if any."""
    text = (request.prefill + response.text).rpartition("</think>")[2].strip()
    if request.prefill and (quoted := re.search(r'"(.*?)"', text)):
        answer = quoted[1]
    elif response.finish_reason == "stop":
        answer = re.split(r"(?i):|\b(?:is|be|about)\s", text)[-1]
    else:
        return None
    # "No spam" and "spam" are one vote, and "do not" alone is none.
    words = re.findall(r"\w[\w'/-]*", re.sub(r"(?i)^\W*(no|not|do not|the)\b(?!-)", "", answer))
    return " ".join(word[0].upper() + word[1:] for word in words) if 1 <= len(words) <= 2 else None


def vote(proposals: Iterable[str | None], taken: set[str], fallback: str) -> str:
    """Choose the most frequent proposal. Number it if it is taken, as clusters with one name would merge."""
    names = list(filter(None, proposals))
    counts = Counter(name.lower() for name in names)
    best = min(names, key=lambda name: (-counts[name.lower()], name), default=fallback)
    variants = (best if number == 1 else f"{best} {number}" for number in range(1, len(taken) + 3))
    return next(name for name in variants if name.lower() not in {OTHER.lower(), *map(str.lower, taken)})


def read_overrides(uri: str | None) -> Overrides:
    """Read the file `cluster.overrides`: for each kind, the new name by old name or id."""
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
    """Rename the clusters of one kind. Those that end up with one name merge, under the lowest of their ids."""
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
