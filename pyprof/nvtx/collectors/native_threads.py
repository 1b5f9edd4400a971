"""What Linux says of this process's threads, Python's and torch's own alike. Elsewhere none is listed."""

import os
import time
from pathlib import Path

_TASKS = Path("/proc/self/task")
_GLOO_WORKER = "pt_gloo_runloop"
_TIMEOUT_ARGUMENT = 4  # of a futex call, in a thread's `syscall` file


def ids() -> list[int]:
    return list(map(int, os.listdir(_TASKS))) if _TASKS.is_dir() else []


def _read(thread: int, name: str) -> str:
    """Empty once the thread has ended."""
    try:
        return (_TASKS / str(thread) / name).read_text(errors="replace")
    except OSError:
        return ""


def is_running(thread: int) -> bool:
    """Or it would be, if it had a core or its page of memory."""
    return _read(thread, "stat").rpartition(") ")[2].startswith(("R", "D"))


def cpu_time_ns(thread: int) -> int:
    try:
        return time.clock_gettime_ns(~thread << 3 | 6)  # how Linux numbers a thread's CPU clock
    except (OSError, AttributeError):
        return 0


def is_out_of_work(thread: int) -> bool:
    """A worker waits for its next job with no timeout, and for other ranks with one."""
    call = _read(thread, "syscall").split()
    if not call:
        return not is_running(thread)
    return len(call) > _TIMEOUT_ARGUMENT and call[_TIMEOUT_ARGUMENT] == "0x0"


def gloo_workers() -> list[int]:
    return [thread for thread in ids() if _read(thread, "comm").strip() == _GLOO_WORKER]
