"""Enough of a CUDA build and its driver to see what recording asks of them."""

from contextlib import contextmanager
from types import SimpleNamespace

import torch

from pyprof.nvtx import gpus, private


class Cuda:
    """`log` lists each call that would start the driver or a context, and the GPU that it was for."""

    def __init__(self, monkeypatch, count=1, used=(0,), is_started=False):
        self.log, self.is_started, self.current, self.has_fault = [], is_started, 0, False
        self.milliseconds = [0] * count
        supported = torch.profiler.supported_activities()
        driver = SimpleNamespace(cuDeviceGetCount=lambda _: 0 if self.is_started else 3)
        monkeypatch.setattr(gpus, "_cuda_driver", lambda: driver)
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(private, "has_gpu_context", lambda index: index in used)
        monkeypatch.setattr(
            torch.profiler.profiler, "supported_activities", lambda: self.log.append("kineto") or supported
        )
        for name, function in {
            "_lazy_init": lambda: setattr(self, "is_started", True),
            "is_initialized": lambda: self.is_started,
            "is_available": lambda: self.log.append("driver") or False,
            "is_current_stream_capturing": lambda: False,
            "device_count": lambda: count,
            "device": self._device,
            "synchronize": lambda: self._call("wait"),
            "current_stream": lambda: None,
            "Event": lambda enable_timing: Event(self),
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)

    @contextmanager
    def _device(self, index):
        before, self.current = self.current, index
        try:
            yield
        finally:
            self.current = before

    def _call(self, what):
        self.log.append((what, self.current))
        if self.has_fault:
            raise RuntimeError("CUDA error: device-side assert triggered")


class Event:
    def __init__(self, cuda):
        self._cuda = cuda

    def record(self, stream=None):
        self._cuda._call("record")
        self.milliseconds = self._cuda.milliseconds[self._cuda.current]

    def synchronize(self):
        self._cuda._call("wait for event")

    def elapsed_time(self, end):
        return end.milliseconds - self.milliseconds
