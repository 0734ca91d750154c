"""Build, extend and run the PluRule benchmark with Spark."""

__version__ = "0.1.0"
