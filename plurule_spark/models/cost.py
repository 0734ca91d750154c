"""What paid requests can cost at most, and a cap on what they do."""

import threading

from plurule_spark.errors import UserError
from plurule_spark.models.catalog import Model
from plurule_spark.models.request import Request

LABEL_TOKENS = 64  # for a reply that should be one label
REASONING_LABEL_TOKENS = 4096
IMAGE_TOKENS = {"low": 4096, "auto": 50_000, "high": 50_000}  # above what any OpenAI model bills
FRAME_TOKENS = 200  # roles, the request for a label and its schema
TURN_TOKENS = 16  # the role and the markers of each further message


def output_limit(model: Model, request: Request) -> int:
    if request.max_tokens or model.can_continue:
        return request.max_tokens or LABEL_TOKENS
    return LABEL_TOKENS if model.entry.reasoning_effort in (None, "none") else REASONING_LABEL_TOKENS


def text_bytes(request: Request) -> int:
    return len(request.text.encode())


def input_bound(model: Model, request: Request) -> int:
    """No token is shorter than a byte."""
    frame = FRAME_TOKENS + TURN_TOKENS * (len(request.messages) - 1)
    return text_bytes(request) + len(request.pictures) * IMAGE_TOKENS[model.openai.image_detail] + frame


def dollars(model: Model, tokens_in: int, tokens_out: int) -> float:
    price = model.entry.price
    return (tokens_in * price.input + tokens_out * price.output) / 1e6 if price else 0.0


def cost_bound(model: Model, request: Request) -> float:
    return dollars(model, input_bound(model, request), output_limit(model, request))


class CapReachedError(UserError):
    pass


class Budget:
    """A request's worst case is set aside before it is sent, so the cap is never passed."""

    def __init__(self, cap: float | None = None) -> None:
        self.cap, self.spent, self.reserved, self.in_flight = cap, 0.0, 0.0, 0
        self.settled = threading.Condition()

    def reserve(self, amount: float) -> None:
        with self.settled:
            while self.cap is not None and self.spent + self.reserved + amount > self.cap:
                if not self.in_flight:
                    raise CapReachedError(
                        f"Stopped at ${self.spent:.4g}: the next request could pass eval.max_cost (${self.cap:g}). "
                        "Repeat the command to spend up to that much again."
                    )
                self.settled.wait()
            self.reserved += amount
            self.in_flight += 1

    def settle(self, reserved: float, spent: float) -> None:
        with self.settled:
            self.reserved -= reserved
            self.spent += spent
            self.in_flight -= 1
            self.settled.notify_all()
