"""Finds the traces among the files of a folder or an archive."""

import os
import re
import shutil
import sys
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from pyprof.model.errors import InputError
from pyprof.parse import packing
from pyprof.parse.archives import Archive, open_archive
from pyprof.parse.formats import GLANCE, RECORDS, Format, format_of, holds_a_capture
from pyprof.parse.source import STDIN, Source, open_source, source_of

# Of several files with one stem, such as a report and its export, the earliest kind here is read.
# Records give way to the trace, which may have been recorded again; a report needs nsys.
_SUFFIXES = (
    *(".sqlite", ".sqlite3", ".sql", ".db", ".nvprof", ".nvvp", ".json"),
    *(".parquet", ".jsonl", ".ndjson", ".nsys-rep", ".qdrep", ".dict"),
)
_ARCHIVES = (".zip", ".tar", ".tgz", ".tbz", ".tbz2", ".txz", ".tzst")
_LOGS = (".log", ".txt", ".out")
_MOST_NESTED = 3  # archives inside archives; an archive can contain itself
_NAMED_LIKE_A_TRACE = re.compile(
    r"(^|\.)rank[-_]?[0-9]+\.json\b|trace\.json\b|\.(sqlite|nsys|qdrep|nvvp|nvprof)"
)


class Input(NamedTuple):
    name: str  # as the user knows it, and valid on any machine; `path` may be an unpacked copy
    path: str
    format: Format | None = None


class _Entry(NamedTuple):
    name: str
    path: str
    open: Callable[[], AbstractContextManager[Source]]


class _Content(NamedTuple):
    format: Format | None  # None if it can't be opened
    is_capture: bool


# A folder's files and subfolders. The subfolders are listed only if they are needed.
_Folder = Callable[[], tuple[list[_Entry], dict[str, "_Folder"]]]


