"""Reads from the call stack where an op comes from: its lines of user code, its module and its phase.

This needs no patch or hook in nn.Module, so torch.compile, torch.fx and fused fast paths see no change.
"""

import inspect
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import torch
from torch.nn import Module

import pyprof
from pyprof.model.marker import DEF_MARK
from pyprof.nvtx import private
from pyprof.nvtx.markers.module_paths import KnownModule, ModulePaths, Name
from pyprof.nvtx.private import MODULE_CALL, NEXT_BATCH, RUN_BACKWARD

_MOST_FRAMES = 32  # A marker keeps this many of the innermost user frames, so that recursion cannot bloat it.
# Stacks are cached by their instruction offsets, which different functions can share. Those are compared one by one,
# so their number is limited.
_MOST_ALIKE = 64
# The references to a frame's locals when the program holds none: the frame's, ours, and `getrefcount`'s.
_UNSHARED = 3
_ANSWER = "pyprof's module"  # A key among a frame's locals, which no variable can have as its name.
_OUR_FOLDER = os.path.dirname(pyprof.__file__) + os.sep
TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep  # Code that torch generates can have no module name.
_NOT_USER_CODE = frozenset({"torch", "triton", *sys.stdlib_module_names})
_OPTIMIZER_CODE = ("torch.optim.", "torch.amp.grad_scaler", "torch.nn.utils.clip_grad")


@dataclass(eq=False, slots=True)
class Place:
    path: str | None = None
    module: str | None = None
    stack: tuple[str, ...] = ()
    phase: str | None = None
    sites: dict[Any, Any] = field(default_factory=dict)  # `Calls` keeps its markers for this place here.


@dataclass(eq=False, slots=True)
class _Stack:
    """What is the same for every call that comes through the same chain of instructions."""

    codes: list[CodeType]
    lines: tuple[str, ...]
    phase: str | None
    module_depth: int | None  # The innermost module's call is this many frames up.
    places: dict[Name | None, Place] = field(default_factory=dict)


class Places:
    def __init__(self) -> None:
        self.modules = ModulePaths()
        self._stacks: dict[tuple[int, ...], list[_Stack]] = {}
        self._places: list[Place] = []
        self._named: dict[tuple[Any, ...], Place] = {}

    def forget(self) -> None:
        for place in self._places:
            place.sites.clear()
        self._places, self._stacks, self._named = [], {}, {}

    def named(self, name: Name | None, stack: tuple[str, ...] = (), phase: str | None = None) -> Place:
        """The place with this module and these lines, for work that has no call stack of its own."""
        place = self._named.get((name, stack, phase))
        if place is None:
            place = self._named[name, stack, phase] = self._new_place(name, stack, phase)
        return place

    def _new_place(self, name: Name | None, stack: tuple[str, ...], phase: str | None) -> Place:
        path, module_class = name or (None, None)
        place = Place(path, module_class, stack, phase)
        self._places.append(place)
        return place

    def of(self, caller: FrameType | None, in_backward: bool) -> Place:
        """The place of a call from `caller`.

        In a backward pass, only the frames inside that pass count. On a GPU it runs on autograd's own thread, which
        has no others.
        """
        # This loop is a third of a marker's cost. Code objects are slow to hash, so they are compared.
        codes, offsets = [], [int(in_backward)]
        frame: Any = caller
        end = _start_of_backward(caller) if in_backward else None
        while frame is not end:
            codes.append(frame.f_code)
            offsets.append(frame.f_lasti)
            frame = frame.f_back
        key = tuple(offsets)
        for stack in self._stacks.get(key, ()):
            if stack.codes == codes:
                break
        else:
            stack = _read_stack(_frames(caller, len(codes)), in_backward)
            self._stacks[key] = [stack, *self._stacks.get(key, ())][:_MOST_ALIKE]

        known = None
        if stack.module_depth is not None:
            holder: Any = caller
            for _ in range(stack.module_depth):
                holder = holder.f_back
            module = holder.f_locals["self"] if holder.f_code is MODULE_CALL else _self_of(holder)
            known = self.modules.get(module) or self._learn(holder, len(codes) - stack.module_depth)
        name = known.name if known else None
        place = stack.places.get(name)
        if place is None:
            place = stack.places[name] = self._new_place(name, stack.lines, stack.phase)
        if known and not known.stack:
            _note_first_use(known, stack.lines)
        return place

    def _learn(self, call: FrameType, frame_count: int) -> KnownModule | None:
        """Name the unknown module that `call` runs. One that is no part of a model takes its caller's name.

        That answer is kept in torch's frame of the call, so it lasts exactly as long as it holds: the next call
        may come from another layer, or find the module attached to the model.
        """
        kept = call.f_locals if call.f_code is MODULE_CALL else {}
        learnt_by, known = kept.get(_ANSWER, (None, None))
        if learnt_by is not self.modules:
            callers = []
            for module in _modules_in(_frames(call, frame_count)):
                callers.append(module)
                if self.modules.get(module):
                    break
            known = self.modules.learn(callers[::-1])
            kept[_ANSWER] = self.modules, known
        return known


