"""Compares two runs' peaks of memory."""

from collections import Counter
from typing import NamedTuple

from pyprof.analysis.comparison import doubts
from pyprof.analysis.measures.peaks import Memory, Peak
from pyprof.analysis.request import MemoryRequest
from pyprof.analysis.summary import Summary

BY_KIND = MemoryRequest(("kind",))


class MemoryDiff(NamedTuple):
    old: Peak
    new: Peak
    kinds: dict[str, int]  # the change of each, largest first; empty if they were not told in the same way
    doubts: list[str]  # why the peaks can't be compared
    may_be_higher: list[str]  # why the new peak is only a lower bound

    @property
    def delta_bytes(self) -> int:
        return self.new.peak_bytes - self.old.peak_bytes

    @property
    def change(self) -> float | None:
        return self.delta_bytes / self.old.peak_bytes if self.old.peak_bytes else None

    def exceeds(self, percent: float) -> bool:
        return 100 * self.delta_bytes > percent * self.old.peak_bytes


def compare_memory(old: Summary, new: Summary) -> MemoryDiff | None:
    """Compares the peaks. It gives None unless both runs have allocations on a GPU, or both on the host."""
    before, after = old[Memory], new[Memory]
    if not (before and after) or (before.peaks[0].device is None) != (after.peaks[0].device is None):
        return None
    kinds = Counter[str]()
    if before.explained and after.explained:
        was, now = before.explained[1], after.explained[1]
        if was.kinds_are_exact == now.kinds_are_exact:
            kinds.update({group.name: group.bytes for group in now.groups["kind"]})
            kinds.subtract({group.name: group.bytes for group in was.groups["kind"]})
    changed = sorted(
        ((kind, count) for kind, count in kinds.items() if count), key=lambda each: -abs(each[1])
    )
    unsound = [*doubts.about_recordings(old, new), *doubts.about_memory(old, new), *doubts.about_peak(old)]
    return MemoryDiff(before.peaks[0], after.peaks[0], dict(changed), unsound, list(doubts.about_peak(new)))
