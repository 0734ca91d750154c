"""One row of `responses`: a model's reply to one distinct request."""

import math
from collections.abc import Sequence

from msgspec import Struct

from plurule_spark.errors import UserError

# The request never reached the model. These are kept, but tried again, as a changed setting may fix them.
NOT_ASKED = ("too_long", "bad_image")


class Response(Struct):
    key: str
    finish_reason: str  # stop, length, refused, too_long or bad_image
    text: str = ""
    label: str | None = None  # only where the engine itself chose among the labels
    probabilities: list[float] | None = None  # in the order of the labels
    prompt_tokens: int = 0
    completion_tokens: int = 0
    images_shown: int = 0
    reasoning: str | None = None  # where a server gives it apart from the text
    revision: str | None = None
    model: str = ""
    model_key: str = ""

    def choose(self, labels: Sequence[str], logits: Sequence[float]) -> None:
        """Set `label` to the one with the highest logit, and `probabilities` to the softmax of the logits."""
        if not math.isfinite(top := max(logits)) or any(map(math.isnan, logits)):
            raise UserError("The model gave scores that are not numbers. Try engine.dtype=float32.")
        weights = [math.exp(logit - top) for logit in logits]
        self.label, self.probabilities = labels[logits.index(top)], [weight / sum(weights) for weight in weights]
