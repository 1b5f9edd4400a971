"""Reads the files in a zip or tar archive. They are read in place, so no name in it ever becomes a path on disk."""

import os
import posixpath
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from io import RawIOBase
from lzma import LZMAError
from pathlib import Path
from typing import IO, Any

from pyprof.model.errors import InputError

MAX_MEMBERS = 100_000  # more than any job has ranks
MAX_ZIP_RATIO = 500  # of unpacked to packed size; real traces pack 10 to 60 times
MAX_STRONG_ZIP_RATIO = 2000  # bzip2 and LZMA pack them a few hundred times
MAX_HEADER = 1 << 20  # a tar header with a long name is read whole
_SMALL = 128 << 20  # a file of this size may have packed by any ratio
_PIECE = 1 << 16  # zipfile unpacks bzip2 and LZMA without a bound on what comes out
_DAMAGED = "is an archive that is cut off or damaged"
_FAULTS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError, EOFError, ValueError, struct.error)


def is_archive(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6")) or head[257:263] in (b"ustar\0", b"ustar ")


def split_name(file: str | Path) -> tuple[str, str] | None:
    """Split a path such as `ranks.zip/rank0.json` into the archive and the name inside it.

    The result is None for a path that does not lead through a file.
    """
    if os.path.lexists(file):
        return None
    holder = next((parent for parent in Path(file).parents if os.path.isfile(parent)), None)
    return (str(holder), Path(file).relative_to(holder).as_posix()) if holder else None


class Archive:
    """An open archive, whose regular files are listed in `sizes`.

    If several files have one name, the last one counts, as it would when unpacking.
    """

    def __init__(self, name: str, members: Mapping[str, tuple[int, Callable[[str], Any]]]) -> None:
        self._name = name
        self._members = {_tidy(path): member for path, member in members.items()}
        self.sizes = {path: size for path, (size, _) in self._members.items()}

    def split_name(self, path: str) -> tuple[str, str]:
        """The member that a path names or leads through, and the rest of the path."""
        for holder in (path, *(parent.as_posix() for parent in Path(path).parents)):
            if holder in self.sizes:
                return holder, path[len(holder) + 1 :]
        raise InputError(self._name, "is not a file in that archive")

    @contextmanager
    def open(self, path: str, name: str) -> Iterator[IO[bytes]]:
        try:
            stream = self._members[path][1](name)
        except (*_FAULTS, OSError) as error:
            raise InputError(name, "is damaged in its archive") from error
        with stream:
            yield _Member(stream, name)  # type: ignore[misc]


class _Member(RawIOBase):
    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream, self._name = stream, name

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._stream.read(min(len(buffer), _PIECE))
        except (*_FAULTS, OSError) as error:
            raise InputError(self._name, "is damaged in its archive") from error
        buffer[: len(data)] = data
        return len(data)


def _tidy(path: str) -> str:
    """Normalise a member's name. Some Windows tools write backslashes."""
    return posixpath.normpath("/" + path.replace("\\", "/")).lstrip("/")


@contextmanager
def open_archive(path: Path, name: str) -> Iterator[Archive]:
    """Open a zip file, or a tar file that is not compressed."""
    with path.open("rb") as file:
        head = file.read(tarfile.BLOCKSIZE)
        if not is_archive(head):
            raise InputError(name, "Not a directory, nor an archive")
        file.seek(0)
        try:
            members = (_tar_members if head[257:262] == b"ustar" else _zip_members)(file, name)
        except (*_FAULTS, OSError, NotImplementedError, OverflowError) as error:
            raise InputError(name, _DAMAGED) from error
        yield Archive(name, members)


def _check_count(count: int, name: str) -> None:
    if count > MAX_MEMBERS:
        raise InputError(name, f"is an archive with more than the limit of {MAX_MEMBERS:,} files")


def _zip_members(file: IO[bytes], name: str) -> dict[str, Any]:
    archive = zipfile.ZipFile(file)
    _check_count(len(archive.infolist()), name)

    def opener(info: zipfile.ZipInfo) -> Callable[[str], IO[bytes]]:
        def opened(name: str) -> IO[bytes]:
            if info.flag_bits & 1:
                raise InputError(name, "is encrypted; unpack the archive first")
            ratio = MAX_ZIP_RATIO if info.compress_type == zipfile.ZIP_DEFLATED else MAX_STRONG_ZIP_RATIO
            if info.file_size > max(_SMALL, ratio * info.compress_size):
                raise InputError(name, f"unpacks to more than the limit of {ratio:,} times its size")
            try:
                return archive.open(info)
            except NotImplementedError as error:
                cause = "is zipped by a method that Python lacks, such as Deflate64; unpack the archive first"
                raise InputError(name, cause) from error

        return opened

    is_link = 0o120000
    return {
        info.filename: (info.file_size, opener(info))
        for info in archive.infolist()
        if not info.filename.endswith(("/", "\\")) and (info.external_attr >> 16) & 0o170000 != is_link
    }


class _Headers:
    """Wraps a tar file, so that a damaged length in a header cannot make `tarfile` read gigabytes at once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.seek, self.tell, self.seekable = file, file.seek, file.tell, file.seekable

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_HEADER:
            raise tarfile.ReadError("a header is too long")
        return self._file.read(size)


def _tar_members(file: IO[bytes], name: str) -> dict[str, Any]:
    archive = tarfile.TarFile(fileobj=_Headers(file))  # type: ignore[arg-type]
    members: dict[str, Any] = {}
    for count, info in enumerate(archive, start=1):
        _check_count(count, name)
        if info.isfile():
            members[info.name] = info.size, lambda _, info=info: archive.extractfile(info)
        elif info.islnk() and info.linkname in members:
            members[info.name] = members[info.linkname]
    # tarfile stops without a word at a header that is missing or damaged.
    file.seek(archive.offset)
    if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise InputError(name, _DAMAGED)
    return members
