"""A limit on the requests in flight, which follows the server's rate limit."""

import time


class Throttle:
    """Halves the requests in flight on a 429, and wins them back one success at a time."""

    def __init__(self, limit: int) -> None:
        self.limit, self.allowed, self.active, self.resume = limit, float(limit), 0, 0.0

    @property
    def has_room(self) -> bool:
        """Whether one more request may be sent now. Its sender counts it in `active`."""
        return time.monotonic() >= self.resume and self.active < int(self.allowed)

    def slow_down(self, seconds: float) -> None:
        """Halve the requests in flight, and send none for `seconds`."""
        if time.monotonic() >= self.resume:  # one burst of refusals counts once
            self.allowed = max(1.0, self.allowed / 2)
        self.resume = max(self.resume, time.monotonic() + seconds)

    def speed_up(self) -> None:
        self.allowed = min(self.limit, self.allowed + 1 / self.allowed)
