"""Decides which combinations of fixes to try.

Choosing is cheap and hopeful: one run decides whether a fix joins the best combination so far. It can afford that,
because nothing is advised until `proof` has borne it out.
"""

import math
from collections.abc import Sequence

from pyprof.fixes.patches.listing import PATCHES
from pyprof.model.patch_outcomes import Choice
from pyprof.trials.candidates import NOTABLE_WAIT, WORKERS, Candidate
from pyprof.trials.comparing import LEAST_GAIN
from pyprof.trials.ledger import Choices, Entry, Ledger
from pyprof.trials.proof import LEAST_RUNS, Proof, proof_seconds

_RISK_OF_HOPE = 0.15  # that a fix which gains nothing joins the combination, and takes time from the proof
_RISK_OF_MISSING = (
    0.1  # A trial is repeated, if there is time, while it may with this chance hide a large gain.
)
_LARGE_GAIN = math.log(1.1)
_UNMASKING_GAIN = math.log(1.25)  # After such a gain, what gained nothing before it is tried again.
_HUGE_GAIN = math.log(1.5)  # It is worth a proof, however noisy the machine.
_MOST_SCREENING_RUNS = 3
_SHARE_FOR_COMPILING = 0.7  # of the spare time; the rest goes to loading the compiled code in later runs
_LEAST_SECONDS_TO_COMPILE = 20  # Even a small model takes about this long with empty caches.


