"""What kind of job a process runs. Advice for one kind is useless to another."""

import re

import polars as pl

from pyprof.analysis.rows import IS_BACKWARD, distinct, where

_LEARNING_KERNEL = re.compile("backward|dgrad|wgrad|bwd", re.IGNORECASE)
_ENGINE = re.compile("vllm|sglang|sgl_|flashinfer|tensorrt_llm|trtllm|reshape_and_cache|paged", re.IGNORECASE)


def trains(rows: pl.DataFrame) -> bool:
    learns = IS_BACKWARD | pl.col("phase").eq_missing("optimizer") | pl.col("dir").eq_missing("bprop")
    return bool(rows.select((learns | where(distinct(rows["kernel"]), _LEARNING_KERNEL.search)).any()).item())


def is_engine(rows: pl.DataFrame, steps: pl.DataFrame) -> bool:
    """Whether it is a serving engine, whose users set options and don't write the model's code."""
    if steps["source"].eq_missing("engine").any():
        return True
    names = (name for column in ("short_name", "op") for name in distinct(rows[column]))
    return any(map(_ENGINE.search, names)) and not trains(rows)
