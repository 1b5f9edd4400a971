"""Opens the marker for one call.

Encoding is slow, so each marker's text is made once, and is found again by the call's place and arguments.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from pyprof.model.marker import Marker, encode_marker
from pyprof.model.signature import Named, Signature
from pyprof.nvtx import private
from pyprof.nvtx.markers.arguments import (
    VARYING,
    Key,
    device_of,
    key_of,
    named_values,
    sparse_facts,
    tensors_in,
    values_of,
)
from pyprof.nvtx.markers.compiled_runs import running
from pyprof.nvtx.markers.nodes import Nodes
from pyprof.nvtx.markers.places import Place, Places
from pyprof.nvtx.markers.ranges import Close, Label, close_nothing, layers, listeners, open_layer
from pyprof.nvtx.own_faults import FirstFault
from pyprof.nvtx.private import never_compiled

# Beyond this the cache is emptied, so that shapes that never repeat cannot fill the memory.
_MOST_LABELS = 20_000
# A scalar that takes this many values on one line, as a learning rate does, is no longer recorded there. Otherwise
# each call would need a new marker.
_MOST_VALUES = 8
Slot = int | str  # An argument's position or keyword.


@dataclass(eq=False, slots=True)
class Op:
    """Something that is called: a dispatcher op, a wrapped function or a kernel."""

    name: str
    differentiable: bool = False  # Autograd may have made a node for it just before the call.
    in_place: bool = False
    is_fake: bool = False  # It is called on fake tensors, so it computes nothing.
    is_scope: bool = False  # Its marker says only where it is: the work inside has names of its own.
    is_function_forward: bool = False  # Autograd always makes a node for a custom Function.
    # The arguments whose values do not affect the cost. None stands for every float.
    scalars: frozenset[Slot] | None = None
    facts: Callable[[Sequence[Any]], Named] | None = None


@dataclass(eq=False, slots=True)
class _Site:
    """The markers of one op at one place, and the scalar arguments that keep changing there."""

    labels: dict[Key, Label] = field(default_factory=dict)
    values: dict[Slot, set[Any]] = field(default_factory=dict)
    varying: frozenset[Slot] = frozenset()

    def count_values(self, op: Op, arguments: Sequence[tuple[Slot, Any]]) -> None:
        for slot, value in arguments:
            numbers = tuple(value) if isinstance(value, (list, tuple)) else (value,)
            if op.scalars is None:
                counted = all(type(number) is float for number in numbers)
            else:
                counted = slot in op.scalars and all(type(number) in (int, float) for number in numbers)
            if counted and numbers:
                seen = self.values.setdefault(slot, set())
                seen.add(numbers[0])
                if len(seen) >= _MOST_VALUES:
                    self.varying |= {slot}

    def without_varying(self, slot: Slot, value: Any) -> Any:
        if slot not in self.varying:
            return value
        if isinstance(value, (list, tuple)):
            return [self.without_varying(slot, item) for item in value]
        return VARYING if type(value) in (int, float) else value


class Calls:
    """Opens markers, and remembers the places, autograd nodes and marker texts that it has seen."""

    def __init__(self) -> None:
        self._fault = FirstFault()
        self.has_met_complex_numbers = False
        self.reset()

    def reset(self) -> None:
        self._places = Places()
        self._nodes = Nodes(self._places)
        self._label_count = 0
        self._raised = Label(encode_marker(Marker(raised=True)))

    def module_paths(self) -> dict[int, str]:
        """The path of each module that has run while marking, by the module's id."""
        return self._places.modules.paths()

    @never_compiled
    def open(self, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType | None) -> Close:
        """Open the marker of a call, and return the function that closes it."""
        with private.DisableTorchFunction():
            return self.open_without_overrides(op, args, kwargs, caller)

    def open_without_overrides(
        self, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType | None
    ) -> Close:
        """Like `open`, where `__torch_function__` is already off. A fault of ours loses only the marker."""
        if not listeners.any:
            return close_nothing
        try:
            return self._open(op, args, kwargs, caller)
        except Exception as error:
            self._fault.report(f"{op.name} ran without a marker", error)
            return close_nothing

    def open_scope(self, phase: str, caller: FrameType | None) -> Close:
        """Open an NVTX range that gives a phase, and the line that began it, to all that runs inside."""
        try:
            place = self._places.named(None, self._places.of(caller, False).stack)
            return self._scope(place, phase=phase).open_nvtx()
        except Exception as error:
            self._fault.report(f"the {phase} phase ran without a marker", error)
            return close_nothing

    @never_compiled
    def note_exception(self) -> None:
        """Say that the op whose marker is open has raised."""
        if listeners.any:
            self._raised.open()()

    def _open(
        self, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], caller: FrameType | None
    ) -> Close:
        node = private.running_node()
        place = self._places.of(caller, node is not None)
        has_new_nodes = private.next_sequence_number() > self._nodes.thread.next_number
        if node is None:
            created = self._claim(op, args, kwargs, place) if has_new_nodes else None
            place = self._in_compiled_graph(place, caller)
            return self._label(op, args, kwargs, place, None, created is not None).open(created)

        recomputing = place.phase == "recompute"
        number, origin = self._nodes.identify(node, always_placed=has_new_nodes or recomputing)
        forward, forward_layers = origin or (self._places.named(None), ())
        forward = self._in_compiled_graph(forward, caller)
        if not (recomputing or has_new_nodes or forward_layers):
            return self._label(op, args, kwargs, forward, node.name(), False).open(number)

        with ExitStack() as ranges:
            for layer in () if layers.open else forward_layers:
                ranges.callback(open_layer(layer))
            if recomputing or has_new_nodes:
                # The op runs in one node and may create another. A range carries one number, so it needs two ranges.
                scope = self._scope(forward, node.name(), "recompute" if recomputing else None)
                ranges.callback(scope.open(number))
                place = place if recomputing else forward
                created = self._claim(op, args, kwargs, place) if has_new_nodes else None
                ranges.callback(self._label(op, args, kwargs, place, None, created is not None).open(created))
            else:
                ranges.callback(self._label(op, args, kwargs, forward, node.name(), False).open(number))
            return ranges.pop_all().close

    def _in_compiled_graph(self, place: Place, caller: FrameType | None) -> Place:
        """The stack shows only where a compiled graph was called. Add the module and line inside it."""
        origin = running.run and listeners.ops and running.run.origin(caller, self._places.modules)
        if not origin:
            return place
        outer = (place.path, place.module) if place.path and place.module else None
        stack = (*place.stack, origin.line) if origin.line else place.stack
        return self._places.named(origin.module or outer, stack, place.phase)

    def _claim(self, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], place: Place) -> int | None:
        """Take the autograd nodes made since the last op. Returns the number of this op's own, if it has one."""
        if op.name == "aten::detach":  # Autograd calls it to save a tensor, between a node and its op.
            return None
        values = (*args, *kwargs.values()) if kwargs else args
        origin = place, layers.open
        by_op = self._nodes.note_inputs(values, origin) and op.differentiable and torch.is_grad_enabled()
        rewrites_view = (
            by_op and op.in_place and isinstance(args[0], torch.Tensor) and private.is_view(args[0])
        )
        created, others = self._nodes.claim(origin, by_op or op.is_function_forward, rewrites_view)
        if others and listeners.nvtx:
            for number in others:  # An empty range, which ties the node to the user's ranges.
                self._scope(place).open_nvtx(number)()
        return created

    def _scope(self, place: Place, node: str | None = None, phase: str | None = None) -> Label:
        """The label of a range that gives a place but names no op."""
        label = place.sites.get((node, phase))
        if label is None:
            marker = Marker(None, place.path, place.module, place.stack, node, phase)
            label = place.sites[node, phase] = self._new_label(marker)
        return label

    def _label(
        self,
        op: Op,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        place: Place,
        node: str | None,
        creates_node: bool,
    ) -> Label:
        site = place.sites.get(op)
        if site is None:
            site = place.sites[op] = _Site()
        facts = op.facts(args) if op.facts else ()
        if site.varying:
            args = [site.without_varying(*pair) for pair in enumerate(args)]
            kwargs = {name: site.without_varying(name, value) for name, value in kwargs.items()}
        positional = key_of(args)
        names, named = (tuple(kwargs), key_of(kwargs.values())) if kwargs else ((), ())
        key = positional, named, names, node, creates_node, facts
        label = site.labels.get(key)
        if label is None:
            if any(tensor.is_complex() for tensor in tensors_in(args)):
                self.has_met_complex_numbers = True
            site.count_values(op, [*enumerate(args), *kwargs.items()])
            facts += sparse_facts(positional)
            signature = Signature(op.name, values_of(positional), named_values(kwargs, named), extra=facts)
            phase = None if node else place.phase
            device = "meta" if op.is_fake else device_of(positional + named)
            marker = Marker(
                None if op.is_scope else signature, place.path, place.module, place.stack, node, phase, device
            )
            label = site.labels[key] = self._new_label(marker)
        return label

    def _new_label(self, marker: Marker) -> Label:
        self._label_count += 1
        if self._label_count > _MOST_LABELS:  # The places hold the labels.
            self._label_count = 0
            self._places.forget()
        return Label(encode_marker(marker))


calls = Calls()
