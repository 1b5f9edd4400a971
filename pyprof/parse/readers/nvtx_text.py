"""Splits the counters off NVTX range texts, so that the few distinct remainders are decoded once."""

import json
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

from pyprof.model.signature import Signature, Tensor, Unknown, Value
from pyprof.parse.arrays import Flags, Ints, first_of_each
from pyprof.parse.events import RangeText

_OPENINGS = {field: f", {field} = " for field in ("input_op_ids", "sizes", "op_id", "seq")}  # from the right
_UNKNOWN = Unknown()


class NvtxTexts:
    """Numbers the distinct texts of a file, without their counters. Batches can come from several threads."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str | None, bool, bool], int] = {}
        self._lock = Lock()

    def split(self, text: pl.Series) -> pl.DataFrame:
        """Split each text into a number for it, `text`, and its sequence number, `seq`.

        The texts have the form `NAME[, seq = N][, op_id = N][, sizes = […]][, input_op_ids = […]]`.
        """
        # Searching is cheap and so is slicing bytes; regular expressions and slicing characters are not.
        own = pl.col(text.name)
        searches = {
            field: own.str.find(opening, literal=True).cast(pl.Int32).fill_null(-1)
            for field, opening in _OPENINGS.items()
        }
        found = text.to_frame().select_seq(
            **searches, length=own.str.len_chars().cast(pl.Int32), size=own.str.len_bytes()
        )
        end = length = found["length"].to_numpy()
        is_ascii = np.array_equal(length, found["size"].to_numpy())
        spans = {}
        for field, opening in _OPENINGS.items():
            at = found[field].to_numpy()
            spans[field] = at >= 0, at + len(opening), np.maximum(end - at - len(opening), 0)
            end = np.where(at >= 0, np.minimum(at, end), end)

        def part(present: Flags, offset: Ints, count: Ints) -> pl.Series:
            """Empty where it is not present."""
            bounds = (
                pl.Series(offset.astype(np.int64)),
                pl.Series(np.where(present, count, 0).astype(np.int64)),
            )
            if is_ascii:
                return text.cast(pl.Binary).bin.slice(*bounds)  # type: ignore[arg-type]
            return text.str.slice(*bounds).cast(pl.Binary)

        seq = part(*spans["seq"]).cast(pl.String).cast(pl.Int64, strict=False)
        sizes, has_sizes = part(*spans["sizes"]), spans["sizes"][0]
        from_torch = seq.is_not_null().to_numpy() | spans["op_id"][0]
        if (has_sizes & ~from_torch).any():
            from_torch |= sizes.bin.starts_with(b"[").to_numpy()
        name = part(np.ones(len(text), bool), np.zeros_like(end), np.where(from_torch, end, length))
        numbered = seq.fill_null(-1).to_numpy() >= 0
        flags = (has_sizes * 4 + numbered * 2 + from_torch).astype(np.uint64)
        first, which = first_of_each(name.hash(1).to_numpy() + sizes.hash(2).to_numpy() + flags)
        distinct = zip(
            name[first].cast(pl.String).to_list(),
            sizes[first].cast(pl.String).set(pl.Series(~has_sizes[first]), None).to_list(),
            numbered[first].tolist(),
            from_torch[first].tolist(),
            strict=True,
        )
        with self._lock:
            numbers = [self._numbers.setdefault(entry, len(self._numbers)) for entry in distinct]
        return pl.DataFrame({"text": np.array(numbers, np.int32)[which], "seq": seq})

    def texts(self) -> list[RangeText]:
        return [
            RangeText(
                name,
                "torch" if from_torch else "nvtx",
                numbered,
                Signature(name, _arguments(sizes), source="emit_nvtx"),
            )
            for name, sizes, numbered, from_torch in self._numbers
        ]


def _arguments(sizes: str | None) -> tuple[Value, ...] | None:
    try:
        return None if sizes is None else tuple(map(_argument, json.loads(sizes)))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None


def _argument(shape: list[Any]) -> Value:
    if not shape:
        return _UNKNOWN
    if isinstance(shape[0], list) and all(isinstance(item, list) for item in shape):
        return tuple(map(_argument, shape))
    return Tensor(tuple(map(int, shape)))
