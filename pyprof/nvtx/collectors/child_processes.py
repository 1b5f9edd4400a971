"""Notices the worker processes that a script starts, since torch.profiler records none of them."""

from functools import wraps
from multiprocessing.process import BaseProcess

from pyprof.model.marker import Note
from pyprof.nvtx.collectors.other_threads import may_use_torch
from pyprof.nvtx.markers.ranges import write_note
from pyprof.nvtx.private import code_run_by

# A loader's workers are not missed, since the trace shows the waits for them.
_LOADS_DATA = "torch.utils.data"
_MOST_NAMES = 5  # A warning names this many processes, which is enough to recognise them.


class Children:
    def __init__(self) -> None:
        self._names: list[str] = []
        start = BaseProcess.start

        @wraps(start)
        def start_and_note(process: BaseProcess) -> None:
            code = code_run_by(process)
            is_loader = str(getattr(code, "__module__", "")).startswith(_LOADS_DATA)
            module = getattr(code, "__globals__", None)
            start(process)
            if len(self._names) < _MOST_NAMES and not is_loader and may_use_torch(module):
                self._names.append(process.name)

        BaseProcess.start = start_and_note  # type: ignore[method-assign, assignment]

    def tell(self) -> None:
        """Write their names into the trace."""
        if self._names:
            write_note(Note("children", paths=tuple(self._names)))
