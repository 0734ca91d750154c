"""Running a method on the benchmark, and scoring its answers. Start with `run.py`."""
