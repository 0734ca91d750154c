"""Putting the benchmark to a model and scoring its answers."""
