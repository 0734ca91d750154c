"""The embedder, the language model back ends and their cache. No Spark in here."""
