"""Merges the allocator's events with our recorder's marks, which say what kind of tensor each block holds."""

import polars as pl

from pyprof.model.tables import ALLOCATIONS, Schema, conform
from pyprof.model.tensor_marks import PREFIX, TensorMark
from pyprof.parse.events import Events

_MARKS: Schema = {
    "text": pl.Int32,
    **{name: ALLOCATIONS[name] for name in ("action", "kind", "device", "address", "bytes")},
}


def tensor_marks(events: Events) -> pl.DataFrame:
    """A row of ALLOCATIONS for each block that a mark names."""
    rows = []
    for number, text in enumerate(events.texts):
        if not text.name.startswith(PREFIX):
            continue
        if mark := TensorMark.decode(text.name):
            rows += [(number, mark.action, mark.kind, mark.device, *block) for block in mark.blocks]
        else:
            events.warnings.add("ignored a mark of tensors that is malformed or cut short")
    if not rows:
        return conform({}, ALLOCATIONS)
    marks = pl.DataFrame(rows, _MARKS, orient="row")
    ranges = events.ranges.select("text", "pid", "tid", "start")
    return conform(ranges.join(marks, "text", maintain_order="left_right").drop("text"), ALLOCATIONS)


def with_marks(allocations: pl.DataFrame, marks: pl.DataFrame) -> pl.DataFrame:
    if marks.is_empty():
        return allocations
    both = pl.concat([allocations, marks]).sort("start", maintain_order=True)
    # The search for tensors at either end takes long, and is no part of the program's time.
    times = pl.lit(allocations["start"])
    return both.with_columns(pl.col("start").clip(times.min(), times.max()))
