"""Tells the ops that did work from those that only passed it on or failed, by what lies inside their ranges."""

from collections.abc import Callable
from operator import attrgetter

import numpy as np

from pyprof.model.dispatch import MADE_OF_PRODUCTS, call_key
from pyprof.model.signature import Tensor, Unknown
from pyprof.model.threads import shared_property
from pyprof.parse.arrays import Flags, take
from pyprof.parse.dialects.labels import Label, Work
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.nesting import Track


def _aten(names: str) -> frozenset[str]:
    return frozenset(f"aten::{name}" for name in names.split())


_MATRIX_PRODUCTS = _aten("mm addmm addmm_ bmm baddbmm baddbmm_ _addmm_activation convolution")
_PRODUCTS = _MATRIX_PRODUCTS | _aten(
    "mv addmv addmv_ dot vdot _flash_attention_forward _efficient_attention_forward"
)
_SPARSE_QUESTIONS = _aten(
    "_nnz _indices _values indices crow_indices ccol_indices is_coalesced coalesce sparse_dim"
)
_PRIMAL = "aten::_fw_primal"


def without_tangents(host: HostRanges, track: Track) -> Track:
    """End each op where forward-mode autograd begins to compute its tangent, which it does inside the op's range."""
    is_primal = host.per_label(lambda label: label.name == _PRIMAL)
    if not is_primal.any():
        return track
    primal, is_aten = is_primal[track.label], host.per_label(_is_aten)[track.label]
    asks = np.flatnonzero(primal & take(is_aten & ~primal, track.parent, False))
    end = track.end.copy()
    np.minimum.at(end, track.parent[asks], track.start[asks])
    return Track(track.thread, track.start, end, track.label, track.counter, np.arange(len(track)))


