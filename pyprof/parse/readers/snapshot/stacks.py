"""Finds an allocation's op, line and phase from its stack, which mixes C++ and Python frames."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from pyprof.parse.arrays import list_cell
from pyprof.parse.dialects.decoding import aten_ops
from pyprof.parse.dialects.frames import is_users, phase_of

ENGINE = "(autograd engine)"  # it sums and reshapes gradients between two nodes
_MOST_FRAMES = 1000  # Python's own recursion limit
_LONGEST_TEXT = 1000  # characters of a file or function name; C++ templates can have far more
_NATIVE_FILE = re.compile(r"^(\?\?)?$|\.(c|cc|cpp|cxx|cu|cuh|h|hpp|hip|tcc|inc|S|so[.\d]*)$")
_OP = re.compile(r"at::_ops::(\w+)::call")
_NODE = re.compile(r"torch::autograd::(?:generated::)?(\w+(?:<.*>)?)::apply\(")
_MODULES = "torch/nn/modules/"
_BACKWARD_CALLS = ("_engine_run_backward", "backward", "grad")


class Place(NamedTuple):
    op: str | None = None
    node: str | None = None
    line: str | None = None
    trace: str | None = None
    phase: str | None = None
    kind: str | None = None


class _Frame(NamedTuple):
    line: str | None = None  # of a Python frame
    is_users: bool = False
    op: str | None = None
    node: str | None = None
    phase: str | None = None
    builds_model: bool = False


class Stacks:
    """Numbers the distinct stacks. Torch shares equal frames, so they are told apart by identity."""

    def __init__(self) -> None:
        self.places = [Place()]  # the first is that of no frames
        self._frames: dict[int, _Frame] = {}
        self._numbers: dict[tuple[int, ...], int] = {}

    def number(self, frames: Any) -> int:
        if not frames or type(frames) is not list:
            return 0
        key = tuple(map(id, frames[:_MOST_FRAMES]))
        if (number := self._numbers.get(key)) is None:
            number = self._numbers[key] = len(self.places)
            self.places.append(_place([self._frame(frame) for frame in frames[:_MOST_FRAMES]]))
        return number

    def _frame(self, frame: Any) -> _Frame:
        if (known := self._frames.get(id(frame))) is None:
            known = self._frames[id(frame)] = _read_frame(frame) if type(frame) is dict else _Frame()
        return known


def _read_frame(frame: dict[str, Any]) -> _Frame:
    texts = frame.get("filename"), frame.get("name")
    file, name = (text[:_LONGEST_TEXT] if isinstance(text, str) else "" for text in texts)
    if _NATIVE_FILE.search(file) or "::" in name:
        op, node = _OP.match(name), _NODE.match(name)
        in_engine = name.startswith("torch::autograd::Engine::")
        node_name = node[1] if node else ENGINE if in_engine else None
        return _Frame(op=op and _without_overload(op[1]), node=node_name, phase=node_name and "backward")
    number = frame.get("line")
    line = f"{file}:{number if isinstance(number, int) else 0}"
    file = file.replace("\\", "/")
    phase = phase_of(line)
    if "torch/autograd/" in file and name in _BACKWARD_CALLS:
        phase = "backward"
    elif file.endswith("torch/utils/checkpoint.py") and name in ("recompute_fn", "backward"):
        phase = "recompute"
    elif _MODULES in file and name == "_call_impl":
        phase = "forward"
    return _Frame(
        line,
        is_users(line),
        op=f"aten::{name}" if file.endswith("torch/nn/functional.py") and name in aten_ops() else None,
        phase=phase,
        builds_model=_MODULES in file and name in ("__init__", "_apply", "reset_parameters"),
    )


def _without_overload(name: str) -> str:
    """`sum_dim_IntList` is `sum`, and `add__Tensor` is `add_`."""
    ends = [len(name), *(end for end in range(len(name) - 1, 0, -1) if name[end] == "_")]
    return "aten::" + next((name[:end] for end in ends if name[:end] in aten_ops()), name)


def _place(frames: Sequence[_Frame]) -> Place:
    """Describe a stack, whose innermost frame comes first."""
    python = [frame for frame in frames if frame.line]
    users = [frame.line or "" for frame in python if frame.is_users]
    # The outermost op is the one that Python, or a node, called.
    caller = next((at for at, frame in enumerate(frames) if frame.line or frame.node), len(frames))
    ops = [frame.op for frame in frames[: caller + 1] if frame.op]
    native_ops = [frame.op for frame in frames[:caller] if frame.op]
    nodes = [frame.node for frame in frames if frame.node]
    phases = {frame.phase for frame in frames}
    if {"backward", "forward"} <= phases:
        phases.add("recompute")
    ranked = ("recompute", "backward", "data", "optimizer", "forward")
    return Place(
        op=next(reversed(native_ops or ops), None),
        node={"PyNode": "(Python function)"}.get(nodes[0], nodes[0]) if nodes else None,
        line=users[0] if users else python[0].line if python else None,
        trace=list_cell(users[::-1]),
        phase=next((phase for phase in ranked if phase in phases), "other"),
        kind="parameter" if any(frame.builds_model for frame in frames) else None,
    )
