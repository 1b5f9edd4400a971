"""The collectives by kind and by rank: how much was waiting, for whom, and how fast the rest was."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pyprof.analysis.measures.collective_matching import (
    POINT_TO_POINT,
    Kind,
    Sequence,
    Sequences,
    add_sequences,
    find_sequences,
)
from pyprof.analysis.process import File, ProcessKey
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Additive, add_into
from pyprof.analysis.units import share_of

_AMONG_ALL = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "gather", "scatter")
_FEWEST_RANKS_IN_TWO_GROUPS = 4  # in a smaller job, ranks with the same collectives can only be one group


@dataclass(frozen=True)
class Collective:
    """Calls of one kind and similar size. `calls` and times are summed over ranks."""

    name: str
    bytes: int | None  # the mean of one call
    group_size: int | None
    calls: int
    time_ns: int
    waiting_ns: int | None  # None if only one rank's side is known; the rest of the time is transfer
    algorithm_gbps: float | None
    bus_gbps: float | None
    last_rank: str | None  # the one whose late arrivals caused most of the waiting


@dataclass
class Waits(Additive):
    """One rank's waiting in the collectives that were matched with other ranks'. Overlap is counted once."""

    waiting_ns: int
    late_start_ns: int  # of that, what is only due to recordings that began at different times
    last_arrivals: int


class Matched(NamedTuple):
    kinds: list[Collective]  # by time
    waits: dict[ProcessKey, Waits]
    # Ranks that wait for each other, even through others, have the same value here.
    circles: dict[ProcessKey, ProcessKey]
    sequences: Sequences

    @property
    def late_start_ns(self) -> int:
        return sum(waits.late_start_ns for waits in self.waits.values())

    @property
    def overlap(self) -> float:
        """The share of the calls' summed time that is not wall time."""
        members = [member for groups in self.sequences.values() for each in groups for member in each.members]
        time = sum(member.time_ns for member in members)
        return share_of(time - sum(member.wall_ns for member in members), time)


@dataclass
class Collectives(Measure[Matched]):
    sequences: Sequences = field(default_factory=dict)
    world_size: int | None = None
    peers: Sequences | None = None  # if these are one rank's: the whole job's, which tell its waiting

    @staticmethod
    def reduce(file: File) -> Iterator["Collectives"]:
        yield Collectives(world_size=file.capture.facts.world_size)
        for rank in file.ranks:
            yield Collectives(find_sequences(rank))

    def merge(self, later: "Collectives") -> None:
        add_sequences(self.sequences, later.sequences)
        self.world_size = self.world_size or later.world_size

    def finish(self, summary: Summary) -> Matched:
        sequences = [sequence for groups in self.sequences.values() for sequence in groups]
        # A pipeline's stages wait for each other by design, which makes none of them a straggler.
        matched = [each for each in sequences if each.is_matched and not each.is_between_two]
        waits: dict[ProcessKey, Waits] = {}
        for sequence in matched:
            add_into(waits, dict(_waits(sequence)))
        kinds = _by_kind(list(self._among_peers()), self.world_size)
        return Matched(kinds, waits, _circles(matched), self.sequences)

    def _among_peers(self) -> Iterator[tuple[Sequence, Sequence]]:
        for key, groups in self.sequences.items():
            for own in groups:
                joined = (each for each in (self.peers or {}).get(key, ()) if own.members[0] in each.members)
                yield next(joined, own), own

    def notes(self, summary: Summary) -> Iterator[str]:
        sequences = [sequence for groups in self.sequences.values() for sequence in groups]
        if any(len(sequence.members) > 1 and not sequence.is_matched for sequence in sequences):
            yield "warning: some process groups can't be told apart, so the waiting in them is unknown"
        elif summary.run.ranks > 1 and sequences and not any(each.is_matched for each in sequences):
            if all(kind.name in POINT_TO_POINT for kind in summary[Collectives].kinds):
                yield "warning: traces don't name the partner of a send or receive, so waiting is unknown"
            else:
                yield "warning: no two ranks have the same sequence of collectives, so waiting is unknown"
        if self._has_guessed_groups():
            yield (
                "warning: the traces give neither the members nor the size of some process groups, so ranks that "
                "have the same timing were taken for one group; if they are not, waiting and stragglers are wrong"
            )

    def _has_guessed_groups(self) -> bool:
        if self.world_size and self.world_size < _FEWEST_RANKS_IN_TWO_GROUPS:
            return False
        unlisted = (groups for key, groups in self.sequences.items() if not key.lists_its_ranks)
        return any(each.is_matched and not each.has_a_size for groups in unlisted for each in groups)


