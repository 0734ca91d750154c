"""Dumps in Parquet: the mirror's files, and those that users converted themselves."""
