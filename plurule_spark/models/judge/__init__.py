"""The judge: a fine-tuned encoder that gives each of a community's rules a probability."""