class WhatRan:
    """Each property has a flag for every call of the track, and is computed only when it is first used."""

    def __init__(self, host: HostRanges, track: Track) -> None:
        self._host, self._track = host, track

    @shared_property
    def raised(self) -> Flags:
        """The calls that raised an exception, as our marker reports."""
        return self._directly_around(self._host.track(lambda label: label.raised))

    @shared_property
    def sparse(self) -> Flags:
        """The calls with a sparse operand. Torch records its dense shape, but the op gives it away by reading its
        parts.
        """
        asks = self._named(_SPARSE_QUESTIONS)
        if not asks.any():
            return asks
        return self._track.contains(asks) & self._flags(_may_have_sparse_operand)

    @shared_property
    def passes_on(self) -> Flags:
        """The calls that left all their work to ops inside them, which may have other shapes or dtypes."""
        track, product = self._track, self._named(_PRODUCTS)
        again = self._calls_itself_again
        # Under a transform every op is called twice, and so are those that a batching rule calls.
        transformed = again | (track.contains(again) & track.is_inside(again))
        recast = track.contains(again & product)
        made_of_products = self._named(MADE_OF_PRODUCTS) & track.contains(product)
        # Older releases have no range for a subclass, such as one whose product is of its local shards.
        resized = product & self._calls_its_like(_name_and_count)
        in_parts = self._flags(lambda label: label.composite) & self._has_work_inside
        passes = transformed | recast | made_of_products | resized | in_parts | self._handled_in_python
        # A custom op has work of its own beside the ops inside, unless it only calls itself.
        custom = again | (take(again, track.parent, False) & self._calls_its_like(attrgetter("name")))
        return np.where(self._flags(_is_aten), passes, custom) & ~self.sparse & ~self.raised

    @shared_property
    def unpacks(self) -> Flags:
        """The calls on nested tensors, whose sizes are not recorded, that call dense ops for their main work."""
        nested = self._flags(_has_nested_operand)
        if not nested.any():
            return nested
        dense = self._track.contains(self._named(_PRODUCTS)) | self._calls_its_like(attrgetter("name"))
        by_twin = self._flags(lambda label: label.ours) & self._has_child(nested & dense)
        return nested & (dense | by_twin) & ~self.sparse & ~self.raised

    @shared_property
    def did_nothing(self) -> Flags:
        """Calls that torch.profiler records though they computed nothing."""
        track, detaches = self._track, self._named(_aten("detach") | {"detach"})
        # A checkpoint stops recomputing as the last op saves its operands, before that op's kernel.
        stopped = self._named(_MATRIX_PRODUCTS) & self._has_child(detaches) & ~self._has_child(~detaches)
        # A subclass such as DTensor finds a result's shape by running the op on fake tensors.
        modes, subclasses = self._handlers
        ours = self._flags(lambda label: label.ours and label.signature)
        unmarked = ~(track.contains(ours) | track.is_inside(ours))
        faked = modes & unmarked & track.is_inside((subclasses & ~modes) | (modes & ~unmarked))
        # Older releases have no range for either, but only the fake product calls itself again.
        product, again = self._named(_PRODUCTS), self._calls_itself_again
        name = self._host.numbered(attrgetter("name"))[track.label]
        like_parent = product & (name == take(name, track.parent))
        beside_real = take(self._has_child(like_parent & ~again), track.parent, False)
        faked |= like_parent & again & unmarked & beside_real
        # Our marker names the `meta` device for fake tensors too. Such an op may be decomposed into others.
        faked |= self._flags(lambda label: label.device == "meta" and _is_aten(label))
        return stopped | faked | track.is_inside(faked)

    @shared_property
    def _calls_itself_again(self) -> Flags:
        again = self._calls_its_like(lambda label: label.signature and call_key(label.signature))
        return again & self._flags(lambda label: label.signature and label.signature.args)

    @shared_property
    def _handlers(self) -> tuple[Flags, Flags]:
        """The calls that were given to a dispatch mode, and those given to a tensor subclass."""
        modes = self._host.track(lambda label: label.handler == "mode")
        subclasses = self._host.track(lambda label: label.handler == "subclass")
        return self._directly_around(modes), self._directly_around(subclasses)

    @property
    def _handled_in_python(self) -> Flags:
        """The calls that a dispatch mode or tensor subclass handled.

        A mode that calls no op already has the result. A subclass that calls none may have a kernel of its
        own.
        """
        modes, subclasses = self._handlers
        return modes | (subclasses & self._has_work_inside)

    @shared_property
    def _has_work_inside(self) -> Flags:
        return self._track.contains(self._flags(lambda label: label.work in (Work.WHOLE, Work.OPAQUE)))

    def _flags(self, question: Callable[[Label], object]) -> Flags:
        return self._host.per_label(lambda label: bool(question(label)))[self._track.label]

    def _named(self, names: frozenset[str]) -> Flags:
        return self._flags(lambda label: label.name in names)

    def _has_child(self, flagged: Flags) -> Flags:
        return np.bincount(self._track.parent[flagged] + 1, minlength=len(self._track) + 1)[1:] > 0

    def _calls_its_like(self, key_of: Callable[[Label], object]) -> Flags:
        key = self._host.numbered(lambda label: (label.ours, key_of(label)))[self._track.label]
        return self._has_child(key == take(key, self._track.parent))

    def _directly_around(self, ranges: Track) -> Flags:
        flags = np.zeros(len(self._track) + 1, bool)
        if len(ranges):
            flags[self._track.innermost(ranges.starts(np.arange(len(ranges))))] = True
        return flags[:-1]


def _is_aten(label: Label) -> bool:
    return label.name.startswith("aten::")


def _name_and_count(label: Label) -> tuple[str, int]:
    return label.name, len(label.signature.args or ()) if label.signature else 0


def _may_have_sparse_operand(label: Label) -> bool:
    args = (label.signature and label.signature.args) or ()
    if label.ours:
        return Unknown("any") in args
    return any(isinstance(value, Tensor) and value.shape and not value.strides for value in args)


def _has_nested_operand(label: Label) -> bool:
    """Whether an operand is a nested tensor. torch.profiler writes one like None, which few ops take first."""
    args = (label.signature and label.signature.args) or ()
    return label.work == Work.WHOLE and (
        Unknown("any") in args if label.ours else args[:1] == (Unknown("other"),)
    )
