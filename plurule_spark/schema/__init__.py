"""The row types of every table."""