@dataclass(eq=False)
class Collection:
    """The traces that were found, and the names of the other files.

    Archives that had to be unpacked stay in a temporary folder for as long as this object lives.
    """

    traces: list[Input] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    unsearched: list[str] = field(default_factory=list)  # folders below one that holds traces
    _depth: int = 0

    def add_folder(self, folder: str) -> None:
        self._add_tree(partial(_list_folder, folder))

    def add_files(self, files: list[str]) -> None:
        """Add the traces among these files, as if the files were one folder."""
        kept = [file for file in files if not _is_alias(Path(file))] or files
        self._add_tree(lambda: (list(map(_on_disk, kept)), {}))

    def add_file(self, file: str) -> None:
        """Add the file whatever it is or, if it is an archive, the traces in it."""
        its_format = None
        with suppress(InputError, OSError), open_source(file, block=GLANCE) as source:
            its_format = format_of(source)
        if its_format is Format.ARCHIVE:
            self._add_entry_as_archive(_on_disk(file))
        else:
            self.traces.append(Input(file, file, its_format))

    def add_stdin(self) -> None:
        """Add standard input. It can be read only once, so its format is told from the bytes that have arrived."""
        its_format = None
        with suppress(InputError, OSError, AttributeError):
            its_format = format_of(source_of(BytesIO(sys.stdin.buffer.peek()), STDIN))  # type: ignore[union-attr]
        if its_format is Format.ARCHIVE:
            self._add_entry_as_archive(_Entry(STDIN, "-", partial(open_source, "-")))
        else:
            self.traces.append(Input(STDIN, "-"))

    def add_archive(self, source: Source, path: str) -> None:
        if self._depth >= _MOST_NESTED:
            raise InputError(source.name, f"has archives nested beyond the limit of {_MOST_NESTED}")
        if not source.path:  # unpacked once, or each of its files would cost a pass over all of them
            folder = tempfile.mkdtemp(prefix="pyprof-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            path = str(source.unpack_into(folder))
        self._depth += 1
        with open_archive(Path(path), source.name) as archive:
            self._add_tree(partial(_list_members, archive, source.name, path, "", list(archive.sizes)))
        self._depth -= 1

    def _add_entry_as_archive(self, entry: _Entry) -> None:
        try:
            with entry.open() as source:
                self.add_archive(source, entry.path)
        except OSError as error:
            raise InputError(entry.name, error.strerror or str(error)) from error

    def _add_tree(self, root: _Folder) -> None:
        """Add the traces in a folder.

        Files that are named like traces come first. Without any, archives are searched. Without a trace in
        those, every file is looked into, which finds logs.
        """
        before = len(self.traces)
        rest = list(self._take_named_traces(root))
        if len(self.traces) == before:
            archives = [entry for entry in rest if _suffix(entry.name) in _ARCHIVES]
            for entry in archives:
                self._add_entry_as_archive(entry)
            rest = [entry for entry in rest if entry not in archives]
        if len(self.traces) == before:
            rest = self._take(rest, rest)
        self.passed_over += [entry.name for entry in rest]

    def _take_named_traces(self, folder: _Folder) -> Iterator[_Entry]:
        """Take the files that are named like traces, and yield the others.

        Subfolders are searched only if this folder has no trace. Otherwise they hold extras, not further
        ranks.
        """
        entries, subfolders = folder()
        before = len(self.traces)
        rest = self._take(entries, [entry for entry in entries if _suffix(entry.name) in _SUFFIXES])
        if (taken := self.traces[before:]) and all(trace.format in RECORDS for trace in taken):
            # The records may have been made from a log beside them, so logs are looked at too.
            rest = self._take(rest, [entry for entry in rest if _suffix(entry.name) in _LOGS])
        yield from rest
        if len(self.traces) > before:
            self.unsearched += subfolders
        else:
            for name in sorted(subfolders, key=natural):
                yield from self._take_named_traces(subfolders[name])

    def _take(self, entries: list[_Entry], candidates: list[_Entry]) -> list[_Entry]:
        """Take the candidates that are traces, even damaged ones, and return the remaining entries."""
        contents = {entry: _content_of(entry) for entry in candidates}
        series = {_series(entry.name) for entry, content in contents.items() if content.is_capture}
        by_stem = defaultdict(list)
        for entry, content in contents.items():
            if content.is_capture or _is_damaged_trace(entry.name, content, series):
                suffix = _suffix(entry.name)
                order = _SUFFIXES.index(suffix) if suffix in _SUFFIXES else len(_SUFFIXES)
                by_stem[_stem(entry.name)].append((not content.is_capture, order, entry.name, entry))
        chosen = {min(rivals)[-1] for rivals in by_stem.values()}
        ordered = sorted(entries, key=lambda entry: natural(entry.name))
        self.traces += [
            Input(entry.name, entry.path, contents[entry].format) for entry in ordered if entry in chosen
        ]
        return [entry for entry in ordered if entry not in chosen]


def _content_of(entry: _Entry) -> _Content:
    try:
        with entry.open() as source:
            its_format = format_of(source)
            return _Content(its_format, holds_a_capture(source, its_format))
    except (InputError, OSError):
        return _Content(None, False)


def _is_damaged_trace(name: str, content: _Content, series: set[str]) -> bool:
    """Whether the file was meant to be a trace. A rank whose file is ruined must be reported, not skipped."""
    if content.format is Format.TIMELINE:
        return False
    if _series(name) in series:
        return True
    if _suffix(name) not in _SUFFIXES:
        return False
    is_ruined = content.format in (Format.BLANK, Format.BINARY, Format.TEXT)
    return content.format is None or (is_ruined and bool(_NAMED_LIKE_A_TRACE.search(os.path.basename(name))))


def _unpacked_name(name: str) -> str:
    while name.lower().endswith(packing.SUFFIXES):
        name = name.rpartition(".")[0]
    return name


def _suffix(name: str) -> str:
    return os.path.splitext(_unpacked_name(name))[1].lower()


def _stem(name: str) -> str:
    """The name without a trace's extension. `log.0` and `log.1` keep their endings."""
    plain = _unpacked_name(name)
    return os.path.splitext(plain)[0] if _suffix(name) in _SUFFIXES else plain


def _series(name: str) -> str:
    """The file's name with every number made 0, which is the same for all ranks of a job."""
    return re.sub("[0-9]+", "0", _unpacked_name(os.path.basename(name)))


def are_numbered_apart(one: str, other: str) -> bool:
    """Whether two names differ only in their numbers and extensions, as `gpu0.json` and `gpu1.parquet` do."""
    return _stem(one) != _stem(other) and _series(_stem(one)) == _series(_stem(other))


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts rank2 before rank10."""
    return [(len(part), part) if part.isdigit() else (0, part) for part in re.split("([0-9]+)", name)]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _on_disk(file: str) -> _Entry:
    return _Entry(file, file, partial(open_source, file, block=GLANCE))


def _list_folder(folder: str) -> tuple[list[_Entry], dict[str, _Folder]]:
    try:
        paths = [path for path in Path(folder).iterdir() if not _is_hidden(path.name)]
    except OSError as error:
        raise InputError(folder, error.strerror or str(error)) from error
    files, subfolders = [], dict[str, _Folder]()
    for path in paths:
        if _is_alias(path):
            continue
        if os.path.isdir(path):
            subfolders[str(path)] = partial(_list_folder, str(path))
        elif os.path.isfile(path) or not os.path.exists(path):  # looking into a pipe would use it up
            files.append(_on_disk(str(path)))
    return files, subfolders


def _is_alias(link: Path) -> bool:
    """Whether it is a link such as `latest`, which repeats a file beside it or leads back to a folder above."""
    if not os.path.islink(link):
        return False
    here, target = Path(os.path.realpath(link.parent)), Path(os.path.realpath(link))
    is_beside = target.parent == here and _series(link.name) != _series(target.name)
    repeats = is_beside and (os.path.isdir(target) or _suffix(target.name) in _SUFFIXES)
    return repeats or any(Path(os.path.realpath(up)).is_relative_to(target) for up in link.parents)


def _list_members(
    archive: Archive, name: str, path: str, folder: str, members: list[str]
) -> tuple[list[_Entry], dict[str, _Folder]]:
    @contextmanager
    def opened(member: str) -> Iterator[Source]:
        with archive.open(member, f"{name}/{member}") as stream:
            yield source_of(stream, f"{name}/{member}", GLANCE)

    files, below = [], defaultdict(list)
    for member in members:
        first, is_deeper, _ = member.removeprefix(folder).partition("/")
        if _is_hidden(first):
            continue
        if is_deeper:
            below[folder + first].append(member)
        else:
            files.append(_Entry(f"{name}/{member}", f"{path}/{member}", partial(opened, member)))
    return files, {
        f"{name}/{inner}": partial(_list_members, archive, name, path, f"{inner}/", its_members)
        for inner, its_members in below.items()
    }
