"""One file for each way to run a language model."""
