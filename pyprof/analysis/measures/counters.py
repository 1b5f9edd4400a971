"""What the GPU's own counters measured in each step, beside what we model for the same time.

Samples lag the kernels and are longer than many of them, so they are never shared out among kernels or ops.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.process import File, Process
from pyprof.analysis.rows import IS_COMMUNICATION, IS_COPY, IS_PRICED
from pyprof.analysis.schedule.activity import Activity
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Additive, add_into
from pyprof.model.tables import Gpu
from pyprof.prof.hardware.clocks import clock_of_peak
from pyprof.prof.hardware.devices import described_device

FEWEST_SAMPLES = 20  # a sample too many or too few at an edge then changes a mean by a twentieth at most
_LEAST_SAMPLED = 0.9  # of a step; nsys stops sampling when its buffer overflows
_LEAST_PRICED = 0.9  # of the work; with less, our figures would look low only for what they lack


@dataclass
class _Ratio(Additive):
    part: float = 0
    whole: float = 0

    @property
    def value(self) -> float | None:
        return self.part / self.whole if self.whole else None


@dataclass(frozen=True)
class Reading:
    """Means over a stretch of time. All but the clocks are shares of what the GPU can do."""

    samples: int
    sm_active: float | None
    kernels_running: float | None  # the share of the time, from the trace
    tensor_active: float | None
    modelled_tensor: float | None  # the FLOPs on tensor cores, over their peak
    dram_active: float | None
    modelled_dram: float | None
    dram_gbps: float | None
    modelled_gbps: float | None
    clock_hz: float | None  # while the SMs worked
    peak_clock_hz: float | None  # what the peak rates assume


@dataclass
class _Sums:
    samples: int = 0
    ratios: dict[str, _Ratio] = field(default_factory=dict)  # by the fields of a Reading, and `priced`

    def __add__(self, other: "_Sums") -> "_Sums":
        ratios = dict(self.ratios)
        add_into(ratios, other.ratios)
        return _Sums(self.samples + other.samples, ratios)

    def reading(self) -> Reading:
        values = {name: ratio.value for name, ratio in self.ratios.items()}
        if (values.pop("priced") or 0) < _LEAST_PRICED:
            values |= {name: None for name in values if name.startswith("modelled")}
        return Reading(self.samples, **values)


class Sampled(NamedTuple):
    mean: Reading | None  # of the scope; None if it has too few samples
    steps: dict[int, Reading]  # the counted steps that have enough samples, by number


@dataclass
class Counters(Measure[Sampled | None]):
    """The result is None without counters, and under a filter that chooses kernels rather than times."""

    by_step: dict[int | None, _Sums] = field(default_factory=dict)  # None stands for a whole capture
    short_steps: set[int | None] = field(
        default_factory=set
    )  # too short on some GPU for figures of their own
    is_sampled: bool = False

    @staticmethod
    def reduce(file: File) -> Iterator["Counters"]:
        request = file.request
        if file.capture.counters.is_empty() or request.scenario or not request.selection.keeps_timeline:
            return
        for rank in file.ranks:
            for activity in rank.activities:
                samples = file.capture.counters.filter(pl.col("device").eq_missing(activity.device))
                if len(samples) > 1:
                    sums = dict(_sums(rank, activity, samples.sort("time")))
                    short = {step for step, each in sums.items() if each.samples < FEWEST_SAMPLES}
                    yield Counters(sums, short, is_sampled=True)

    def merge(self, later: "Counters") -> None:
        add_into(self.by_step, later.by_step)
        self.short_steps |= later.short_steps
        self.is_sampled |= later.is_sampled

    def finish(self, summary: Summary) -> Sampled | None:
        if not self.is_sampled:
            return None
        total = sum(self.by_step.values(), _Sums())
        numbers = sorted(step for step in self.by_step.keys() - self.short_steps if step is not None)
        steps = {number: self.by_step[number].reading() for number in numbers}
        return Sampled(total.reading() if total.samples >= FEWEST_SAMPLES else None, steps)


def _sums(rank: Process, activity: Activity, samples: pl.DataFrame) -> Iterator[tuple[int | None, _Sums]]:
    """One GPU's sums for each step that was sampled throughout or, without steps, for all its work."""
    rows = rank.rows.filter(rank.in_scope, pl.col("device") == activity.device)
    if rank.by_step and not rank.counted["start"].has_nulls():
        windows = rank.counted.select("step", "start", "end").rows()
    else:
        windows = [(None, int(activity.extent.start[0]), int(activity.extent.end[0]))]
        rows = rows.with_columns(step=pl.lit(None, pl.Int64))
    gpu = Gpu.decode(next(iter(rows["gpu"]), None))
    device = described_device(gpu, rank.device)
    bandwidth = (device and device.bytes_per_second) or 0
    peak_clock = device and clock_of_peak(device, gpu.name, bool(samples["tensor_percent"].max()))
    times, modelled = samples["time"].to_numpy(), _modelled(rows)
    period = float(np.median(np.diff(times)))
    _, starts, ends = map(np.array, zip(*windows, strict=True))
    firsts, lasts = np.searchsorted(times, starts), np.searchsorted(times, ends)
    running, measured = activity.kernels.within(starts, ends), _Measured(samples)
    for (step, start, end), first, last, running_ns in zip(windows, firsts, lasts, running, strict=True):
        if step not in modelled or (last - first + 1) * period < _LEAST_SAMPLED * (end - start):
            continue
        work, time = modelled[step], end - start
        ratios = {name: measured.between(name, first, last) for name in measured.names}
        dram = ratios["dram_active"]
        ratios |= {
            "dram_gbps": _Ratio(dram.part * bandwidth / 1e9, dram.whole) if bandwidth else _Ratio(),
            "peak_clock_hz": _Ratio(peak_clock * time, time) if peak_clock else _Ratio(),
            "kernels_running": _Ratio(int(running_ns), time),
            "priced": _Ratio(work.priced_ns, work.compute_ns),
            "modelled_tensor": _Ratio(work.tensor_ns, time) if device and device.matrix else _Ratio(),
            "modelled_dram": _Ratio(work.bytes / bandwidth * 1e9, time) if bandwidth else _Ratio(),
            "modelled_gbps": _Ratio(work.bytes, time),
        }
        yield step, _Sums(int(last - first), ratios)


