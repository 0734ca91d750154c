"""Cases as tensors. Each text is encoded once, however many cases and levels of context show it."""

import html
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from plurule_spark.models.judge.cases import Case
from plurule_spark.models.judge.encoder import Encoder

CONTEXT_TOKENS = 48  # of a rule, a parent or a post
ABSENT = -1
PLACES = {None: 0.0, False: 1.0, True: -1.0}  # by `Case.is_reply`


def numbered[Key: Hashable](keys: Iterable[Key]) -> dict[Key, int]:
    return {key: number for number, key in enumerate(dict.fromkeys(keys))}


@dataclass
class Inputs:
    """Tables of distinct texts, and for each case its rows in them."""

    comments: list[str]
    context_vectors: Tensor  # with a row to spare at the end, for ABSENT to point to
    rule_vectors: Tensor  # likewise
    comment_rows: Tensor  # (cases,)
    context_rows: Tensor  # (cases, 2): the parent and the post
    rule_rows: Tensor  # (cases, the longest list of rules)
    places: Tensor  # (cases,): whether the comment answers the post or another comment
    citations: Tensor  # like `rule_rows`: how many training violations of that community broke the rule


def lower_vectors(encoder: Encoder, texts: Iterable[str], label: str) -> Tensor:
    """The texts' vectors from the encoder's frozen half, and a row of zeros."""
    vectors = encoder.embed([html.unescape(text) for text in texts], CONTEXT_TOKENS, [encoder.middle], label)[:, 0]
    return torch.cat([vectors, vectors.new_zeros(1, encoder.width)])


def read_cases(encoder: Encoder, cases: Sequence[Case], citations: Mapping[str, Mapping[str, int]]) -> Inputs:
    """Encode the cases' rules and context. Their comments are left as text, since training changes their vectors."""
    comments = numbered(case.comment for case in cases)
    contexts = numbered(text for case in cases for text in (case.parent, case.post) if text)
    communities = numbered((case.subreddit, case.rules) for case in cases)
    rules = numbered(rule for _, listed in communities for rule in listed)
    # A rule's name has as much say as its whole text, which is often long and mostly about procedure.
    wordings = [(rule.name, f"{rule.name}. {rule.description}" if rule.description else rule.name) for rule in rules]
    texts = numbered(text for pair in wordings for text in pair)
    text_rows = [[texts[name], texts[whole]] for name, whole in wordings] + [[ABSENT, ABSENT]]

    def tensor(values: object) -> Tensor:
        return torch.tensor(values, device=encoder.device)

    def by_case(rows: list[list[int]], padding: int) -> Tensor:
        # One column to spare, so that there is one even if no community has rules.
        table = pad_sequence([tensor([*row, padding]) for row in rows], batch_first=True, padding_value=padding)
        return table[[communities[case.subreddit, case.rules] for case in cases]]

    counts = [[citations.get(name, {}).get(rule.name, 0) for rule in listed] for name, listed in communities]
    return Inputs(
        comments=[html.unescape(comment) for comment in comments],
        context_vectors=lower_vectors(encoder, contexts, "reading context"),
        rule_vectors=lower_vectors(encoder, texts, "reading rules")[tensor(text_rows)].mean(1),
        comment_rows=tensor([comments[case.comment] for case in cases]),
        context_rows=tensor([[contexts.get(text, ABSENT) for text in (case.parent, case.post)] for case in cases]),
        rule_rows=by_case([[rules[rule] for rule in listed] for _, listed in communities], ABSENT),
        places=tensor([PLACES[case.is_reply] for case in cases]),
        citations=by_case(counts, 0),
    )
