"""Which steps to time: the plan for a whole search, and the steps of one run that show its steady rate."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

from pyprof.launch.plan import StepChoice
from pyprof.trials.protocol import LEAST_TIMED_STEPS, Loading, Report, Window

WARM_UP_STEPS = 3  # They fill caches, make the optimizer's state, and let DDP rebuild its buckets.
_TIMED_SECONDS = 1.2  # Runs differ more from each other than such windows of one run do.
_USUAL_STEPS, _FEWEST_STEPS = 10, 4
_FEWER_STEPS_SECONDS = 5  # If the usual steps would take longer than this, fewer are timed.
_EMPTYING_SECONDS = 1  # Warm-up goes on for at most this long to empty the prefetch queue.
# An epoch, or a call of generate(), is timed whole if it takes no longer than this.
_SHORT_EPOCH_SECONDS, _SHORT_GENERATION_SECONDS = 2.5, 8


def main_loading(report: Report) -> Loading | None:
    """The loader that feeds the most steps. An evaluation's takes all its batches within one."""
    feeding = [each for each in report.loadings if any(each.steps)]
    return max(feeding, key=lambda each: len(set(each.steps)), default=None)


def batches_per_step(loading: Loading) -> int:
    counts = Counter(step for step in loading.steps if step)
    return statistics.median_low(counts.values())


def epoch_steps(report: Report, loading: Loading) -> int | None:
    """As seen, if two epochs have begun, since a script may cut its epochs short."""
    by_length = loading.length and math.ceil(loading.length / batches_per_step(loading))
    return _seen_period(report, loading.epoch_steps) or by_length


def plan_window(survey: Report, choice: StepChoice, tried_queue_batches: int) -> Window:
    """`tried_queue_batches` is how many batches the workers of a trial will hold ready."""
    step_seconds = max(statistics.median(survey.steps_ns[1:]) / 1e9, 1e-9)
    steps = max(_FEWEST_STEPS, min(_USUAL_STEPS, round(_FEWER_STEPS_SECONDS / step_seconds)))
    skip, cycle, loading = WARM_UP_STEPS, None, main_loading(survey)
    if survey.generation_steps:
        tokens = _seen_period(survey, survey.generation_steps) or survey.generated_tokens
        cycle = tokens if tokens and tokens * step_seconds <= _SHORT_GENERATION_SECONDS else None
    elif loading:
        queue_steps = math.ceil(max(loading.queue_batches, tried_queue_batches) / batches_per_step(loading))
        skip = max(skip, min(queue_steps + 1, int(_EMPTYING_SECONDS / step_seconds)))
        epoch = epoch_steps(survey, loading)
        cycle = epoch if epoch and (epoch <= steps or epoch * step_seconds <= _SHORT_EPOCH_SECONDS) else None
        if (
            cycle and not choice.steps
        ):  # The first evaluation and the first checkpoint have one-off costs too.
            skip = max(skip, cycle + 1)
    if choice.skip is not None:
        skip = max(choice.skip, 1)  # The first step has no beginning to time it from.
    if choice.steps:
        return Window(skip, choice.steps, is_exact=True)
    return Window(skip, steps, _TIMED_SECONDS, cycle)


def _seen_period(report: Report, starts: Sequence[int]) -> int | None:
    if len(starts) < 2:
        return None
    # A model is known to be the model only at its second call, so its first ends no step.
    return starts[-1] - starts[-2] + (report.step_kind == "model" and starts[-2] == 0 and starts[-1] > 0)


def unit_of(report: Report, window: Window) -> int:
    """Only a multiple of this many steps has the steady rate. Workers deliver a batch each, and then pause."""
    loading = main_loading(report)
    return window.cycle or (loading and loading.workers) or 1


def steady_steps(report: Report, window: Window) -> list[int]:
    """The steps after the warm-up, less those with one-off costs."""
    count, unit = len(report.ends_ns), unit_of(report, window)
    irregular = set(report.compiling_steps)
    if not (window.cycle or window.is_exact) and (loading := main_loading(report)) and loading.length:
        irregular |= set(loading.epoch_steps)  # A long epoch's start is too rare to count once in a window.
    steps, step = [], window.skip
    while step < count:
        if step in irregular:
            step += unit  # Leaving out a whole unit keeps the others whole.
        else:
            steps.append(step)
            step += 1
    return steps if window.is_exact else in_whole_units(steps, unit)


def in_whole_units(steps: Sequence[int], unit: int) -> list[int]:
    """All of them if they don't fill one unit."""
    return list(steps[: len(steps) - len(steps) % unit] or steps)


def timed_steps(report: Report, window: Window) -> list[int]:
    """The steady steps. A run that was too short for those gives its later half instead."""
    steps = steady_steps(report, window)
    if len(steps) >= min(LEAST_TIMED_STEPS, window.least_steps):
        return steps
    later = range(1, len(report.ends_ns))
    steps = [step for step in later if step not in report.compiling_steps] or list(later)
    return steps[-max(LEAST_TIMED_STEPS, len(steps) // 2) :]
