"""Tells a file's format from its first bytes, without parsing it."""

import re
import sqlite3
from contextlib import closing
from enum import Enum, auto
from itertools import islice
from pathlib import Path

from pyprof.parse.archives import is_archive
from pyprof.parse.readers.cupti import nsys_report
from pyprof.parse.source import Source


class Format(Enum):
    BLANK = auto()
    ARCHIVE = auto()
    DATABASE = auto()
    REPORT = auto()  # of Nsight Systems
    PARQUET = auto()
    PICKLE = auto()
    JSONL = auto()
    DICT = auto()
    TABLE = auto()  # records that another program saved as one JSON value or as CSV
    TIMELINE = auto()  # written by `pyprof timeline`
    ROCPROF = auto()  # rocprofv3's JSON
    JSON = auto()
    TEXT = auto()  # perhaps a oneDNN log
    BINARY = auto()


RECORDS = (Format.PARQUET, Format.JSONL, Format.DICT)
ONEDNN = re.compile(rb"(onednn|dnnl|mkldnn)_verbose,")
GLANCE = 1 << 18  # a block size that is enough for `holds_a_capture`

_SQLITE = b"SQLite format 3\0"
_PROFILERS_TABLES = ("StringIds", "NVTX_EVENTS", "StringTable")
_DICT_RECORD = re.compile(rb"^[ \t]*\{(?:'[^\n]*?)?'kShortName': ", re.MULTILINE)
_JSON_RECORD = re.compile(rb'^[ \t]*\{[^\n]*?"pyprof_format"[ \t]*:[ \t]*[^ \t{\[]', re.MULTILINE)
_CSV_HEADER = re.compile(rb'[\w",;\t]*\bpyprof_format\b')
_JSON = re.compile(rb'\s*(\{\s*("|\}|$)|\[\s*(\{|\]|$))')
_TIMELINE = re.compile(rb'"otherData"\s*:\s*\{[^{}]{0,200}"version"\s*:\s*"pyprof ')
_TORCH = re.compile(
    rb'"(device|compute)Properties"\s*:|"CPU functions"|"cat"\s*:\s*"'
    rb'(?i:cpu_op|operator|kernel|user_annotation|python_function|(\w+_)?runtime|(gpu_)?mem(cpy|set))"'
)
_ROCPROF = re.compile(rb'"rocprofiler-sdk-tool"\s*:')
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_FIRST_PAGE = 4096  # bytes; a binary format has a zero byte by then, and our timeline its version
_GLANCES = 64  # a job of many ranks lists its process groups before the first event


def format_of(source: Source) -> Format:
    head = source.head
    if not head.strip():
        return Format.BLANK
    if is_archive(head):
        return Format.ARCHIVE
    if _SQLITE.startswith(head[: len(_SQLITE)]):
        return Format.DATABASE
    is_binary = b"\0" in head[:_FIRST_PAGE]
    if head.startswith(nsys_report.MAGIC) or (is_binary and source.name.endswith(nsys_report.SUFFIXES)):
        return Format.REPORT
    if head.startswith(b"PAR1"):
        return Format.PARQUET
    if _PICKLE.match(head):
        return Format.PICKLE
    is_json = _JSON.match(head)
    if is_json and _ROCPROF.search(head, 0, _FIRST_PAGE):
        return Format.ROCPROF
    if is_json and b'"traceEvents"' in head:
        return Format.TIMELINE if _TIMELINE.search(head, 0, _FIRST_PAGE) else Format.JSON
    if b"pyprof_format" in head:
        if b'"pyprof_format"' in head and _JSON_RECORD.search(head):
            return Format.JSONL
        if (is_json and b'"pyprof_format"' in head) or _CSV_HEADER.match(head):
            return Format.TABLE
    if b"'kShortName'" in head and _DICT_RECORD.search(head):
        return Format.DICT
    if ONEDNN.search(head):
        return Format.TEXT
    return Format.JSON if is_json else Format.BINARY if is_binary else Format.TEXT


def holds_a_capture(source: Source, its_format: Format) -> bool:
    """Whether a profiler or pyprof wrote the file, even if it is damaged. This consumes the source."""
    if its_format is Format.JSON:
        if b'"schemaVersion"' in source.head and b'"traceEvents"' in source.head:
            return True
        return any(map(_TORCH.search, islice(source.blocks(), _GLANCES)))
    if its_format is Format.TEXT:
        return contains(source, ONEDNN)
    if its_format is Format.PICKLE:
        return any(key in source.head for key in (b"device_traces", b"total_size"))
    if its_format is Format.DATABASE:
        if any(table.encode() in source.head for table in _PROFILERS_TABLES):
            return True
        with source.as_file() as path:
            return _may_have_profilers_tables(path)
    if its_format is Format.PARQUET:
        from pyprof.parse.records.parquet import may_be_ours

        with source.as_file() as path:
            return may_be_ours(path)
    return its_format in (Format.REPORT, Format.ROCPROF, *RECORDS)


def contains(source: Source, pattern: re.Pattern[bytes]) -> bool:
    """Search the rest of the source for a pattern, whose matches must be under 256 bytes long."""
    before = b""
    for block in source.blocks():
        if pattern.search(before + block):
            return True
        before = block[-256:]
    return False


def _may_have_profilers_tables(path: Path) -> bool:
    try:
        with closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)
        ) as database:
            return any(
                name in _PROFILERS_TABLES for (name,) in database.execute("SELECT name FROM sqlite_master")
            )
    except (sqlite3.Error, UnicodeError):
        return True
