"""Fits the model of attainable time to measurements: robust least squares on logarithms.

A GPU's constant is the common one, times its family's factor, times its own. Each factor is pulled towards 1, so
what was never measured on a GPU stays its family's.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.model.device import Device
from pyprof.prof.hardware.attainable import Floats, Load
from pyprof.prof.hardware.constants import Constants, family_of

OUTLIER = 0.15  # a measurement this far off, in logarithms, has half the weight
_ROUNDS = 25  # of the Gauss-Newton method
_SETTLING_ROUNDS = 7  # The last rounds take half steps, so that the fit settles.
_NUDGE = 1e-4  # the step of the numerical derivatives
_LONGEST_STEP = 0.3  # the largest change of a logarithm in one round, which keeps the fit from overshooting
# How strongly a factor is pulled towards 1. The fewer measurements a level has, the stronger the pull.
_PULL = {"common": 0.05, "family": 0.7, "device": 3.0}
_PINNED = 1e9  # a pull so strong that the factor stays 1
Level = tuple[str, str]  # a key of _PULL, and the family's or device's name


class Measurements(NamedTuple):
    """Measured times on one device. Each measurement is the summed time of one or more demands."""

    device: Device
    demands: pl.DataFrame  # with `measurement`, the number of the one that it is part of, and `count`
    times_ns: Floats
    weights: Floats
    has_timer: bool = False  # the times include the constant `timer_us`


def levels_of(device: Device) -> list[Level]:
    return [("common", ""), ("family", family_of(device).name), ("device", device.name)]


def fit(sets: list[Measurements], start: Constants, shared: Collection[str] = ()) -> dict[Level, Constants]:
    """The constants at each level. Those in `shared` are the same for all GPUs."""
    names, errors = list(start), [_error_function(each) for each in sets]
    levels = list(dict.fromkeys(level for each in sets for level in levels_of(each.device)))
    members = [np.array([level in levels_of(each.device) for level in levels], float) for each in sets]
    pull = np.array(
        [_PINNED if n in shared and kind != "common" else _PULL[kind] for kind, _ in levels for n in names]
    )
    origin, factors = np.log(list(start.values())), np.zeros((len(levels), len(names)))

    def constants(logs: Floats) -> Constants:
        return dict(zip(names, np.exp(logs).tolist(), strict=True))

    for done in range(_ROUNDS):
        curvature, slope = np.diag(pull), pull * factors.ravel()
        for each, error_of, member in zip(sets, errors, members, strict=True):
            logs = origin + member @ factors
            error = error_of(constants(logs))
            nudged = np.array([error_of(constants(logs + nudge)) for nudge in np.eye(len(names)) * _NUDGE])
            gradient = (nudged - error) / _NUDGE
            weighted = gradient * each.weights / (1 + (error / OUTLIER) ** 2)
            curvature += np.kron(np.outer(member, member), weighted @ gradient.T)
            slope += np.kron(member, weighted @ error)
        step = np.linalg.solve(curvature, slope).reshape(factors.shape)
        length = min(1, _LONGEST_STEP / (np.abs(step).max() or 1))
        if done >= _ROUNDS - _SETTLING_ROUNDS:
            length /= 2
        factors -= step * length
    return {
        level: constants(origin + sum(factors[levels.index(above)] for above in chain[: depth + 1]))
        for chain in (levels_of(each.device) for each in sets)
        for depth, level in enumerate(chain)
    }


def _error_function(measured: Measurements) -> Callable[[Constants], Floats]:
    load = Load(measured.demands.drop("measurement", "count"), measured.device)
    part_of, counts = measured.demands["measurement"].to_numpy(), measured.demands["count"].to_numpy()

    def error(constants: Constants) -> Floats:
        times = np.bincount(part_of, load.times(constants) * counts, len(measured.times_ns))
        return np.log(
            (times + (constants["timer_us"] * 1e3 if measured.has_timer else 0)) / measured.times_ns
        )

    return error
