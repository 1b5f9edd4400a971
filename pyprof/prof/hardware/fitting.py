"""Fits a model's constants to measured times: robust least squares on logarithms.

A GPU's constant is the common one, times its family's factor, times its own. Each factor is pulled towards 1, so
what was never measured on a GPU stays its family's.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyprof.model.device import Device
from pyprof.prof.hardware.constants import Constants, family_of
from pyprof.prof.hardware.terms.card import Floats

OUTLIER = 0.1  # a measurement this far off, in logarithms, has half the weight
ROUNDS = 28  # of the Gauss-Newton method
_NUDGE = 1e-4  # the step of the numerical derivatives
_LONGEST_STEP = 0.3  # the largest change of a logarithm in one round, which keeps the fit from overshooting
# How strongly a factor is pulled towards 1. The fewer measurements a level has, the stronger the pull.
_PULL = {"common": 0.05, "family": 0.3, "device": 3.0}
_CEILING = 100  # how strongly a share is pulled back from above 1
_LEAST_DAMPING = 0.2
Level = tuple[str, str]  # a key of _PULL, and the family's or device's name


class Term(NamedTuple):
    """Times that are parts of measurements: each counts `counts` times in the one that `measurements` numbers."""

    times: Callable[[Constants], Floats]
    measurements: NDArray[np.int64]
    counts: Floats | float = 1


class Measurements(NamedTuple):
    """Measured times on one device. The model of each is a sum of terms."""

    device: Device
    terms: Sequence[Term]
    times_ns: Floats
    weights: Floats

    def modelled(self, constants: Constants) -> Floats:
        return np.sum([self.summed(term, constants) for term in self.terms], axis=0)

    def summed(self, term: Term, constants: Constants) -> Floats:
        sums = np.bincount(term.measurements, term.times(constants) * term.counts, len(self.times_ns))
        return np.asarray(sums, np.float64)


class _Watched(dict[str, float]):
    """Notes which constants are read. A term needs few of them, and only those are worth nudging."""

    def __init__(self, constants: Constants) -> None:
        super().__init__(constants)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> float:
        self.read.add(name)
        return super().__getitem__(name)


def levels_of(device: Device) -> list[Level]:
    return [("common", ""), ("family", family_of(device).name), ("device", device.name)]


def fit(
    sets: list[Measurements],
    start: Constants,
    varying: Mapping[str, Collection[str]] | None = None,
    rounds: int = ROUNDS,
) -> dict[Level, Constants]:
    """The constants at each level. `varying` names those that are fitted at each kind of level; else all are."""
    sets = [each for each in sets if each.weights.any()]
    chains = [levels_of(each.device) for each in sets]
    levels = list(dict.fromkeys(level for chain in chains for level in chain))
    free = [(level, name) for level in levels for name in (varying or {}).get(level[0], start)]
    places = {factor: place for place, factor in enumerate(free)}
    pull, factors = np.array([_PULL[kind] for (kind, _), _ in free]), np.zeros(len(free))

    def constants(chain: list[Level]) -> Constants:
        found = dict(start)
        for (level, name), factor in zip(free, np.exp(factors).tolist(), strict=True):
            if level in chain:
                found[name] *= factor
        return found

    for done in range(rounds):
        curvature, slope = np.diag(pull), pull * factors
        for each in sets:
            chain = levels_of(each.device)
            error, weights, derivatives = _linearised(each, constants(chain))
            own = [(level, name) for level in chain for name in derivatives if (level, name) in places]
            gradient, at = np.array([derivatives[name] for _, name in own]), [places[key] for key in own]
            curvature[np.ix_(at, at)] += gradient * weights @ gradient.T
            slope[at] += gradient * weights @ error
        for level in levels:
            chain = next(chain[: chain.index(level) + 1] for chain in chains if level in chain)
            for name, value in constants(chain).items():
                if name.endswith("_share") and value > 1:
                    at = [places[above, name] for above in chain if (above, name) in places]
                    curvature[np.ix_(at, at)] += _CEILING
                    slope[at] += _CEILING * np.log(value)
        step = _damped_step(curvature, slope)
        factors -= step if done < rounds * 3 / 4 else step / 3  # shorter steps let the fit settle
    return {level: constants(chain[: depth + 1]) for chain in chains for depth, level in enumerate(chain)}


def _damped_step(curvature: Floats, slope: Floats) -> Floats:
    """Levenberg's method: more damping makes the step shorter, and turns it straight downhill."""
    damping = _LEAST_DAMPING
    while (
        np.abs(step := np.linalg.solve(curvature + damping * np.eye(len(slope)), slope)).max() > _LONGEST_STEP
    ):
        damping *= 4
    return np.asarray(step, np.float64)


def _linearised(measured: Measurements, constants: Constants) -> tuple[Floats, Floats, dict[str, Floats]]:
    """The logarithmic errors, their weights, and their derivatives by the logarithm of each constant in use."""
    total, changes = np.zeros(len(measured.times_ns)), dict[str, Floats]()
    for term in measured.terms:
        watched = _Watched(constants)
        total += (times := measured.summed(term, watched))
        for name in sorted(watched.read):
            nudged = measured.summed(term, constants | {name: constants[name] * (1 + _NUDGE)})
            changes[name] = changes.get(name, 0) + (nudged - times) / _NUDGE
    error = np.log(total / measured.times_ns)
    weights = measured.weights / (1 + (error / OUTLIER) ** 2)
    return error, weights, {name: change / total for name, change in changes.items()}
