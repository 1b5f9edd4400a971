"""One rank over time: a lane of bars for each stream, for the host, for idle time and for the critical path."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.critical.measure import path_spans
from pyprof.analysis.explore.arrivals import ARRIVALS
from pyprof.analysis.process import Process
from pyprof.analysis.rows import END, SPELL_NAME
from pyprof.analysis.schedule.idle import idle_spans
from pyprof.analysis.schedule.spans import Spans
from pyprof.analysis.totals import NOWHERE, Place

# With this many lanes, the timeline still fits a screen.
MOST_STREAMS = 16
MOST_THREADS = 4
MOST_LABELS = 20_000  # keeps the page small where Python functions were recorded
_ABOUT = ("name", "style", "path", "line", "line_is_def")
OTHER_NAMES = "(other names)"
_PARTS = {"bar": pl.Int32, "of": pl.Int32, "busy": pl.Int64}


class Lane(NamedTuple):
    name: str
    kind: str  # work, launch, host, idle or path


class Label(NamedTuple):
    """Describes a bar that is not a kernel or an op, such as a gap or the host's own work."""

    name: str
    style: str  # a field of `Idle`, or a category
    place: Place


class StepSpan(NamedTuple):
    number: int
    start: int
    end: int
    left_out: str | None
    kind: str | None


class Levels(NamedTuple):
    """The memory that is allocated on one device."""

    device: int | None
    times: list[int]
    bytes: list[int]
    first_event: int


@dataclass(frozen=True)
class Lanes:
    """Times are those of the trace."""

    lanes: list[Lane]
    # A row for each bar, sorted by `lane` and `start`, with its `end`. If `of` is 0 or more, it is an index into the
    # rank's sites; otherwise the bar is `labels[-1 - of]`. A merged bar stands for `count` bars, and is `busy` for
    # only part of its length. `queued` is the time from a kernel's launch to its start.
    bars: pl.DataFrame
    labels: list[Label]
    steps: list[StepSpan]
    memory: Levels | None
    start: int
    end: int
    detailed: list[tuple[int, int]]  # where no bars were merged, the most telling stretch first
    # What the merged bars consist of: for each `bar`, an index into `bars`, how long it is `busy` with each `of`.
    parts: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_PARTS))
    arrivals: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=ARRIVALS))


def lanes_of(rank: Process, sites: pl.Series, kinds: dict[int, str]) -> Lanes:
    """`sites` gives the index of each shown row's site."""
    columns = ("start", "device", "stream", "tid", "launch_start", "launch_end", "replayed")
    work = rank.shown.select(*columns, end=END, of=sites.cast(pl.Int64), busy="duration")
    work = work.with_columns(queued=pl.col("start") - pl.col("launch_start"))
    listed = rank.steps.drop_nulls("start").select("step", "start", "end", "left_out", "kind")
    steps = [StepSpan._make((*row[:-1], row[-1] or kinds.get(row[0]))) for row in listed.iter_rows()]
    start, end = rank.bounds.row(0)
    window = Spans.covering([start], [end])
    if rank.request.selection.steps and steps:  # the other steps' work is not shown, and is no idle time
        window = Spans.covering(listed["start"].to_numpy(), listed["end"].to_numpy())

    labels = _Labels()
    found = [*_host(rank, work, labels), *_streams(work)]
    if rank.request.selection.keeps_timeline:
        found += [*_idle(rank, window, labels), *_path(rank, labels)]
    found = [(lane, _within(bars, start, end)) for lane, bars in found]
    found = [(lane, bars) for lane, bars in found if bars.height]
    bars = pl.concat(bars.with_columns(lane=pl.lit(place, pl.Int16)) for place, (_, bars) in enumerate(found))
    lanes = [lane for lane, _ in found]
    return Lanes(
        lanes, bars, list(labels.numbers), steps, _levels(rank), start, end, _telling(steps, start, end)
    )


def _within(bars: pl.DataFrame, start: int, end: int) -> pl.DataFrame:
    inside = bars.filter(pl.col("end") >= start, pl.col("start") <= end)
    inside = inside.with_columns(pl.col("start", "end").clip(start, end)).sort("start", maintain_order=True)
    return inside.select(
        "start",
        "end",
        pl.col("of").cast(pl.Int32),
        count=pl.lit(1, pl.Int32),
        busy=pl.col("end") - pl.col("start"),
        queued=pl.col("queued") if "queued" in bars.columns else pl.lit(None, pl.Int64),
    )


class _Labels:
    def __init__(self) -> None:
        self.numbers: dict[Label, int] = {}

    def of(self, name: str, style: str, place: Place = NOWHERE) -> int:
        return -1 - self.numbers.setdefault(Label(name, style, place), len(self.numbers))

    def bars(self, spans: pl.DataFrame) -> pl.DataFrame:
        """`spans` has `start`, `end` and some of `_ABOUT`. Past the limit, the briefest names are lost."""
        spans = spans.with_columns(
            pl.lit(None, pl.String).alias(each) for each in _ABOUT if each not in spans
        )
        time = (pl.col("end") - pl.col("start")).sum()
        distinct = spans.group_by(_ABOUT, maintain_order=True).agg(time=time)
        distinct = distinct.sort("time", descending=True, maintain_order=True).drop("time")
        numbers = [
            self.of(name or "(unnamed)", style or "other", Place(path, line, bool(is_def)))
            if place < MOST_LABELS
            else self.of(OTHER_NAMES, style or "other")
            for place, (name, style, path, line, is_def) in enumerate(distinct.iter_rows())
        ]
        distinct = distinct.with_columns(of=pl.Series(numbers, dtype=pl.Int64))
        return spans.join(distinct, _ABOUT, "left", nulls_equal=True, maintain_order="left")


