"""Reads any supported file, whose format is told by its content."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from pyprof.model.errors import InputError, Warnings
from pyprof.model.facts import Facts
from pyprof.model.tables import WORK, Capture, conform
from pyprof.parse.collection import Collection
from pyprof.parse.events import Events
from pyprof.parse.formats import ONEDNN, Format, format_of
from pyprof.parse.packing import other_packer
from pyprof.parse.readers.cupti import nsys_report
from pyprof.parse.source import STDIN, Source, open_source

_NO_RECORDS = "is empty: parse found no kernels, or failed; see what it said"
_LONGEST_BLANK = 4096  # bytes; more blank space than this may be followed by content that we have not seen
_TABLE = (
    "holds pyprof's records as CSV or as one JSON table; save them as Parquet, or one JSON object a line "
    "(in pandas: orient='records', lines=True)"
)
_SUPPORTED = (
    "an Nsight Systems export or report, an nvprof database, a torch.profiler trace, rocprofv3's JSON, "
    "a oneDNN log, an allocator snapshot, or the output of parse"
)


def read(file: str | Path, name: str | None = None, captures: Sequence[str] = ()) -> Capture:
    """Read a file, or the only trace in a folder or archive, with its copies and memsets. `-` is standard input."""
    capture = _read_alone(file, name or (STDIN if file == "-" else str(file)))
    if not captures and not capture.work["replayed"].any():
        return capture
    from pyprof.parse.capture_files import with_capture_files

    trace = capture.file if os.path.isdir(file) else str(file)
    return with_capture_files(capture, trace, captures, _read_alone)


def _read_alone(file: str | Path, name: str) -> Capture:
    try:
        found = Collection()
        if os.path.isdir(file):
            found.add_folder(str(file))
            return _read_only_trace(found, name, "a folder")
        with open_source(file, name) as source:
            its_format = format_of(source)
            if its_format is Format.ARCHIVE:
                found.add_archive(source, str(file))
                return _read_only_trace(found, name, "an archive")
            capture = _read(source, its_format)
    except RecursionError as error:
        raise InputError(name, "has values nested beyond the limit of about 1,000 levels") from error
    except OSError as error:
        raise InputError(name, error.strerror or str(error)) from error
    # What is wrong with the file comes first, as it can explain the rest.
    return _with_cut_step_partial(replace(capture, warnings=Warnings(source.warnings + capture.warnings)))


def _with_cut_step_partial(capture: Capture) -> Capture:
    """Mark the last step of a cut-off file as partial.

    A step's range is written before its work, so the range can survive a cut that its work did not.
    """
    if not any(
        "is cut off" in loss and "after its last event" not in loss for loss in capture.warnings.losses()
    ):
        return capture
    last = capture.work.group_by("pid").agg(last=pl.col("step").max())
    steps = capture.steps.join(last, "pid", "left", nulls_equal=True, maintain_order="left")
    is_cut = (pl.col("step") >= pl.col("last")).fill_null(False)
    return replace(capture, steps=steps.with_columns(partial=pl.col("partial") | is_cut).drop("last"))


def _read_only_trace(found: Collection, name: str, what: str) -> Capture:
    if not found.traces:
        raise InputError(name, f"is {what} that holds no trace")
    first = found.traces[0]
    if len(found.traces) > 1:
        advice = (
            "save it, and name that file"
            if name == STDIN
            else f"name one, such as {first.name}; summary, report and diff take them all"
        )
        raise InputError(name, f"is {what} of {len(found.traces):,} traces; {advice}")
    return _read_alone(first.path, first.name)


def _read(source: Source, its_format: Format) -> Capture:
    """Call the format's reader. Readers are imported only when needed, since each loads libraries of its own."""
    if its_format is Format.BLANK:
        is_short = len(source.head) < _LONGEST_BLANK
        # What parse writes for a capture without kernels is an empty file.
        if is_short and (source.name.endswith((".dict", ".jsonl")) or source.name == STDIN):
            return Capture(source.name, "pyprof", conform({}, WORK), facts=Facts(empty=_NO_RECORDS))
        raise InputError(source.name, "is empty" if is_short else "holds only blank space at its start")
    if its_format is Format.DATABASE:
        with source.as_file() as path:
            return _read_database(path, source.name)
    if its_format is Format.REPORT:
        with source.as_file() as report, nsys_report.exported(report, source.name) as path:
            return _read_database(path, source.name)
    if its_format is Format.PARQUET:
        from pyprof.parse.records import parquet

        with source.as_file() as path:
            return parquet.read(path, source.name)
    if its_format is Format.PICKLE:
        from pyprof.parse.readers.snapshot import allocator

        return allocator.read(source)
    if its_format is Format.JSONL:
        from pyprof.parse.records import jsonl

        return jsonl.read(source)
    if its_format is Format.DICT:
        from pyprof.parse.records import dict_reader

        return dict_reader.read(source)
    if its_format is Format.JSON:
        from pyprof.parse.readers.kineto import trace as kineto

        return _linked(kineto.read(source))
    if its_format is Format.ROCPROF:
        from pyprof.parse.readers.rocprof import trace as rocprof

        return _linked(rocprof.read(source))
    if its_format is Format.TABLE:
        raise InputError(source.name, _TABLE)
    if its_format is Format.TIMELINE:
        raise InputError(source.name, "is a timeline that pyprof wrote; name the trace that it was made from")
    # A program can print any amount before its first primitive, so a log is searched to its end.
    if its_format is Format.TEXT:
        lines = [line for line in source.lines() if "_verbose," in line]
        if any(ONEDNN.search(line.encode()) for line in lines):
            from pyprof.parse.readers.onednn import log as onednn

            return onednn.read(lines, source.name)
    if packer := other_packer(source.head):
        raise InputError(source.name, f"is packed with {packer}, which pyprof does not read; unpack it first")
    advice = ". If it is text, save it as UTF-8" if its_format is Format.BINARY else ""
    raise InputError(source.name, f"is not a file that pyprof reads: {_SUPPORTED}{advice}")


def _read_database(path: Path, name: str) -> Capture:
    from pyprof.parse.readers.cupti import nsys, nvprof
    from pyprof.parse.readers.cupti.database import open_database

    with open_database(path, name) as database:
        reader = next((reader for reader in (nvprof, nsys) if reader.recognises(database)), None)
        if reader is None and any(table.startswith("rocpd_") for table in database.tables):
            raise InputError(
                name, "is a ROCm profiler's database; record with `rocprofv3 --output-format json`"
            )
        if reader is None:
            raise InputError(name, "is an SQLite database, but not from Nsight Systems or nvprof")
        events = reader.read(database, name)
    return _linked(events)


def _linked(events: Events) -> Capture:
    from pyprof.parse.link.linker import link
    from pyprof.parse.link.ops.unnumbered_work import number_by_order

    number_by_order(events)
    return link(events)
