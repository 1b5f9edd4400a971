"""Times the calls of a function with markers off, for `pyprof.benchmark`."""

import time
from collections.abc import Callable

import torch

from pyprof.nvtx.gpus import drain, each_used_gpu, is_gpu_build
from pyprof.nvtx.session import session


def time_calls(fn: Callable[[], object], warmup: int, iters: int) -> tuple[list[int], str]:
    """The nanoseconds of each call, and the clock's name. Each call starts on an idle device."""
    with session.paused():
        for _ in range(warmup):
            fn()
        if not list(each_used_gpu()):
            times = [_by_wall_clock(fn) for _ in range(iters)]
            if not list(each_used_gpu()):  # Without a warm-up, only now do we know that it uses no GPU.
                return times, "wall"
        used = list(each_used_gpu())
        times = [_by_cuda_events(fn) for _ in range(iters)]
        if used == list(each_used_gpu()):
            return times, "cuda-events"
        return [_by_cuda_events(fn) for _ in range(iters)], "cuda-events"


def _by_wall_clock(fn: Callable[[], object]) -> int:
    # On a build for CUDA, this question would start the driver.
    is_queued = not is_gpu_build() and torch.accelerator.is_available()
    if is_queued:
        torch.accelerator.synchronize()
    start = time.perf_counter_ns()
    fn()
    if is_queued:
        torch.accelerator.synchronize()
    return time.perf_counter_ns() - start


def _by_cuda_events(fn: Callable[[], object]) -> int:
    """The time of one call on the GPU that takes longest."""
    starts = {gpu: torch.cuda.Event(enable_timing=True) for gpu in each_used_gpu()}
    ends = {gpu: torch.cuda.Event(enable_timing=True) for gpu in starts}
    drain()
    _record(starts)
    fn()
    _record(ends)
    drain()
    return round(max(starts[gpu].elapsed_time(ends[gpu]) for gpu in starts) * 1e6)


def _record(events: dict[int, torch.cuda.Event]) -> None:
    for gpu in each_used_gpu():
        if gpu in events:
            events[gpu].record()
