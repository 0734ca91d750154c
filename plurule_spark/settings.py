"""Every setting's type and range. `conf/local.yaml` has their defaults and meanings."""

import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1, le=2**31 - 1)]
NonNegative = Annotated[int, Meta(ge=0, le=2**31 - 1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Percentile = Annotated[float, Meta(ge=0, le=100)]
Cosine = Annotated[float, Meta(ge=-1, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e9)]
Name = Annotated[str, Meta(min_length=1)]
Choices = Annotated[list[Annotated[int, Meta(ge=2)]], Meta(min_length=1)]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
Flaw = Literal[
    "submission_in_train",
    "violation_in_train",
    "repeated_violations",
    "conflicting_rules",
    "compliant_through_violation",
    "post_only_rule",
    "rule_newer_than_comment",
    "unknown_edits",
    "unknown_post_marks",
]

# What match.model and verify.model mean while they are null.
CITED_EMBEDDER = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
SMALL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
PAPER_METHOD_VERIFIER = "transformers/google/flan-t5-base"


class Spark(Struct):
    cores: Count | None
    memory: Annotated[str, Meta(pattern=r"^[1-9]\d*g$")]
    partitions: Count | None
    small_data: bool


class Scan(Struct):
    max_unreadable_share: Share
    max_line_mb: Count
    group_mb: Amount


class ArchiveSettings(Struct):
    url: Name
    requests_per_second: Annotated[float, Meta(gt=0, le=10_000)]
    max_requests: Count
    retries: Annotated[int, Meta(ge=0, le=20)]
    timeout_seconds: Count


class Subreddits(Struct):
    min_rules: Count
    allow_unknown_adult: bool


class Candidates(Struct):
    after: datetime.date | None
    before: datetime.date | None
    max_discussion_days: Count | None
    bot_names: list[Name]
    team_notices: bool
    allow_unknown_edits: bool


class Match(Struct):
    method: Literal["cited", "paper"]
    corrections: Name | None
    min_likeness: Share
    min_lead: Share
    model: Name | None
    query_prompt: str | None
    percentile: Percentile
    ambiguous_percentile: Percentile
    min_score: Cosine | None
    ambiguous_score: Cosine | None
    sample_size: Count
    batch_tokens: Count | None


class Threads(Struct):
    max_depth: Count


class Images(Struct):
    enabled: bool
    folder: Name | None
    max_mb: Count
    max_megapixels: Count
    per_host: Count
    timeout_seconds: Count
    allow_private_addresses: bool


class Verify(Struct):
    enabled: bool
    model: Name | None
    min_probability: Share | None


class Cluster(Struct):
    enabled: bool
    n_neighbors: Choices
    n_components: Choices
    min_cluster_size: Choices
    min_samples: Choices
    epochs: Count
    min_clusters: Annotated[int, Meta(ge=2)]
    max_clusters: Count
    naming_model: Name
    naming_prefill: bool
    naming_samples: Count
    naming_temperature: Amount
    naming_max_tokens: Count
    overrides: Name | None


class Instances(Struct):
    held_out_share: Annotated[float, Meta(gt=0, le=0.3)]
    drop_post_only_rules: bool
    drop_newer_rules: bool
    drop_personal_information: bool
    max_per_rule: Count | None


class Eval(Struct):
    protocol: Literal["two_step", "direct"]
    max_tokens: Count
    phrase: Name | None
    phrase_position: Literal["answer", "question"]
    system: Name | None
    template: Name | None
    shots: Annotated[int, Meta(ge=0, le=64)]
    second_model: Name | None
    exclude: list[Flaw]
    max_cost: Amount | None
    resamples: Annotated[int, Meta(ge=100, le=10**8)]
    min_language_instances: Count


class JudgeSettings(Struct):
    base: Name
    epochs: Annotated[int, Meta(ge=1, le=1000)]
    learning_rate: Annotated[float, Meta(gt=0, le=1)]
    batch_size: Count
    max_tokens: Annotated[int, Meta(ge=8, le=512)]


class Engine(Struct):
    placement: Literal["auto", "driver", "executors"]
    tensor_parallel: Count
    dtype: Literal["auto", "float32", "bfloat16"]
    max_context: Count | None
    batch_tokens: Count | None
    split_images: bool
    vllm: dict[str, Any]


class OpenAI(Struct):
    api: Literal["auto", "responses", "chat"]
    can_continue: bool
    concurrency: Annotated[int, Meta(ge=1, le=1024)]
    retries: NonNegative
    timeout_seconds: Count
    image_detail: Literal["low", "high", "auto"]


class Price(Struct, forbid_unknown_fields=True):
    """US dollars per million tokens."""

    input: Amount
    output: Amount


class NamedModel(Struct, forbid_unknown_fields=True):
    id: Name
    paper_name: str | None = None
    reasoning_effort: Effort | None = None
    service_tier: Literal["auto", "default", "flex", "priority"] | None = None
    max_tokens: Count | None = None
    price: Price | None = None


class Settings(Struct):
    seed: NonNegative
    spark: Spark
    scan: Scan
    archive: ArchiveSettings
    subreddits: Subreddits
    candidates: Candidates
    match: Match
    threads: Threads
    images: Images
    verify: Verify
    cluster: Cluster
    instances: Instances
    eval: Eval
    judge: JudgeSettings
    engine: Engine
    openai: OpenAI
    models: dict[str, NamedModel]
