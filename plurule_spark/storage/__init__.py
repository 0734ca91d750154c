"""The workspace: its Delta tables, manifest, lease and journals."""
