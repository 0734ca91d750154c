"""The method that prompts a language model. Start with `model.py`."""
