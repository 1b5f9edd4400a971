"""Bytes that live in an unnamed temporary file, which the system deletes when nothing refers to them any more."""

import mmap
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from io import BytesIO
from threading import Lock, Thread
from typing import IO, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

_LEAST_FREE_BYTES = 1 << 30  # others need the disk too
_SPARE_FILES = 64  # that the rest of the program can still open
_MOST_RESIDENT_BYTES = 50_000_000
_SECONDS_BETWEEN_CHECKS = 0.004  # a few scattered reads can map a whole column in this time

_addresses: WeakKeyDictionary[mmap.mmap, range] = WeakKeyDictionary()
_lock = Lock()
_releaser: Thread | None = None


class ScratchFile:
    """Written once, from start to end. If the disk or the system lacks room, the bytes stay in memory instead."""

    def __init__(self) -> None:
        self._stream: IO[bytes]
        try:
            self._stream = _new_file()
        except (OSError, ValueError):
            self._stream = BytesIO()

    def append(self, values: NDArray[Any]) -> None:
        if not isinstance(self._stream, BytesIO) and not _has_room_for(values.nbytes):
            with self._stream as file:
                file.seek(0)
                self._stream = BytesIO()
                shutil.copyfileobj(file, self._stream)
        self._stream.write(np.ascontiguousarray(values).data)

    def finished(self) -> memoryview:
        if isinstance(self._stream, BytesIO):
            return self._stream.getbuffer()
        with self._stream as file:
            file.flush()
            return memoryview(_mapped(file) if file.tell() else b"")


def is_in_a_file(address: int) -> bool:
    with _lock:
        return any(address in addresses for addresses in _addresses.values())


def _new_file() -> IO[bytes]:
    """Each column keeps a file open, and the usual limit on those suits only a few tables."""
    with ExitStack() as unless_kept:
        file = unless_kept.enter_context(tempfile.TemporaryFile(prefix="pyprof-"))
        if sys.platform != "win32":
            import resource

            limit, highest = resource.getrlimit(resource.RLIMIT_NOFILE)
            if 0 < limit < file.fileno() + _SPARE_FILES:
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit + _SPARE_FILES, highest))
        unless_kept.pop_all()
        return file


def _has_room_for(size: int) -> bool:
    return shutil.disk_usage(tempfile.gettempdir()).free - size >= _LEAST_FREE_BYTES


def _mapped(file: IO[bytes]) -> mmap.mmap:
    global _releaser
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    first = np.frombuffer(mapping, np.uint8).ctypes.data
    with _lock:
        _addresses[mapping] = range(first, first + len(mapping))
        if not (_releaser and _releaser.is_alive()) and hasattr(mapping, "madvise"):
            _releaser = Thread(target=_keep_releasing, name="pyprof scratch files", daemon=True)
            _releaser.start()
    return mapping


def _keep_releasing() -> None:
    """Hands the pages that were read back to the system's cache, from which they return at little cost.

    The system would take them when it ran short. But until then they count as the process's memory, and batch
    schedulers kill a job by that count.
    """
    import psutil

    process, least = psutil.Process(), 0

    def resident_bytes() -> int:
        usage = process.memory_info()
        return getattr(usage, "shared", usage.rss)  # only Linux counts the pages of files apart

    while _is_needed():
        if resident_bytes() - least > _MOST_RESIDENT_BYTES:
            _release()
            least = resident_bytes()
        least = min(least, resident_bytes())
        time.sleep(_SECONDS_BETWEEN_CHECKS)


def _is_needed() -> bool:
    global _releaser
    with _lock:
        _releaser = _releaser if _addresses else None
        return _releaser is not None


def _release() -> None:
    with _lock:
        for mapping in _addresses:
            mapping.madvise(mmap.MADV_DONTNEED)
