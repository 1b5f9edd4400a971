"""What all forms of work share: a GPU's rates, its clock under a power limit, and how limits combine."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyprof.model.device import Device
from pyprof.prof.hardware.constants import Constants, family_of
from pyprof.prof.hardware.roofline import rate_type_of

Floats = NDArray[np.float64]

# For a GPU that doesn't give its SM count: an SM of an H100 or a B200 does about so many float32 TFLOP/s.
_TFLOPS_PER_SM = 0.51
_USUAL_SM_COUNT = 100  # for a CPU, or a GPU without that rate
# What a product runs as on a GPU whose matrix cores lack its type.
_WIDER = {"float4": "float8", "float8": "float16", "int8": "float16"}
_KNEE = 8  # Kernels differ in what they draw, so throttling sets in gradually, as a norm of this order.


class Work(NamedTuple):
    """The numbers of some demands, which have one form and one dtype."""

    flops: Floats
    bytes: Floats
    batch: Floats
    m: Floats
    n: Floats
    k: Floats
    row_bytes: Floats
    indexed: Floats
    direct: Floats
    winograd: Floats
    portable: Floats


class Unit(NamedTuple):
    """The cores that multiply in some dtype."""

    rate_type: str
    flops_per_ns: float  # NaN if unknown
    is_matrix: bool


def unit_for(device: Device, dtype: str | None) -> Unit:
    rate_type = rate_type_of(dtype) or "float32"
    while rate_type not in device.matrix and rate_type in _WIDER:
        rate_type = _WIDER[rate_type]
    if rate_type in device.matrix and rate_type not in ("float32", "float64"):
        return Unit(rate_type, device.matrix[rate_type] / 1e9, True)
    wide = "float64" if rate_type == "float64" else "float32"
    return Unit(wide, (device.matrix.get(wide) or device.vector.get(wide, np.nan)) / 1e9, False)


def _likely_sm_count(device: Device) -> int:
    tflops = device.vector_tflops.get("float32") if device.kind == "gpu" else None
    return math.ceil(tflops / _TFLOPS_PER_SM) if tflops else _USUAL_SM_COUNT


class Card:
    """A device at work in one dtype. `sustained` says that it is busy for long enough to heat up."""

    def __init__(self, device: Device, dtype: str | None, sustained: bool) -> None:
        self.sms = device.sm_count or _likely_sm_count(device)
        self.bytes_per_ns = device.gb_per_s or np.nan
        self.cache_bytes = family_of(device).cache_mb * 2**20
        self.unit, self.vector_unit = unit_for(device, dtype), unit_for(device, "float32")
        single = device.vector.get("float32", np.inf)
        self.steps_per_ns = (device.vector.get("float64", single) if dtype == "float64" else single) / 1e9
        self._device, self.sustained = device, sustained

    def rate(self, unit: Unit, c: Constants) -> float:
        """The FLOPs that the largest products get through in a nanosecond."""
        device, needed = self._device, c["watts_per_tflops"]
        if unit.is_matrix:
            share, tflops = c["matrix_share"], device.matrix_tflops.get("float16")
            needed *= c["matrix_power"] * (c["sustained_power"] if self.sustained else 1)
        else:
            share, tflops = c["vector_share"], self.vector_unit.flops_per_ns / 1e3
        lack = needed * tflops / device.watts if device.watts and tflops else 0
        return unit.flops_per_ns * min(share, 1) * (1 + lack**_KNEE) ** (-c["throttling"] / _KNEE)

    def traffic_ns(self, size: Floats, share: float, cache_gain: float = 0) -> Floats:
        cached = 1 / (1 + (size / self.cache_bytes) ** 2)
        return size / (self.bytes_per_ns * share) / (1 + cache_gain * cached)


def overlapped(overlap: float, *limits: Floats) -> Floats:
    """The time under several limits that hide each other only in part. It is between the longest and their sum."""
    longest, order = np.maximum.reduce(limits) + 1e-9, 1 + overlap
    return longest * sum((limit / longest) ** order for limit in limits) ** (1 / order)
