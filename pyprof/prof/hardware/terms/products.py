"""Matrix products, and the convolutions and layers of experts that run as such."""

from typing import NamedTuple

import numpy as np

from pyprof.prof.hardware.constants import Constants
from pyprof.prof.hardware.terms.card import Card, Floats, Unit, Work, overlapped

TILE = 128  # rows and columns of a product's result that one SM computes at a time
_MOST_PADDING = 2  # Libraries have narrower tiles for thin matrices, so padding at most doubles a side.
_DEPTH = 1024  # the inner dimension at which the constants `…depth_us` are quoted
_AREA = 2 * TILE * TILE  # and the elements of the result


class _Kernels(NamedTuple):
    """The names of the constants of one library of kernels."""

    floor_us: str
    padding: str
    waves: str
    ramp: str
    overlap: str
    operand_share: str
    cache_gain: str


def _library(name: str) -> _Kernels:
    return _Kernels(*(f"{name}_{term}" for term in _Kernels._fields))


_VECTOR = _Kernels(
    "product_floor_us", "padding", "waves", "vector_ramp", "overlap", "stream_share", "cache_gain"
)
_LIBRARIES = {name: _library(name) for name in ("matrix", "float8", "float4")}
_SCALED = {"float8": "float8", "int8": "float8", "float4": "float4"}


def _kernels_of(unit: Unit) -> _Kernels:
    return _LIBRARIES[_SCALED.get(unit.rate_type, "matrix")] if unit.is_matrix else _VECTOR


def _arithmetic_ns(work: Work, card: Card, unit: Unit, c: Constants) -> Floats:
    """Tiles are padded, the last wave of them leaves SMs idle, and each has a start-up cost."""
    kernels = _kernels_of(unit)
    m, n = np.maximum(work.m, 1), np.maximum(work.n, 1)
    tiles_m, tiles_n = np.ceil(m / TILE), np.ceil(n / TILE)
    padding = np.minimum(tiles_m * TILE / m, _MOST_PADDING) * np.minimum(tiles_n * TILE / n, _MOST_PADDING)
    waves = np.maximum(work.batch, 1) * tiles_m * tiles_n / card.sms
    waste = padding ** c[kernels.padding] * (np.ceil(waves) / waves) ** c[kernels.waves]
    waste *= 1 + c[kernels.ramp] / np.maximum(work.k, 1)
    share = c[f"{_SCALED[unit.rate_type]}_share"] if unit.rate_type in _SCALED else 1
    rate = min(card.rate(unit, c) * share, unit.flops_per_ns)
    return work.flops / rate * np.where(work.k > 0, waste, 1)


def _depth_ns(work: Work, unit: Unit, c: Constants) -> Floats:
    """A tile walks the inner dimension step by step, however few tiles there are.

    Most kernels share a long walk between idle SMs, so it grows slowly. Those of scaled types don't.
    """
    if unit.rate_type in _SCALED:
        return work.k / _DEPTH * c[f"{_SCALED[unit.rate_type]}_depth_us"] * 1e3
    crowding = (work.m * work.n / _AREA) ** c["depth_crowding"]
    return (work.k / _DEPTH) ** c["depth_growth"] * crowding * c["depth_us"] * 1e3


def product_ns(work: Work, card: Card, c: Constants) -> Floats:
    unit, kernels = card.unit, _kernels_of(card.unit)
    traffic = card.traffic_ns(work.bytes, c[kernels.operand_share], c[kernels.cache_gain])
    if unit.rate_type in _SCALED:  # Scaling each result slows its writing.
        traffic += (
            work.batch * work.m * work.n * c[f"{_SCALED[unit.rate_type]}_scaling_bytes"] / card.bytes_per_ns
        )
    kept = min(c["sustained_share"], 1) if card.sustained and unit.is_matrix else 1
    limits = _arithmetic_ns(work, card, unit, c) / kept, traffic, _depth_ns(work, unit, c)
    return c[kernels.floor_us] * 1e3 + overlapped(c[kernels.overlap], *limits)


def experts_ns(work: Work, card: Card, c: Constants) -> Floats:
    """A product for each expert, in one kernel."""
    arithmetic = _arithmetic_ns(work, card, card.unit, c) / c["experts_share"]
    traffic = card.traffic_ns(work.bytes, c["experts_operand_share"])
    return c["experts_floor_us"] * 1e3 + overlapped(c["overlap"], arithmetic, traffic)


def convolution_ns(work: Work, card: Card, c: Constants) -> Floats:
    """Matrix cores need the channels last. Other layouts are converted to that and back, by kernels of their own."""
    if not card.unit.is_matrix:
        return _convolving_ns(work, card, card.unit, c)
    width = 4 if card.unit.rate_type == "tf32" else 2
    moving = card.traffic_ns(2 * work.bytes, c["stream_share"], c["cache_gain"])
    addressing = work.bytes / width / (card.sms * c["converted_per_ns"])
    converting = 2 * c["floor_us"] * 1e3 + overlapped(c["overlap"], moving, addressing)
    return _convolving_ns(work, card, card.unit, c) + np.where(work.direct, 0, converting)


def depthwise_ns(work: Work, card: Card, c: Constants) -> Floats:
    """A filter that sees one channel makes no matrix, so the ordinary cores do the work, in any layout."""
    return _convolving_ns(work, card, card.vector_unit, c)


def _convolving_ns(work: Work, card: Card, unit: Unit, c: Constants) -> Floats:
    share = c["conv_share"] if unit.is_matrix else c["vector_conv_share"]
    arithmetic = _arithmetic_ns(work, card, unit, c) / min(share, 1)
    if not unit.is_matrix:
        arithmetic /= np.where(work.winograd, c["winograd_gain"], 1)
    traffic = card.traffic_ns(work.bytes, c["stream_share"], c["cache_gain"])
    depth = _depth_ns(work, unit, c)
    return c[_kernels_of(unit).floor_us] * 1e3 + overlapped(c["overlap"], arithmetic, traffic, depth)
