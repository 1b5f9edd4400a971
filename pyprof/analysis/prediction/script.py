"""A prediction from a script, of which nothing was measured."""

from typing import NamedTuple

from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.request import Scenario
from pyprof.analysis.summary import Summary
from pyprof.model.device import Device
from pyprof.model.script_facts import Coverage, KindOfStep, MadeUp
from pyprof.prof.hardware.accuracy import KnownError

SURELY_FITS = 0.85  # of the nominal memory; the driver, libraries and the allocator's slack take some
_DOUBTS = {
    "branch": "a branch here depends on a made-up value, so a real run may go the other way",
    "count": "a whole number read here is made up, so any shape or loop that depends on it is wrong",
}


class ScriptPrediction(NamedTuple):
    device: Device
    scenario: Scenario
    unchanged: Summary  # without the scenario's changes
    predicted: Summary
    error: KnownError
    scope: str  # what the figures are of
    kinds: list[KindOfStep]  # without the scenario's changes
    coverage: Coverage
    notes: list[str]
    made_up: list[MadeUp]
    unwritten: list[str]

    @property
    def seen_peak_bytes(self) -> int | None:
        memory = self.unchanged[Memory]
        return memory.peaks[0].peak_bytes if memory and not self.scenario.fixes else None

    @property
    def peak_bytes(self) -> int | None:
        """With any steady growth carried forward."""
        seen, growth = self.seen_peak_bytes, self.coverage.growth
        return max(seen, growth.final_bytes) if seen and growth and growth.final_bytes else seen

    @property
    def fits(self) -> bool | None:
        """None where we can't tell: part of the script never ran, or the peak is close to the card's memory."""
        peak, memory = self.peak_bytes, self.device.memory_bytes
        if peak is None or memory is None:
            return None
        if peak > memory:
            return False
        return True if self.coverage.is_whole and peak <= SURELY_FITS * memory else None

    @property
    def warnings(self) -> list[str]:
        """What may have sent the script down another path than a real run takes, or kept it from its end."""
        doubts = [f"{each.line}: {_DOUBTS[each.reading]}" for each in self.made_up if each.reading in _DOUBTS]
        if self.coverage.failure:
            doubts.append(f"only the steps before this are predicted: {self.coverage.failure}")
        return doubts
