"""Giving a trace its name without replacing that of a process which runs beside this one.

A file is another's while that process lives and holds its lock, or if it was written after this process
began. The trace then gets the next free name, such as `job.process2.json`. An earlier run's file is replaced.
"""

import multiprocessing
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

_MOST_LOCKS = 64  # Each takes a file descriptor. Older traces are still protected by their times.
_IMPORTED = time.monotonic()

_locks: deque[int] = deque()
_written: dict[Path, os.stat_result] = {}  # by this process


def with_label(file: Path, label: str) -> Path:
    """`job.json.gz` becomes `job.LABEL.json.gz`."""
    stem, dot, ending = file.name.partition(".")
    return file.with_name(f"{stem}.{label}{dot}{ending}")


def scratch_for(file: Path) -> Path:
    """Beside it, under a name that no process on any machine shares."""
    file = file.resolve()
    return file.with_name(f".{os.urandom(6).hex()}.partial.{file.name}")


def place(finished: Path, wanted: Path) -> Path:
    """Rename `finished` to `wanted`, or to the first name after it that is not another's."""
    finished.touch()  # A file server has a clock of its own, and this reads it.
    status = finished.stat()
    began = status.st_mtime - _age_of_job()
    _hold(finished)
    placed = next(name for name in _names(wanted) if _take(finished, name.resolve(), began))
    _written[placed.resolve()] = status
    # A removed file keeps its room on the disk for as long as it is open.
    for removed in [lock for lock in _locks if not os.fstat(lock).st_nlink]:
        _locks.remove(removed)
        _forget(os.fstat(removed))
        os.close(removed)
    return placed


def _names(wanted: Path) -> Iterator[Path]:
    yield wanted
    for number in count(2):
        yield with_label(wanted, f"process{number}")


def _take(finished: Path, name: Path, began: float) -> bool:
    with suppress(FileExistsError):
        name.touch(exist_ok=False)  # Of several processes that try at once, one succeeds.
        finished.replace(name)
        return True
    if not name.is_file():
        return False
    with name.open("r+b" if os.access(name, os.W_OK) else "rb") as earlier:
        status = os.fstat(earlier.fileno())
        is_own = any(os.path.samestat(status, own) for own in _written.values())
        is_stale = status.st_mtime < began
        if not (is_own or (is_stale and _lock(earlier.fileno()) and os.path.samestat(status, name.stat()))):
            return False
        if os.name == "nt":  # It can't replace an open file.
            earlier.close()
        finished.replace(name)
    return True


def _lock(descriptor: int) -> bool:
    """False if another process has it. Where there are no locks, the times must do."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


def _hold(file: Path) -> None:
    if os.name != "nt":
        _locks.append(os.open(file, os.O_RDWR))
        _lock(_locks[-1])
    if len(_locks) > _MOST_LOCKS:
        os.close(_locks.popleft())


def _forget(removed: os.stat_result) -> None:
    """Its number will be another file's."""
    for name in [name for name, own in _written.items() if os.path.samestat(own, removed)]:
        del _written[name]


def _forget_in_child() -> None:
    _written.clear()
    while _locks:
        os.close(_locks.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)


def _age_of_job() -> float:
    """In seconds. A pool's workers are one job, even if one begins after another has ended."""
    parent = multiprocessing.parent_process()
    try:
        status = Path(f"/proc/{parent.pid if parent else 'self'}/stat").read_bytes()
    except OSError:
        return time.monotonic() - _IMPORTED
    began = int(status.rpartition(b") ")[2].split()[19]) / os.sysconf("SC_CLK_TCK")
    return time.clock_gettime(time.CLOCK_BOOTTIME) - began
