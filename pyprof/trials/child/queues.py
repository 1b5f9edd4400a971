"""Notes when the script's own threads fill a queue, and when its main thread takes from it."""

import queue
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any

from pyprof.nvtx.patching import Patches
from pyprof.nvtx.private import never_compiled
from pyprof.trials.protocol import Backlog

_MOST_ITEMS = 200_000  # A queue that is busier than this passes no batches.


class Queues:
    def __init__(self, patches: Patches) -> None:
        self._backlogs: weakref.WeakKeyDictionary[Any, Backlog] = weakref.WeakKeyDictionary()
        self._is_watching = True
        patches.wrap(queue.Queue, "put", lambda put: self._noting(put, is_put=True))
        patches.wrap(queue.Queue, "get", lambda get: self._noting(get, is_put=False))

    def _noting(self, method: Callable[..., Any], is_put: bool) -> Callable[..., Any]:
        @wraps(method)
        @never_compiled
        def call_and_note(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = method(owner, *args, **kwargs)
            is_main = threading.current_thread() is threading.main_thread()
            if self._is_watching and is_put != is_main and isinstance(owner, Hashable):
                backlog = self._backlogs.setdefault(owner, Backlog())
                times = backlog.puts_ns if is_put else backlog.gets_ns
                if len(times) < _MOST_ITEMS:
                    times.append(time.perf_counter_ns())
            return result

        return call_and_note

    def finish(self) -> list[Backlog]:
        self._is_watching = False
        backlogs = list(self._backlogs.values())
        return [each for each in backlogs if each.gets_ns and 0 < len(each.puts_ns) < _MOST_ITEMS]
