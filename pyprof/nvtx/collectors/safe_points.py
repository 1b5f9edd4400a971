"""Finds moments at which torch.profiler can restart without cutting an op in two, on this thread or another."""

import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

from pyprof.nvtx import private
from pyprof.nvtx.collectors import native_threads
from pyprof.nvtx.gpus import is_capturing_graph
from pyprof.nvtx.markers import annotations
from pyprof.nvtx.markers.places import module_name_of
from pyprof.nvtx.private import never_compiled

# A frame in one of these modules is taken to be inside an op.
_RUN_OPS = (
    private.PACKAGES_PREFIX,
    "torch.autograd",
    "torch.jit",
    "pyprof.nvtx.markers.dispatch",
    "pyprof.nvtx.patches.kernel_launches",
    "pyprof.nvtx.patches.without_mode",
)
_WRAPPER = annotations.__file__, "call"  # This is the frame of a function that `pyprof.wrap` has marked.


def is_inside_op() -> bool:
    return private.running_node() is not None or outermost_op(sys._getframe()) is not None


def is_safe_on_this_thread() -> bool:
    return not (is_inside_op() or is_capturing_graph())


def frames_of_other_threads() -> dict[int, FrameType]:
    """The innermost frame of each other thread, by its `ident`.

    Holding this thread's own frame would make a reference cycle, which keeps all its callers' tensors alive.
    """
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    return frames


def is_safe_now() -> bool:
    if not is_safe_on_this_thread():
        return False
    others = frames_of_other_threads()
    return all(map(_is_quiet, others.values())) and all(
        map(native_threads.is_out_of_work, native_threads.gloo_workers())
    )


def after_this_op(action: Callable[[], None]) -> None:
    """From inside an op: call `action` at the next line that this thread runs outside all ops."""
    op = outermost_op(sys._getframe())
    caller = op and op.f_back
    if caller is None or sys.gettrace() is not None:  # A debugger or a coverage tool has the hook.
        return

    @never_compiled
    def arrived(frame: FrameType, event: str, argument: Any) -> None:
        sys.settrace(None)
        frame.f_trace = None
        action()

    caller.f_trace = arrived
    sys.settrace(_trace_nothing)


@never_compiled
def _trace_nothing(frame: FrameType, event: str, argument: Any) -> None:
    return None


def outermost_op(frame: FrameType | None) -> FrameType | None:
    """The outermost frame, from this one up, that belongs to an op."""
    found = None
    while frame:
        code = frame.f_code
        is_dispatch = code.co_name == "__torch_dispatch__" or (code.co_filename, code.co_name) == _WRAPPER
        wraps_it = (
            found is not None and found.f_back is frame and module_name_of(frame).startswith("pyprof.nvtx.")
        )
        # From torch 2.14, no frame of torch's lies round a custom Function's static `forward`.
        is_function = code.co_name == "forward" and code.co_varnames[:1] != ("self",)
        if is_dispatch or is_function or wraps_it or module_name_of(frame).startswith(_RUN_OPS):
            found = frame
        frame = frame.f_back
    return found


def _is_quiet(frame: FrameType) -> bool:
    """Whether another thread seems to be outside all ops. Python cannot see into a native call, so its caller is
    judged.
    """
    if outermost_op(frame):
        return False
    if module_name_of(frame).partition(".")[0] in sys.stdlib_module_names:
        return frame.f_code.co_name != "run"  # That calls whatever the thread was given.
    return "torch" not in frame.f_globals or "sleep" in frame.f_code.co_names
