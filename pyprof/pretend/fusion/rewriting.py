"""Puts a compiled graph's kernels and buffers in the place of its ops and their results, in the log of a run.

Every launch keeps its place, so whatever else refers to launches stays true.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pyprof.model.signature import Signature, Tensor, decode_ops, encode_ops
from pyprof.pretend.fusion.graph import Buffer, Graph, Value
from pyprof.pretend.fusion.kernels import Kernel, kernels_of
from pyprof.pretend.fusion.storing import choose_stored
from pyprof.pretend.protocol import ALLOCATION, LAUNCH, Call, Launcher, Run

LAUNCH_RECORD, ALLOCATION_RECORD = (np.dtype(list(fields.items())) for fields in (LAUNCH, ALLOCATION))
_CONVOLUTIONS = ("convolution", "convolution_backward")
_MOST_OPS_IN_A_NAME = 12
# The order of the events that fall between the same two launches.
_FREED, _UNMOVED, _ALLOCATED = range(3)


class Mark(NamedTuple):
    """How many launches and allocations a run had at some moment."""

    launches: int
    allocations: int


def mark_of(run: Run) -> Mark:
    return Mark(
        len(run.launches) // LAUNCH_RECORD.itemsize, len(run.allocations) // ALLOCATION_RECORD.itemsize
    )


@dataclass(slots=True)
class _Life:
    first: int | None = None  # the place of the first kernel that writes the buffer
    last: int = -1  # and of the last that uses it
    is_reused: bool = False  # that last kernel writes its result over it


class Rewriter:
    def __init__(self, run: Run, number_of: Callable[[Call], int]) -> None:
        self._run, self._number_of = run, number_of
        self._ops: dict[object, int] = {}
        self._calls: dict[tuple[int, Launcher, int | None], int] = {}

    def rewrite(self, graph: Graph, since: Mark) -> int:
        """Gives by how many bytes the memory in use then rose at most, from `since` on."""
        start = since.allocations * ALLOCATION_RECORD.itemsize
        events = np.frombuffer(self._run.allocations[start:], ALLOCATION_RECORD)
        ends = np.flatnonzero(events["bytes"] < 0)
        freed_at = dict(zip(events["block"][ends].tolist(), (ends + since.allocations).tolist(), strict=True))
        kernels = kernels_of(graph, choose_stored(graph, freed_at))
        self._rewrite_launches(graph, kernels, since.launches)
        needless = [block for block in graph.duplicates if block in freed_at]
        moved = _moved(events, _lives(graph, kernels), needless)
        self._run.allocations[start : start + events.nbytes] = moved.tobytes()
        return int(np.cumsum(moved["bytes"] * moved["on_gpu"]).max(initial=0))

    def forget_allocations(self, since: Mark) -> None:
        del self._run.allocations[since.allocations * ALLOCATION_RECORD.itemsize :]

    def _rewrite_launches(self, graph: Graph, kernels: list[Kernel], first: int) -> None:
        start = first * LAUNCH_RECORD.itemsize
        launches = np.frombuffer(self._run.launches[start:], LAUNCH_RECORD)
        calls = launches["call"].tolist()
        # Inductor gives all of a graph's convolutions the layout that tensor cores need, unless some have groups.
        convolutions = {calls[node.place - first] for node in graph.nodes if node.name == _CONVOLUTIONS[0]}
        puts_channels_last = all((self._signature(call).args or ())[-1] == 1 for call in convolutions)
        by_place = {kernel.place: kernel for kernel in kernels}
        for place in (*(node.place for node in graph.nodes), *graph.needless):
            kernel, op = by_place.get(place), None
            launcher: Launcher = "fused"
            if kernel is not None:
                launcher = "graph" if kernel.nodes[0].stage.region.is_graphed else "compiled"
                if not kernel.is_opaque:
                    op = self._op_of(kernel)
                elif puts_channels_last and kernel.nodes[0].name in _CONVOLUTIONS:
                    op = self._with_channels_last(calls[place - first])
            calls[place - first] = self._changed(calls[place - first], launcher, op)
        launches["call"] = calls
        self._run.launches[start : start + launches.nbytes] = launches.tobytes()

    def _changed(self, number: int, launcher: Launcher, op: int | None) -> int:
        key = number, launcher, op
        if key not in self._calls:
            call = self._run.calls[number]
            call = msgspec.structs.replace(call, launcher=launcher, op=call.op if op is None else op)
            self._calls[key] = self._number_of(call)
        return self._calls[key]

    def _signature(self, call: int) -> Signature:
        return decode_ops(self._run.ops[self._run.calls[call].op])[0]

    def _with_channels_last(self, call: int) -> int:
        if call not in self._ops:
            signature = self._signature(call)
            self._ops[call] = len(self._run.ops)
            args = tuple(map(_channels_last, signature.args or ()))
            self._run.ops.append(encode_ops([replace(signature, args=args)]))
        return self._ops[call]

    def _op_of(self, kernel: Kernel) -> int:
        """It is described as a trace describes one of Inductor's kernels, so the same formula prices it."""
        moved: list[tuple[Value, int]] = [
            *kernel.reads().items(),
            *((each, each.bytes) for each in kernel.writes),
        ]
        operands = tuple((size // value.item_bytes, value.dtype, size) for value, size in moved)
        key = kernel.reduction is None, kernel.ops, operands
        if key not in self._ops:
            ops = "_".join(sorted(kernel.ops)[:_MOST_OPS_IN_A_NAME])
            signature = Signature(
                f"triton_{'red' if kernel.reduction else 'poi'}_fused_{ops}",
                tuple(Tensor((elements,), dtype) for elements, dtype, _ in operands),
                extra=(("kernel_num_gb", sum(size for *_, size in operands) / 1e9),),
            )
            self._ops[key] = len(self._run.ops)
            self._run.ops.append(encode_ops([signature]))
        return self._ops[key]


def _channels_last(argument: Any) -> Any:
    if not (isinstance(argument, Tensor) and len(argument.shape) == 4):
        return argument
    _, channels, height, width = argument.shape
    return replace(argument, strides=(channels * height * width, 1, channels * width, channels))


def _is_temporary(buffer: Buffer) -> bool:
    return buffer.made_in is not None and not buffer.escapes


def _lives(graph: Graph, kernels: list[Kernel]) -> dict[Buffer, _Life]:
    lives = {value.buffer: _Life() for value in graph.values if value.buffer}
    for kernel in kernels:
        for value in kernel.writes:
            if value.buffer:
                life = lives[value.buffer]
                life.first = kernel.place if life.first is None else min(life.first, kernel.place)
                life.last = max(life.last, kernel.place)
        for value, size in kernel.reads().items():
            # To read a slice of someone else's buffer, such as FSDP's, doesn't keep all of that alive.
            if value.buffer and (value.buffer.made_in or size == value.buffer.bytes):
                life = lives[value.buffer]
                life.last = max(life.last, kernel.place)
    for kernel in kernels:
        if not kernel.is_opaque:
            _reuse_inputs(kernel, lives)
    return lives


def _reuse_inputs(kernel: Kernel, lives: dict[Buffer, _Life]) -> None:
    """Inductor writes a result over an input of its size that nothing needs any more."""
    written = {value.buffer for value in kernel.writes if value.buffer}
    sizes = [buffer.bytes for buffer in written if buffer.made_in and lives[buffer].first == kernel.place]
    for value, _ in kernel.slices:
        buffer = value.buffer
        if buffer and buffer.bytes in sizes and _is_temporary(buffer) and buffer not in written:
            life = lives[buffer]
            if life.last == kernel.place and life.first is not None and not life.is_reused:
                life.is_reused = True
                sizes.remove(buffer.bytes)


def _moved(events: np.ndarray, lives: dict[Buffer, _Life], needless: list[int]) -> np.ndarray:
    """A temporary lives from its first write to its last use, or never. Other buffers live at least that long."""
    by_block = {buffer.block: (buffer, life) for buffer, life in lives.items()}
    moments, orders, absent = events["launches_before"].tolist(), [_UNMOVED] * len(events), list(needless)
    for row, (block, size) in enumerate(zip(events["block"].tolist(), events["bytes"].tolist(), strict=True)):
        if block not in by_block:
            continue
        buffer, life = by_block[block]
        if _is_temporary(buffer) and life.last < 0:
            absent.append(block)
        elif size > 0:
            if (
                buffer.made_in
                and life.first is not None
                and (_is_temporary(buffer) or life.first < moments[row])
            ):
                moments[row], orders[row] = life.first, _ALLOCATED
        elif life.last >= moments[row] or (_is_temporary(buffer) and life.first is not None):
            moments[row], orders[row] = life.last + (not life.is_reused), _FREED
    moved = events.copy()
    moved["launches_before"] = moments
    moved = moved[np.lexsort((orders, moments))]
    return moved[~np.isin(moved["block"], absent)]
