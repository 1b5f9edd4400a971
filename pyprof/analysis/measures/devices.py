"""Which devices worked, and for how long."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from pyprof.analysis.process import File
from pyprof.analysis.schedule.activity import busy_and_span
from pyprof.analysis.schedule.steps import is_timed
from pyprof.analysis.summary import Measure, Summary
from pyprof.model.tables import Gpu
from pyprof.prof.hardware.devices import find_device


class Usage(NamedTuple):
    counts: dict[str, int]  # how many of each device
    busy_ns: int | None  # None without timestamps
    span_ns: int | None  # from each device's first work to its last, summed


@dataclass
class Devices(Measure[Usage]):
    counts: Counter[str] = field(default_factory=Counter)
    busy_ns: int = 0
    span_ns: int = 0

    @staticmethod
    def reduce(file: File) -> Iterator["Devices"]:
        """Measures a whole file at once, since its processes can share a GPU."""
        rows = pl.concat(
            each.shown.select("start", "duration", "device", "pid", "rank", "gpu") for each in file.processes
        )
        on_cpu = file.work["kind"].eq_missing("cpu").all()
        names = (
            _name(None if on_cpu and number is None and gpu is None else Gpu.decode(gpu), file.device)
            for number, gpu, _ in rows.select("device", "gpu", "rank").unique(maintain_order=True).iter_rows()
        )
        yield Devices(Counter(names), *(busy_and_span(rows) if is_timed(rows) else (0, 0)))

    def finish(self, summary: Summary) -> Usage:
        if summary.run.untimed_files:
            return Usage(dict(self.counts), None, None)
        return Usage(dict(self.counts), self.busy_ns, self.span_ns)


def _name(gpu: Gpu | None, choice: str | None) -> str:
    if gpu and gpu.name:
        return gpu.name
    device = find_device(gpu, choice)
    return device.name if device else "unnamed GPU" if gpu else "CPU"
