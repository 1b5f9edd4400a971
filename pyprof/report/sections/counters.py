"""The GPU's own counters for each step, beside our modelled figures."""

from collections.abc import Iterator
from dataclasses import asdict

from pyprof.analysis.measures.counters import FEWEST_SAMPLES, Counters, Reading
from pyprof.analysis.units import amount, percent
from pyprof.report.sections.blocks import Cell, Column, Fact, Figure, Row, Table, figure
from pyprof.report.sections.section import Record, Section

SLOW_CLOCK = 0.97  # of the peak's; published peaks are rounded, so a smaller gap says nothing
MOST_ON_A_SCREEN, MOST_ON_A_PAGE = 3, 2_000
_COLUMNS = [
    Column("SM active", "Measured: the share of the multiprocessors' cycles with work resident"),
    Column("kernels", "From the trace: the share of the time in which a kernel ran, however few SMs it used"),
    Column("tensor", "Measured: the share of the cycles in which the tensor cores worked"),
    Column("modelled", "The FLOPs that we count on tensor cores, as a share of their peak"),
    Column("DRAM", "Measured: reads and writes of the GPU's memory"),
    Column(
        "modelled", "The bytes that we count. Caches lower the real traffic, and reading twice raises it."
    ),
    Column("clock", "Measured while the multiprocessors worked"),
]


class CounterSection(Section):
    id, title = "counters", "Counters"
    why_empty = (
        "No GPU counters apply. Nsight Systems samples them with `nsys profile --gpu-metrics-devices=all`, "
        "and they describe whole steps, not chosen kernels."
    )

    def facts(self) -> Iterator[Fact]:
        if not (sampled := self.summary[Counters]):
            return
        if not (mean := sampled.mean):
            yield Fact("Counters", f"We can't tell, because under {FEWEST_SAMPLES} samples cover the work.")
        elif mean.clock_hz and mean.peak_clock_hz and mean.clock_hz < SLOW_CLOCK * mean.peak_clock_hz:
            yield Fact(
                "Clock",
                f"{amount(mean.clock_hz, 'Hz')}, where the peak assumes {amount(mean.peak_clock_hz, 'Hz')}, "
                f"so arithmetic can reach only {percent(mean.clock_hz / mean.peak_clock_hz)} of it",
            )

    def blocks(self) -> Iterator[Table]:
        sampled = self.summary[Counters]
        if not (sampled and sampled.mean):
            return
        steps, most = list(sampled.steps.items()), self.most_rows(MOST_ON_A_SCREEN, MOST_ON_A_PAGE)
        rows = [
            Row([Figure(number, f"step {number}"), *_cells(reading)], {"step": number})
            for number, reading in steps[:most]
        ]
        notes = [f"({len(steps) - most:,} more steps)"] if len(steps) > most else []
        if sampled.mean.modelled_gbps is None:
            notes.append("Too little of the work is priced for modelled figures.")
        mean = Row(["mean", *_cells(sampled.mean)])
        columns = [Column("GPU counters", kind="name"), *_COLUMNS]
        yield Table(columns, rows or [mean], [mean] if rows else [], " ".join(notes))

    def record(self) -> Record:
        if not (sampled := self.summary[Counters]):
            return {"counters": None}
        steps = [{"step": number, **asdict(reading)} for number, reading in sampled.steps.items()]
        return {"counters": {"mean": sampled.mean and asdict(sampled.mean), "steps": steps}}


def _cells(reading: Reading) -> list[Cell]:
    shares = (reading.sm_active, reading.kernels_running, reading.tensor_active, reading.modelled_tensor)
    measured = figure(reading.dram_gbps, _bandwidth)
    if reading.dram_gbps is None:  # the counter is a share of a peak that we don't know
        measured = figure(reading.dram_active, percent)
    return [
        *(figure(share, percent) for share in shares),
        measured,
        figure(reading.modelled_gbps, _bandwidth),
        figure(reading.clock_hz, lambda hz: amount(hz, "Hz")),
    ]


def _bandwidth(gbps: float) -> str:
    return amount(gbps * 1e9, "B/s")