class Search:
    """With `each_alone`, every candidate is also tried without the others."""

    def __init__(self, ledger: Ledger, candidates: Sequence[Candidate], each_alone: bool = False) -> None:
        self.ledger, self._candidates, self._each_alone = ledger, list(candidates), each_alone
        self.best = ledger.baseline
        self.is_confirmed = False
        self.left_out: dict[str, str] = {}  # the candidates that had no trial, each with the reason
        self._latest: dict[str, Entry] = {}  # each candidate's last trial
        self._waiting = 0  # how many candidates have yet to be tried

    def run(self) -> None:
        quick = [each for each in self._candidates if not each.is_slow_to_start]
        if self._each_alone:
            self._try_each_alone()
        self._add_each(quick)
        self._retry_masked(quick)
        self._add_each([each for each in self._candidates if each.is_slow_to_start])
        self._try_the_rest_together()
        self._repeat_doubtful()
        self._retry_masked(self._candidates)
        proof = Proof(self.ledger, self.best)
        proof.run()
        self.best, self.is_confirmed = proof.best, proof.is_confirmed
        if len(self.ledger.baseline.runs) < LEAST_RUNS:  # One run has no interval.
            self._run(self.ledger.baseline)

    def _looks_better(self, entry: Entry) -> bool:
        if not entry.is_sound:
            return False
        estimate = self.ledger.gain(self.best, entry)
        return estimate.is_gain(_RISK_OF_HOPE) or estimate.value >= _HUGE_GAIN

    def _spare_seconds(self) -> float:
        """What is left after the proof, if one more fix joins."""
        return self.ledger.seconds_left - proof_seconds(self.ledger, self.best, len(self.best.choices) + 1)

    def _seconds_to_compile(self) -> float:
        """The proof leaves out each fix in turn, and must compile anew without one that changes the ops."""
        compilations = 1 + sum(PATCHES[name].numbers == "round" for name in self.best.names)
        return _SHARE_FOR_COMPILING * self._spare_seconds() / compilations

    def _has_time(self, runs: int = 1) -> bool:
        return self._spare_seconds() >= runs * self.ledger.run_seconds(self.best)

    def _run(self, entry: Entry, most_seconds: float = math.inf) -> None:
        fixes = len(self.best.choices) + bool(self._waiting)  # It expects one more winner.
        left = (self._waiting + 1) * self.ledger.run_seconds(self.best)
        self.ledger.bench.run(entry, most_seconds, left + proof_seconds(self.ledger, self.best, fixes))

    def _trial(self, choices: Choices, most_seconds: float = math.inf) -> Entry:
        """Try these on top of the best so far, unless that has been done."""
        entry = self.ledger.entry({each.name: each for each in (*self.best.choices, *choices)}.values())
        if not (entry.runs or entry.rejection or entry.skip):
            entry.against = self.best
            self._run(entry, most_seconds)
            if len(self.ledger.baseline.runs) < LEAST_RUNS:
                self._run(self.ledger.baseline)
        return entry

    def _try_each_alone(self) -> None:
        gains = {}
        for place, candidate in enumerate(self._candidates):
            self._waiting = 2 * len(self._candidates) - place - 2
            self._add(candidate)
            gains[candidate.name] = self.ledger.gain(self.ledger.baseline, self.best).value
            self.best = self.ledger.baseline
        self._repeat_doubtful(adopts=False)
        self._candidates.sort(key=lambda candidate: -gains[candidate.name])

    def _add_each(self, candidates: Sequence[Candidate]) -> None:
        ordered = [each for each in self._candidates if each in candidates]
        for place, candidate in enumerate(ordered):
            self._waiting = len(ordered) - place - 1
            self._add(candidate)

    def _add(self, candidate: Candidate) -> None:
        name, latest = candidate.name, self._latest.get(candidate.name)
        if latest and not latest.is_sound:
            return
        if name == WORKERS and not (self._each_alone or self._waits_for_data(self.best)):
            self.left_out[name] = f"less than {NOTABLE_WAIT:.0%} of a step goes to waiting for the loader"
            return
        most_seconds = self._seconds_to_compile() if candidate.is_slow_to_start else math.inf
        has_time = self._has_time() or len(self.ledger.entries) == 1  # Every search makes one trial.
        if not has_time or most_seconds < self.ledger.run_seconds(self.best) + _LEAST_SECONDS_TO_COMPILE:
            self.left_out[name] = f"the search had too little time left; `{candidate.command}` tries it"
            return
        entry = self._latest[name] = self._trial((Choice(name, candidate.settings[0]),), most_seconds)
        if self._looks_better(entry):
            self.best = entry
        if name == WORKERS and entry.is_sound:
            self._search_workers(candidate, entry)

    @staticmethod
    def _waits_for_data(entry: Entry) -> bool:
        return max(timing.waiting_share for timing in entry.timings) >= NOTABLE_WAIT

    def _search_workers(self, candidate: Candidate, entry: Entry) -> None:
        """Try more while the loop still waits for data, or else fewer if these only took cores from it."""
        counts = [each for each in candidate.settings if isinstance(each, int)]
        while self._has_time():
            count = entry.workers
            more = [each for each in counts if each > count and self._waits_for_data(entry)]
            other = min(more, default=None)
            if other is None and WORKERS not in self.best.names:
                other = max((each for each in counts if each < count), default=None)
            if other is None:
                return
            counts = [each for each in counts if each not in (count, other)]
            entry = self._trial((Choice(WORKERS, other),))
            if not self._looks_better(entry):
                return
            self.best = self._latest[WORKERS] = entry

    def _retry_masked(self, candidates: Sequence[Candidate]) -> None:
        """A fix that gained nothing may have been hidden behind a bottleneck that is gone now."""
        before = None
        while before is not self.best:
            before = self.best
            for candidate in candidates:
                latest = self._latest.get(candidate.name)
                if candidate.name == WORKERS and WORKERS in self.best.names:
                    if latest is not self.best and self._waits_for_data(self.best):
                        self._latest[WORKERS] = self.best
                        self._search_workers(candidate, self.best)
                elif candidate.name not in self.best.names and (latest is None or self._was_masked(latest)):
                    self._add(candidate)

    def _was_masked(self, entry: Entry) -> bool:
        if not (entry.is_sound and entry.against) or self.ledger.gain(entry.against, entry).is_loss(
            self.ledger.risk
        ):
            return False
        return self.ledger.gain(entry.against, self.best).value >= _UNMASKING_GAIN

    def _unadopted(self) -> list[tuple[Choice, Entry]]:
        """The fixes that did no harm and are not in the best combination, each with its last trial."""
        return [
            (next(each for each in entry.choices if each.name == name), entry)
            for name, entry in self._latest.items()
            if name not in self.best.names and entry.is_sound
        ]

    def _try_the_rest_together(self) -> None:
        """Two bottlenecks of about the same size hide each other."""
        trials = {
            choice: entry
            for choice, entry in self._unadopted()
            if entry.against and self.ledger.gain(entry.against, entry).value > -LEAST_GAIN
        }
        harmless = tuple(trials)
        if (workers := self._further_workers()) and any(map(self._waits_for_data, trials.values())):
            harmless += (workers,)
        if len(harmless) > 1 and self._has_time(1 + LEAST_RUNS * (len(harmless) - 1)):
            entry = self._trial(harmless)
            if self._looks_better(entry):
                self.best = entry

    def _further_workers(self) -> Choice | None:
        """The next number above the best combination's, or the first if none has been tried."""
        settings = [
            each for candidate in self._candidates if candidate.name == WORKERS for each in candidate.settings
        ]
        if WORKERS not in self._latest:
            return Choice(WORKERS, settings[0]) if settings else None
        more = [each for each in settings if isinstance(each, int) and each > self.best.workers > 0]
        return Choice(WORKERS, min(more)) if more else None

    def _repeat_doubtful(self, adopts: bool = True) -> None:
        """One run may have met a busy moment. Run it again, by turns with what it is compared with."""
        for choice, entry in self._unadopted():
            old = entry.against
            assert old
            while self._is_doubtful(old, entry) and self._has_time(2):
                if len(old.runs) <= len(entry.runs):
                    self._run(old)
                self._run(entry)
            is_promising = (
                entry.is_sound and old.is_sound and self.ledger.gain(old, entry).value >= LEAST_GAIN
            )
            if adopts and is_promising and (old is self.best or self._has_time()):
                self._latest[choice.name] = entry = self._trial((choice,))
                if self._looks_better(entry):
                    self.best = entry

    def _is_doubtful(self, old: Entry, entry: Entry) -> bool:
        if not (entry.is_sound and old.is_sound) or len(entry.runs) >= _MOST_SCREENING_RUNS:
            return False
        estimate = self.ledger.gain(old, entry)
        if self._each_alone and len(entry.runs) < LEAST_RUNS:
            return True  # The user asked for this figure.
        return estimate.most(_RISK_OF_MISSING) >= _LARGE_GAIN and not estimate.is_gain(self.ledger.risk)
