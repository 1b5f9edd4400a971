"""What is known of a script that ran on the pretend GPU, and whether its memory fits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.process import File
from pyprof.analysis.summary import Measure, Summary
from pyprof.model.script_facts import ScriptFacts

SURELY_FITS = 0.85  # of the nominal memory; the driver, error correction and the allocator's slack take some
# `so far` is for a script that was not seen to its end, and `?` for one whose memory may be yet to come.
Fit = Literal["yes", "so far", "barely", "no", "?"]


class Pretended(NamedTuple):
    facts: ScriptFacts
    seen_peak_bytes: int | None

    @property
    def peak_bytes(self) -> int | None:
        """The peak with any steady growth carried forward."""
        seen, growth = self.seen_peak_bytes, self.facts.coverage.growth
        return max(seen, growth.final_bytes) if seen and growth and growth.final_bytes else seen

    @property
    def total_bytes(self) -> int | None:
        """The peak with what lies outside torch's allocator."""
        return self.peak_bytes and self.peak_bytes + sum(self.facts.beside_tensors.values())

    @property
    def fit(self) -> Fit:
        total, memory, coverage = self.total_bytes, self.facts.memory_bytes, self.facts.coverage
        if total is None or memory is None:
            return "?"
        if total > memory:
            return "no"
        if coverage.awaits_optimizer or (coverage.growth and not coverage.growth.final_bytes):
            return "?"
        if total > SURELY_FITS * memory:
            return "barely"
        return "yes" if coverage.is_whole else "so far"

    @property
    def fits(self) -> bool | None:
        """None where we can't tell: part of the script never ran, or the peak is close to the card's memory."""
        return {"yes": True, "no": False}.get(self.fit)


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
