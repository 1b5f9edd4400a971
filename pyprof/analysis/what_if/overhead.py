"""How much the recording slowed the host, and the change that takes that out of a replay.

The slowdown is measured where the trace has the times of steps that ran with no recording. Otherwise it is assumed.
"""

import statistics
from typing import NamedTuple

from pyprof.analysis.measures.true_step import true_steps
from pyprof.analysis.process import Process
from pyprof.analysis.what_if.change import Change
from pyprof.analysis.what_if.window import Window

# How many times slower each way of recording may make the host. `benchmarks/host_slowdown.py` measures torch.profiler
# and our markers on a CPU. The figures for emit_nvtx and PyProf 3 are guesses from the launches in public traces.
_SLOWDOWNS = {"pyprof": 10, "marker": 7, "emit_nvtx": 3, "kineto": 1.5}
_LEAST_SLOWDOWN = min(_SLOWDOWNS.values())
_DETAILED_SLOWDOWN = 2  # torch.profiler with shapes or call stacks, by the same benchmark
_BISECTIONS = 10  # enough to find the host's share to a thousandth


class Overhead(NamedTuple):
    """What the recording added to a run."""

    host_slowdown: float
    true_share: float | None  # the unrecorded step's time over the recorded one's, if it was timed
    loading_share: float  # the share of the time in a data loader that the recording did not cause
    traces_python: bool = False  # then it slows all host code, and not only the calls of ops

    def removed(self, window: Window) -> Change:
        """The change that undoes it. If the true step was timed, a replay with this change takes that long."""
        loading = Change(activities=(("data", self.loading_share),))
        if not self.true_share:
            share = 1 / self.host_slowdown
            return (Change(host=share) if self.traces_python else Change(dispatching=share)) * loading
        true_ns = self.true_share * window.length_ns
        # Where the host alone can't account for the difference, the work had another speed too.
        if self.true_share >= 1 or window.length_alone(Change(host=0.0) * loading) > true_ns:
            share = float(self.true_share)
            return Change(work=share, host=share, activities=(("data", share),))
        low, high = 0.0, 1.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            too_long = window.length_alone(Change(host=middle) * loading) > true_ns
            low, high = (low, middle) if too_long else (middle, high)
        return Change(host=(low + high) / 2) * loading


def overhead_of(rank: Process) -> Overhead:
    facts, true_share = rank.capture.facts, None
    if facts.script:  # nothing was recorded
        return Overhead(1.0, None, 1.0)
    unrecorded = facts.benchmark.times_ns if facts.benchmark else true_steps(rank)
    if sum(unrecorded) and rank.step_ns:
        true_share = statistics.fmean(unrecorded) / rank.step_ns
    has_shapes = "kineto" in rank.recorders and rank.rows["shape"].null_count() < rank.rows.height
    has_stacks = rank.rows["trace"].null_count() < rank.rows.height
    is_detailed = has_shapes or has_stacks
    # Where no op was recorded, a tracer still hooked every launch, and ranges that we can't read may have been on.
    assumed = max((_SLOWDOWNS.get(source, 1) for source in rank.recorders), default=_LEAST_SLOWDOWN)
    assumed = max(assumed, _DETAILED_SLOWDOWN if is_detailed else 1)
    if facts.timed_without_markers:
        assumed = _DETAILED_SLOWDOWN
    slowdown = max(1 / true_share, 1.0) if true_share else assumed
    loading_share = 1.0
    if rank.on_cpu and rank.gaps and (idle := rank.gaps.idle).data_ns:
        # Recording slows a loader's ops too, but hardly by more than it slows the rest of the step.
        loading_share -= min(1 - 1 / slowdown, idle.host_ns * (1 - 1 / slowdown) / idle.data_ns)
    return Overhead(slowdown, true_share, loading_share, has_stacks and "kineto" in rank.recorders)


def work_share_unrecorded(rank: Process) -> float:
    """Where a CPU's ops alone took longer than the true step, the recording slowed them too."""
    share = overhead_of(rank).true_share if rank.on_cpu else None
    return share if share and rank.counted["work"].sum() > share * int(rank.counted["time"].sum()) else 1.0
