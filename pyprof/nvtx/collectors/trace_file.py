"""An ordinary trace file that grows piece by piece, and is complete after each one."""

import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from pyprof.model.errors import PyprofError
from pyprof.model.placing import place, scratch_for

_EVENTS_BEGIN = re.compile(rb'"traceEvents"\s*:\s*\[')
_DEVICES = b'"deviceProperties"'
# A piece is edited and copied this many bytes at a time, to avoid a second whole copy in memory.
_BLOCK = 1 << 22
_TAIL = 64  # This many last bytes are searched for the closing brace, which white space may follow.
_GZIP_LEVEL = 3  # The program waits while we compress, so speed matters more than size.
_GZIP = 16 + zlib.MAX_WBITS  # This makes zlib write the gzip format.


class TraceFile:
    """Each new piece is written over the file's closing text, and brings closing text of its own.

    Until `publish`, everything stays in a temporary file, and whatever is at `path` is untouched. Afterwards `path`
    is where the file really is, which differs if another process had taken the name.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file: IO[bytes] | None = None
        self._is_published = False
        self._packer: Any = zlib.compressobj(_GZIP_LEVEL, wbits=_GZIP) if path.suffix == ".gz" else None
        self._ending_at = 0
        self._ending = b""
        self._first_header = b""
        self.on_published: Callable[[Path], None] = lambda path: None

    def add(self, piece: bytes, edit: Callable[[bytes], bytes]) -> None:
        """Append the events of a trace that torch exported. `edit` is given whole lines of them."""
        begin = _EVENTS_BEGIN.search(piece)
        end = piece.rfind(b"]", 0, max(0, piece.rfind(b'"traceName"')))
        if begin is None or end < begin.end() or not piece[-_TAIL:].rstrip().endswith(b"}"):
            raise PyprofError(
                f"{self.path}: torch.profiler wrote no whole trace; is {tempfile.gettempdir()} full?"
            )
        packer = self._packer and self._packer.copy()
        pack = packer.compress if packer else bytes
        parts = [pack(b"," if self._ending_at else piece[: begin.end()])]
        parts += [pack(edit(lines)) for lines in _blocks(piece, begin.end(), end)]
        header = piece[: begin.start()]
        self._first_header = self._first_header or header
        ending = piece[end:]
        if _DEVICES in header and _DEVICES not in self._first_header:  # The GPU started late.
            ending = b"]," + header.partition(b"{")[2] + ending.partition(b",")[2]
        if packer:
            parts.append(packer.flush(zlib.Z_SYNC_FLUSH))
            last = packer.copy()
            ending = last.compress(ending) + last.flush()
        try:
            self._write([*parts, ending])
        except BaseException as error:
            with suppress(OSError):
                self._write([self._ending])
            if isinstance(error, OSError):
                raise PyprofError(f"{self.path}: cannot write: {error.strerror or error}") from error
            raise
        self._packer, self._ending, self._ending_at = packer, ending, self._ending_at + sum(map(len, parts))

    def _write(self, parts: list[bytes]) -> None:
        self._file = file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        file.seek(self._ending_at)
        for part in parts:
            _write_whole(file, part)
        file.truncate()

    def publish(self) -> None:
        if self._is_published or self._file is None:
            return
        scratch = scratch_for(self.path)
        try:
            with self._file as staged:
                is_stream = self.path.exists() and not self.path.is_file()  # A pipe can only be written to.
                self._file = (self.path if is_stream else scratch).open("wb", buffering=0)
                staged.seek(0)
                while block := staged.read(_BLOCK):
                    _write_whole(self._file, block)
            if not is_stream:
                self.path = place(scratch, self.path)
        except OSError as error:
            raise PyprofError(f"{self.path}: cannot write: {error.strerror or error}") from error
        finally:
            with suppress(OSError):
                scratch.unlink()
        self._is_published = True
        self.on_published(self.path)

    def close(self) -> None:
        if self._file:
            self._file.close()


def _write_whole(file: IO[bytes], data: bytes) -> None:
    rest = memoryview(data)
    while rest:  # Unbuffered, so that a forked child has nothing of ours to flush.
        rest = rest[file.write(rest) :]


def _blocks(text: bytes, start: int, end: int) -> Iterator[bytes]:
    while start < end:
        stop = text.find(b"\n", start + _BLOCK, end) + 1 or end
        yield text[start:stop]
        start = stop
