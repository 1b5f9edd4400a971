"""Where the steps and the backward passes lie among a ledger's moments."""

import numpy as np
import polars as pl

from pyprof.analysis.memory.ledger import Ints, Ledger

IN_BACKWARD = ("backward", "recompute")
SITE = ("trace", "line", "path", "op", "node")
_FEWEST_REPEATS = 3  # what happens only twice need not be a loop


class Passes:
    """Each array holds moments, in order. `steps` and `work` are the process's rows of those tables."""

    def __init__(self, ledger: Ledger, steps: pl.DataFrame, work: pl.DataFrame) -> None:
        self._ledger, self.work = ledger, work
        self._times = ledger.events["start"].to_numpy()
        phase, action = pl.col("phase"), pl.col("action")
        is_backward = phase.is_in(IN_BACKWARD) & action.is_in(["alloc", "free"])
        is_outside = phase.is_in(["forward", "optimizer"]) & (action == "alloc")
        marks = ledger.events.select(
            "phase", moment=pl.int_range(pl.len()), backward=is_backward, counts=is_backward | is_outside
        ).filter("counts")
        moment, backward = marks["moment"].to_numpy(), marks["backward"].to_numpy()
        edges = np.diff(backward.astype(np.int8), prepend=0, append=0)
        self.backward_starts: Ints = moment[np.flatnonzero(edges == 1)]
        self.backward_ends: Ints = moment[np.flatnonzero(edges == -1) - 1] + 1
        self._forward = marks.filter(phase == "forward")["moment"].to_numpy()
        launched = work.filter(phase == "optimizer").select(pl.coalesce("launch_start", "start").drop_nulls())
        updating = marks.filter(phase == "optimizer")["moment"].to_numpy()
        self._updating = np.sort(np.append(updating, self.moments_at(launched.to_series().to_numpy())))
        steps = steps.sort("end")
        self._steps = steps
        self.step_ends: Ints = np.unique(self.moments_at(steps.filter(~pl.col("partial"))["end"].to_numpy()))
        if len(self.step_ends) < _FEWEST_REPEATS:
            self.step_ends = max(self.step_ends, self._ends_without_markers(), key=len)

    def moments_at(self, times: Ints) -> Ints:
        return np.searchsorted(self._times, times, "right")

    def next_of(self, moments: Ints, after: Ints) -> Ints:
        """The first of `moments` that is not before each of `after`; past the end if there is none."""
        return np.append(moments, self._ledger.end + 1)[np.searchsorted(moments, after)]

    def next_forward(self, after: Ints) -> Ints:
        return self.next_of(self._forward, after)

    def updates_between(self, starts: Ints, ends: Ints) -> Ints:
        """How often an optimizer was seen at work."""
        return np.searchsorted(self._updating, ends, "right") - np.searchsorted(self._updating, starts)

    def step_at(self, moment: int) -> int | None:
        """The number of the step at a moment, or None if the trace has no steps."""
        time = int(self._times[max(moment - 1, 0)])
        around = self._steps.filter(pl.col("start") <= time, pl.col("end") >= time)
        return around["step"][0] if len(around) else None

    def _ends_without_markers(self) -> Ints:
        """Ends a step where a forward pass follows a backward one, or else where the outer loop repeats."""
        if len(self.backward_ends):
            return np.unique(self.next_forward(self.backward_ends).clip(max=self._ledger.end))
        blocks = self._ledger.placed
        outside = pl.col("phase").is_in(["other", "data"]) | (
            pl.col("path").is_null() & pl.col("path").is_not_null().any()
        )
        loops = (
            blocks.filter(outside, pl.col("born") > 0, pl.col("line").is_not_null(), pl.col("kind").is_null())
            .group_by(*SITE, "bytes", maintain_order=True)
            .agg("born", freed=(pl.col("died") <= self._ledger.end).sum())
            .filter(pl.col("freed") >= _FEWEST_REPEATS)
        )
        return loops["born"][0].to_numpy()[1:] - 1 if len(loops) else np.zeros(0, np.int64)
