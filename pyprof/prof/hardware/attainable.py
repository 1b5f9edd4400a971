"""The attainable time of an op: what a GPU needs for it in practice, which is more than the roofline's ideal.

`terms/` has the model, `model/device.py` explains its constants, and `docs/accuracy.md` has its errors.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.model.device import Device
from pyprof.prof.hardware.constants import Constants, constants_for
from pyprof.prof.hardware.demands import demands_of
from pyprof.prof.hardware.devices import completed
from pyprof.prof.hardware.terms import attention, products
from pyprof.prof.hardware.terms.card import Card, Floats, Work, unit_for
from pyprof.prof.hardware.terms.streams import Stream

_TERMS: dict[str, Callable[[Work, Card, Constants], Floats]] = {
    "product": products.product_ns,
    "experts": products.experts_ns,
    "conv": products.convolution_ns,
    "depthwise": products.depthwise_ns,
    "attention": attention.attention_ns,
    "attention_backward": partial(attention.backward_ns, "backward_share"),
    "script_backward": partial(attention.backward_ns, "script_backward_share"),
    "decode": attention.decode_ns,
    "stream": Stream("floor_us", "stream_share"),
    "reduction": Stream("row_floor_us", "reduction_share"),
    "norm": Stream("row_floor_us", "norm_share"),
    "softmax": Stream("row_floor_us", "softmax_share"),
    "batch_norm": Stream("row_floor_us", "batch_norm_share", "normalised_per_ns"),
    "native_batch_norm": Stream("row_floor_us", "other_share", "native_per_ns", "native_few_channels"),
    "pooling": Stream("row_floor_us", "stream_share", "pooled_per_ns"),
    "pooling_backward": Stream("row_floor_us", "stream_share", "unpooled_per_ns"),
    "other": Stream("row_floor_us", "other_share"),
}


class Part(NamedTuple):
    """Some of a table's rows, and their times as a function of the constants."""

    places: NDArray[np.int64]
    times: Callable[[Constants], Floats]


def attainable_ns(
    rows: pl.DataFrame, device: Device, constants: Constants | None = None, sustained: bool = True
) -> pl.Series:
    """Each priced row's time on that GPU, the helper kernels of its call included.

    It is null for helpers, unpriced rows and transfers over a link, and where the device lacks a peak. Work that
    is not `sustained` is a short burst, as in a benchmark of one op, which the power limit slows less.
    """
    demands, places = demands_of(rows)
    return demanded_ns(demands, device, constants, sustained).gather(places)


def is_sustained(rows: pl.DataFrame) -> bool:
    """Whether a script's rows are those of a network or of training, and not of a benchmark of lone ops."""
    is_in_a_network = pl.col("path").cast(pl.String).str.contains(".", literal=True)
    return bool(rows.select((is_in_a_network | (pl.col("dir") == "bprop")).any()).item())


def demanded_ns(
    demands: pl.DataFrame, device: Device, constants: Constants | None = None, sustained: bool = True
) -> pl.Series:
    times, constants = np.empty(len(demands)), constants or constants_for(device).constants
    for part in parts_of(demands, device, sustained):
        times[part.places] = part.times(constants)
    return pl.Series("attainable_ns", times, pl.Float64, nan_to_null=True)


def parts_of(demands: pl.DataFrame, device: Device, sustained: bool = True) -> Iterator[Part]:
    device, numbers = completed(device), demands.select(Work._fields).to_numpy()
    groups = demands.with_row_index("place").group_by("form", "dtype", maintain_order=True).agg("place")
    for form, dtype, places in groups.iter_rows():
        work = Work(*np.ascontiguousarray(numbers[places].T))
        yield Part(np.array(places), partial(_TERMS[form], work, Card(device, dtype, sustained)))


def product_peak(device: Device, dtype: str | None) -> tuple[float, bool]:
    """The peak FLOP/s of products in a dtype (NaN if unknown), and whether it is a tensor-core rate."""
    unit = unit_for(device, dtype)
    return unit.flops_per_ns * 1e9, unit.is_matrix
