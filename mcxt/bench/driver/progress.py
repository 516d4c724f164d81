"""Progress on standard error: one line redrawn on a terminal, a line now and then elsewhere."""

import sys
import time

_SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, title: str, steps: int) -> None:
        self.title = title
        self.steps = steps
        self.done = 0
        self.last_line = time.monotonic()

    def step(self, what: str) -> None:
        self.done += 1
        line = f"{self.title} [{self.done}/{self.steps}] {what}"
        if sys.stderr.isatty():
            print(f"\r\x1b[K{line[:79]}", end="", file=sys.stderr, flush=True)
        elif self.done == 1 or time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            print(line, file=sys.stderr, flush=True)
            self.last_line = time.monotonic()

    def finish(self) -> None:
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
