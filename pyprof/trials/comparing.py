"""How much faster one variant is than another, and how sure that is.

A whole run is one observation, because two processes differ more than the steps of one do. Times are compared
as logarithms, since a busy machine slows a run by a share of its time.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pyprof.analysis.comparison.noise import t_quantile
from pyprof.trials.timing import Timing
from pyprof.trials.windows import in_whole_units

LEAST_GAIN = math.log(1.03)  # A smaller one is not worth an edit, even if it is real.
# Two runs can agree by luck. So the scatter starts as if this many more runs had shown this much of it.
_ASSUMED_RUNS, _ASSUMED_SCATTER = 2, 0.03
_LEAST_FREEDOM = 3  # for which `t_quantile` knows every probability


class Noise(NamedTuple):
    variance: float  # of the logarithm of a run's step time
    freedom: int


def _squares(runs: Sequence[Timing]) -> tuple[float, int]:
    if len(runs) < 2:
        return 0, 0
    return statistics.variance(_logarithms(runs, _common_steps(runs))) * (len(runs) - 1), len(runs) - 1


def noise_of(variants: Iterable[Sequence[Timing]]) -> Noise:
    """Pooled over the variants, each of which has too few runs to tell alone."""
    parts = list(map(_squares, variants))
    squares, freedom = sum(each for each, _ in parts), sum(each for _, each in parts)
    if squares > freedom * _ASSUMED_SCATTER**2:  # The assumption must not make a noisy machine look quiet.
        return Noise(squares / freedom, freedom)
    freedom += _ASSUMED_RUNS
    return Noise((squares + _ASSUMED_RUNS * _ASSUMED_SCATTER**2) / freedom, freedom)


def _common_steps(runs: Sequence[Timing]) -> list[int]:
    """Steps can differ in their work, as with texts of many lengths, so runs are compared on the same ones."""
    steps = sorted(set.intersection(*(set(run.steps_ns) for run in runs)))
    unit = math.lcm(*(run.unit for run in runs))
    shortest = min(len(run.steps_ns) for run in runs)
    return in_whole_units(steps, unit) if len(steps) >= max(unit, shortest / 2) else []


def _logarithms(runs: Sequence[Timing], steps: Sequence[int]) -> list[float]:
    means = (statistics.fmean(map(run.steps_ns.__getitem__, steps)) if steps else run.step_ns for run in runs)
    return [math.log(max(mean, 1)) for mean in means]


class Estimate(NamedTuple):
    """Of a logarithm."""

    value: float
    error: float
    freedom: int

    def least(self, risk: float) -> float:
        """The truth is below this with a probability of `risk`."""
        return self.value - t_quantile(max(self.freedom, _LEAST_FREEDOM), 1 - risk) * self.error

    def most(self, risk: float) -> float:
        return 2 * self.value - self.least(risk)

    def is_gain(self, risk: float) -> bool:
        return self.value >= LEAST_GAIN and self.least(risk) > 0

    def is_loss(self, risk: float) -> bool:
        return self.value <= -LEAST_GAIN and self.most(risk) < 0


def _variance(noise: Noise, *variants: Sequence[Timing]) -> float:
    """Variants that scatter more than the rest are taken at their word."""
    return max(noise.variance, noise_of(variants).variance)


def step_time(runs: Sequence[Timing], noise: Noise) -> Estimate:
    mean = statistics.fmean(_logarithms(runs, ()))
    return Estimate(mean, math.sqrt(_variance(noise, runs) / len(runs)), noise.freedom)


def gain(old: Sequence[Timing], new: Sequence[Timing], noise: Noise) -> Estimate:
    """The logarithm of the speed-up."""
    steps = _common_steps([*old, *new])
    value = statistics.fmean(_logarithms(old, steps)) - statistics.fmean(_logarithms(new, steps))
    return Estimate(
        value, math.sqrt(_variance(noise, old, new) * (1 / len(old) + 1 / len(new))), noise.freedom
    )
