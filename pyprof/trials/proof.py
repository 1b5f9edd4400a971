"""Proves the best combination before it is advised, in fresh runs that take turns.

Each of its fixes must show that the combination is slower without it, and the whole must beat the baseline.
"""

import math
from collections.abc import Sequence

from pyprof.model.patch_outcomes import Choice
from pyprof.trials.comparing import LEAST_GAIN, Estimate, gain
from pyprof.trials.ledger import Choices, Entry, Ledger
from pyprof.trials.timing import Timing

LEAST_RUNS, _MOST_RUNS = 2, 6  # of each side of a comparison
# The chances, at each look at the fresh runs, of passing a combination or one of its fixes that gains nothing.
_RISK_OF_ADVICE, _RISK_OF_PASSENGER = 0.002, 0.015
_WORTH_RUNNING_LATE = math.log(1.2)  # A gain that seems this large is not given up for lack of time.


def proof_seconds(ledger: Ledger, best: Entry, fixes: int) -> float:
    """The least that it takes for so many fixes. Without the last one, the combination has had a run already."""
    if not fixes:
        return 0
    runs = LEAST_RUNS + (LEAST_RUNS * fixes - 1 if fixes > 1 else 0)
    return LEAST_RUNS * ledger.run_seconds(ledger.baseline) + runs * ledger.run_seconds(best)


class Proof:
    def __init__(self, ledger: Ledger, best: Entry) -> None:
        self._ledger, self.best = ledger, best
        self.is_confirmed = False
        self._stale = {entry: len(entry.runs) for entry in ledger.entries}
        self._needed: set[Choice] = set()
        # Fixes that were dropped for adding nothing. Runs with them are as good as runs without.
        self._idle: list[Choices] = [()]

    def run(self) -> None:
        baseline, rounds = self._ledger.baseline, 0
        while self.best is not baseline and (self._unproven() or not self.is_confirmed):
            turns = [self.best, *map(self._without, self._unproven())]
            turns += [] if self.is_confirmed else [baseline]
            self._run_round(turns if rounds % 2 else turns[::-1], max(LEAST_RUNS - rounds, 1))
            rounds += 1
            is_late = self._ledger.seconds_left < sum(map(self._ledger.run_seconds, turns))
            if self.best.is_sound:
                self._judge_fixes(is_late)
                self._judge_whole(is_late)
            else:  # It has failed only now, so the fix that joined last goes.
                self._drop(self.best.choices[-1], is_idle=False)

    def _run_round(self, turns: Sequence[Entry], rounds_left: int) -> None:
        seconds = [self._ledger.run_seconds(entry) for entry in turns]
        for place, entry in enumerate(turns):
            if not (entry.rejection or entry.skip):
                self._ledger.bench.run(
                    entry, math.inf, (rounds_left - 1) * sum(seconds) + sum(seconds[place:])
                )

    def _unproven(self) -> list[Choice]:
        """A lone fix is proved with the whole."""
        choices = self.best.choices
        return [each for each in choices if each not in self._needed] if len(choices) > 1 else []

    def _without(self, choice: Choice) -> Entry:
        return self._ledger.entry(each for each in self.best.choices if each != choice)

    def _timings(self, entry: Entry, is_fresh: bool) -> list[Timing]:
        alike = (
            [self._ledger.entry((*entry.choices, *idle)) for idle in self._idle] if entry.choices else [entry]
        )
        return [
            timing
            for each in alike
            if each.is_sound
            for timing in each.timings[self._stale.get(each, 0) if is_fresh else 0 :]
        ]

    def _gain(self, old: Entry, is_fresh: bool) -> tuple[Estimate | None, int]:
        """Of the best over `old`, with the runs that the smaller side has. Too few give no estimate."""
        before, after = self._timings(old, is_fresh), self._timings(self.best, is_fresh)
        runs = min(len(before), len(after))
        return gain(before, after, self._ledger.noise) if runs >= LEAST_RUNS else None, runs

    @staticmethod
    def _is_given_up(estimate: Estimate, runs: int, is_late: bool) -> bool:
        return runs >= _MOST_RUNS or estimate.value < (_WORTH_RUNNING_LATE if is_late else LEAST_GAIN)

    def _judge_fixes(self, is_late: bool) -> None:
        """Only one goes in a round, since of two fixes that do the same, neither seems needed."""
        doubtful = {}
        for choice in self._unproven():
            rest = self._without(choice)
            if not rest.is_sound:  # The others don't work without it.
                self._needed.add(choice)
                continue
            (whole, runs), (fresh, _) = self._gain(rest, is_fresh=False), self._gain(rest, is_fresh=True)
            if (whole and whole.is_gain(self._ledger.risk)) or (fresh and fresh.is_gain(_RISK_OF_PASSENGER)):
                self._needed.add(choice)
            elif whole and self._is_given_up(whole, runs, is_late):
                doubtful[choice] = whole.value
        if doubtful:
            weakest = min(doubtful, key=doubtful.__getitem__)
            self._drop(weakest, is_idle=abs(doubtful[weakest]) < LEAST_GAIN and len(doubtful) == 1)

    def _judge_whole(self, is_late: bool) -> None:
        estimate, runs = self._gain(self._ledger.baseline, is_fresh=True)
        if self.is_confirmed or not estimate:
            return
        if estimate.is_gain(_RISK_OF_ADVICE):
            self.is_confirmed = True
        elif self._is_given_up(estimate, runs, is_late):
            self.best = self._ledger.baseline

    def _drop(self, choice: Choice, is_idle: bool) -> None:
        self.best, self.is_confirmed = self._without(choice), False
        self._idle = [*self._idle, *((*idle, choice) for idle in self._idle)] if is_idle else [()]
        for fewer in self._with_fewer_workers():  # More may have gained only together with that fix.
            if not self.best.is_sound or self._ledger.gain(fewer, self.best).value < LEAST_GAIN:
                self.best = fewer

    def _with_fewer_workers(self) -> list[Entry]:
        """The trials that differ from the best only in that, the nearest first."""
        alike = [
            each for each in self._ledger.entries if each.is_sound and {*each.names} == {*self.best.names}
        ]
        fewer = [each for each in alike if each.workers < self.best.workers]
        return sorted(fewer, key=lambda each: -each.workers)
