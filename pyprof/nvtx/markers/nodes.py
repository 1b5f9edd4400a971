"""Works out which op created each autograd node.

Autograd numbers a node just before its op reaches the dispatch mode, so an op owns the newest number if nothing has
claimed it. Other numbers belong to no op that we see: a custom Function's, or those that an in-place op on a view
adds afterwards. For these we remember the place ourselves.
"""

import threading
from collections.abc import Sequence
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.markers.places import Place, Places
from pyprof.nvtx.markers.ranges import Label

# The place where a node was made, and the `pyprof.layer` blocks round it.
Origin = tuple[Place, tuple[Label, ...]]
_TENSOR = torch.Tensor
_REMEMBERED = 1 << 15  # The latest so many nodes are remembered, which covers a large model's forward pass.
_MOST_UNCLAIMED = 16  # More than this in a row were made while nothing was being marked.
_NODES_OF_A_REWRITTEN_VIEW = 2  # Autograd adds these after an in-place op on a view has returned.
_NO_NUMBER = 1 << 63  # AccumulateGrad has no number of its own, and reports the largest unsigned one.


class _Thread(threading.local):
    def __init__(self) -> None:
        self.next_number = max(private.next_sequence_number() - 1, 0)
        self.token = object()  # It identifies the thread, whose id could be used again.


class Nodes:
    def __init__(self, places: Places) -> None:
        self.thread = _Thread()
        self.thread.next_number = private.next_sequence_number()
        self._places = places
        self._made: list[tuple[int, Origin | None, bool, object] | None] = [None] * _REMEMBERED
        self._leaf_uses: dict[int, Origin] = {}

    def claim(self, origin: Origin, by_op: bool, rewrites_view: bool) -> tuple[int | None, Sequence[int]]:
        """Assign to `origin` the numbers made since the last op. Returns the op's own number, and the others."""
        thread, last = self.thread, private.next_sequence_number() - 1
        if by_op and not rewrites_view and thread.next_number == last:
            thread.next_number = last + 1
            self._remember(last, origin, True)
            return last, ()
        newest = last + _NODES_OF_A_REWRITTEN_VIEW if rewrites_view else last
        numbers = range(max(thread.next_number, last - _MOST_UNCLAIMED), newest + 1)
        thread.next_number = numbers.stop
        own = last if by_op else None
        for number in numbers:
            self._remember(number, origin, number == own)
        return own, [number for number in numbers if number != own]

    def _remember(self, number: int, origin: Origin, by_op: bool) -> None:
        """Store a node's origin.

        Each thread counts from 0, and a node does not name its thread. So if two threads have used a number, no
        origin is stored, and the linker decides.
        """
        token, before = self.thread.token, self._made[number % _REMEMBERED]
        if before and before[0] == number and before[3] is not token:
            self._made[number % _REMEMBERED] = number, None, by_op, None
        else:
            self._made[number % _REMEMBERED] = number, origin, by_op, token

    def note_inputs(self, values: Sequence[Any], origin: Origin) -> bool:
        """Remember where leaves are used, and say whether any tensor needs a gradient."""
        needs_gradient = False
        for value in values:
            kind = type(value)
            if kind is list:
                needs_gradient |= self.note_inputs(value, origin)
            elif (kind is _TENSOR or issubclass(kind, _TENSOR)) and value.requires_grad:
                needs_gradient = True
                if value.is_leaf:
                    self._leaf_uses[id(value)] = origin
        if len(self._leaf_uses) > _REMEMBERED:
            self._leaf_uses.clear()
        return needs_gradient

    def identify(self, node: Any, always_placed: bool) -> tuple[int | None, Origin | None]:
        """A running node's number, and also its origin if the trace has no forward op's range to give that."""
        number = private.sequence_number_of(node)
        if number >= _NO_NUMBER:
            return None, self._origin_of_leaf(getattr(node, "variable", None))
        made = self._made[number % _REMEMBERED]
        if made is None or made[0] != number or (made[2] and not always_placed):
            return number, None
        return number, made[1]

    def _origin_of_leaf(self, leaf: torch.Tensor | None) -> Origin | None:
        """Where a leaf's gradient belongs: in the module that owns it, or else where it was used."""
        if leaf is None:
            return None
        use = self._leaf_uses.get(id(leaf))
        owner = self._places.modules.owner(leaf)
        if owner is None:
            return use
        caller = owner
        while not caller.stack and caller.parent:
            caller = caller.parent
        stack, layers = (use[0].stack, use[1]) if use else ((), ())
        return self._places.named(owner.name, stack or caller.stack), layers
