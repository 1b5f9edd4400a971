"""Keeps a thread's dispatch keys consistent with its stack of modes.

When `inference_mode` or a compiled function ends, it restores the keys that it found. If our mode was added
meanwhile, it would see no more ops. If it was removed, torch would fail an assertion. Such a block may outlast the
recording, so these patches are never undone. They do nothing while the keys and the stack agree.
"""

import sys
from collections.abc import Callable
from functools import cache, wraps
from types import FrameType
from typing import Any

from torch import DispatchKey

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches

_MODE_KEYS = DispatchKey.Python, DispatchKey.PythonTLSSnapshot  # These are on while a thread has any mode.
_for_good = Patches()


def outlast_open_blocks() -> None:
    """Make a change of our mode survive the end of the blocks that this thread is in."""
    _mend_after_inference_mode()
    if private.COMPILE_RESTORES_KEYS and _is_in_compiled_function():
        _mend_after_compiled_functions()


def _is_in_compiled_function() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != private.DYNAMO_FRAMES_MODULE:
        frame = frame.f_back
    return frame is not None


@private.never_compiled
def _mend() -> None:
    has_modes = private.mode_count() > 0
    for key in _MODE_KEYS:
        private.set_key_included(key, has_modes)


@cache
def _mend_after_inference_mode() -> None:
    def mending(leave: Callable[..., None]) -> Callable[..., None]:
        @wraps(leave)
        @private.never_compiled
        def leave_and_mend(*args: Any) -> None:
            leave(*args)
            _mend()

        return leave_and_mend

    _for_good.wrap(*private.LEAVE_INFERENCE_SLOT, mending)


@cache
def _mend_after_compiled_functions() -> None:
    def mending(switch: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @private.not_compiled_itself
        def mend_and_switch(callback: Any) -> Any:
            _mend()
            return switch(callback)

        return mend_and_switch

    _for_good.wrap(*private.last_dynamo_switch_slot(), mending)
