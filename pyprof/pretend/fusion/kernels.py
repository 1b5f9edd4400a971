"""Gathers the nodes of a compiled graph into kernels. Nodes fuse if they share data and their loops agree."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from pyprof.pretend.fusion.graph import Graph, Node, Reduction, Value
from pyprof.pretend.fusion.storing import Formula

# Inductor leaves apart nodes that lie further from each other than this, since results would be made too early.
_FARTHEST = 64
_MOST_NODES = 64


@dataclass(eq=False, slots=True)
class Kernel:
    nodes: list[Node]
    place: int  # that of one of its nodes
    reduction: Reduction | None
    ops: frozenset[str] = frozenset()
    slices: dict[tuple[Value, int], int] = field(default_factory=dict)  # what it reads from memory, in bytes
    writes: list[Value] = field(default_factory=list)
    is_read: bool = False  # by a later kernel, so it can't be put off

    @property
    def is_opaque(self) -> bool:
        return self.nodes[0].kind == "opaque"

    def reads(self) -> dict[Value, int]:
        sizes: dict[Value, int] = defaultdict(int)
        for (value, _), size in self.slices.items():
            sizes[value] += size
        return {value: min(size, value.bytes) for value, size in sizes.items()}


def kernels_of(graph: Graph, formulas: Mapping[Node, Formula]) -> list[Kernel]:
    scheduler = _Scheduler()
    for node in graph.nodes:
        if node.kind != "pointwise" or node.writes[0].is_stored:
            scheduler.add(node, formulas[node])
    return scheduler.finish()


class _Scheduler:
    def __init__(self) -> None:
        self._kernels: list[Kernel] = []
        self._writer: dict[Value, Kernel] = {}
        self._last_reader: dict[Value, Kernel] = {}

    def add(self, node: Node, formula: Formula) -> None:
        kernel = None if node.kind == "opaque" else self._best_host(node, formula)
        if kernel is None:
            kernel = Kernel([node], node.place, node.reduction)
            self._kernels.append(kernel)
        else:
            if not self._has_inputs_in_time(kernel, formula):
                kernel.place = node.place
            kernel.nodes.append(node)
            kernel.reduction = kernel.reduction or node.reduction
        kernel.ops |= formula.ops
        for (value, offset), size in formula.reads.items():
            writer = self._writer.get(value)
            if writer is kernel:
                continue
            kernel.slices[value, offset] = max(size, kernel.slices.get((value, offset), 0))
            if writer:
                writer.is_read = True
            if not kernel.is_opaque:
                self._last_reader[value] = kernel
        self._writer.update(dict.fromkeys(node.writes, kernel))

    def finish(self) -> list[Kernel]:
        """A value that only its own kernel reads stays in registers."""
        read_from_memory = {value for kernel in self._kernels for value, _ in kernel.slices}
        for value, kernel in self._writer.items():
            buffer = value.buffer
            is_seen_outside = buffer is not None and (buffer.escapes or buffer.made_in is None)
            is_unread = buffer is not None and not value.readers
            if is_seen_outside or is_unread or value in read_from_memory:
                kernel.writes.append(value)
        return self._kernels

    def _best_host(self, node: Node, formula: Formula) -> Kernel | None:
        """The kernel with which it shares the most bytes, of those that it can join."""
        shared: dict[Kernel, int] = defaultdict(int)
        for (value, _), size in formula.reads.items():
            for kernel in (self._writer.get(value), self._last_reader.get(value)):
                if kernel is not None and not kernel.is_opaque:
                    shared[kernel] += size
        hosts = (kernel for kernel in shared if self._can_join(kernel, node, formula))
        return max(hosts, key=shared.__getitem__, default=None)

    def _can_join(self, kernel: Kernel, node: Node, formula: Formula) -> bool:
        last = kernel.nodes[-1]
        if (
            last.stage != node.stage
            or node.place - last.place > _FARTHEST
            or len(kernel.nodes) >= _MOST_NODES
        ):
            return False
        if not _loops_agree(kernel, node):
            return False
        for (value, _), size in formula.reads.items():
            if self._writer.get(value) is kernel and value.maker is not None:
                reduction = value.maker.reduction
                if size < value.bytes or (
                    reduction and reduction.is_split and node.elements > reduction.results
                ):
                    return False
        return not kernel.is_read or self._has_inputs_in_time(kernel, formula)

    def _has_inputs_in_time(self, kernel: Kernel, formula: Formula) -> bool:
        for value, _ in formula.reads:
            writer = self._writer.get(value)
            if writer is not kernel and (writer.place if writer else value.ready_at) >= kernel.place:
                return False
        return True


def _loops_agree(kernel: Kernel, node: Node) -> bool:
    ours, theirs = node.reduction, kernel.reduction
    if node.elements != kernel.nodes[0].elements:
        return ours is None and theirs is not None and node.elements == theirs.results
    if ours and theirs:
        return ours == theirs
    reduction = ours or theirs
    return not (reduction and reduction.is_across_rows)
