"""What paid requests can cost at most, and a cap on what they do."""

from plurule_spark.errors import UserError
from plurule_spark.models.catalog import Model
from plurule_spark.models.request import Request

LABEL_TOKENS = 64  # for a reply that should be one label
REASONING_LABEL_TOKENS = 4096
FRAME_TOKENS = 200  # roles, the request for a label and its schema
TURN_TOKENS = 16  # the role and the markers of each further message


def output_limit(model: Model, request: Request) -> int:
    """The most tokens that the model may write for the request."""
    if request.max_tokens:
        return request.max_tokens
    if model.can_continue or model.entry.reasoning_effort in (None, "none"):
        return LABEL_TOKENS
    return REASONING_LABEL_TOKENS


def text_bytes(request: Request) -> int:
    return len(request.text.encode())


def input_bound(model: Model, request: Request) -> int:
    """The most input tokens that the request can be billed for. No token is shorter than a byte."""
    frame = FRAME_TOKENS + TURN_TOKENS * (len(request.messages) - 1)
    return text_bytes(request) + len(request.pictures) * model.max_image_tokens + frame


def dollars(model: Model, tokens_in: int, tokens_out: int) -> float:
    """The price of these tokens, or zero for a model that has none."""
    price = model.entry.price
    return (tokens_in * price.input + tokens_out * price.output) / 1e6 if price else 0.0


def cost_bound(model: Model, request: Request) -> float:
    """The most dollars that the request can cost."""
    return dollars(model, input_bound(model, request), output_limit(model, request))


class Budget:
    """A cap on spending. Each request reserves the most that it could cost before it is sent.

    Use it from one thread.
    """

    def __init__(self, cap: float | None = None) -> None:
        self.cap, self.spent, self.reserved, self.in_flight = cap, 0.0, 0.0, 0

    def try_reserve(self, amount: float) -> bool:
        """Reserve `amount` if it fits under the cap now. Raise a UserError if it never will."""
        if self.cap is not None and self.spent + self.reserved + amount > self.cap:
            if self.in_flight:
                return False
            raise UserError(
                f"Stopped at ${self.spent:.4g}: the next request could pass eval.max_cost (${self.cap:g}). "
                "Repeat the command to spend up to that much again."
            )
        self.reserved += amount
        self.in_flight += 1
        return True

    def settle(self, reserved: float, spent: float) -> None:
        """Replace a reservation with what the request did cost."""
        self.reserved -= reserved
        self.spent += spent
        self.in_flight -= 1
