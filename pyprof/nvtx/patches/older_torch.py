"""Patches that older releases of torch need, so that a program runs under our dispatch mode as it does without."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import ModuleType
from typing import Any

import torch

from pyprof.nvtx import private, thread_recording
from pyprof.nvtx.markers.dispatch import MODE, place_mode, set_aside
from pyprof.nvtx.patching import Patches

_FREEING_SECONDS = 0.2  # Freeing a collective takes microseconds, but its thread may have to wait for a core.


def mend(patches: Patches) -> None:
    if not private.MODES_SEE_HIGHER_ORDER_OPS:
        patches.wrap(*private.HIGHER_ORDER_DISPATCH_SLOT, _with_a_rule_for_our_mode)
    if not private.GUARDS_IGNORE_MODES:

        def watch_dynamo(module: ModuleType) -> None:
            patches.wrap(*private.dynamo_switch_slot(module), _setting_our_mode_aside)

        patches.when_imported(private.DYNAMO_FRAMES_MODULE, watch_dynamo)
        patches.callback(lambda: set_aside.modes.clear())
    if private.IMPORTING_DYNAMO_RUNS_OPS:
        patches.while_imported(private.DYNAMO_MODULE, _as_outside_all_ops)
    if private.JOINS_GLOO_WITH_THE_GIL and torch.distributed.is_available():
        patches.wrap(torch.distributed, "destroy_process_group", _after_letting_workers_finish)


def _with_a_rule_for_our_mode(dispatch: Callable[..., Any]) -> Callable[..., Any]:
    """Register our mode with ops such as `torch.cond`, which raise under a mode that they have no rule for."""

    @wraps(dispatch)
    def dispatch_with_rule(op: Any, /, *args: Any, **kwargs: Any) -> Any:
        def rule(mode: Any, /, *args: Any, **kwargs: Any) -> Any:
            return mode.__torch_dispatch__(op, (), args, kwargs)

        op.python_key_table.setdefault(type(MODE), rule)
        return dispatch(op, *args, **kwargs)

    return dispatch_with_rule


def _setting_our_mode_aside(switch: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Remove our mode while Dynamo is on.

    Under any mode, every guard on a tensor fails, so Dynamo would recompile until it gave up. Dynamo is off while a
    compiled graph runs, so the graph's ops are still marked.
    """

    @private.not_compiled_itself
    def switch_both(callback: Any) -> Any:
        before = private.switch_dynamo(None)
        if before is None and callback is not None:
            set_aside.modes.append(place_mode(False))
        elif before is not None and callback is None and set_aside.modes and set_aside.modes.pop():
            if set_aside.for_capture is None:
                place_mode(True)
            else:
                set_aside.for_capture = True
        switch(callback)
        return before

    return switch_both


@contextmanager
def _as_outside_all_ops() -> Iterator[None]:
    """Hide the seventy or so ops that Dynamo runs as it is imported, since they are not the program's.

    It runs them to see which `__torch_function__` each one calls, so that must be on. We may have switched it off,
    because a meta kernel inside our mode can be the first to import Dynamo.
    """
    with private.DisableTorchDispatch(), private.EnableTorchFunction(), thread_recording.paused():
        yield


def _after_letting_workers_finish(destroy: Callable[..., Any]) -> Callable[..., Any]:
    """Torch joins gloo's threads with the GIL held, and one may still need it to free a marked collective."""

    @wraps(destroy)
    def wait_and_destroy(*args: Any, **kwargs: Any) -> Any:
        time.sleep(_FREEING_SECONDS)
        return destroy(*args, **kwargs)

    return wait_and_destroy
