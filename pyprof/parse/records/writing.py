"""Writes a capture as `.dict`, `.jsonl` or `.parquet` records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import IO

import msgspec
import polars as pl

from pyprof.model.errors import InputError, UsageError
from pyprof.model.large.windows import each_piece, filtered
from pyprof.model.output import whole_file
from pyprof.model.progress import progress
from pyprof.model.signature import compact_json
from pyprof.model.tables import COPY_KINDS, SIDE_TABLES, Capture
from pyprof.parse.overwriting import check_replaceable
from pyprof.parse.records.description import describe, pieces
from pyprof.parse.records.fields import BATCH_ROWS, CAPTURE_KEY
from pyprof.parse.records.lines import dict_lines, json_lines
from pyprof.parse.source import MAX_LINE

_ROWS_PER_WRITE = 500  # small enough to stay in the cache
_MAX_PIECE_ROWS = 200_000  # keeps a line within what we read
_USE_PARQUET = "write it with -o NAME.parquet"
SUFFIXES = (".dict", ".jsonl", ".parquet")


def check_output(path: str | Path) -> None:
    if Path(path).suffix not in SUFFIXES:
        raise UsageError(f"{path}: the output's name must end in {', '.join(SUFFIXES)}")
    check_replaceable(path, "records")


def write(capture: Capture, path: str | Path, copies: bool = True, inputs: Iterable[str] = ()) -> None:
    """Write records in the format that the extension names. Parquet always has the copies. `inputs` are protected."""
    check_output(path)
    suffix = Path(path).suffix
    with whole_file(path, chain([capture.file], inputs)) as scratch:
        if suffix == ".parquet":
            from pyprof.parse.records import parquet

            _check_nothing_is_dropped(capture, suffix)
            parquet.write(capture, scratch)
        else:
            with scratch.open("wb") as stream:
                write_text(capture, stream, suffix, copies)


def write_text(capture: Capture, stream: IO[bytes], suffix: str, copies: bool) -> None:
    if not copies:
        work = filtered(capture.work, ~pl.col("kind").is_in(COPY_KINDS))
        left_out = len(capture.work) - len(work) + capture.facts.copies_left_out
        capture = replace(
            capture, work=work, facts=msgspec.structs.replace(capture.facts, copies_left_out=left_out)
        )
    _check_nothing_is_dropped(capture, suffix)
    lines_of = dict_lines if suffix == ".dict" else json_lines
    extras = _extra_keys(capture, suffix)
    with progress("writing", len(capture.work), "row") as advance:
        for lines in each_piece(lines_of, capture.work.iter_slices(BATCH_ROWS)):
            extended = 0
            for extended, keys in enumerate(islice(extras, len(lines)), start=1):
                stream.write(f"{lines[extended - 1][:-1]}{keys}}}\n".encode())
            for some in lines[extended:].to_frame().iter_slices(_ROWS_PER_WRITE):
                stream.write(some.to_series().str.join("\n").cast(pl.Binary).item() + b"\n")
            advance(len(lines))


def _check_nothing_is_dropped(capture: Capture, suffix: str) -> None:
    """Raise an error if the format cannot hold everything. In text, side tables need enough rows to carry them."""
    if capture.work.is_empty() and len(capture.captured):
        raise InputError(
            capture.file, "holds only captured graphs, which records cannot store; give it as --capture"
        )
    if suffix == ".parquet":
        return
    kept = SIDE_TABLES if len(capture.work) else ["allocations"]  # the others only describe the work
    held = [name for name in kept if len(getattr(capture, name)) > _MAX_PIECE_ROWS * len(capture.work)]
    held += ["timings"] if capture.work.is_empty() and capture.facts.benchmark else []
    if held:
        raise InputError(
            capture.file, f"has too few kernels for {suffix} records to hold its {held[0]}; {_USE_PARQUET}"
        )


def _extra_keys(capture: Capture, suffix: str) -> Iterator[str]:
    """Yield the description and the side tables' pieces for the first lines. In `.dict` they are JSON strings."""
    spread = {name: pieces(getattr(capture, name), len(capture.work)) for name in SIDE_TABLES}
    for number in range(max(1, *map(len, spread.values()))):
        texts = {} if number else {CAPTURE_KEY: describe(capture)}
        for name, tables in spread.items():
            if number < len(tables):
                texts[name] = compact_json(tables[number].to_dict(as_series=False))
        keys = "".join(
            f", {key!r}: {text!r}" if suffix == ".dict" else f',"{key}":{text}' for key, text in texts.items()
        )
        if len(keys) > MAX_LINE:
            raise InputError(
                capture.file, f"has too much beside its work for a line of {suffix}; {_USE_PARQUET}"
            )
        yield keys
