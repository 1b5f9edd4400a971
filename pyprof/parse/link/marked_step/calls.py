"""The calls of the marked step and the timed steps, in a form in which they can be compared."""

from collections.abc import Callable

import numpy as np

from pyprof.model.collectives import is_backend_range
from pyprof.parse.arrays import Flags, Ints, take
from pyprof.parse.dialects.labels import Label, Work
from pyprof.parse.link.host_ranges import HostRanges
from pyprof.parse.link.marked_step import signatures
from pyprof.parse.link.nesting import Track

Question = Callable[[Label], object]
# Torch calls these more often under a dispatch mode.
_INCIDENTAL = frozenset(f"aten::{name}" for name in ("detach", "detach_", "lift_fresh", "alias"))


def _is_phase_range(label: Label) -> bool:
    return not label.ours and not label.signature and label.phase in ("optimizer", "data")


def _is_call(label: Label) -> bool:
    return bool(label.signature or (label.node and not label.ours) or _is_phase_range(label))


def _stem(label: Label) -> str:
    """The op's name without a trailing underscore. Under a dispatch mode, torch calls `add` in place of `add_`."""
    return label.name.removesuffix("_")


def outward(track: Track, flagged: Flags) -> Ints:
    """For each range, itself if it is flagged, or else the nearest flagged range around it, or -1."""
    nearest = np.where(flagged, np.arange(len(track)), -1)
    for level in track.levels(1):
        nearest[level] = np.where(flagged[level], level, nearest[track.parent[level]])
    return nearest


class Calls:
    """The ops, autograd nodes, and optimizer and data ranges of all steps.

    A *token* is one of them that Python or the autograd engine called directly. Steps are compared by their
    tokens. A *twin* is our marker directly inside torch's range for the same op.
    """

    def __init__(self, host: HostRanges, timed: int) -> None:
        self.track = track = host.track(_is_call, counts_rows=True)
        self._host = host
        self.is_marked: Flags = track.start < timed
        self.name = host.numbered(lambda label: label.name)[track.label]
        self.sizes = host.numbered(lambda label: (label.name, signatures.sizes(label.signature)))[track.label]
        ours = self.flags(lambda label: label.ours)
        self.is_twin = ours & (take(self.name, track.parent) == self.name) & ~take(ours, track.parent, True)
        is_node = self.flags(lambda label: label.node) & ~ours
        self.node = take(self.name, outward(track, is_node & ~track.is_inside(is_node)))
        self.marker = self._markers(ours)
        self.stack_label = self._labels_with_stacks()

        is_aten = self.flags(lambda label: label.name.startswith("aten::"))
        is_op = self.flags(
            lambda label: (
                label.signature and label.name not in _INCIDENTAL and not is_backend_range(label.name)
            )
        )
        repeats = take(self.is_twin, track.parent, False) & (take(self.name, track.parent) == self.name)
        self.is_one_place = self._ranges_of_one_place(ours)
        token = (is_op & ~ours & ~is_node & ~repeats) | self.is_one_place
        token &= ~track.is_inside(is_aten | self.is_one_place)
        token &= self.is_marked | ~track.contains(self.is_twin)
        # In backward, an op has its forward op's place unless its marker names one.
        stem = host.numbered(_stem)[track.label]
        in_node = (self.node + 1).astype(np.int64) * len(host.labels) + stem
        has_place = take(self.flags(lambda label: label.stack or label.path), self.marker, False)
        works = self.flags(lambda label: label.work in (Work.WHOLE, Work.OPAQUE))
        # A checkpoint stops recomputing as an op saves its operands: after a `detach`, but before its kernel.
        saves = track.contains(ours & self.flags(lambda label: label.name == "aten::detach"))
        self.did_not_run: Flags = works & is_aten & saves & ~track.contains(ours & works) & (self.node >= 0)
        lends = token & self.is_marked & (has_place | self.did_not_run)
        token &= (self.node < 0) | np.isin(in_node, in_node[lends])
        self.is_token: Flags = token
        self.token = outward(track, token)
        self.key = host.numbered(lambda label: (_stem(label), signatures.outline(label.signature)))[
            track.label
        ]
        self.should_match = (works | track.contains(works)) & (self.node < 0)
        self.should_match &= np.isin(track.thread, track.thread[self.is_twin & self.is_marked])

    def flags(self, question: Question) -> Flags:
        return self._host.per_label(lambda label: bool(question(label)))[self.track.label]

    def _markers(self, ours: Flags) -> Ints:
        """The first marker inside each range, or else the one around it."""
        track = self.track
        markers = np.flatnonzero(ours & self.flags(lambda label: label.signature))
        first = take(markers, np.searchsorted(markers, np.arange(len(track))).clip(max=len(markers) - 1))
        is_inside = (first >= np.arange(len(track))) & (take(track.thread, first) == track.thread)
        return np.where(is_inside & (take(track.start, first) < track.end), first, outward(track, ours))

    def _labels_with_stacks(self) -> Ints:
        """Each call's label; or, for a marker without a stack, that of the scope around it. Recomputed ops need
        this.
        """
        track, scopes = self.track, self._host.track(lambda label: label.ours and label.node and label.stack)
        bare = np.flatnonzero(self.flags(lambda label: label.ours and not label.stack))
        labels = track.label.copy()
        labels[bare] = take(scopes.label, scopes.innermost(track.starts(bare)))
        return labels

    def label_for(self, has_stack: bool, calls: Ints) -> Ints:
        """The label that says where each of these marked calls is, or -1."""
        return take(self.stack_label if has_stack else self.track.label, take(self.marker, calls))

    def _ranges_of_one_place(self, ours: Flags) -> Flags:
        """Flag the ranges whose ops all have one module and line, such as an optimizer's step.

        Each is matched as a whole, since an optimizer runs other ops in its first step.
        """
        is_phase = self.flags(_is_phase_range)
        around = outward(self.track, is_phase)
        inside = np.flatnonzero(ours & self.is_marked & (around >= 0))
        place = self._host.numbered(lambda label: (label.path, label.stack))[self.track.label]
        varied = around[inside][place[inside] != take(place, self.marker[around[inside]])]
        return is_phase & ~np.isin(self.name, self.name[varied])
