"""What a recording lacks, and how it was measured: what a gate must know before it trusts a figure."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import polars as pl

from pyprof.analysis.process import File, Process
from pyprof.analysis.request import Selection
from pyprof.analysis.rows import IS_BACKWARD, IS_COMMUNICATION, IS_COPY, IS_PRICED, TIME, selected
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Additive


@dataclass
class UnpricedWork(Additive):
    count: int
    time_ns: int


@dataclass
class Completeness(Measure["Completeness"]):
    losses: list[str] = field(default_factory=list)  # each names its file
    unsure_of_steps: int = 0  # ranks whose steps may be a model's layers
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
        capture, facts = file.capture, file.capture.facts
        yield Completeness(losses=[f"{capture.file}: {loss}" for loss in capture.warnings.losses()])
        for rank in file.ranks:
            yield Completeness(unsure_of_steps=_steps_may_be_layers(rank))
        if not file.request.noise:  # the rest is for a diff
            return
        endings = {
            "the run hung in a oneDNN primitive": facts.unfinished,
            "the program crashed": facts.crashed,
        }
        why_empty = f"{capture.file}: {facts.empty or 'holds no work'}"
        yield Completeness(
            losses=[f"{capture.file}: {ending}" for ending, happened in endings.items() if happened],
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
    """Splits a selection into one selection for each value of each filter."""
    names = ("steps", "phases", "modules", "ops", "devices")
    return [replace(Selection(), **{name: (value,)}) for name in names for value in getattr(selection, name)]


def _matching_values(process: Process) -> Iterator[Selection]:
    for value in filter_values(process.request.selection):
        # A step can be there and not count, as in a range that begins with the warm-up.
        rows = process.rows if value.steps else process.shown
        conditions = [pl.col("device").is_in(value.devices)] if value.devices else selected(rows, value)
        if rows.select(pl.all_horizontal(conditions).any()).item():
            yield value


def _steps_may_be_layers(rank: Process) -> bool:
    """Repeating kernels are surely steps only if they have a backward pass, or each turn crosses the bus."""
    if not len(rank.counted) or rank.counted["source"][0] != "kernels":
        return False
    crossings = pl.col("copy_direction").is_in(["HtoD", "DtoH"]) & pl.col("step").is_not_null()
    trains, copies = rank.rows.select(trains=IS_BACKWARD.any(), copies=crossings.sum()).row(0)
    return not trains and copies < len(rank.counted)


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
