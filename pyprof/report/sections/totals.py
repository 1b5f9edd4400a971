"""The columns in which any set of rows is shown."""

from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.summary import Summary
from pyprof.analysis.totals import Totals
from pyprof.analysis.units import amount, duration, number, percent, share_of
from pyprof.report.sections.blocks import Cell, Column, figure
from pyprof.report.sections.section import Record

PRICED_SHARE = 0.95  # with less of their time priced, costs are shown as a lower bound

COLUMNS = (
    Column("time", "Summed over streams and devices"),
    Column("share", "Of all summed time", "share"),
    Column("forward", "All that is not backward"),
    Column("backward", "With recomputation"),
    Column("calls"),
    Column("FLOPs", "Counted from shapes; > where much of the time has no cost"),
    Column("bytes", "Each input read once and each output written once"),
    Column("FLOP/s"),
    Column("bytes/s"),
    Column("bound", "The side of the roofline that limits most of this time", "text"),
    Column("eff", "The roofline's ideal time over the measured time; ! is above the peak"),
    Column("host self", "The calls' time on the host, without the ops inside"),
    Column("host total"),
)
_ROOFLINE_SHARE = 0.1  # with peaks for less of the priced time, `bound` and `eff` would be mostly empty
_SUMMED = ("count", "calls", "time_ns", "flops", "bytes", "priced_ns", "backward_ns", "above_peak_ns")
_RATES = ("tflops", "gbps", "bound", "eff")


class TotalsColumns:
    """The columns that suit one key. They give the roofline or, if the device's peaks are unknown, the rates."""

    def __init__(self, summary: Summary, key: str) -> None:
        self._total, self._key = summary[Groups].total, key
        self._divisor = 1 if key == "step" else summary.divisor
        left_out = {"calls"} if key == "path" else {"forward", "backward"}
        if key != "shape" or not self._total.host_ns:
            left_out |= {"host self", "host total"}
        has_roofline = self._total.rated_ns > _ROOFLINE_SHARE * self._total.priced_ns
        left_out |= {"FLOP/s", "bytes/s"} if has_roofline else {"bound", "eff"}
        self.columns = [column for column in COLUMNS if column.label not in left_out]

    def each(self, value: int | None) -> float | None:
        return value if value is None or self._divisor == 1 else value / self._divisor

    def cells(self, totals: Totals) -> list[Cell]:
        def cost(value: int | None, unit: str) -> Cell:
            partly = bool(value) and totals.priced_ns < PRICED_SHARE * totals.time_ns
            sign = ">" if partly else ""
            return figure(self.each(value), lambda value: sign + amount(value, unit))

        cells = {
            "time": figure(self.each(totals.time_ns), duration),
            "share": figure(share_of(totals.time_ns, self._total.time_ns), percent),
            "forward": figure(self.each(totals.forward_ns), duration),
            "backward": figure(self.each(totals.backward_ns), duration),
            "calls": figure(self.each(totals.calls), number),
            "FLOPs": cost(totals.flops, ""),
            "bytes": cost(totals.bytes, "B"),
            "FLOP/s": figure(totals.tflops and totals.tflops * 1e12, amount),
            "bytes/s": figure(totals.gbps and totals.gbps * 1e9, lambda value: amount(value, "B")),
            "bound": totals.bound or "-",
            "eff": figure(totals.eff, lambda value: ("!" if value > 1 else "") + percent(value)),
            "host self": figure(self.each(totals.host_self_ns), duration),
            "host total": figure(self.each(totals.host_ns), duration),
        }
        return [cells[column.label] for column in self.columns]

    def record(self, totals: Totals) -> Record:
        host = ("host_ns", "host_self_ns") if self._key == "shape" else ()
        return {
            **{name: self.each(getattr(totals, name)) for name in _SUMMED},
            "share": share_of(totals.time_ns, self._total.time_ns),
            **{name: getattr(totals, name) for name in _RATES},
            **{name: self.each(getattr(totals, name)) if self._total.host_ns else None for name in host},
        }
