"""Sends what a protected script prints to our stderr, without letting it change a log file of the user's."""

import os
import select
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_STDERR = 2
_POLL_SECONDS = 0.1


@contextmanager
def output_to_stderr() -> Iterator[int]:
    """A descriptor for the script's output.

    Whoever holds a file's descriptor can empty that file. So if stderr is a file, the script gets a pipe.
    """
    sys.stderr.flush()
    if not stat.S_ISREG(os.fstat(_STDERR).st_mode):
        yield _STDERR
        return
    reader, writer = os.pipe()
    has_ended = threading.Event()
    copier = threading.Thread(target=_copy, args=(reader, has_ended), name="pyprof output")
    copier.start()
    try:
        yield writer
    finally:
        os.close(writer)
        has_ended.set()
        copier.join()
        os.close(reader)


def _copy(pipe: int, has_ended: threading.Event) -> None:
    """Copy until the script has ended, because a daemon that it started could hold the pipe open for ever."""
    while True:
        is_last_round = has_ended.is_set()
        if select.select([pipe], [], [], 0 if is_last_round else _POLL_SECONDS)[0]:
            if not (printed := os.read(pipe, 1 << 16)):
                return
            with suppress(OSError):  # A full disk must not leave the script waiting on its pipe.
                os.write(_STDERR, printed)
        elif is_last_round:
            return
