"""Opens an input as a stream of decompressed bytes, with limits on its size."""

import codecs
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase, BufferedReader, RawIOBase
from itertools import chain
from pathlib import Path
from typing import IO, Any

from pyprof.model.errors import InputError, Warnings
from pyprof.model.progress import progress
from pyprof.parse.archives import open_archive, split_name
from pyprof.parse.packing import MAGIC_BYTES, Packing, packing_of

MIB = 1 << 20
BLOCK = 4 * MIB
MAX_LINE = 128 * MIB  # also the limit for one event of a JSON trace
MAX_LINE_VALUES = 10_000_000
MAX_UNPACKED = 256 << 30
_LEAST_FREE = 64 * MIB  # of disk space, so that unpacking never fills a disk that others use
STDIN = "standard input"
_MOST_PACKINGS = 3  # a download or a backup often compresses a file that was compressed already


class _Counted(RawIOBase):
    def __init__(self, stream: IO[bytes], advance: Callable[[int], object]) -> None:
        self._stream, self._advance, self.bytes = stream, advance, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._stream.readinto(buffer)  # type: ignore[attr-defined]
        self.bytes += count
        self._advance(count)
        return count


class _Unpacker:
    """Decompresses a stream in blocks.

    If this were part of `Source`, its generator would make a reference cycle, and the buffers of a half-read
    file would not be freed.
    """

    def __init__(self, name: str, warnings: Warnings, raw: _Counted, block: int) -> None:
        self.name, self.warnings, self._raw, self._block = name, warnings, raw, block
        self.packings: list[Packing] = []

    def _unpacked(self, stream: Any) -> BufferedIOBase:
        while packing := packing_of(stream.peek(MAGIC_BYTES)):
            self.packings.append(packing)
            if len(self.packings) > _MOST_PACKINGS:
                raise InputError(self.name, f"is compressed more than the limit of {_MOST_PACKINGS} times")
            stream = packing.opener()(stream)
        return stream

    def blocks(self) -> Iterator[bytes]:
        parts, size = [], 0
        try:
            stream = self._unpacked(BufferedReader(self._raw))
            while part := stream.read1(self._block - size % self._block):
                parts.append(part)
                size += len(part)
                if size % self._block == 0:
                    self._check_size(size)
                    yield b"".join(parts)
                    parts.clear()
        except EOFError:
            packing = self.packings[0].name
            if not size:
                raise InputError(
                    self.name, f"is a {packing} file that is cut off before any content"
                ) from None
            self.warnings.add(f"the {packing} stream is cut off; read what is there")
        except tuple(fault for packing in self.packings for fault in packing.faults()) as error:
            if "too much memory" in str(error):
                cause = "was packed with a zstd window beyond the limit of 128 MiB; unpack it first"
                raise InputError(self.name, cause) from error
            raise InputError(self.name, f"is a damaged {self.packings[-1].name} file") from error
        yield b"".join(parts)

    def _check_size(self, size: int) -> None:
        if size > MAX_UNPACKED:
            raise InputError(self.name, f"unpacks to more than the limit of {MAX_UNPACKED >> 30} GiB")
        ratio = max((packing.max_ratio for packing in self.packings), default=1)
        if self.packings and size > max(MAX_LINE, ratio * self._raw.bytes):
            raise InputError(self.name, f"unpacks to more than the limit of {ratio:,} times its size")


class Source:
    """An input that is read once, from start to end.

    `head` is its first block. `path` is set only if the input is a file on disk that is not compressed.
    """

    def __init__(self, name: str, raw: _Counted, path: Path | None, block: int) -> None:
        self.name, self.warnings = name, Warnings()
        unpacker = _Unpacker(name, self.warnings, raw, block)
        self._blocks = unpacker.blocks()
        self.head = next(self._blocks, b"")
        self.path = None if unpacker.packings else path
        # PowerShell 5 stores `pyprof parse net.sqlite > net.dict` as UTF-16, and stored records must always open.
        if self.head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            self._blocks = map(str.encode, codecs.iterdecode(self.blocks(), "utf-16", errors="replace"))
            self.head = next(self._blocks, b"")
        self.head = self.head.removeprefix(codecs.BOM_UTF8)

    def blocks(self) -> Iterator[bytes]:
        return chain([self.head], self._blocks)

    def paragraphs(self) -> Iterator[str]:
        """Yield the text in pieces of many whole lines. Any line ending works, but CRLF adds blank lines."""
        pending = b""
        for block in self.blocks():
            whole, newline, pending = (pending + block.replace(b"\r", b"\n")).rpartition(b"\n")
            if len(pending) > MAX_LINE:
                raise InputError(self.name, f"has a line longer than the limit of {MAX_LINE // MIB} MiB")
            if newline:
                yield whole.decode(errors="replace")
        if pending:
            yield pending.decode(errors="replace")

    def lines(self) -> Iterator[str]:
        for paragraph in self.paragraphs():
            yield from paragraph.split("\n")

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """A path to the content, for libraries that seek. It is a temporary copy unless `path` is set."""
        if self.path:
            yield self.path
            return
        with tempfile.TemporaryDirectory(prefix="pyprof-") as folder:
            yield self.unpack_into(folder)

    def unpack_into(self, folder: str) -> Path:
        copy = Path(folder, "unpacked")
        with copy.open("wb") as stream:
            for block in self.blocks():
                if shutil.disk_usage(folder).free < _LEAST_FREE:
                    raise InputError(self.name, f"no room to unpack it in {folder}; set TMPDIR")
                stream.write(block)
        return copy


@contextmanager
def open_source(file: str | Path, name: str | None = None, block: int | None = None) -> Iterator[Source]:
    """Open a file, or one inside an archive, such as `ranks.zip/rank0.json`. A `block` size hides the progress bar."""
    name = name or (STDIN if file == "-" else str(file))
    with ExitStack() as stack:
        path, size = None, None
        if file == "-":
            if sys.stdin is None:
                raise InputError(name, "is closed")
            stream: IO[bytes] = sys.stdin.buffer
        elif os.path.isdir(file):
            raise InputError(name, "is a folder, not a trace file")
        elif inside := split_name(file):
            stream, size = _open_member(stack, *inside, name)
        else:
            stream = stack.enter_context(open(file, "rb"))
            if os.path.isfile(file):
                path, size = Path(file), os.path.getsize(file)
        advance = stack.enter_context(progress("reading", size, "B", shown=block is None))
        yield Source(name, _Counted(stream, advance), path, block or BLOCK)


def source_of(stream: IO[bytes], name: str, block: int | None = None) -> Source:
    return Source(name, _Counted(stream, lambda count: None), None, block or BLOCK)


def _open_member(stack: ExitStack, file: str, member: str, name: str) -> tuple[IO[bytes], int]:
    outer = stack.enter_context(open_source(file, name))
    while True:
        archive = stack.enter_context(open_archive(stack.enter_context(outer.as_file()), name))
        holder, member = archive.split_name(member)
        stream = stack.enter_context(archive.open(holder, name))
        if not member:
            return stream, archive.sizes[holder]
        outer = source_of(stream, name)
