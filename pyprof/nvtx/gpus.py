"""Asks about the program's GPUs and waits for them, without starting a driver or a context of our own."""

import ctypes
import os
from collections.abc import Callable, Iterator
from functools import cache, wraps

import torch

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled

_CUDA_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_ROCM_DEVICES = ("/dev/kfd", "/dev/dxg")  # ROCm's driver is the first on Linux, and the second under WSL.


def is_gpu_build() -> bool:
    return bool(torch.version.cuda or torch.version.hip)


def is_driver_asleep() -> bool:
    """Whether there is a GPU driver that nothing has started yet.

    Until it starts, the program can still fork or choose its GPUs, so we must not start it.
    """
    if torch.cuda.is_initialized() or not is_gpu_build():
        return False
    if torch.version.hip:
        return any(map(os.path.exists, _ROCM_DEVICES))
    driver = _cuda_driver()
    # Unlike the runtime's calls, this one fails instead of starting the driver.
    return driver is not None and driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != 0


@cache
def _cuda_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(_CUDA_DRIVER)
    except OSError:
        return None


def has_driver() -> bool:
    return torch.cuda.is_initialized() or bool(torch.version.hip or (torch.version.cuda and _cuda_driver()))


def when_cuda_starts(patches: Patches, action: Callable[[], None]) -> None:
    """Call `action` when torch initialises CUDA, which it does before its first CUDA tensor or kernel."""
    start = getattr(*private.CUDA_INIT_SLOT)

    @wraps(start)
    @never_compiled
    def start_and_tell() -> None:
        start()
        if torch.cuda.is_initialized():  # It also calls itself, before CUDA is ready.
            action()

    patches.replace(*private.CUDA_INIT_SLOT, start_and_tell)


def is_capturing_graph() -> bool:
    try:
        return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    except RuntimeError:  # The GPU has had a fault, which is for the program's own next call to raise.
        return False


def each_used_gpu() -> Iterator[int]:
    """Make each GPU that the program has used current in turn, and yield its index.

    A call on any other GPU would create a context there, which takes memory.
    """
    if not torch.cuda.is_initialized():
        return
    if torch.cuda.device_count() < 2:
        yield 0
        return
    for index in filter(private.has_gpu_context, range(torch.cuda.device_count())):
        with torch.cuda.device(index):
            yield index


def drain() -> None:
    """Wait until every GPU in use has finished its work."""
    for _ in each_used_gpu():
        torch.cuda.synchronize()


def wait_for_gpu() -> bool:
    """Like `drain`, but returns False after a GPU fault, such as a device-side assert.

    The fault persists, so the program's own next call still raises it.
    """
    is_sound = True
    for _ in each_used_gpu():
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            is_sound = False
    return is_sound