def _start_of_backward(frame: FrameType | None) -> FrameType | None:
    while frame and frame.f_code is not RUN_BACKWARD:
        frame = frame.f_back
    return frame


def _frames(frame: FrameType | None, count: int) -> list[FrameType]:
    frames: list[FrameType] = []
    while frame and len(frames) < count:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _note_first_use(known: KnownModule | None, lines: tuple[str, ...]) -> None:
    while known and not known.stack:
        known.stack = lines
        known = known.parent


def _self_of(frame: FrameType) -> Any:
    code = frame.f_code
    if not code.co_argcount or code.co_varnames[0] != "self":
        return None
    return locals_of(frame).get("self")


def locals_of(frame: FrameType) -> dict[str, Any]:
    """A copy of a frame's variables. Once the copy is dropped, nothing that we did keeps any of them alive."""
    code, variables = frame.f_code, frame.f_locals
    copy = dict(variables)
    # Before Python 3.13 `f_locals` was a snapshot, stored on the frame, which would keep deleted tensors alive.
    is_snapshot = isinstance(variables, dict) and code.co_flags & inspect.CO_OPTIMIZED
    if is_snapshot and sys.getrefcount(variables) <= _UNSHARED and frame.f_trace is None:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            variables.pop(name, None)
    return copy


def _is_module(candidate: Any) -> bool:
    return issubclass(type(candidate), Module) and private.is_initialised(candidate)


def modules_known_to(frame: FrameType | None) -> Iterator[Module]:
    """The modules that the innermost frame of user code has in its variables, or in its file's."""
    while frame and not is_user_code(frame):
        frame = frame.f_back
    if frame:
        yield from filter(_is_module, (*locals_of(frame).values(), *frame.f_globals.values()))


def _modules_in(frames: list[FrameType]) -> Iterator[Module]:
    """The modules whose methods these frames run. Any method counts, as `generate` may be the way into a model."""
    last = None
    for frame in frames:
        if frame.f_code.co_name != "__init__" and _is_module(owner := _self_of(frame)) and owner is not last:
            last = owner
            yield owner


def _module_depth(frames: list[FrameType]) -> int | None:
    """How many frames up the innermost module call is, whether it came by `__call__` or straight to `forward`.

    Where there is a choice this gives the frame of `__call__`, whose variables are cheaper to read.
    """
    direct, direct_module = None, None
    for depth, frame in enumerate(frames):
        if frame.f_code is MODULE_CALL:
            return depth if direct is None or frame.f_locals["self"] is direct_module else direct
        if direct is None and frame.f_code.co_name == "forward" and _is_module(owner := _self_of(frame)):
            direct, direct_module = depth, owner
    return direct


def _read_stack(frames: list[FrameType], in_backward: bool) -> _Stack:
    module_depth = _module_depth(frames)
    lines = [_line_of(frame) for frame in frames if is_user_code(frame)]
    return _Stack(
        [frame.f_code for frame in frames],
        tuple(reversed(lines[:_MOST_FRAMES])),
        _phase(frames, module_depth, in_backward),
        module_depth,
    )


def _line_of(frame: FrameType) -> str:
    """A function that torch.compile rewrote stays at its first line for as long as its graph runs."""
    code = frame.f_code
    is_def = frame.f_lineno == code.co_firstlineno and any(
        name.startswith(private.COMPILED_GRAPH_PREFIX) for name in code.co_names
    )
    return f"{code.co_filename}:{frame.f_lineno or 0}{DEF_MARK if is_def else ''}"


def module_name_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def is_user_code(frame: FrameType) -> bool:
    """Whether a frame runs anything but torch, Triton, the standard library, generated code or pyprof."""
    file, module = frame.f_code.co_filename, module_name_of(frame)
    generated = not module and file.startswith("<")
    return not (
        generated
        or file.startswith((_OUR_FOLDER, TORCH_FOLDER))
        or module.partition(".")[0] in _NOT_USER_CODE
    )


def _runs_a_compiled_backward(frames: list[FrameType]) -> bool:
    """Some back ends run a compiled backward pass as an nn.Module, which must not be taken for a recomputation.

    A checkpoint can still rerun a forward pass inside it.
    """
    sources = [module_name_of(frame) for frame in frames]
    owners = (
        source for frame, source in zip(frames, sources, strict=True) if frame.f_code.co_name == "backward"
    )
    return (
        any(owner.startswith(private.COMPILED_BACKWARD_PACKAGE) for owner in owners)
        and "torch.utils.checkpoint" not in sources
    )


def _phase(frames: list[FrameType], module_depth: int | None, in_backward: bool) -> str | None:
    if any(frame.f_code is NEXT_BATCH for frame in frames):
        return "data"
    sources = [module_name_of(frame) for frame in frames[:module_depth]]
    if in_backward and _runs_a_compiled_backward(frames):
        return None
    if in_backward and (module_depth is not None or "torch.utils.checkpoint" in sources):
        return "recompute"
    if any(source.startswith(_OPTIMIZER_CODE) for source in sources):
        return "optimizer"
    return None if module_depth is None else "forward"
