"""What is known of a script that ran on the pretend GPU, and whether its memory fits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.process import File
from pyprof.analysis.summary import Measure, Summary
from pyprof.model.script_facts import ScriptFacts

SURELY_FITS = 0.85  # of the nominal memory; the driver, libraries and the allocator's slack take some


class Pretended(NamedTuple):
    facts: ScriptFacts
    seen_peak_bytes: int | None

    @property
    def peak_bytes(self) -> int | None:
        """The peak with any steady growth carried forward."""
        seen, growth = self.seen_peak_bytes, self.facts.coverage.growth
        return max(seen, growth.final_bytes) if seen and growth and growth.final_bytes else seen

    @property
    def fits(self) -> bool | None:
        """None where we can't tell: part of the script never ran, or the peak is close to the card's memory."""
        peak, memory = self.peak_bytes, self.facts.memory_bytes
        if peak is None or memory is None:
            return None
        if peak > memory:
            return False
        return True if self.facts.coverage.is_whole and peak <= SURELY_FITS * memory else None


@dataclass
class PretendedScript(Measure[Pretended | None]):
    """None for a recorded trace."""

    facts: ScriptFacts | None = None

    @staticmethod
    def reduce(file: File) -> Iterator["PretendedScript"]:
        yield PretendedScript(file.capture.facts.script)

    def finish(self, summary: Summary) -> Pretended | None:
        if self.facts is None:
            return None
        memory, scenario = summary[Memory], summary.request.scenario
        is_known = memory and not (scenario and scenario.fixes)  # a fix may change the peak
        return Pretended(self.facts, memory.peaks[0].peak_bytes if memory and is_known else None)
