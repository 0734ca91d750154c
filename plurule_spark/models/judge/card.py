"""The card that is saved with a judge."""

from plurule_spark.models.judge.saved import Record


def card(name: str, record: Record) -> str:
    training = record.training
    epochs = "\n".join(f"| {epoch.number} | {epoch.loss:.3f} | {epoch.accuracy:.1%} |" for epoch in training.epochs)
    settings = ", ".join(f"{key} {value}" for key, value in training.settings.items() if key != "base")
    return f"""# judge/{name}

A judge made by plurule-spark {training.package_version}. It reads a Reddit comment, its parent, its post and the
community's rules, and gives each rule, and `No rules broken`, a probability.

    plurule eval --model judge/PATH_TO_THIS_FOLDER

## Training

- Base: `{training.base}` at `{training.base_revision}`. Its licence applies to these weights.
- Data: {training.source}.
- Comments: {training.train_comments:,} for training and {training.validation_comments:,} for validation.
- Settings: {settings}.

| Epoch | Validation loss | Validation accuracy |
|---|---|---|
{epochs}

Epoch 0 is before the encoder is fine-tuned. Each figure is a mean over three levels of context: the comment alone,
with its parent, and with its post too. Epoch {training.chosen.number} was kept. The validation comments chose it and
calibrated its probabilities, so its figures are likely to be better than those on new comments.

## What it holds

No comment's text is saved. These are derived from the comments:

- the weights, which include the mean and the spread of the comments' vectors
- how many training violations broke each rule, by subreddit and rule name
- a hash of each comment with its subreddit, so that a run on them is marked. Someone who has a comment can tell from
  this whether it was used.

## Limits

It learned what moderators removed, with their mistakes and biases. Its probabilities assume that violations are as
common as in its validation data. In a benchmark's split they are half of all comments, far more than in a community.
It reads the first {record.max_tokens} tokens of a comment, and no images.
Have a person check its answers before acting on them.
"""
