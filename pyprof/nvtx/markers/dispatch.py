"""The dispatch mode that marks every op, and its position on each thread's stack of modes."""

import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from types import FrameType
from typing import Any

import torch

from pyprof.model.signature import Named
from pyprof.nvtx import private
from pyprof.nvtx.markers import mode_keys, redispatch
from pyprof.nvtx.markers.arguments import tensors_in
from pyprof.nvtx.markers.calls import Op, Slot, calls
from pyprof.nvtx.markers.ranges import Close, Label, close_both, close_nothing, listeners
from pyprof.nvtx.private import DisableTorchFunction, OpOverload, never_compiled

_COLLECTIVES = ("c10d", "_c10d_functional", "_c10d_functional_autograd", "symm_mem")
_PHASE_RANGES = {"Optimizer.step#": "optimizer", "enumerate(DataLoader)#": "data"}


class MarkingMode(private.ObservingMode):
    @never_compiled
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if private.mode_count():
            if private.is_faking():
                return _run_fake(func, args, kwargs, sys._getframe().f_back)
            if private.is_tracing_mode(private.mode_at(0)):
                return func(*args, **kwargs)  # The op is being traced, so it does no work.
        elif types and any(map(private.has_own_dispatch, types)):
            return NotImplemented  # The subclass goes first, and we see the ops that it really runs.
        op, run = _known.get(id(func)) or _learn(func)
        return run(func, op, args, kwargs, sys._getframe().f_back)


def _run_plain(func: Any, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType) -> Any:
    """Run an op whose kernel calls no further ops. Nearly all ops take this path, so it must be fast."""
    # Without the guard, `__torch_function__` overrides would see ops that they never do otherwise.
    with DisableTorchFunction():
        close = calls.open_without_overrides(op, args, kwargs, caller)
        try:
            may_be_complex = calls.has_met_complex_numbers or close is close_nothing
            if may_be_complex and any(tensor.is_complex() for tensor in tensors_in(args)):
                return redispatch.run_restored(MODE, func, args, kwargs)
            try:
                return private.native_call_of(func)(*args, **kwargs)
            except RuntimeError:
                repaired = redispatch.with_numbers_as_tensors(func, args)
                if repaired is None:
                    raise
            return private.native_call_of(func)(*repaired, **kwargs)
        except Exception:
            calls.note_exception()
            raise
        finally:
            close()


def _run_fake(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType | None) -> Any:
    """A fake tensor claims a real device. The marker says `meta`, so that the op is known to do no work."""
    op, run = _known.get(id(func)) or _learn(func)
    if run is _run_unmarked or torch.compiler.is_compiling():
        return func(*args, **kwargs)
    close = calls.open(_fake_form(op), args, kwargs, caller)
    try:
        return func(*args, **kwargs)
    finally:
        close()


@cache
def _fake_form(op: Op) -> Op:
    return replace(op, is_fake=True, facts=None)


def _run_restored(
    func: Any, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType
) -> Any:
    """Run an op whose kernel calls further ops, which must see the caller's autocast and similar state."""
    close = calls.open(op, args, kwargs, caller)
    try:
        if not isinstance(
            func, OpOverload
        ):  # A higher-order op, such as `torch.cond`, needs nothing restored.
            return func(*args, **kwargs)
        with DisableTorchFunction():
            return redispatch.run_restored(MODE, func, args, kwargs)
    except Exception:
        calls.note_exception()
        raise
    finally:
        close()


def _run_composite(
    func: Any, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType
) -> Any:
    """Run an op that is defined by other ops, and mark those in its place where that is safe."""
    with DisableTorchFunction():
        if redispatch.can_run_parts(func, args):
            return redispatch.run_parts(MODE, func, args, kwargs)
    return _run_restored(func, op, args, kwargs, caller)


class _RecordFunctions(threading.local):
    def __init__(self) -> None:
        self.open: list[Close] = []


_record_functions = _RecordFunctions()


def _run_unmarked(
    func: Any, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType
) -> Any:
    """Run a bookkeeping op. A `record_function` range, such as an optimizer step's, is copied to NVTX."""
    if op.name == "profiler::_record_function_exit" and _record_functions.open:
        _record_functions.open.pop()()
    with DisableTorchFunction():
        result = private.native_call_of(func)(*args, **kwargs)
    if op.name.startswith("profiler::_record_function_enter"):
        _record_functions.open.append(_open_record_function(args[0], caller))
    return result


