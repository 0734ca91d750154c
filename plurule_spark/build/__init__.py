"""The build: from dumps and rules to instances. Read `pipeline.py` first."""
