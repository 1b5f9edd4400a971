"""How many of a direct convolution's multiplications Winograd's algorithm spares, which raises its roof."""

import re

import polars as pl

from pyprof.model.tables import map_distinct

_WINOGRAD = "(?i)winograd|miopenSp3AsmConv"
# cuDNN's unfused form transforms the operands, runs a plain product, and transforms the result.
_INPUT_TRANSFORM = r"(?i)winograd\w*(data|filter|delta)"
_TILES = (("9x9_5x5", 5, 5), ("winograd\\w*4x4", 4, 3))  # a kernel's name, its output tile and its filter
_FUSED_TILE = (2, 3)


def _gain(kernel: str | None) -> float | None:
    """A tile of m×m outputs under an r×r filter takes (m + r - 1)² multiplications in place of (m·r)²."""
    if not re.search(_WINOGRAD, kernel or ""):
        return None
    named = ((tile, size) for name, tile, size in _TILES if re.search(name, kernel or ""))
    tile, size = next(named, _FUSED_TILE)
    return (tile * size / (tile + size - 1)) ** 2


def _gain_of_next(kernel: str | None) -> float | None:
    return _gain(kernel) if re.search(_INPUT_TRANSFORM, kernel or "") else None


def gains(work: pl.DataFrame) -> pl.Series | None:
    """For each row, the counted FLOPs over those that its algorithm does. None if that is 1 in all."""
    rows = work.select("kind", "category", "kernel", "call").with_row_index("row")
    rows = rows.filter(kind="kernel", category="conv")
    own = map_distinct(rows["kernel"], _gain, pl.Float64)
    if not own.count():
        return None
    handed_on = pl.lit(map_distinct(rows["kernel"], _gain_of_next, pl.Float64)).alias("handed_on")
    found = rows.with_columns(handed_on, own=own).select(
        pl.coalesce("own", pl.col("handed_on").shift().over("call"), 1.0)
    )
    return pl.repeat(1.0, work.height, eager=True).scatter(rows["row"], found.to_series())
