"""A limit on the requests in flight, which follows the server's rate limit."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class Throttle:
    """Halves the requests in flight on a 429, and wins them back one success at a time."""

    def __init__(self, limit: int, stopped: threading.Event) -> None:
        self.limit, self.allowed, self.active, self.resume = limit, float(limit), 0, 0.0
        self.changed, self.stopped = threading.Condition(), stopped

    @contextmanager
    def slot(self) -> Iterator[None]:
        """Wait until one more request may be sent, and count it as in flight during the block."""
        with self.changed:
            while not self.stopped.is_set() and (time.monotonic() < self.resume or self.active >= int(self.allowed)):
                self.changed.wait(0.2)
            self.active += 1
        try:
            yield
        finally:
            with self.changed:
                self.active -= 1
                self.changed.notify_all()

    def slow_down(self, seconds: float) -> None:
        """Halve the requests in flight, and send none for `seconds`."""
        with self.changed:
            if time.monotonic() >= self.resume:  # one burst of refusals counts once
                self.allowed = max(1.0, self.allowed / 2)
            self.resume = max(self.resume, time.monotonic() + seconds)

    def speed_up(self) -> None:
        self.allowed = min(self.limit, self.allowed + 1 / self.allowed)