def _waits(sequence: Sequence) -> Iterator[tuple[ProcessKey, Waits]]:
    transfer = int(sequence.shortest.sum())
    arrivals = np.bincount(sequence.last, minlength=len(sequence.members)).tolist()
    for member, late_start, last in zip(sequence.members, sequence.late_starts(), arrivals, strict=True):
        waiting = (member.time_ns - transfer) * member.wall_ns // max(member.time_ns, 1)
        yield member.key, Waits(waiting, min(late_start, waiting), last)


def _circles(sequences: list[Sequence]) -> dict[ProcessKey, ProcessKey]:
    circles: dict[ProcessKey, ProcessKey] = {}
    for keys in dict.fromkeys(tuple(member.key for member in sequence.members) for sequence in sequences):
        joined = {circles.setdefault(key, key) for key in keys}
        if len(joined) > 1:
            circles = {key: keys[0] if circle in joined else circle for key, circle in circles.items()}
    return circles


def _bus_factor(name: str, ranks: int | None) -> float | None:
    """Bus over algorithm bandwidth, as nccl-tests defines it."""
    if name in ("broadcast", "reduce", *POINT_TO_POINT):
        return 1.0
    if not ranks or name not in _AMONG_ALL:
        return None
    return (2 if name == "all_reduce" else 1) * (ranks - 1) / ranks


@dataclass
class _Sums(Additive):
    calls: int
    time_ns: int
    transfer_ns: int
    bytes: int
    caused_ns: Counter[str]  # waiting, by the rank that arrived last


def _sums(
    sequence: Sequence, own: Sequence, world_size: int | None
) -> Iterator[tuple[tuple[Kind, bool], _Sums]]:
    """Sums the calls of the members of `own`, which is `sequence` or a part of it."""
    ranks, matched = len(sequence.members), sequence.is_matched
    transfer = sequence.shortest * len(own.members) if matched else own.total
    caused = own.total - transfer
    for index in np.unique(own.kind_of).tolist():
        kind, chosen = own.kinds[index], own.kind_of == index
        if kind.group_size is None and ranks == world_size:
            kind = kind._replace(group_size=world_size)
        # Sizes that vary from call to call are listed together, within a factor of two.
        kind = kind._replace(bytes=(kind.bytes or 0).bit_length())
        by_rank = np.bincount(sequence.last[chosen], caused[chosen])
        culprits = Counter(
            {sequence.members[last].name: int(by_rank[last]) for last in np.flatnonzero(by_rank)}
        )
        totals = (sum(values[chosen].tolist()) for values in (own.total, transfer, own.total_bytes))
        time, transferring, size = totals
        yield (kind, matched), _Sums(int(chosen.sum()) * len(own.members), time, transferring, size, culprits)


def _by_kind(sequences: list[tuple[Sequence, Sequence]], world_size: int | None) -> list[Collective]:
    sums: dict[tuple[Kind, bool], _Sums] = {}
    for sequence, own in sequences:
        for key, more in _sums(sequence, own, world_size):
            add_into(sums, {key: more})
    collectives = []
    for (kind, matched), total in sums.items():
        rate = total.bytes / total.transfer_ns if total.bytes and total.transfer_ns else None
        if (
            kind.is_between_two and not matched
        ):  # it may have spent nearly all its time waiting for its partner
            rate = None
        factor = _bus_factor(kind.name, kind.group_size)
        collectives.append(
            Collective(
                name=kind.name,
                bytes=total.bytes // total.calls or None,
                group_size=kind.group_size,
                calls=total.calls,
                time_ns=total.time_ns,
                waiting_ns=total.time_ns - total.transfer_ns if matched else None,
                algorithm_gbps=rate,
                bus_gbps=rate * factor if rate and factor else None,
                last_rank=max(sorted(total.caused_ns), key=total.caused_ns.__getitem__, default=None),
            )
        )
    return sorted(collectives, key=lambda each: (-each.time_ns, each.name, each.bytes or 0))
