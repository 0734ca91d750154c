# The defaults, with models that a laptop's CPU can run.
# A file given with --conf, and then --set, change only the keys that they name.

seed: 0                       # threshold sample, splits, clusters, training, --limit and intervals

spark:                        # all but partitions apply only to the local session that plurule starts
  cores: null                 # null: as many as there are, at 3 GB of memory each
  memory: 4g
  partitions: null            # shuffle partitions; null: two for each core
  small_data: false           # true compiles less: quicker for some thousand comments, far slower for millions

scan:
  max_unreadable_share: 0.01  # of one file's lines; above it the run fails
  max_line_mb: 64
  group_mb: 256               # at most this many compressed megabytes of small files are read and saved together

archive:                      # Arctic Shift's API, for hydrate without dumps, fetch-rules and fetch-dumps
  url: https://arctic-shift.photon-reddit.com
  requests_per_second: 2      # its owner asks for no more
  max_requests: 10000         # for one fetch-dumps command: a million records or more
  retries: 4                  # after an outage, a rate limit, or a timeout of the smallest batch
  timeout_seconds: 60

subreddits:
  min_rules: 2
  allow_unknown_adult: false  # keep subreddits whose adult flag is unknown

candidates:
  after: null                 # keep replies made on or after this date (UTC), such as 2026-01-01
  before: null                # keep replies made before this date (UTC), such as 2023-03-01
  max_discussion_days: 28     # drop a reply made longer than this after its post; null: no limit
  bot_names: [bot, automod, modteam, removal, helper, reminder, converter, translator]
  team_notices: true          # a NAME-ModTeam account is no bot, whatever bot_names says
  allow_unknown_edits: false  # build from Parquet that has no edited column; the audit counts those instances

match:
  method: cited               # or paper, which giving a percentile or a threshold selects too
  corrections: null           # a sheet from plurule review, with your edits
  min_likeness: 0.41          # cited, by meaning: a reply's likeness to its rule, from 0 (unrelated) to 1
  min_lead: 0.10              # and its lead over the next rule
  model: null                 # null: paraphrase-multilingual-mpnet-base-v2 for cited, ...-MiniLM-L12-v2 for all else
  query_prompt: null          # null: the paper's for Qwen3-Embedding, otherwise the model's own
  percentile: 99.2            # this and the next four are for the paper's method
  ambiguous_percentile: 98
  min_score: null             # a fixed threshold in place of percentile
  ambiguous_score: null       # a fixed threshold in place of ambiguous_percentile
  sample_size: 200000         # replies that the percentiles are taken from
  batch_tokens: null          # null: 2,048 on a CPU and 32,768 on a GPU

threads:
  max_depth: 10000

images:
  enabled: true
  folder: null                # read {subreddit}/{submission id}_*.jpg here and download nothing
  max_mb: 50
  max_megapixels: 100
  per_host: 4                 # downloads at once from one host
  timeout_seconds: 60
  allow_private_addresses: false

verify:
  enabled: true
  model: null                 # null: for cited, a classifier on the matcher's vectors; for paper, flan-t5-base
  min_probability: null       # keep by the probability of "states a violation", not by the top choice

cluster:
  enabled: true
  n_neighbors: [5, 10, 15, 20, 30]
  n_components: [5, 10, 15, 20, 25, 30]
  min_cluster_size: [15, 20, 25, 30]
  min_samples: [5, 10, 15, 20]
  epochs: 1000
  min_clusters: 5
  max_clusters: 30
  naming_model: transformers/HuggingFaceTB/SmolLM2-360M-Instruct
  naming_prefill: true        # starts the answer, which keeps a small model to a name; false for one that thinks
  naming_samples: 10
  naming_temperature: 0.6
  naming_max_tokens: 8
  overrides: null             # a YAML file that renames clusters

instances:
  held_out_share: 0.1         # of a large subreddit's instances, for test and again for val
  drop_post_only_rules: false
  drop_newer_rules: false
  drop_personal_information: true   # drop a removed comment whose rule is about personal information
  max_per_rule: null          # a cap on one rule's instances in each month

eval:
  protocol: two_step          # or direct: the labels' probabilities, with no free text
  max_tokens: 2048
  phrase: null                # such as: Let's think step by step
  phrase_position: answer     # starts the answer; or question: ends the question
  system: null                # a system prompt
  template: null              # a Jinja file in place of the paper's layout
  shots: 0                    # solved examples from train, chosen by similarity
  second_model: null          # picks the label when a model that cannot continue names none
  exclude: []                 # flaws, as plurule audit names them, whose instances are left out
  max_cost: null              # US dollars for one command
  resamples: 100000
  min_language_instances: 10

judge:                        # plurule train
  base: intfloat/e5-base-v2   # the encoder to start from; this one reads English
  epochs: 2
  learning_rate: 0.00005
  batch_size: 32
  max_tokens: 128             # of a comment; the rest is not read

engine:                       # models that plurule runs itself: vllm/... and transformers/...
  placement: auto             # eval: executors if they have GPUs. build: executors, unless only the driver has one
  tensor_parallel: 1          # GPUs for each vLLM engine
  dtype: auto                 # bfloat16 on a GPU; float32 for transformers on a CPU
  max_context: null           # tokens; null: the model's own limit. Images are shrunk to fit it
  batch_tokens: null          # transformers only; null: 32,768 on a CPU and 131,072 on a GPU
                              # (for an encoder-decoder, one request and 16,384)
  split_images: true          # false shows SmolVLM one tile per image, which is far faster
  vllm: {}                    # more arguments for vllm.LLM

openai:
  api: auto                   # responses for OpenAI itself, chat for any other server
  can_continue: false         # true for a server that continues a final message, as vllm serve does
  concurrency: 32
  retries: 8
  timeout_seconds: 900
  image_detail: low
