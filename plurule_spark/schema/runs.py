"""The rows of `runs`, `predictions` and `metrics`."""

from msgspec import Struct

from plurule_spark.schema.instance import Side, label

# The digest of the paper's wording. A run's id leaves it out, and a run that records no wording has this one.
FIRST_WORDING = "774ebb2bb110611f"
# Each of these counts as a wrong answer.
FAILURES = ("unparsed", "cut_off", "refused", "too_long", "bad_image", "unanswered")


class Prediction(Struct, gc=False):
    """A run's answer for one side of an instance, at one level of context."""

    run_id: str
    mod_comment_id: str
    side: Side
    context: str
    answer: str
    label: str | None = None
    is_correct: bool = False
    outcome: str = "unanswered"  # answered, or one of FAILURES
    label_source: str | None = None  # constrained, explicit, second_call or baseline
    finish_reason: str | None = None  # of the free text
    probabilities: list[float] | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    images_wanted: int = 0
    images_shown: int = 0
    response_key: str | None = None
    second_response_key: str | None = None
    no_rule_label: str | None = None  # the label of "No rules broken"; older rows lack it until they are scored again
    attempt: str = ""  # set where --no-cache asked the question, and then a part of its responses' keys

    @property
    def finds_violation(self) -> bool:
        """Whether it was answered with a rule, right or wrong."""
        return self.label is not None and self.label != self.no_rule_label

    @property
    def violation_probability(self) -> float | None:
        """The probability that any rule is broken, where the method gave probabilities."""
        if self.probabilities is None or self.no_rule_label is None:
            return None
        labels = [label(position) for position in range(len(self.probabilities))]
        return 1 - self.probabilities[labels.index(self.no_rule_label)]


class Metric(Struct):
    """The value of one metric for one run, level of context and group of instances."""

    run_id: str
    context: str
    # all, subreddit, subreddit_in_train, subreddit_cluster, rule_cluster, language, evidence, month or universality
    breakdown: str
    group: str
    metric: str
    value: float | None  # scores and shares are in percent
    low: float | None
    high: float | None
    instances: int
    coverage: float = 1.0  # the share of the split that the run scored
    is_complete: bool = True
    trained_on: int = 0  # as in `Run`


class Run(Struct):
    """One method on one set of instances."""

    run_id: str
    model: str
    paper_name: str | None
    revisions: list[str]
    split: str
    contexts: list[str]
    protocol: str
    phrase: str | None
    instances: int
    split_instances: int
    lacking_text: int
    excluded: int
    excluded_flaws: list[str]
    limit: int | None  # set only where it left instances out
    unanswered: int
    is_complete: bool
    settings: str  # JSON
    instances_version: str
    package_version: str
    finished_utc: int
    not_asked: int = 0  # too long for the model, or with a bad image
    images_wanted: int = 0
    images_shown: int = 0
    wording: str = FIRST_WORDING
    reader_version: int = 1
    name: str = ""  # an older row has none, and gets one when it is read
    # Its instances whose two comments, or only one of them, have the subreddit and text of one that it learned from.
    trained_on: int = 0
    trained_on_one_side: int = 0

    @property
    def is_prompted(self) -> bool:
        """Whether its answers come from prompts to a language model."""
        return self.protocol in ("two_step", "direct")
