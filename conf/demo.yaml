# For the bundled sample, which has a case for each filter that is switched on here.

spark:
  small_data: true

candidates:
  after: 2021-01-01
  before: 2023-03-01

match:                        # the default model is twice the download
  model: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2

threads:
  max_depth: 5

instances:
  drop_post_only_rules: true
  drop_newer_rules: true
  max_per_rule: 3

eval:
  max_tokens: 24
  min_language_instances: 2

judge:
  base: sentence-transformers/all-MiniLM-L6-v2

engine:
  split_images: false
