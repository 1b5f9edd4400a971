"""Kernels finish faster than the host launches them."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import costliest_place
from pyprof.analysis.schedule.idle import LONGEST_LAUNCH_NS
from pyprof.analysis.units import duration

LEAST_SHARE = 0.15  # of the wall time; it is high because the recording itself slows every launch
FEWEST_LAUNCH_GAPS = 20  # in a step; a few gaps have causes of their own

_IS_REPLAYED = pl.col("replayed").fill_null(False)


def detect(scope: Scope) -> Finding | None:
    if not scope.gaps or scope.on_cpu or scope.gaps.launch_gaps < FEWEST_LAUNCH_GAPS * (scope.steps or 1):
        return None
    gaps, busy = scope.gaps, scope.gaps.split.busy_ns
    concerns = gaps.idle.launch_ns
    # The host launched throughout the busy time and the gaps. Unrecorded, it would do that sooner.
    saving = int((busy + concerns) / (scope.host_slowdown if scope.is_timed else 1)) - busy
    if saving < LEAST_SHARE * (gaps.recurring_ns - concerns + saving):
        return None
    median = scope.rows.select(pl.col("duration").median()).item()
    short = scope.chosen(pl.col("duration") <= median).with_columns(duration=1)
    launch = pl.col("launch_start").fill_null(0)
    since_last = launch.sort().diff().gather(launch.rank("ordinal") - 1).fill_null(0)
    return Finding(
        title="Kernels finish faster than the host launches them",
        evidence=f"The GPU is idle for {scope.time(concerns)} in "
        f"{scope.count(gaps.launch_gaps, 'short gap')} before launches; the median kernel runs for "
        f"{duration(median)}.",
        remedy=_launch_remedy(scope),
        patches=() if scope.has(scope.compiled) or scope.mostly(_IS_REPLAYED) else None,
        basis="Launching takes the host no time; its longer pauses stay.",
        effect=Effect(since_last <= LONGEST_LAUNCH_NS, launching=0.0),
        saving_ns=saving,
        concerns_ns=concerns,
        where=costliest_place(short),
    )


def _launch_remedy(scope: Scope) -> str:
    if scope.mostly(_IS_REPLAYED):
        return "Most of the work is in graphs already: capture what runs between them too, or use a larger batch."
    if scope.in_engine:
        return (
            "Replay these steps from graphs: drop vLLM's --enforce-eager or SGLang's --disable-cuda-graph, and "
            "capture sizes up to these steps' tokens."
        )
    if scope.mostly(scope.compiled):
        return 'Launch less: mode="reduce-overhead" for the compiled model, fewer graph breaks, or a larger batch.'
    if scope.has(scope.compiled):
        return (
            "Launch less: compile what is left out (TORCH_LOGS=graph_breaks shows it), pass "
            'mode="reduce-overhead", or use a larger batch.'
        )
    return 'Launch less: CUDA graphs, torch.compile(mode="reduce-overhead"), or a larger batch.'


FIX = Fix(
    "launch-bound",
    detect,
    unless=("decode-without-graphs",),
    explains_idle=("launch_ns",),
    patches=("compile",),
)
