"""The Spark session, its GPUs, and helpers for its tasks."""