def _busiest(bars: pl.DataFrame, keys: list[str], most: int) -> tuple[list[pl.DataFrame], list[pl.DataFrame]]:
    """The lanes that are kept, in the order of their keys, and the rest."""
    parts = bars.sort(keys, maintain_order=True).partition_by(keys)
    kept = sorted(range(len(parts)), key=lambda place: -int(parts[place]["busy"].sum()))[:most]
    return [parts[place] for place in sorted(kept)], [
        part for place, part in enumerate(parts) if place not in kept
    ]


def _streams(work: pl.DataFrame) -> Iterator[tuple[Lane, pl.DataFrame]]:
    on_cpu = pl.col("device").is_null() & pl.col("stream").is_null()
    work = work.with_columns(thread=pl.when(on_cpu).then("tid"))
    kept, rest = _busiest(work, ["device", "stream", "thread"], MOST_STREAMS)
    several = work["device"].n_unique() > 1
    for part in kept:
        device, stream, thread = part.select("device", "stream", "thread").row(0)
        name = (
            f"stream {stream}" if stream is not None else f"thread {thread}" if thread is not None else "work"
        )
        yield Lane(f"GPU {device} {name}" if several and device is not None else name, "work"), part
    if rest:
        yield Lane(f"{len(rest):,} more, overlaid", "work"), pl.concat(rest)


def _host(rank: Process, work: pl.DataFrame, labels: _Labels) -> Iterator[tuple[Lane, pl.DataFrame]]:
    calls = rank.host_calls.filter(pl.col("end") >= pl.col("start"))
    name = pl.concat_str(pl.col("name", "op").cast(pl.String), separator=" in ", ignore_nulls=True)
    waits = calls.select("start", "end", *_ABOUT[2:], name=name, style=pl.format("{}_ns", "activity"))
    yield Lane("host waits", "host"), labels.bars(waits)
    spells = rank.spells.select("start", "end", *_ABOUT[2:], name=SPELL_NAME, style=pl.lit("host_ns"))
    yield Lane("host work", "host"), labels.bars(spells)
    if rank.on_cpu:
        return
    launches = work.drop_nulls(["launch_start", "launch_end", "device"]).unique(
        ["tid", "launch_start"], keep="first", maintain_order=True
    )
    graph = labels.of("a graph's launch", "launch_ns")
    launches = launches.with_columns(
        start="launch_start", end="launch_end", of=pl.when("replayed").then(graph).otherwise("of")
    )
    kept, rest = _busiest(launches, ["tid"], MOST_THREADS)
    for part in kept:
        yield Lane("host launches" if len(kept) == 1 else f"host thread {part['tid'][0]}", "launch"), part
    if rest:
        yield Lane(f"{len(rest):,} more threads", "launch"), pl.concat(rest)


def _idle(rank: Process, window: Spans, labels: _Labels) -> Iterator[tuple[Lane, pl.DataFrame]]:
    for activity in rank.activities:
        gaps = [
            pl.DataFrame({"start": spans.start, "end": spans.end}).with_columns(of=labels.of("", cause))
            for cause, spans in idle_spans(activity, window, rank.host_calls, rank.spells).items()
        ]
        name = f"GPU {activity.device} idle" if rank.devices > 1 else "idle"
        yield (
            Lane("between ops" if rank.on_cpu else name, "idle"),
            pl.concat(gaps).filter(pl.col("end") > pl.col("start")),
        )


def _path(rank: Process, labels: _Labels) -> Iterator[tuple[Lane, pl.DataFrame]]:
    yield Lane("critical path", "path"), labels.bars(path_spans(rank).rename({"category": "style"}))


def _levels(rank: Process) -> Levels | None:
    """The memory in use over time, on the rank's fullest GPU or else on the host."""
    if rank.capture.allocations.is_empty() or rank.capture.facts.allocations_untimed:
        return None
    from pyprof.analysis.memory.history import SAMPLES, highest_moments
    from pyprof.analysis.memory.usage import usages

    devices = rank.request.selection.devices
    own = [
        usage
        for usage in usages(rank.capture)
        if (usage.pid == rank.key[1] or None in (usage.pid, rank.key[1]))
        and (not devices or usage.device in devices)
    ]
    if not own:
        return None
    usage = max(own, key=lambda each: (each.device is not None, each.ledger.peak))
    # The moments are those of the memory's history, so that each level in the lane leads to what was alive.
    moments, times = highest_moments(usage, SAMPLES)[0], usage.ledger.events["start"].to_numpy()
    at = times[np.maximum(moments - 1, 0)].tolist()
    return Levels(usage.device, at, usage.ledger.levels[moments].tolist(), int(times[0]))


def _telling(steps: list[StepSpan], start: int, end: int) -> list[tuple[int, int]]:
    """Divides the whole time into stretches, in the order in which they deserve full detail.

    The slowest counted step comes first, then the median one, then the rest from the first counted step on,
    and last the time before that step.
    """
    counted = sorted((step for step in steps if not step.left_out), key=lambda step: step.end - step.start)
    chosen = [*counted[-1:], *counted[:-1][(len(counted) - 1) // 2 :][:1]]
    first = min((step.start for step in counted), default=start)
    stretches = [(step.start, step.end) for step in chosen]
    taken = Spans.covering([start for start, _ in stretches], [end for _, end in stretches])
    for part in (Spans.covering([first], [end + 1]), Spans.covering([start], [first])):
        left = part - taken
        stretches += zip(left.start.tolist(), left.end.tolist(), strict=True)
    return stretches
