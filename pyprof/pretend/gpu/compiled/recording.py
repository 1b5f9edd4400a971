"""Builds the graph of the ops that run in compiled regions, and has it fused once its backward pass is known."""

import math
import threading
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from torch import Tensor

from pyprof.nvtx import private
from pyprof.pretend.fusion.graph import Buffer, Graph, Node, Read, Region, Stage, Value
from pyprof.pretend.fusion.rewriting import Mark, Rewriter, mark_of
from pyprof.pretend.gpu.blocks import block_of, has_block
from pyprof.pretend.gpu.compiled.lowering import Applied, Step, opaque, short_name, steps_of
from pyprof.pretend.gpu.log import log
from pyprof.pretend.protocol import Call

# A forward pass whose backward never comes is not waited for beyond so many ops.
_MOST_NODES = 200_000
_STATISTIC_BYTES = 4
# These don't read what they write over.
_OVERWRITING = ("copy", "fill", "zero", "bernoulli", "uniform", "normal")


class _State(threading.local):
    region: Region | None = None  # of the compiled call that this thread is inside
    # It is inside something that is never compiled, even if a compiled autograd node is running.
    is_paused = False


class Recorder:
    def __init__(self) -> None:
        self.is_on = False  # whether the script has compiled anything
        self._state = _State()
        self._rewriter: Rewriter | None = None
        self._graph = Graph()
        self._since: Mark | None = None  # None while the graph is empty
        self._thread = 0  # that builds the graph
        self._memory_before = 0, 0  # the bytes that were then in use, and the most so far
        self._current: dict[int, Value] = {}  # by block
        self._casts: dict[tuple[Stage, int, Read], tuple[int, Node]] = {}
        # Autograd numbers its nodes. From each of these numbers on, they are of that region or of none.
        self._first_nodes: list[int] = [0]
        self._regions: list[Region | None] = [None]
        self._next_node = 0
        self._awaits_backward = self._has_seen_backward = False

    # Regions

    @property
    def is_inside(self) -> bool:
        return self._state.region is not None

    @contextmanager
    def compiled(self, is_graphed: bool) -> Iterator[None]:
        """A compiled function that calls another takes it into its own graph."""
        if self.is_inside:
            yield
            return
        if not self.is_on:
            self.is_on = True
            self._rewriter = Rewriter(log.run, log.number_of)
            log.before_end.append(self._finish)
        self._fuse_if_complete()
        with self._switched(Region(is_graphed), False):
            yield

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._switched(None, True):
            yield

    @contextmanager
    def _switched(self, region: Region | None, is_paused: bool) -> Iterator[None]:
        state = self._state
        outer, was_paused = state.region, state.is_paused
        self._enter(region, is_paused)
        try:
            yield
        finally:
            self._enter(outer and Region(outer.is_graphed), was_paused)

    def _enter(self, region: Region | None, is_paused: bool) -> None:
        state = self._state
        self._claim_nodes(self.region())
        if state.region:
            state.region.ended_at = mark_of(log.run).allocations
        state.region, state.is_paused = region, is_paused

    def break_graph(self) -> None:
        if region := self._state.region:
            self._enter(Region(region.is_graphed), False)

    def region(self) -> Region | None:
        state = self._state
        if state.region or state.is_paused or (node := private.running_node()) is None:
            return state.region
        number = private.sequence_number_of(node)
        if number >= self._next_node:  # It adds up a weight's gradient, which is never compiled.
            return None
        return self._regions[bisect_right(self._first_nodes, number) - 1]

    def _claim_nodes(self, region: Region | None) -> None:
        """The autograd nodes that are new since the last call were made in `region`."""
        first, self._next_node = self._next_node, max(self._next_node, private.next_sequence_number())
        if first < self._next_node and region is not self._regions[-1]:
            self._first_nodes.append(first)
            self._regions.append(region)
            self._awaits_backward |= region is not None and private.running_node() is None

    # Ops

    def saw(self, op: Applied, written: list[Tensor], call: Call | None, site: int) -> None:
        """`call` is the op's launch, which is the newest in the log. An op that does no work has none."""
        region, is_in_backward = self.region(), private.running_node() is not None
        if is_in_backward:
            self._claim_nodes(region)
        if region is None or (call and (call.waits or (log.run.uses_gpu and not call.on_gpu))):
            self._left_alone(op.reads, written)
            if region is None:
                self._fuse_if_complete()
            elif call and call.waits:
                self.break_graph()
            return
        if is_in_backward:
            self._awaits_backward, self._has_seen_backward = False, True
            is_again = self.is_inside or log.run.sites[site].phase == "recompute"
            stage = Stage(region, "recompute" if is_again else "backward")
        else:
            stage = Stage(region, "forward")
        if self._since is not None:
            self._add(op, written, call, stage, site)

    def begin_op(self) -> None:
        """Called before an op allocates or launches anything."""
        if self._since is None and self.region():
            self._since, self._memory_before = mark_of(log.run), (log.gpu_bytes, log.most_gpu_bytes)
            self._thread = threading.get_ident()

    def touched(self, tensors: Iterable[Tensor]) -> None:
        """Something other than a kernel, such as a collective, reads or writes these."""
        if self._since is not None:
            tensors = list(filter(has_block, tensors))
            self._left_alone(tensors, [])
            for tensor in tensors:
                self._write(tensor, None, None, is_whole=True).ready_at = log.launches - 1

    def read_by_the_host(self, tensors: list[Tensor]) -> None:
        if self.is_on:
            self._left_alone(list(filter(has_block, tensors)), [])
            self.break_graph()

    def _left_alone(self, reads: list[Tensor], written: list[Tensor]) -> None:
        for tensor in (*reads, *written) if self._current else ():
            if (value := self._current.get(block_of(tensor).number)) and value.buffer:
                value.buffer.escapes = True

    def _add(self, op: Applied, written: list[Tensor], call: Call | None, stage: Stage, site: int) -> None:
        name = short_name(op)
        if written and name in _OVERWRITING:
            op = op._replace(reads=op.reads[1:])
        changed = {block_of(tensor).number for tensor in written}
        for tensor in op.outputs:
            if block_of(tensor).number not in changed and tensor.numel():
                self._allocated(tensor, stage)
        if call is None:
            return
        handed_on: list[Read] = []
        for index, step in enumerate([opaque(op)] if call.copy else steps_of(op)):
            if index:  # Each step may become a kernel, so each needs a place in the log.
                log.launch(call, site)
            reads = [*self._reads(step), *handed_on]
            node = Node(name, step.kind, stage, log.launches - 1, step.elements, reads, [], step.reduction)
            node.is_random = step.is_random
            if name == "_to_copy" and len(reads) == 1 and self._is_repeated_cast(node, call, op.outputs[0]):
                return
            self._graph.nodes.append(node)
            for read in reads:
                read.value.readers.append(node)
            node.writes = [self._write(tensor, node, stage) for tensor in step.writes]
            if step.hands_on and step.reduction:
                size = step.reduction.results * _STATISTIC_BYTES
                statistics = Value(None, size, "float32", _STATISTIC_BYTES, node)
                self._graph.values.append(statistics)
                node.writes.append(statistics)
                handed_on = [Read(statistics, 0, size)]
            else:
                handed_on = []

    def _is_repeated_cast(self, node: Node, call: Call, result: Tensor) -> bool:
        """Autocast converts an input once for each product that takes it, and the compiler does so only once."""
        key, block = (node.stage, call.op, node.reads[0]), block_of(result).number
        earlier_block, cast = self._casts.get(key, (0, None))
        earlier = self._current.get(earlier_block)
        if earlier is None or earlier.maker is not cast:
            self._casts[key] = block, node
            return False
        self._graph.values.pop()
        self._current[block] = earlier
        self._graph.duplicates.append(block)
        self._graph.needless.append(node.place)
        return True

    def _reads(self, step: Step) -> Iterator[Read]:
        for position, tensor in enumerate(step.reads):
            elements = _stored_elements(tensor)
            if step.picks and not position:
                elements = min(elements, step.elements)
            value = self._value_in(tensor)
            yield Read(value, int(tensor.storage_offset()), elements * tensor.element_size())

    def _allocated(self, tensor: Tensor, stage: Stage | None) -> Value:
        block = block_of(tensor)
        return self._new_value(Buffer(block.number, block.bytes, stage), tensor, block.bytes, None)

    def _value_in(self, tensor: Tensor) -> Value:
        return self._current.get(block_of(tensor).number) or self._allocated(tensor, None)

    def _write(
        self, tensor: Tensor, maker: Node | None, stage: Stage | None, is_whole: bool = False
    ) -> Value:
        old = self._value_in(tensor)
        assert old.buffer is not None
        size = old.buffer.bytes if is_whole else _stored_elements(tensor) * tensor.element_size()
        # What is not written over must be in memory, and so must a change to another graph's tensor.
        old.buffer.escapes |= size < old.buffer.bytes or old.buffer.made_in != stage
        return self._new_value(old.buffer, tensor, size, maker)

    def _new_value(self, buffer: Buffer, tensor: Tensor, size: int, maker: Node | None) -> Value:
        value = Value(buffer, size, str(tensor.dtype).removeprefix("torch."), tensor.element_size(), maker)
        self._current[buffer.block] = value
        self._graph.values.append(value)
        return value

    # Fusing

    def _fuse_if_complete(self) -> None:
        is_complete = not self._awaits_backward or len(self._graph.nodes) > _MOST_NODES
        is_between_graphs = private.running_node() is None and not self._state.is_paused
        if is_complete and is_between_graphs and threading.get_ident() == self._thread:
            self.fuse()

    def fuse(self) -> None:
        graph, since = self._graph, self._since
        if since is None or self._rewriter is None:
            return
        self._graph, self._since, self._current, self._casts = Graph(), None, {}, {}
        in_use, most = self._memory_before
        log.most_gpu_bytes = max(most, in_use + self._rewriter.rewrite(graph, since))

    def _finish(self) -> None:
        """A forward pass that was cut off seems to keep all that an eager one does, so its memory is left out."""
        since, was_cut_off = self._since, self._awaits_backward and log.run.out_of_time_after is not None
        self.fuse()
        if since and was_cut_off and self._has_seen_backward and self._rewriter:
            self._rewriter.forget_allocations(since)


def _stored_elements(tensor: Tensor) -> int:
    """A broadcast dimension adds none."""
    strides = tensor.stride()
    if 0 not in strides:
        return tensor.numel()
    return math.prod(size for size, stride in zip(tensor.shape, strides, strict=True) if stride)


recorder = Recorder()
