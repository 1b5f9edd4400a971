"""Turns timings of single ops on one device into its constants."""

import math
from typing import Any, get_args

import numpy as np
from msgspec.structs import replace

from pyprof.model.device import Constant, Device, Timing
from pyprof.prof.hardware.attainable import demanded_ns, parts_of
from pyprof.prof.hardware.constants import constants_for
from pyprof.prof.hardware.demands import Demand, demand_table
from pyprof.prof.hardware.fitting import Measurements, Term, fit

# A calibrated device's peaks are rates that it really reached, so the fit starts with shares close to 1.
_NEAR_THE_PEAK = dict.fromkeys(("vector_share", "matrix_share", "stream_share"), 0.97)
# With a larger mean error, the timings were disturbed, or the model doesn't suit the device.
WORST_MISFIT = 0.3
_BINARY = ("add", "mul", "div", "pow")


def demand_of(op: str, dtype: str, sizes: tuple[int, ...]) -> Demand:
    """`Timing` says what the sizes mean."""
    width, count = 4 if dtype == "float32" else 2, math.prod(sizes)
    if op in ("linear", "bmm"):
        batch, m, k, n = sizes
        batch, m = (1, batch * m) if op == "linear" else (batch, m)
        return Demand("product", dtype, 2 * count, width * batch * (m * k + k * n + m * n), batch, m, n, k)
    if op == "attention":
        batch, heads, length, size = sizes
        flops, moved = 4 * count * length, 4 * width * count
        return Demand(op, dtype, flops, moved, batch * heads, length, length, size)
    if op in ("ln", "softmax"):
        form = "norm" if op == "ln" else op
        return Demand(form, dtype, 5 * count, 2 * width * count, row_bytes=width * sizes[-1])
    if op == "sum":
        return Demand("reduction", dtype, count, width * count)
    tensors = 3 if op in _BINARY else 2  # the operands and the result
    return Demand("stream", dtype, count, tensors * width * count, indexed=count if op == "broadcast" else 0)


def calibrated(device: Device, timings: list[Timing]) -> tuple[Device, float]:
    """The device with constants fitted to the timings, and the fit's mean error. A bad fit is not used."""
    demands = demand_table([demand_of(each.op, each.dtype, each.sizes) for each in timings])
    times = np.array([each.ns for each in timings])
    usual = constants_for(device).constants
    start: dict[Any, float] = {name: usual[name] for name in get_args(Constant)} | _NEAR_THE_PEAK
    terms = [Term(part.times, part.places) for part in parts_of(demands, replace(device, attainable=start))]
    found = fit([Measurements(device, terms, times, np.ones(len(times)))], start)["device", device.name]
    # What the timings didn't touch stays out of the file, so that it follows later releases.
    constants: dict[Any, float] = {
        name: float(f"{value:.3g}") for name, value in found.items() if value != usual[name]
    }
    error = np.abs(demanded_ns(demands, replace(device, attainable=constants)).to_numpy() / times - 1).mean()
    if error > WORST_MISFIT:
        constants = dict(_NEAR_THE_PEAK) if device.kind == "gpu" else {}
    return replace(device, attainable=constants), float(error)
