"""One device's memory over a recording: what every answer and finding is drawn from."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import polars as pl

from pyprof.analysis.memory.kinds import with_kinds
from pyprof.analysis.memory.ledger import Ledger
from pyprof.analysis.memory.passes import Passes
from pyprof.analysis.memory.unused import Pools
from pyprof.analysis.totals import Place
from pyprof.model.tables import Capture


class Moment(NamedTuple):
    """A point in the history of allocations, with the place in the code of the event that led to it."""

    time_ns: int | None  # since the device's first event
    step: int | None
    op: str | None
    node: str | None
    phase: str | None
    place: Place


class Usage:
    def __init__(self, capture: Capture, pid: int | None, device: int | None, events: pl.DataFrame) -> None:
        self.capture, self.pid, self.device = capture, pid, device
        self.ledger = Ledger(events)

    @cached_property
    def passes(self) -> Passes:
        own = pl.col("pid").eq_missing(self.pid) | (self.pid is None)
        work = self.capture.work.select("pid", "launch_start", "start", "duration", "phase", "path")
        return Passes(self.ledger, self.capture.steps.filter(own), work.filter(own))

    @cached_property
    def blocks(self) -> pl.DataFrame:
        return with_kinds(self.ledger, self.passes)

    @cached_property
    def pools(self) -> Pools | None:
        """None if the recording does not say how much was reserved."""
        return None if self.ledger.reserved is None else Pools(self.ledger, self.ledger.reserved)

    @property
    def is_partial(self) -> bool:
        """Whether the peak is only a lower bound."""
        return self.lacks_its_past or bool(self.capture.warnings.losses())

    @property
    def lacks_its_past(self) -> bool:
        """Whether the history is missing, or says nothing of what was allocated before the recording."""
        ledger = self.ledger
        if self.capture.format == "snapshot":
            return not ledger.events["action"].is_in(["alloc", "free"]).any()
        return not (ledger.is_tagged or ledger.has_totals)

    def time_ns(self, moment: int) -> int | None:
        times = self.ledger.events["start"]
        return None if self.capture.facts.allocations_untimed else times[max(moment - 1, 0)] - times[0]

    def moment(self, moment: int) -> Moment:
        event = self.ledger.events.row(moment - 1, named=True) if moment else {}
        op, node, phase = (event.get(name) for name in ("op", "node", "phase"))
        return Moment(self.time_ns(moment), self.passes.step_at(moment), op, node, phase, place_of(event))


def place_of(row: dict[str, object]) -> Place:
    path, line = (str(row[name]) if row.get(name) else None for name in ("path", "line"))
    return Place(path, line, bool(row.get("line_is_def")))


def usages(capture: Capture) -> Iterator[Usage]:
    events = capture.allocations
    for pid, device in events.select("pid", "device").unique().sort("pid", "device").iter_rows():
        own = events.filter(pl.col("pid").eq_missing(pid), pl.col("device").eq_missing(device))
        yield Usage(capture, pid, device, own)
