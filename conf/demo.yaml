# For the bundled sample, which has a case for each filter that is switched on here.

candidates:
  before: 2023-03-01

match:                        # percentiles mean nothing on some fifty replies
  min_score: 0.55
  ambiguous_score: 0.72

threads:
  max_depth: 5

instances:
  drop_post_only_rules: true
  drop_newer_rules: true

eval:
  max_tokens: 24
  min_language_instances: 2

judge:
  base: sentence-transformers/all-MiniLM-L6-v2

engine:
  split_images: false
