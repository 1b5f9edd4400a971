"""Asking about the program's GPUs, and waiting for them, without starting anything that it has not started."""

import ctypes
import os
from collections.abc import Callable, Iterator
from functools import cache, wraps

import torch

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled

_CUDA_DRIVER = "nvcuda.dll" if os.name == "nt" else "libcuda.so.1"
_ROCM_DEVICES = ("/dev/kfd", "/dev/dxg")  # on Linux, and under WSL


def is_gpu_build() -> bool:
    return bool(torch.version.cuda or torch.version.hip)


def is_driver_asleep() -> bool:
    """There is a GPU driver, and nothing has started it: the program can still fork, or choose its GPUs."""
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
    """Torch calls this function before it makes its first CUDA tensor, and so before its first kernel."""
    start = getattr(*private.CUDA_INIT_SLOT)

    @wraps(start)
    @never_compiled
    def start_and_tell() -> None:
        start()
        if torch.cuda.is_initialized():  # Not yet in the calls that it makes to itself.
            action()

    patches.replace(*private.CUDA_INIT_SLOT, start_and_tell)


def is_capturing_graph() -> bool:
    try:
        return torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()
    except RuntimeError:  # The GPU has had a fault, which is for the program's own next call to raise.
        return False


def each_used_gpu() -> Iterator[int]:
    """Makes each current in turn. A call on any other would give it a context, and take its memory."""
    if not torch.cuda.is_initialized():
        return
    if torch.cuda.device_count() < 2:
        yield 0
        return
    for index in filter(private.has_gpu_context, range(torch.cuda.device_count())):
        with torch.cuda.device(index):
            yield index


def drain() -> None:
    for _ in each_used_gpu():
        torch.cuda.synchronize()


def wait_for_gpu() -> bool:
    """False after a fault such as a device-side assert. That lasts, so the program's next call reports it."""
    is_sound = True
    for _ in each_used_gpu():
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            is_sound = False
    return is_sound
