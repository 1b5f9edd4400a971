"""Measured times on one GPU, with the terms that model them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from pyprof.model.device import Device
from pyprof.model.tables import Gpu
from pyprof.prof.hardware.attainable import parts_of
from pyprof.prof.hardware.constants import Table, constants_for
from pyprof.prof.hardware.device_file import read_devices
from pyprof.prof.hardware.devices import find_device
from pyprof.prof.hardware.fitting import Measurements, Term
from pyprof.prof.hardware.terms.card import Floats

FOLDS = 5
REPOSITORY = Path(__file__).parents[2]
_CAPPED_H100 = REPOSITORY / "benchmarks/h100-500w.yaml"
# The Tesla P4 is in the op timings, but too old for the built-in table. Its figures have no cited source.
_P4 = Device(
    "P4", compute_capability="6.1", sm_count=20, gb_per_s=192, vector_tflops={"float32": 5.5}, watts=75
)


@dataclass(frozen=True)
class Source:
    """`rows` has a row for each measurement, and may have other columns than these.

    - `file` is the corpus's file, and `kind` the heading under which it is scored.
    - `ns` is the measured time, and `weight` how much it counts in a fit.
    - `fold` is shared by all rows of one shape or model, which are left out of a fit together.
    """

    device: Device
    rows: pl.DataFrame
    terms: Sequence[Term]

    def measurements(self, kept: pl.Expr | None = None) -> Measurements:
        weight = pl.col("weight") if kept is None else pl.col("weight") * kept
        weights = self.rows.with_columns(device=pl.lit(self.device.name)).select(weight).to_series()
        return Measurements(self.device, self.terms, self.rows["ns"].to_numpy(), weights.to_numpy())

    def modelled(self, table: Table) -> Floats:
        return self.measurements().modelled(constants_for(self.device, table).constants)


def device_named(name: str) -> Device:
    unlisted = {"Tesla P4": _P4} | {each.name: each for each in read_devices(_CAPPED_H100)}
    device = unlisted.get(name) or find_device(Gpu(), name)
    assert device
    return device


def fold_of(*shape: object) -> int:
    return zlib.crc32(repr(shape).encode()) % FOLDS


def terms_of(demands: pl.DataFrame, device: Device, sustained: bool) -> list[Term]:
    """Each of `demands` counts `count` times in the row that `measurement` numbers."""
    measurements, counts = demands["measurement"].to_numpy(), demands["count"].to_numpy()
    return [
        Term(part.times, measurements[part.places], counts[part.places])
        for part in parts_of(demands, device, sustained)
    ]


def harness(constant: str, amounts: Floats) -> Term:
    """What a table's benchmark adds to each time. Its constant is fitted, but is no part of any prediction."""
    return Term(lambda constants: amounts * constants[constant], np.arange(len(amounts)))
