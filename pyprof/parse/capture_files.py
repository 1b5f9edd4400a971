"""Finds and reads the traces that recorded the capture of a trace's CUDA or HIP graphs."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import polars as pl

from pyprof.model.errors import InputError, PyprofError
from pyprof.model.tables import Capture
from pyprof.parse.collection import Collection, Input
from pyprof.parse.formats import RECORDS, contains
from pyprof.parse.replay.captured_graphs import with_warm_up_names
from pyprof.parse.replay.from_captures import IS_NODE, with_captures
from pyprof.parse.source import open_source

Reader = Callable[[str, str], Capture]

_NAMED_LIKE_ONE = re.compile(r"captur|(?<![a-z])bs[-_]?\d+[-_]rank", re.IGNORECASE)
_ENGINES_FOLDERS = ("capture_traces", "graph_capture_profile")  # they can also be beside the trace's folder
_RANK = re.compile(r"(?:rank|(?<![a-z])tp)[-_]?(\d{1,9})", re.IGNORECASE)
_BEGINS = re.compile(rb"StreamBeginCapture")
_MOST_LOOKED_INTO = 8  # files beside a trace that are searched though their names don't suggest a capture
_MOST_BYTES_LOOKED_INTO = 64 << 20


def with_capture_files(capture: Capture, file: str, asked: Sequence[str], read: Reader) -> Capture:
    """Match the trace's graph replays to captured graphs.

    Those come from the trace itself and from the files that the user `asked` for. If the user named none and
    some replays are still unmatched, captures beside the file are tried.
    """
    found = [_collect(path) for path in asked]
    if not capture.work.select(IS_NODE.any()).item():
        if asked and capture.work.select((pl.col("kind") == "graph").any()).item():
            capture.warnings.add(
                "its graphs were traced whole; a capture needs nsys's --cuda-graph-trace=node"
            )
        return capture
    tables = []
    for path, collection in zip(asked, found, strict=True):
        try:
            its_tables = list(_tables(collection.traces, capture, file, read))
        except InputError as error:
            raise PyprofError(f"--capture {error}") from error
        if not its_tables and not (len(capture.captured) and _is_same(path, file)):
            capture.warnings.add(f"{path} holds no graph capture: no launch follows a StreamBeginCapture")
        tables += its_tables
    matched = with_captures(capture, tables)
    if asked or not has_unmatched_replays(matched):
        return matched
    beside = _beside(file)
    for trace in _of_ranks(beside.traces, capture):
        try:
            tables += _tables([trace], capture, file, read)
        except InputError as error:
            capture.warnings.add(f"passed over the capture {error}")
    return with_captures(capture, tables) if tables else matched


def has_unmatched_replays(capture: Capture) -> bool:
    return bool(
        capture.work.select((IS_NODE & ~pl.col("matched") & (pl.col("kind") == "kernel")).any()).item()
    )


def _collect(path: str) -> Collection:
    found = Collection()
    try:
        if os.path.isdir(path):
            found.add_folder(path)
            for folder in filter(
                lambda folder: _NAMED_LIKE_ONE.search(Path(folder).name), found.unsearched[:]
            ):
                found.add_folder(folder)
        else:
            with open_source(path, block=1024):
                found.add_file(path)
    except OSError as error:
        raise PyprofError(f"--capture {path}: {error.strerror or error}") from error
    except InputError as error:
        raise PyprofError(f"--capture {error}") from error
    if not found.traces:
        raise PyprofError(f"--capture {path}: holds no trace")
    return found


def _is_same(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _tables(traces: list[Input], capture: Capture, file: str, read: Reader) -> Iterator[pl.DataFrame]:
    for trace in _of_ranks(traces, capture):
        if trace.format not in RECORDS and not _is_same(trace.path, file):
            stamp = os.stat(trace.path) if os.path.isfile(trace.path) else None
            reader = _launches_in if stamp else _launches_in.__wrapped__
            version = stamp and (os.path.abspath(trace.path), stamp.st_mtime_ns, stamp.st_size)
            if len(table := reader(trace, read, version)):
                yield table


@lru_cache(maxsize=256)
def _launches_in(trace: Input, read: Reader, version: object) -> pl.DataFrame:
    """Read a file's captured launches. They are cached, since all ranks of a job can share one capture."""
    return with_warm_up_names(read(trace.path, trace.name))


def _of_ranks(traces: list[Input], capture: Capture) -> list[Input]:
    """Keep the files of this trace's ranks. Other ranks' captures are kept only if one of ours has none."""
    ranks = set(capture.work["rank"].unique())
    named = {trace: _RANK.search(os.path.basename(trace.name)) for trace in traces}
    numbers = {trace: int(match[1]) for trace, match in named.items() if match}
    if not ranks <= set(numbers.values()):
        return traces
    return [trace for trace in traces if trace not in numbers or numbers[trace] in ranks]


def _beside(file: str) -> Collection:
    if not os.path.isfile(file):
        return Collection()
    folder, found = Path(os.path.abspath(file)).parent, Collection()
    with suppress(OSError, InputError):
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        paths = [path for path in paths if not _is_same(str(path), file)]
        named = [path for path in paths if _NAMED_LIKE_ONE.search(path.name)]
        named = named or [path for name in _ENGINES_FOLDERS if (path := folder.parent / name).is_dir()]
        for path in filter(Path.is_dir, named):
            found.add_folder(str(path))
        files = [str(path) for path in named or _holding_captures(paths) if path.is_file()]
        found.add_files(files)
    return found


def _holding_captures(paths: list[Path]) -> Iterator[Path]:
    """The files that contain a graph capture. Many or large files are not searched, as that would take too long."""
    files = [path for path in paths if ".json" in path.suffixes and path.is_file()]
    if len(files) <= _MOST_LOOKED_INTO and sum(map(os.path.getsize, files)) <= _MOST_BYTES_LOOKED_INTO:
        for path in files:
            with suppress(OSError, InputError), open_source(path) as source:
                if contains(source, _BEGINS):
                    yield path
