"""Reads a copy's direction from its name, which is all that torch.profiler and version 1 records give."""

import re

import polars as pl

from pyprof.model.tables import map_distinct

_DIRECTION = re.compile(r"\b([HDAPMS])(?:to|2)([HDAPMS])\b")
# XPU writes `D2D`, with M for pageable memory and S for shared memory, which lives on the device.
_ENDS = str.maketrans("MS", "HD")


def with_copy_columns(work: pl.DataFrame) -> pl.DataFrame:
    """`Memcpy HtoD (Pageable -> Device)` has the direction `HtoD`, and is pageable."""
    names = work.select(pl.when(pl.col("kind") == "memcpy").then("kernel")).to_series()
    return work.with_columns(
        copy_direction=map_distinct(names, _direction),
        copy_pageable=map_distinct(
            names, lambda name: None if name is None else _is_pageable(name), pl.Boolean
        ),
    )


def _direction(name: str | None) -> str | None:
    found = _DIRECTION.search(name or "")
    if found and "P2P" in found.string:
        return "PtoP"
    return f"{found[1]}to{found[2]}".translate(_ENDS) if found else None


def _is_pageable(name: str) -> bool:
    found = _DIRECTION.search(name)
    return "Pageable" in name or bool(found and "M" in found.groups())
