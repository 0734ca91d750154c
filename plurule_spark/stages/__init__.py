"""One file per table of the build."""
