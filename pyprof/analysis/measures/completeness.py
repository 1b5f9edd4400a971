"""What each side of a diff lacks, and how it was measured: what a gate must know before it trusts a figure."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from pyprof.analysis.process import File, Process
from pyprof.analysis.request import Selection
from pyprof.analysis.rows import IS_COMMUNICATION, IS_COPY, IS_PRICED, TIME, selected
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Additive

# Records keep a trace's warnings as text, those of earlier releases too, so the text has to tell.
_TELLS_OF_LOSS = re.compile(
    r"\bis cut off\b|recording has not ended|is missing or (damaged|unusable)|left out a damaged part"
    r"|left out (GPU work|an allocation|an event|a line|a record|a part|an entry)\b"
)


@dataclass
class UnpricedWork(Additive):
    count: int
    time_ns: int


@dataclass
class Completeness(Measure["Completeness"]):
    losses: list[str] = field(default_factory=list)  # each names its file
    without_work: list[str] = field(default_factory=list)  # files, each with the cause
    without_allocations: list[str] = field(default_factory=list)  # files
    matched: Counter[Selection] = field(default_factory=Counter)  # the filters' values that chose a row
    launches: int = 0
    lost_launches: int = 0
    partial_steps: int = 0  # that count, because `--step` asked for them
    ranks: Counter[int | None] = field(default_factory=Counter)  # processes, by their rank's number
    world_sizes: Counter[int | None] = field(default_factory=Counter)  # None for a job of unknown size
    marked_ranks: int = 0  # whose steps ran under markers, which slow the host severalfold
    copies_left_out: int = 0
    unpriced: dict[tuple[str, str | None], UnpricedWork] = field(default_factory=dict)  # by name and shape

    @staticmethod
    def reduce(file: File) -> Iterator["Completeness"]:
        if not file.request.noise:
            return
        capture, facts = file.capture, file.capture.facts
        losses = [message for message in capture.warnings if _TELLS_OF_LOSS.search(message)]
        losses += ["the run hung in a oneDNN primitive"] if facts.unfinished else []
        why_empty = f"{capture.file}: {facts.empty or 'holds no work'}"
        yield Completeness(
            losses=[f"{capture.file}: {loss}" for loss in losses],
            without_work=[why_empty] if capture.work.is_empty() else [],
            without_allocations=[capture.file] if capture.allocations.is_empty() else [],
            launches=len(capture.work) + facts.lost_launches,
            lost_launches=facts.lost_launches,
            copies_left_out=facts.copies_left_out,
        )
        if capture.work.is_empty():  # a snapshot's devices are those of its allocations
            devices = capture.allocations["device"].drop_nulls().unique()
            yield Completeness(matched=Counter(Selection(devices=(each,)) for each in devices))
        for process in file.processes:
            if process.is_rank and len(process.rows):
                yield _of_rank(process)
        for process in file.shown:
            yield Completeness(matched=Counter(_matching_values(process)), unpriced=_unpriced(process))

    def finish(self, summary: Summary) -> "Completeness":
        return self


def filter_values(selection: Selection) -> list[Selection]:
    """Each value of each filter, alone."""
    names = ("steps", "phases", "modules", "ops", "devices")
    return [replace(Selection(), **{name: (value,)}) for name in names for value in getattr(selection, name)]


def _matching_values(process: Process) -> Iterator[Selection]:
    for value in filter_values(process.request.selection):
        # A step can be there and not count, as in a range that begins with the warm-up.
        rows = process.rows if value.steps else process.shown
        conditions = [pl.col("device").is_in(value.devices)] if value.devices else selected(rows, value)
        if rows.select(pl.all_horizontal(conditions).any()).item():
            yield value


def _of_rank(rank: Process) -> Completeness:
    facts = rank.capture.facts
    is_in_a_job = rank.number is not None or rank.rows.select(IS_COMMUNICATION.any()).item()
    partial = rank.own(rank.capture.steps).filter("partial")["step"]
    is_marked = bool(rank.recorders & {"marker", "pyprof"}) and not facts.timed_without_markers
    return Completeness(
        partial_steps=int(rank.counted["step"].is_in(partial.implode()).sum()),
        ranks=Counter([rank.number]),
        world_sizes=Counter([facts.world_size or (None if is_in_a_job else 1)]),
        marked_ranks=is_marked,
    )


def _unpriced(process: Process) -> dict[tuple[str, str | None], UnpricedWork]:
    rows = process.shown.lazy().filter(~IS_PRICED, ~IS_COPY, ~IS_COMMUNICATION)
    sums = rows.group_by(pl.coalesce("op", "kernel"), "shape").agg(pl.len(), TIME).collect()
    return {(name, shape): UnpricedWork(count, time) for name, shape, count, time in sums.iter_rows()}
