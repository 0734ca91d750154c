"""Language models and the embedder. `asking.ask` is the way in, and `backends` has the ways to run a model."""
