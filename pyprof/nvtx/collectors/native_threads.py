"""What Linux reports of this process's threads, both Python's and torch's. Other systems list none."""

import os
import time
from pathlib import Path

_TASKS = Path("/proc/self/task")
_GLOO_WORKER = "pt_gloo_runloop"
# Linux makes the id of a thread's CPU clock from the complement of its number, followed by these flags.
_CLOCK_FLAG_BITS, _THREAD_CPU_CLOCK = 3, 0b110
_TIMEOUT_ARGUMENT = 4  # This field of a thread's `syscall` file is a futex call's timeout.


def ids() -> list[int]:
    return list(map(int, os.listdir(_TASKS))) if _TASKS.is_dir() else []


def _read(thread: int, name: str) -> str:
    """One of a thread's files in /proc, or an empty string once the thread has ended."""
    try:
        return (_TASKS / str(thread) / name).read_text(errors="replace")
    except OSError:
        return ""


def is_running(thread: int) -> bool:
    """Whether it runs, or would run if it had a core or the page of memory that it waits for."""
    return _read(thread, "stat").rpartition(") ")[2].startswith(("R", "D"))


def cpu_time_ns(thread: int) -> int:
    try:
        return time.clock_gettime_ns(~thread << _CLOCK_FLAG_BITS | _THREAD_CPU_CLOCK)
    except (OSError, AttributeError):
        return 0


def is_out_of_work(thread: int) -> bool:
    """Whether a worker thread is idle. It waits for a job with no timeout, but for other ranks with one."""
    call = _read(thread, "syscall").split()
    if not call:
        return not is_running(thread)
    return len(call) > _TIMEOUT_ARGUMENT and call[_TIMEOUT_ARGUMENT] == "0x0"


def gloo_workers() -> list[int]:
    return [thread for thread in ids() if _read(thread, "comm").strip() == _GLOO_WORKER]