def _open_record_function(name: str, caller: FrameType) -> Close:
    if not listeners.nvtx:
        return close_nothing
    close = close_nothing if listeners.emit_nvtx else Label(name).open_nvtx()
    for prefix, phase in _PHASE_RANGES.items():
        if name.startswith(prefix):
            return close_both(calls.open_scope(phase, caller), close)
    return close


_known: dict[int, tuple[Op, Any]] = {}
_kept: list[Any] = []  # This keeps the ops alive, so that their ids in `_known` are not used again.


def _learn(func: Any) -> tuple[Op, Any]:
    """Choose, once for each op, how to describe it and how to run it."""
    if not isinstance(func, OpOverload):
        learnt: tuple[Op, Any] = Op(f"higher_order::{func.name()}"), _run_restored
    elif redispatch.is_bookkeeping(func):
        learnt = Op(private.schema_of(func).name), _run_unmarked
    elif redispatch.is_composite(func):
        learnt = describe(func), _run_composite
    else:
        learnt = describe(func), _run_restored if redispatch.calls_other_ops(func) else _run_plain
    _kept.append(func)
    _known[id(func)] = learnt
    return learnt


def describe(func: OpOverload) -> Op:
    """What marking needs to know about an op, read from its schema."""
    arguments = private.schema_of(func).arguments
    types = [str(argument.type) for argument in arguments]
    scalars: set[Slot] = set()
    if private.schema_of(func).name not in ("aten::arange", "aten::range"):  # Their scalars are their size.
        for position, (argument, kind) in enumerate(zip(arguments, types, strict=True)):
            is_offset = (
                func.is_view and kind in ("int", "Optional[int]") and not argument.name.startswith("dim")
            )
            if is_offset or kind == "Tensor" or "number" in kind or "float" in kind:
                scalars |= {position, argument.name}
    first = arguments[0].alias_info if arguments else None
    return Op(
        private.schema_of(func).name,
        differentiable=True,
        in_place=first is not None and first.is_write,
        scalars=frozenset(scalars),
        facts=_group_size_reader(arguments) if func.namespace in _COLLECTIVES else None,
    )


def _group_size_reader(arguments: Sequence[Any]) -> Any:
    """A function that reads the size of a collective's process group from its arguments."""
    names = [argument.name for argument in arguments]
    position = next((names.index(name) for name in ("process_group", "group_name") if name in names), None)
    if position is None:
        return None

    def group_size(args: Sequence[Any]) -> Named:
        group = args[position]
        if isinstance(group, str):
            group = private.process_group_named(group)
        elif isinstance(group, torch.ScriptObject):
            group = torch.distributed.ProcessGroup.unbox(group)
        return (("Group size", group.size()),)

    return group_size


MODE = MarkingMode()


class _SetAside(threading.local):
    """The reasons why our mode is off this thread for now, each with whether it is to come back afterwards."""

    def __init__(self) -> None:
        # One entry for each open stretch of Dynamo, on the releases that need it.
        self.modes: list[bool] = []
        self.for_capture: bool | None = None  # It is None unless this thread is capturing a CUDA graph.


set_aside = _SetAside()


def is_only_mode() -> bool:
    return private.mode_count() == 1 and private.mode_at(0) is MODE


def set_mode_on_this_thread(wanted: bool) -> None:
    """Add or remove our mode, or arrange for that to happen once it is no longer set aside."""
    if set_aside.for_capture is not None:
        set_aside.for_capture = wanted
    elif set_aside.modes:
        set_aside.modes[0] = wanted
        mode_keys.outlast_open_blocks()
    elif place_mode(wanted) != wanted:
        mode_keys.outlast_open_blocks()
        while _record_functions.open:  # We would not see them end.
            _record_functions.open.pop()()


def place_mode(wanted: bool) -> bool:
    """Add or remove our mode at once, and return whether it was there before.

    It goes below any other modes, so that they see the same ops and leave in the right order. It is not entered as a
    context manager, because that would set flags that all threads share.
    """
    modes = [private.mode_at(index) for index in range(private.mode_count())]
    if any(mode is MODE for mode in modes) == wanted:
        return wanted
    above = [mode for mode in modes if not private.is_tracing_mode(mode)]
    for _ in above:
        private.pop_mode()
    for mode in [MODE, *above] if wanted else [mode for mode in above if mode is not MODE]:
        private.push_mode(mode)
    return not wanted
