"""The runs of a search so far, and the time that it has left."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from pyprof.model.patch_outcomes import Choice
from pyprof.trials.candidates import WORKERS
from pyprof.trials.comparing import Estimate, Noise, gain, noise_of
from pyprof.trials.running import Run
from pyprof.trials.timing import Timing
from pyprof.trials.training import Check

Choices = tuple[Choice, ...]

_RISK = 0.05  # that any trial is wrongly called faster; it is shared among the trials


@dataclass(eq=False)
class Entry:
    """All that is known of the script with one combination of fixes."""

    choices: Choices
    against: "Entry | None" = None  # the combination that it was tried as a change to
    runs: list[Run] = field(default_factory=list)  # those that were timed
    check: Check | None = None
    rejection: str | None = None
    skip: str | None = None

    @property
    def names(self) -> list[str]:
        return [choice.name for choice in self.choices]

    @property
    def workers(self) -> int:
        """The loader's workers that it sets, or 0."""
        return next((int(each.setting or 0) for each in self.choices if each.name == WORKERS), 0)

    @property
    def timings(self) -> list[Timing]:
        return [run.timing for run in self.runs if run.timing]

    @property
    def is_sound(self) -> bool:
        return bool(self.runs) and not (self.rejection or self.skip)


class Bench(Protocol):
    def run(self, entry: Entry, most_seconds: float, seconds_left: float) -> None:
        """Run the script once, and enter what came of it. `seconds_left` is the search's guess, to be shown."""


class Ledger:
    """The baseline must have had a run. `budget` is in seconds of `clock`."""

    def __init__(
        self, bench: Bench, baseline: Entry, clock: Callable[[], float], budget: float | None
    ) -> None:
        self.bench, self.baseline = bench, baseline
        self._clock, self._budget = clock, budget
        self._entries = {frozenset[Choice](): baseline}

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries.values())

    def entry(self, choices: Iterable[Choice]) -> Entry:
        new = Entry(tuple(choices))
        return self._entries.setdefault(frozenset(new.choices), new)

    @property
    def noise(self) -> Noise:
        return noise_of(entry.timings for entry in self.entries if entry.is_sound)

    @property
    def risk(self) -> float:
        """For one trial's verdict."""
        return _RISK / max(sum(bool(entry.against and entry.runs) for entry in self.entries), 1)

    def gain(self, old: Entry, new: Entry) -> Estimate:
        return gain(old.timings, new.timings, self.noise)

    def run_seconds(self, entry: Entry) -> float:
        return min(run.seconds for run in entry.runs or self.baseline.runs)

    @property
    def seconds_left(self) -> float:
        return math.inf if self._budget is None else self._budget - self._clock()