class _Measured:
    """Running sums of one GPU's samples, so that a mean over any stretch of them is quick."""

    def __init__(self, samples: pl.DataFrame) -> None:
        # An idle GPU lowers its clock, which slows no kernel. So a sample's clock counts as far as SMs worked.
        means = {
            "sm_active": (pl.col("sm_percent") / 100, pl.lit(1)),
            "tensor_active": (pl.col("tensor_percent") / 100, pl.lit(1)),
            "dram_active": ((pl.col("read_percent") + pl.col("write_percent")) / 100, pl.lit(1)),
            "clock_hz": (pl.col("clock_hz").cast(pl.Float64), pl.col("sm_percent").fill_null(1)),
        }
        self.names = list(means)
        self._running = {}
        for name, (value, weight) in means.items():
            terms = samples.select(part=value * weight, whole=pl.when(value.is_not_null()).then(weight))
            self._running[name] = np.vstack([[0, 0], terms.fill_null(0).to_numpy().cumsum(axis=0)])

    def between(self, name: str, first: int, last: int) -> _Ratio:
        return _Ratio(*(self._running[name][last] - self._running[name][first]).tolist())


class _Modelled(NamedTuple):
    compute_ns: int  # without copies and communication
    priced_ns: int  # of that
    tensor_ns: float  # what the tensor cores need at their peak
    bytes: float


def _modelled(rows: pl.DataFrame) -> dict[int | None, _Modelled]:
    computes, duration = ~IS_COPY & ~IS_COMMUNICATION, pl.col("duration")
    sums = rows.group_by("step").agg(
        compute_ns=duration.filter(computes).sum(),
        priced_ns=duration.filter(computes, IS_PRICED).sum(),
        tensor_ns=(pl.col("flops") / pl.col("peak_flops") * 1e9).filter(pl.col("tc") == "1").sum(),
        bytes=pl.col("bytes").cast(pl.Float64).sum(),
    )
    return {step: _Modelled(*figures) for step, *figures in sums.iter_rows()}
