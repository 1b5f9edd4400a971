"""Records with nsys or nvprof, which has started this process and writes the trace itself."""

from contextlib import ExitStack, suppress

import torch

from pyprof.nvtx import gpus
from pyprof.nvtx.collectors.base import STEP_DOMAIN, Collector
from pyprof.nvtx.markers.ranges import Close, Label
from pyprof.nvtx.patching import Patches
from pyprof.nvtx.session import session

NSYS_WINDOW = "pyprof recording"


class NvtxCollector(Collector):
    """Tells nsys or nvprof when to collect, and keeps markers off at other times."""

    def __init__(self, tool: str, windowed: bool) -> None:
        self._tool, self._windowed = tool, windowed
        self._pause = ExitStack()
        self._close_window: Close | None = None
        self._until_gpu_starts = Patches()
        self._pause.enter_context(session.paused())

    def start(self) -> None:
        if self._windowed and self._close_window is None:
            gpus.wait_for_gpu()
            if self._tool == "nsys":
                self._close_window = Label(NSYS_WINDOW, STEP_DOMAIN).open_nvtx()
            elif torch.cuda.is_initialized():
                self._start_nvprof()
            else:
                gpus.when_cuda_starts(self._until_gpu_starts, self._start_nvprof)
        self._pause.close()
        session.join(self, force=True)

    def _start_nvprof(self) -> None:
        self._until_gpu_starts.close()
        torch.cuda.profiler.start()
        self._close_window = torch.cuda.profiler.stop

    def stop(self, open_step: int | None, publish: bool) -> None:
        self._pause.enter_context(session.paused())
        self._until_gpu_starts.close()
        if not self.is_gpu_stuck:
            gpus.wait_for_gpu()
        if self._close_window:
            with suppress(RuntimeError):  # It raises after a GPU fault.
                self._close_window()
