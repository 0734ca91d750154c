"""The published benchmark files: import, hydrate, export and audit."""
