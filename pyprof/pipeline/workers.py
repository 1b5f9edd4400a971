"""Local worker processes. They import this module before Polars' threads are limited, so it loads no stage."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from multiprocessing import get_context
from typing import Any

QUEUED_PER_JOB = 4  # results wait for their turn to merge, so only this many are asked for
MOST_DEFAULT_JOBS = 8  # each holds a whole file in memory
BYTES_WORTH_A_JOB = 4_000_000  # starting a process costs as much as reading this

_idle_pools: ContextVar[dict[int, ProcessPoolExecutor] | None] = ContextVar("idle_pools", default=None)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_jobs(files: set[str]) -> int:
    size = sum(map(os.path.getsize, filter(os.path.isfile, files)))
    return max(1, min(_cores(), MOST_DEFAULT_JOBS, size // BYTES_WORTH_A_JOB))


def _share_cores(threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker without a traceback
    os.environ.setdefault("POLARS_MAX_THREADS", str(threads))


def _pool(jobs: int) -> ProcessPoolExecutor:
    # Polars' thread pool does not survive a fork.
    return ProcessPoolExecutor(jobs, get_context("spawn"), _share_cores, (max(1, _cores() // jobs),))


@contextmanager
def keeping_workers() -> Iterator[None]:
    """Inside this block, a later pass over the files takes the workers of the one before, which are warm."""
    idle: dict[int, ProcessPoolExecutor] = {}
    token = _idle_pools.set(idle)
    try:
        yield
    finally:
        _idle_pools.reset(token)
        for pool in idle.values():
            pool.shutdown()


def in_processes(work: Callable[[Any], Any], tasks: list[Any], jobs: int) -> Iterator[Any]:
    """Yields the results in order. A task that kills its worker, even when it runs alone, yields None."""
    waiting, idle = deque(tasks), _idle_pools.get()
    while waiting:
        running: deque[Future[Any]] = deque()
        pool = (idle and idle.pop(jobs, None)) or _pool(jobs)
        try:
            while waiting:
                while len(running) < min(len(waiting), QUEUED_PER_JOB * jobs):
                    running.append(pool.submit(work, waiting[len(running)]))
                result = running.popleft().result()
                waiting.popleft()
                yield result
        except BrokenExecutor:
            pass
        finally:
            if idle is None or waiting:
                pool.shutdown(cancel_futures=True)
            else:
                idle[jobs] = pool
        if waiting:
            # A worker died, perhaps for want of memory. Running one task alone makes progress certain.
            with _pool(1) as pool:
                alone = pool.submit(work, waiting.popleft())
            yield None if isinstance(alone.exception(), BrokenExecutor) else alone.result()
