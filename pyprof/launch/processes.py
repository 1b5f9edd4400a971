"""Finds a script's processes, to weigh them or to end them."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

# These remove the shared memory of the processes that they served, and then end by themselves.
_CLEANERS = re.compile("resource_tracker|torch_shm_manager")
_CLEANING_SECONDS = 5
_DYING_SECONDS = 60  # A process that holds much memory, or a GPU, takes a while to give it back.
_POLL_SECONDS = 0.01


def peak_bytes_with_descendants() -> int:
    """This process's peak of resident memory, and what its descendants now hold and share with no other."""
    own = psutil.Process()
    total = own.memory_info().rss
    with suppress(OSError):  # Only Linux keeps the peak. That of `getrusage` may be an ancestor's.
        if peak := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text(errors="replace")):
            total = 1024 * int(peak[1])
    for each in own.children(recursive=True):
        with suppress(psutil.Error):
            total += each.memory_full_info().uss
    return total


def end_processes(variable: str, value: str, leader: int | None = None) -> None:
    """Kill the processes that have this value in their environment, and those of `leader`'s session.

    The variable finds one that has left the session, as a daemon does. This returns once they are all gone.
    """
    began, our_start = time.monotonic(), psutil.Process().create_time()
    family: set[psutil.Process] = set()
    while time.monotonic() - began < _DYING_SECONDS:
        for each in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if each.create_time() >= our_start and (
                    os.getsid(each.pid) == leader or each.environ().get(variable) == value
                ):
                    family |= {each, *each.children(recursive=True)}
        if not (family := set(filter(_is_alive, family))):
            return
        may_clean = time.monotonic() - began < _CLEANING_SECONDS
        for each in family:
            with suppress(psutil.Error):
                if not (may_clean and each.pid != leader and _CLEANERS.search(" ".join(each.cmdline()[:5]))):
                    each.kill()
        time.sleep(_POLL_SECONDS)


def _is_alive(process: psutil.Process) -> bool:
    """Its first thread can be a zombie while the others still hold its memory."""
    try:
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False
