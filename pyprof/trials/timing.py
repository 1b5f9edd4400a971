"""A run's steady rate, from what its processes reported."""

import statistics
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyprof.trials.protocol import Backlog, Fetch, Loading, Report, Window
from pyprof.trials.windows import epoch_steps, main_loading, timed_steps, unit_of

_DRAINING_ITEMS = 2  # A queue that loses fewer items than this over the window only wavers.


@dataclass(frozen=True)
class Timing:
    steps_ns: dict[int, float]  # by each timed step's number
    unit: int = 1
    waiting_share: float = 0  # of the steps' time that went to waiting for a loader
    start_ns: float = 0  # all that the run took beyond its steps at the steady rate

    @property
    def step_ns(self) -> float:
        return statistics.fmean(self.steps_ns.values())


def timing_of(
    reports: Sequence[Report], fetches: Sequence[Fetch], window: Window, launched_ns: int
) -> Timing:
    """Ranks wait for each other, so the slowest one has the job's rate."""
    timings = [_of_one_rank(report, fetches, window, launched_ns) for report in reports]
    slowest = max(timings, key=lambda timing: timing.step_ns)
    return Timing(
        slowest.steps_ns, slowest.unit, max(each.waiting_share for each in timings), slowest.start_ns
    )


def _of_one_rank(report: Report, fetches: Sequence[Fetch], window: Window, launched_ns: int) -> Timing:
    steps = timed_steps(report, window)
    seen_ns = sum(report.steps_ns[step] for step in steps)
    steady_ns = max([seen_ns, *_supply_times_ns(report, fetches, steps)])
    loading = main_loading(report)
    waited_ns = _waited_ns(loading, steps) + steady_ns - seen_ns if loading else 0
    restart_ns = 0.0
    if loading and not (window.cycle or window.is_exact):
        restart_ns = _restart_ns_per_step(report, loading, waited_ns / max(_batches(loading, steps), 1))
    times = {step: report.steps_ns[step] * steady_ns / max(seen_ns, 1) + restart_ns for step in steps}
    compiled = [step for step in report.compiling_steps if step >= steps[0]]
    start_ns = report.ends_ns[0] - launched_ns
    start_ns += sum(
        report.steps_ns[step] - seen_ns // len(steps) for step in (*range(1, steps[0]), *compiled)
    )
    return Timing(times, unit_of(report, window), waited_ns / steady_ns, start_ns - steady_ns / len(steps))


def _batches(loading: Loading, steps: Sequence[int]) -> int:
    chosen = set(steps)
    return sum(step in chosen for step in loading.steps)


def _waited_ns(loading: Loading, steps: Sequence[int]) -> int:
    chosen = set(steps)
    return sum(wait for step, wait in zip(loading.steps, loading.waits_ns, strict=False) if step in chosen)


def _supply_times_ns(report: Report, fetches: Sequence[Fetch], steps: Sequence[int]) -> Iterator[float]:
    """How long each supplier needs to make what these steps took from it.

    Steps that live off a full queue are faster than that, but only until the queue is empty.
    """
    began_ns, ended_ns = report.ends_ns[steps[0] - 1], report.ends_ns[steps[-1]]
    for loading in report.loadings:
        seeds = set(loading.seeds)
        own = [each for each in fetches if each.seed in seeds and each.ended_ns <= ended_ns]
        if own and loading.workers:
            latest = [each for each in own if each.ended_ns - each.took_ns > began_ns] or own
            yield (
                _batches(loading, steps) * statistics.fmean(each.took_ns for each in latest) / loading.workers
            )
    share_of_window = len(steps) / (steps[-1] - steps[0] + 1)
    for backlog in report.backlogs:
        yield _refilling_ns(backlog, began_ns, ended_ns) * share_of_window


def _refilling_ns(backlog: Backlog, began_ns: int, ended_ns: int) -> float:
    def within(times: list[int]) -> list[int]:
        ordered = sorted(times)
        return ordered[bisect_right(ordered, began_ns) : bisect_right(ordered, ended_ns)]

    puts, gets = within(backlog.puts_ns), within(backlog.gets_ns)
    if len(puts) < 2 or len(gets) - len(puts) < _DRAINING_ITEMS:
        return 0
    return len(gets) * (puts[-1] - puts[0]) / (len(puts) - 1)


def _restart_ns_per_step(report: Report, loading: Loading, wait_per_batch_ns: float) -> float:
    """What starting the workers anew costs an epoch, spread over its steps.

    The wait for the first batch brings one from each worker, so that much of it would have been waited anyway.
    """
    if not (loading.restarts_workers and (steps := epoch_steps(report, loading))):
        return 0
    return max(min(loading.starts_ns) - loading.workers * wait_per_batch_ns, 0) / steps
