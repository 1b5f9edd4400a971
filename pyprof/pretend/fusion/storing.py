"""Decides which values of a compiled graph are put in memory. Each reader of any other computes it anew.

The rules are those of Inductor and of its partitioner, which chooses what to save for the backward pass.
"""

from collections.abc import Mapping
from typing import NamedTuple

from pyprof.pretend.fusion.graph import Buffer, Graph, Node, Value

# Inductor stores a value whose formula has grown past these limits.
_MOST_READS, _MOST_READS_IF_SHARED = 8, 4
# To save a value that no one else needs in memory costs a write as well as a read.
_COST_OF_STORING = 2
_LONGEST_RECOMPUTATION = 8  # ops in a row


class Formula(NamedTuple):
    """What it takes to compute a node from stored values."""

    reads: dict[tuple[Value, int], int]  # the bytes of each slice
    ops: frozenset[str]


def choose_stored(graph: Graph, freed_at: Mapping[int, int]) -> dict[Node, Formula]:
    """Sets each value's `is_stored`. `freed_at` has the place in the log of allocations of each block's end."""
    _find_escapes(graph, freed_at)
    for value in graph.values:
        value.is_stored = _must_be_stored(value)
    saved = _Saved()
    for value in graph.values:
        if _is_wanted_in_backward(value):
            saved.provide(value)
    formulas: dict[Node, Formula] = {}
    for node in graph.nodes:
        formula = formulas[node] = _formula(node, formulas)
        if node.kind == "pointwise":
            (value,) = node.writes
            most = _MOST_READS_IF_SHARED if len(value.readers) > 1 else _MOST_READS
            value.is_stored |= len(formula.reads) > most
    return formulas


def _is_wanted_in_backward(value: Value) -> bool:
    is_from_before = value.maker is None or value.maker.stage.phase != "backward"
    return is_from_before and any(reader.stage.phase == "backward" for reader in value.readers)


def _find_escapes(graph: Graph, freed_at: Mapping[int, int]) -> None:
    saved: set[Buffer | None] = {value.buffer for value in graph.values if _is_wanted_in_backward(value)}
    for value in graph.values:
        buffer = value.buffer
        if buffer is None or (stage := buffer.made_in) is None:
            continue
        end, freed = stage.region.ended_at, freed_at.get(buffer.block)
        if freed is None:
            buffer.escapes = True
        elif stage.phase == "forward" and buffer not in saved and end is not None and freed >= end:
            buffer.escapes = True  # It was returned.
        for reader in value.readers:
            is_saved_for_it = reader.stage.phase == "backward" and stage.phase != "backward"
            buffer.escapes |= reader.stage != stage and not is_saved_for_it


def _must_be_stored(value: Value) -> bool:
    maker, buffer = value.maker, value.buffer
    if maker is None or buffer is None or maker.kind != "pointwise":
        return True
    is_a_part = value.bytes < buffer.bytes
    if buffer.made_in is None or buffer.escapes or is_a_part:
        return True
    if not value.readers:  # A checkpoint runs again more than its gradients need.
        return maker.stage.phase != "recompute"
    has_two_uses = len(value.readers) > 1
    return (maker.is_random and has_two_uses) or any(reader.kind == "opaque" for reader in value.readers)


class _Saved:
    """What the backward pass can have at no further cost: saved values, and what follows cheaply from them."""

    def __init__(self) -> None:
        self._at_hand: set[Value] = set()

    def provide(self, value: Value) -> None:
        """Save it, or else what it is computed from, whichever moves fewer bytes."""
        _, chosen = self._cheapest(value, _LONGEST_RECOMPUTATION)
        for each in chosen:
            each.is_stored = True
        self._at_hand.update(chosen, [value])

    def _cheapest(self, value: Value, depth: int) -> tuple[int, set[Value]]:
        if value in self._at_hand:
            return 0, set()
        itself = self._cost(value), {value}
        maker = value.maker
        if value.is_stored or maker is None or maker.is_random or not depth:
            return itself
        sources: set[Value] = set()
        for source in {read.value for read in maker.reads}:
            sources |= self._cheapest(source, depth - 1)[1]
        cost = sum(map(self._cost, sources))
        return (cost, sources) if cost < itself[0] else itself

    @staticmethod
    def _cost(value: Value) -> int:
        return value.bytes if value.is_stored else _COST_OF_STORING * value.bytes


def _formula(node: Node, formulas: Mapping[Node, Formula]) -> Formula:
    reads: dict[tuple[Value, int], int] = {}
    ops = frozenset([node.name])
    for value, offset, size in node.reads:
        if value.is_stored or value.maker is None:
            reads[value, offset] = max(size, reads.get((value, offset), 0))
            continue
        inner = formulas[value.maker]
        ops |= inner.ops
        for (source, inner_offset), inner_size in inner.reads.items():
            key = source, inner_offset + offset
            reads[key] = max(inner_size * size // max(value.bytes, size, 1), reads.get(key, 0))
    return Formula(reads, ops)
