"""What a fix looks at to detect its fault, and the finding that it hands back."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from pyprof.analysis.process import ProcessKey
from pyprof.analysis.rows import TIME, costliest_place, distinct, where
from pyprof.analysis.schedule.idle import Gaps
from pyprof.analysis.totals import Hotspot
from pyprof.analysis.units import counted, duration, percent, share_of
from pyprof.analysis.what_if.savings import Saving
from pyprof.model.facts import Facts
from pyprof.prof.kernels.numbered import stand_ins

Rows = pl.Expr | pl.Series  # true in each row that is meant
COLUMNS = (
    *("kind", "duration", "tid", "device", "stream", "gpu", "kernel", "short_name", "launch_start", "replayed"),
    *("ops", "node", "forward_call", "dir", "path", "line", "line_is_def", "phase", "step", "ranges"),
    *("op", "shape", "signature", "params", "trace", "flops", "bytes", "basis", "helper", "category", "dtype", "grid"),
    *("peak_bytes", "ideal_ns", "bound", "eff", "copy_bytes", "copy_pageable", "copy_direction"),
)  # fmt: skip
# A scope also has these where its steps are known to be prefill, decode or mixed.
SERVING_COLUMNS = ("start", "launch_end", "weight_bytes", "call", "peak_flops", "graph_size")
FEWEST_TO_TELL_ONE_OFF = 4  # steps; among fewer, a cost of every second or third step also comes once
ONE_OFF_SHARE = 0.9
_ALL = pl.lit(True)
_COMPILED = re.compile("CompiledFxGraph|CompiledFunction")
_GENERATED = ("triton_poi_", "triton_red_", "triton_per_", "triton_tem_", "triton_for_", "cpp_fused")


@dataclass(frozen=True)
class Effect:
    """How a remedy changes the schedule. Its saving is what a replay with this effect gains."""

    rows: Rows = field(default_factory=lambda: pl.lit(False))
    keep: pl.Expr | float = 1.0  # the share of its time that each of those rows keeps
    launching: pl.Expr | float = 1.0  # the share that it keeps of the host's time since the launch before
    ends: str | None = None  # an activity of the host that the remedy removes: data, sync or alloc
    sets_pace: bool = False  # until this fix is made, no other gains anything
    narrows: bool = False  # it changes the rows' type, so it does not add to another effect that does


@dataclass(frozen=True)
class Finding:
    """A fault that a fix detected in a run, with its remedy."""

    title: str
    evidence: str
    remedy: str
    basis: str  # what the remedy is assumed to do
    # A fix gives the time that its remedy removes. Wherever a replay is possible, its saving replaces that.
    saving_ns: int
    concerns_ns: int  # the time that the finding is about; never less than the saving
    where: Hotspot = field(default_factory=Hotspot)
    explains: Rows | None = None  # rows that later, more general fixes leave alone
    effect: Effect | None = None
    # The ranks that the remedy makes catch up, each with the share of its own time at which it would.
    late_ranks: Mapping[ProcessKey, float] = field(default_factory=dict)
    by_turns: bool = False  # the `late_ranks` are late at different times, and wait for each other
    doubt: str = ""  # why the trace can't tell the saving, and what to record or try; then no figure is shown
    is_only_at_stake: bool = False  # `saving_ns` is all the time that the remedy touches, and no promise
    patches: tuple[str, ...] | None = None  # those of its fix's patches that fit this run, if not all do
    replayed_ns: tuple[int, int] | None = None  # the least and most saving; `saving_ns` is one of the two
    # Another fix, and what the two save together, where the trace can tell that but not what each saves alone.
    partner: tuple[str, Saving] | None = None
    id: str = ""  # that of its fix
    ranks: int = 1  # how many have it; the evidence is from the worst

    @property
    def at_stake_ns(self) -> int:
        """The time that its fix can take its saving from."""
        return self.saving_ns if self.is_only_at_stake else self.concerns_ns


@dataclass(frozen=True)
class Scope:
    """One process's rows, in the counted steps if those hold most of its work."""

    rows: pl.DataFrame  # priced, with `explained`: an earlier fix already accounts for the row
    steps: int  # times the devices; 0 for the whole capture
    gaps: Gaps | None
    on_cpu: bool
    trains: bool  # anywhere in the process, whatever the filters
    in_engine: bool  # it is a serving engine, such as vLLM
    host_slowdown: float  # how many times slower the recording made the host, measured or assumed
    is_timed: bool  # whether that slowdown was measured
    device: str | None  # the value of --device
    facts: Facts
    counted: pl.DataFrame  # the steps; none if the scope is the whole capture
    named_steps: pl.DataFrame = field(default_factory=pl.DataFrame)  # the counted ones with a kind
    _distinct: dict[str, pl.Series] = field(default_factory=dict)

    @property
    def work_ns(self) -> int:
        return int(self.rows["duration"].sum())

    def distinct(self, column: str) -> pl.Series:
        if column not in self._distinct:
            self._distinct[column] = distinct(self.rows[column])
        return self._distinct[column]

    def where(self, column: str, test: Callable[[str], Any]) -> pl.Expr:
        """The rows whose value in `column` passes `test`, which is called once for each distinct value."""
        if column != "kernel":
            return where(self.distinct(column), test)
        names, alike = self.distinct(column), self._stand_ins
        passing = names.filter(alike.is_in(list(filter(test, distinct(alike)))))
        return pl.col(column).is_in(passing.implode()).fill_null(False) if len(passing) else pl.lit(False)

    @cached_property
    def _stand_ins(self) -> pl.Series:
        return stand_ins(self.distinct("kernel"))

    def chosen(self, mask: Rows) -> pl.LazyFrame:
        return self.rows.lazy().filter(mask)

    def measure(self, mask: Rows) -> tuple[int, int]:
        """The number of rows, and their time."""
        count, time = self.chosen(mask).select(pl.len(), TIME).collect().row(0)
        return count, time

    def has(self, mask: Rows) -> bool:
        return self.measure(mask)[0] > 0

    def mostly(self, mask: Rows, among: Rows = _ALL) -> bool:
        """Whether `mask` has more than half the time of the rows in `among`."""
        return 2 * self.measure(among & mask)[1] > self.measure(among)[1]

    @cached_property
    def compiled(self) -> pl.Expr:
        """Rows that ran inside a graph of torch.compile's."""
        generated = self.where("kernel", lambda name: name.startswith(_GENERATED))
        return generated | self.where("ops", _COMPILED.search) | self.where("node", _COMPILED.search)

    def place(self, mask: Rows, whole_ns: int | None = None) -> Hotspot:
        return costliest_place(self.chosen(mask), whole_ns)

    def removed_ns(self, effect: Effect) -> int:
        """The time that an effect takes from its rows."""
        kept = self.rows.lazy().with_columns(keep=effect.keep).filter(effect.rows)
        return int(kept.select((pl.col("duration") * (1 - pl.col("keep"))).sum()).collect().item())

    def is_one_off(self, times: pl.LazyFrame) -> bool:
        """Whether nearly all the `duration` is in one `step` of several, and so is no cost of every step."""
        by_step = times.group_by("step").agg(TIME).collect()["duration"]
        worst = int(by_step.sort().tail(1).sum())
        return self.counted.height >= FEWEST_TO_TELL_ONE_OFF and worst > ONE_OFF_SHARE * int(by_step.sum())

    def is_worth(self, saving_ns: int, share_of_work: float) -> bool:
        return saving_ns > 0 and saving_ns >= share_of_work * self.work_ns

    def time(self, ns: int) -> str:
        return f"{duration(ns / self.steps)} a step" if self.steps else duration(ns)

    def count(self, count: int, noun: str) -> str:
        """Words such as "12 kernels", for one step."""
        return counted(max(1, round(count / (self.steps or 1))), noun)

    def spent(self, ns: int, count: int, noun: str) -> str:
        share = percent(share_of(ns, self.work_ns))
        return f"{self.time(ns)}, {share} of the work, goes to {self.count(count, noun)}"

    @property
    def noun(self) -> str:
        return "op" if self.on_cpu else "kernel"
