"""The parts of `match.method=cited` that need no Spark: templates, and the evidence of quotes, numbers and meaning."""
