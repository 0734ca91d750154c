"""The rows of the tables between the scans and `instances`. A dropped row stays, with its `drop_reason`."""

from msgspec import Struct

from plurule_spark.schema.instance import OTHER, Picture
from plurule_spark.schema.reddit import Takedown


class Candidate(Struct):
    """A human moderator's reply."""

    mod_comment_id: str
    subreddit: str
    submission_id: str
    comment_id: str  # the comment that it answers
    created_utc: int
    text: str | None  # its template, or under the paper's method its cleaned text; null unless kept or in the sample
    in_sample: bool  # whether the paper's thresholds, or else the meanings of rule numbers, are learnt from it
    numbers: list[str] | None = None  # the rule numbers that it cites
    is_removal: bool | None = None  # it is a team's notice, or answers a removed comment
    drop_reason: str | None = None


class Embedding(Struct):
    key: str  # stands for the model and the text
    tokens: int
    vector: bytes  # float32


class Scores(Struct):
    mod_comment_id: str
    subreddit: str
    scores: list[float]  # the reply's likeness to each rule, in the order of the rules
    in_sample: bool
    is_candidate: bool
    # The paper's method leaves these null.
    quoted_rules: list[int] | None = None
    quote_form: str | None = None  # passing, set_off or whole
    warning_odds: float | None = None  # the log odds that it states a violation, by its wording alone


class Match(Struct):
    """A candidate with its best rule. One that is dropped has its nearest rule, and no evidence."""

    mod_comment_id: str
    subreddit: str
    submission_id: str
    comment_id: str
    created_utc: int
    text: str  # under match.method=cited, the reply's template
    rule_index: int  # from 1
    score: float
    evidence: str | None = None  # one of EVIDENCE; null under the paper's method
    runner_up_index: int | None = None  # the other rule that is closest in meaning
    runner_up_score: float | None = None
    is_notice: bool | None = None  # it states a violation beyond doubt, so no verifier is asked
    probability: float | None = None  # that it states a violation, by the default verifier
    drop_reason: str | None = None


class ThreadComment(Struct):
    """A comment's place in a discussion that has a matched reply."""

    id: str
    submission_id: str
    parent_id: str | None
    depth: int | None  # from 0; null where its thread is not clean
    score: int | None
    takedown: Takedown | None
    has_moderator_reply: bool
    drop_reason: str | None = None


class Pair(Struct):
    """A match with its violating and its compliant thread."""

    mod_comment_id: str
    subreddit: str
    submission_id: str
    text: str
    rule_index: int
    score: float
    evidence: str | None = None
    is_notice: bool | None = None
    probability: float | None = None
    violating_thread_ids: list[str] | None = None
    compliant_thread_ids: list[str] | None = None
    common_ancestors: int | None = None
    drop_reason: str | None = None


class Fetched(Struct):
    """What became of one image."""

    source: str  # its URL or file
    status: str  # ok, gone, try_later or unnamed
    detail: str | None = None
    name: str = ""
    sha256: str = ""

    @property
    def picture(self) -> Picture:
        return Picture(self.name, self.sha256)


class PairImages(Struct):
    mod_comment_id: str
    submission_id: str
    images: list[Fetched]
    drop_reason: str | None = None


class Verdict(Struct):
    mod_comment_id: str
    label: str | None = None
    probability: float | None = None  # that the reply states a violation
    drop_reason: str | None = None


class Membership(Struct):
    """A subreddit or a violated rule, with its cluster."""

    kind: str  # subreddit or rule
    subreddit: str
    rule: str | None  # its cleaned name
    text: str  # what was embedded
    cluster_id: int = -1
    cluster: str = OTHER
    probability: float = 0.0
    x: float | None = None  # on the map
    y: float | None = None


class SplitAssignment(Struct):
    """A submission's split. The row stays while the submission has no instance, in case it gets one again."""

    submission_id: str
    split: str
    seed: int


class Correction(Struct):
    """What the user decided for one template of one subreddit."""

    subreddit: str
    template_id: str
    rule: str | None  # its cleaned name; null rejects the template
