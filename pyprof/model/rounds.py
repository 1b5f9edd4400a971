"""Decides where training steps end when there are several optimizers. Recording and reading share this rule."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

# Steps are of different kinds if the shortest of one takes this many times the longest of the other. Noise is less.
BAND_GAP = 1.5


class Ending(NamedTuple):
    before: bool  # the optimizer that stepped before this one turns out to have ended a step
    now: bool


class Rounds:
    """A step ends when every regular optimizer has stepped. One that misses a round no longer counts as regular."""

    def __init__(self, optimizers: Iterable[Hashable] = ()) -> None:
        self.regular = set(optimizers)
        self._done: set[Hashable] = set()

    def stepped(self, optimizer: Hashable) -> Ending:
        before = optimizer in self._done
        if before:
            self.regular &= self._done
            self._done = set()
        self.regular = self.regular or {optimizer}
        self._done.add(optimizer)
        now = len(self._done) >= len(self.regular) and self.regular <= self._done
        if now:
            self._done = set()
        return Ending(before, now)
