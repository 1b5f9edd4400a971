"""The attainable time of an op: what a GPU needs for it in practice, which is more than the roofline's ideal.

`model/device.py` explains the constants; `docs/prediction.md` has the errors.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.model.device import Device
from pyprof.prof.hardware.constants import Constants, constants_for, family_of
from pyprof.prof.hardware.demands import PRODUCTS, demands_of
from pyprof.prof.hardware.roofline import rate_type_of

Floats = NDArray[np.float64]

TILE = 128  # rows and columns of a product's result that one SM computes at a time
USUAL_SM_COUNT = 100  # for a device that doesn't give its own; an A100 has 108
_MOST_PADDING = 2  # Libraries have narrower tiles for thin matrices, so padding at most doubles a side.
# For each form of work, the constants that give its launch floor and its share of the bandwidth.
_FORMS = {
    "product": ("product_floor_us", "stream_share"),
    "conv": ("product_floor_us", "stream_share"),
    "attention": ("attention_floor_us", "stream_share"),
    "stream": ("floor_us", "stream_share"),
    "reduction": ("row_floor_us", "reduction_share"),
    "norm": ("row_floor_us", "norm_share"),
    "softmax": ("row_floor_us", "softmax_share"),
    "other": ("row_floor_us", "other_share"),
}
# What a product runs as on a GPU whose matrix cores lack its type.
_WIDER = {"float4": "float8", "float8": "float16", "int8": "float16"}


def attainable_ns(rows: pl.DataFrame, device: Device, constants: Constants | None = None) -> pl.Series:
    """Each priced row's time on that GPU, the helper kernels of its call included.

    It is null for helpers, unpriced rows and transfers over a link, and where the device lacks a peak.
    """
    demands, places = demands_of(rows)
    return demanded_ns(demands, device, constants).gather(places)


def demanded_ns(demands: pl.DataFrame, device: Device, constants: Constants | None = None) -> pl.Series:
    times = Load(demands, device).times(constants or constants_for(device).constants)
    return pl.Series("attainable_ns", times, pl.Float64, nan_to_null=True)


def product_peak(device: Device, dtype: str | None) -> tuple[float, bool]:
    """The peak FLOP/s of products in a dtype (NaN if unknown), and whether it is a tensor-core rate."""
    rate_type = rate_type_of(dtype) or "float32"
    while rate_type not in device.matrix and rate_type in _WIDER:
        rate_type = _WIDER[rate_type]
    if rate_type in device.matrix and rate_type not in ("float32", "float64"):
        return device.matrix[rate_type], True
    wide = "float64" if rate_type == "float64" else "float32"
    return device.matrix.get(wide) or device.vector.get(wide, np.nan), False


class Load:
    """Some demands on one device. What needs no constants is computed once, because a fit tries many constants."""

    def __init__(self, demands: pl.DataFrame, device: Device) -> None:
        flops, size, batch, m, n, k, row_bytes, indexed = demands.drop("form", "dtype").to_numpy().T
        self._form = demands["form"].cast(pl.Enum(list(_FORMS))).to_physical().to_numpy()
        self._is_product = demands["form"].is_in(PRODUCTS).to_numpy()
        dtypes = demands["dtype"].to_list()
        peaks = {dtype: product_peak(device, dtype) for dtype in set(dtypes)}
        peak, narrow = np.array([peaks[dtype] for dtype in dtypes]).reshape(-1, 2).T
        self.on_matrix_cores = self._is_product & (narrow > 0)
        single = device.vector.get("float32", np.nan)
        vector = [device.vector.get("float64", single) if dtype == "float64" else single for dtype in dtypes]
        self.compute_ns = flops / np.where(self._is_product, peak, np.nan_to_num(vector, nan=np.inf)) * 1e9
        self.memory_ns = size / (device.gb_per_s or np.nan)

        sms, cache = device.sm_count or USUAL_SM_COUNT, family_of(device).cache_mb * 2**20
        m, n = np.maximum(m, 1), np.maximum(n, 1)
        tiles_m, tiles_n = np.ceil(m / TILE), np.ceil(n / TILE)
        waves = np.maximum(batch, 1) * tiles_m * tiles_n / sms
        padding_m = np.minimum(tiles_m * TILE / m, _MOST_PADDING)
        padding_n = np.minimum(tiles_n * TILE / n, _MOST_PADDING)
        self._padding = np.where(k > 0, padding_m * padding_n, 1)
        self._idle_sms = np.where(k > 0, np.ceil(waves) / waves, 1)
        self._per_k = np.where(k > 0, 1 / np.maximum(k, 1), 0)
        self._indexed_per_sm = indexed / sms
        self._cached = 1 / (1 + (size / cache) ** 2)
        self._rows_in_cache = row_bytes * sms / cache
        tflops = device.matrix_tflops.get("float32") or device.vector_tflops.get("float32")
        self._watts_per_tflops = [
            device.watts / rate if device.watts and rate else np.inf
            for rate in (tflops, device.matrix_tflops.get("float16"))
        ]

    def floors(self, c: Constants) -> Floats:
        return np.array([c[floor] * 1e3 for floor, _ in _FORMS.values()])[self._form]

    def times(self, c: Constants) -> Floats:
        """Each demand's time: the launch, plus arithmetic and memory traffic, which overlap only in part."""
        compute, memory = self._compute(c), self._memory(c)
        longer, power = np.maximum(np.maximum(compute, memory), 1e-9), 1 + c["overlap"]
        both = longer * (1 + (np.minimum(compute, memory) / longer) ** power) ** (1 / power)
        return self.floors(c) + both

    def _compute(self, c: Constants) -> Floats:
        needs = (c["watts_per_tflops"], c["watts_per_tflops"] * c["matrix_power"])
        vector_clock, matrix_clock = (
            min(1, has / need) ** c["throttling"]
            for has, need in zip(self._watts_per_tflops, needs, strict=True)
        )
        share = np.where(
            self.on_matrix_cores, c["matrix_share"] * matrix_clock, c["vector_share"] * vector_clock
        )
        of_form = {"conv": c["conv_share"], "attention": c["attention_share"]}
        on_cores = np.array([of_form.get(form, 1) for form in _FORMS])[self._form]
        share *= np.where(self.on_matrix_cores, on_cores, np.where(self._form > 0, c["vector_conv_share"], 1))
        ramp = 1 + self._per_k * np.where(self.on_matrix_cores, c["matrix_ramp"], c["vector_ramp"])
        waste = self._padding ** c["padding"] * self._idle_sms ** c["waves"] * ramp
        others = np.maximum(self.compute_ns, self._indexed_per_sm / c["indexed_per_ns"])
        return np.where(self._is_product, self.compute_ns * waste / np.minimum(share, 1), others)

    def _memory(self, c: Constants) -> Floats:
        share = np.array([c[share] for _, share in _FORMS.values()])[self._form]
        # A norm or softmax reads each row again, from memory if the rows in flight overflow the cache.
        passes = 1 + c["reread"] * self._rows_in_cache / (self._rows_in_cache + c["reread_from"])
        return self.memory_ns * passes / share / (1 + c["cache_gain"] * self._cached)
