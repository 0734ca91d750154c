# The paper's values, where they differ from local.yaml. These models need GPUs.

candidates:
  before: 2023-03-01
  max_discussion_days: null
  team_notices: false

match:
  method: paper
  model: Qwen/Qwen3-Embedding-8B
  # On the full archive the percentiles gave the thresholds 0.78862 and 0.74896.
  # To use those on fewer dumps, give them as min_score and ambiguous_score.

verify:
  model: vllm/Qwen/Qwen3-30B-A3B-Instruct-2507

cluster:
  naming_model: vllm/Qwen/Qwen3-30B-A3B-Thinking-2507
  naming_prefill: false
  naming_max_tokens: 8192

eval:
  second_model: qwen3-vl-30b-instruct

judge:                        # not the paper's, which trains nothing
  base: intfloat/multilingual-e5-large
  epochs: 3
  learning_rate: 0.00002
  max_tokens: 256
