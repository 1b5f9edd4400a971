"""Each device's peak of memory and, if asked for, the explanation of the highest."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from pyprof.analysis.process import File
from pyprof.analysis.summary import Measure, Summary

if TYPE_CHECKING:
    from pyprof.analysis.memory.explanation import Explanation
    from pyprof.analysis.memory.failures import Failure
    from pyprof.analysis.memory.usage import Usage


class Peak(NamedTuple):
    name: str  # of the rank
    file: str
    device: int | None  # None for the host
    peak_bytes: int
    peak_reserved_bytes: int | None
    at_least: bool  # the recording shows only a part

    @property
    def height(self) -> tuple[bool, int]:
        """The key that orders peaks. A GPU's memory is scarcer, so any GPU's peak ranks above the host's."""
        return self.device is not None, self.peak_bytes


@dataclass
class Memory(Measure["Memory | None"]):
    """The peaks of memory, with the highest first once it is finished. It is None without allocations."""

    peaks: list[Peak] = field(default_factory=list)
    failures: list[tuple[Peak, "Failure"]] = field(default_factory=list)
    explained: "tuple[Peak, Explanation] | None" = None

    @staticmethod
    def reduce(file: File) -> Iterator["Memory"]:
        if file.capture.allocations.is_empty():
            return
        from pyprof.analysis.memory.explanation import explain
        from pyprof.analysis.memory.failures import last_failure
        from pyprof.analysis.memory.usage import usages

        request, highest = file.request.memory, None
        chosen = (None,) if request and request.host else file.request.selection.devices
        for usage in usages(file.capture):
            if chosen and usage.device not in chosen:
                continue
            peak, failure = _peak(file, usage), last_failure(usage)
            yield Memory([peak], [(peak, failure)] if failure else [])
            if highest is None or peak.height > highest[0].height:
                highest = peak, usage
        if request and highest:
            yield Memory(explained=(highest[0], explain(highest[1], request, file.catalogue)))

    def merge(self, later: Any) -> None:
        self.peaks += later.peaks
        self.failures += later.failures
        both = filter(None, (self.explained, later.explained))
        self.explained = max(both, key=lambda explained: explained[0].height, default=None)

    def finish(self, summary: Summary) -> "Memory | None":
        self.peaks.sort(key=lambda peak: peak.height, reverse=True)
        return self if self.peaks else None


def _peak(file: File, usage: "Usage") -> Peak:
    names = {process.key[1]: process.name for process in file.processes}
    name = names.get(usage.pid) or names.get(None) or f"pid {usage.pid}"
    reserved = usage.ledger.reserved
    most_reserved = None if reserved is None else int(reserved.max())
    return Peak(name, file.capture.file, usage.device, usage.ledger.peak, most_reserved, usage.is_partial)
