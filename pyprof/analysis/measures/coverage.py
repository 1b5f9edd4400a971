"""How much of the time is explained, why not the rest, and what to record next time."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.process import File
from pyprof.analysis.rows import IS_COPY, IS_NAMED_BY_KERNEL, TIME
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.units import share_of
from pyprof.prof.ops.call import ASSUMPTION_PREFIX
from pyprof.prof.ops.internals import is_torchs_own

BASES = ("exact", "inferred", "matched", "none")
UNPRICED_OPS_KEPT = 20  # for each rank; more than a summary names, and few enough to send between workers

_MARKERS = "record with `pyprof run` or pyprof.nvtx.init()"
_REASONS = {
    "no-launch": ("its launch was not recorded", "synchronise before starting the profiler"),
    "no-op": ("no op was recorded around its launch, so only its kernel's name tells what it is", _MARKERS),
    "no-arguments": ("its op has no shapes", f"pass record_shapes=True, or {_MARKERS}"),
    "no-formula": ("its op has no formula", "write one with @pyprof.formula and pass --formulas"),
    "few-arguments": (
        "the profiler left out one of its op's arguments",
        "the markers of pyprof.init() record them all",
    ),
    "bad-arguments": ("its op's recorded arguments are not enough", "`pyprof prof --explain ROW` says why"),
    "data-dependent": (
        "its cost depends on data, such as a sparse tensor's size or an attention window",
        "give a model's windows with --config, and anything else in a @pyprof.formula",
    ),
    "no-config": (
        "the trace doesn't show the sizes of the model's experts",
        "pass the model's config.json to --config",
    ),
    "not-run": ("its op raised an exception or could not have run", "it did no work to count"),
    "no-size": ("its copy's size was not recorded", "a newer profiler records it"),
    "graph": (
        "it ran in a CUDA graph",
        "record its capture too, and pass --capture (docs/serving.md); nsys needs --cuda-graph-trace=node",
    ),
}
# In place of the advice to record with markers, where that was done.
_UNDER_MARKERS = {
    "no-op": "it bypasses torch's dispatcher, so mark the function that launches it with pyprof.wrap",
    "no-arguments": "mark the function that calls it with pyprof.wrap",
}
# In place of the advice to write a formula, where the ops are torch's own.
_FOR_TORCHS_OPS = {
    "no-formula": "it is one of torch's internals, so the gap is pyprof's",
    "data-dependent": "no profiler records that, except that --config gives a model's windows",
}


@dataclass(frozen=True)
class Unpriced:
    """A reason why some rows have no cost."""

    reason: str
    time_ns: int
    explanation: str
    advice: str  # what to record next time


class Explained(NamedTuple):
    shares: dict[str, float]  # of time, for each basis
    reasons: list[Unpriced]  # costliest first
    unpriced_ops: list[tuple[str, int]]  # the costliest, with their time
    advice: list[str]  # what else to record next time, such as module paths or peaks


@dataclass
class Coverage(Measure[Explained]):
    """How much of the time is priced, on what basis, and why the rest is not."""

    basis: Counter[str] = field(default_factory=Counter)
    reason: Counter[str] = field(default_factory=Counter)
    unpriced_op: Counter[str] = field(default_factory=Counter)
    others_ops: Counter[tuple[str, str]] = field(default_factory=Counter)  # by reason; without torch's own
    assumptions: Counter[str] = field(default_factory=Counter)  # how many calls rest on each
    with_path_ns: int = 0
    with_line_ns: int = 0
    with_def_line_ns: int = 0
    with_op_ns: int = 0
    marked_processes: int = 0
    with_device_files: int = 0  # read with --device

    @staticmethod
    def reduce(file: File) -> Iterator["Coverage"]:
        assumed = {text: n for text, n in file.capture.warnings.items() if text.startswith(ASSUMPTION_PREFIX)}
        yield Coverage(assumptions=Counter(assumed), with_device_files=file.device is not None)
        for process in file.shown:
            marked = "marker" in process.recorders or bool(file.capture.facts.unrecorded_step_ns)
            yield replace(_of_rows(process.shown), marked_processes=marked)

    def finish(self, summary: Summary) -> Explained:
        return Explained(
            shares={basis: share_of(self.basis[basis], self.basis.total()) for basis in BASES},
            reasons=[self._unpriced(reason, time, summary) for reason, time in _costliest(self.reason)],
            unpriced_ops=_costliest(self.unpriced_op)[:UNPRICED_OPS_KEPT],
            advice=list(self._advice(summary)),
        )

    def _unpriced(self, reason: str, time: int, summary: Summary) -> Unpriced:
        explanation, advice = _REASONS.get(reason, (reason, _MARKERS))
        if reason in _FOR_TORCHS_OPS:
            others = Counter({op: ns for (why, op), ns in self.others_ops.items() if why == reason})
            if not others.total():
                advice = _FOR_TORCHS_OPS[reason]
            elif others.total() < time:
                advice = f"for {_costliest(others)[0][0]}, {_REASONS[reason][1]}"
        if reason == "no-launch" and summary.formats == ["rocprof"]:
            advice = "record with `rocprofv3 --runtime-trace` under emit_nvtx(record_shapes=True)"
        return Unpriced(
            reason, time, explanation, _UNDER_MARKERS.get(reason, advice) if self.marked_processes else advice
        )

    def _advice(self, summary: Summary) -> Iterator[str]:
        minor, _ = summary.run.minor_warnings()
        for assumption in sorted(self.assumptions.keys() - minor):
            yield f"{assumption[0].upper()}{assumption[1:]}."
        if summary.formats != ["onednn"] and self.with_op_ns and not self.marked_processes:
            if not self.with_line_ns:
                stacks = (
                    "pass with_stack=True, or "
                    if summary.formats == ["torch"] and not self.with_path_ns
                    else ""
                )
                yield f"For {'' if self.with_path_ns else 'module paths and '}lines, {stacks}{_MARKERS}."
            elif self.with_def_line_ns > self.with_line_ns / 2:
                yield f"Lines are only where the calling function starts; for exact ones, {_MARKERS}."
        total = summary[Groups].total
        if summary.on_cpu and total.known_flops and not total.rated_ns and not self.with_device_files:
            yield "For bound and efficiency, measure this CPU with `pyprof doctor --calibrate` and pass --device."


def _of_rows(rows: pl.DataFrame) -> Coverage:
    sums = Coverage()
    keys = ("basis", "unpriced", "op")
    for basis, reason, op, time in rows.lazy().group_by(keys).agg(TIME).collect().iter_rows():
        # The shares are of costs, and an op that is inferred from a kernel's name has none.
        basis = "none" if reason or not basis else basis
        sums.basis[basis] += time
        if basis == "none":
            sums.reason[reason or "no-op"] += time
            if op:
                sums.unpriced_op[op] += time
            if op and reason in _FOR_TORCHS_OPS and not is_torchs_own(op):
                sums.others_ops[reason, op] += time
    known = [pl.col("path").is_not_null(), pl.col("line").is_not_null(), pl.col("line_is_def")]
    known.append(pl.col("op").is_not_null() & ~IS_COPY & ~IS_NAMED_BY_KERNEL)
    times = rows.select(
        (pl.col("duration") * mask).sum().alias(str(index)) for index, mask in enumerate(known)
    )
    sums.with_path_ns, sums.with_line_ns, sums.with_def_line_ns, sums.with_op_ns = times.row(0)
    return sums


def _costliest(times: Counter[str]) -> list[tuple[str, int]]:
    return sorted(
        ((name, time) for name, time in times.items() if time), key=lambda pair: (-pair[1], pair[0])
    )
