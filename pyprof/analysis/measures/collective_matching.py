"""Finds which collectives of different ranks are the same one.

No clocks are compared. The ranks of a group issue the same collectives in the same order, and leave
each at about the same time. So the rank that spent least time in one arrived last: its time is the
transfer, and what the others spent beyond that is waiting.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.process import Process, ProcessKey
from pyprof.analysis.rows import END, IS_COMMUNICATION, shared_times, window_of
from pyprof.analysis.schedule.spans import Spans, Times
from pyprof.analysis.units import amount
from pyprof.model.collectives import kind_in
from pyprof.model.signature import Value, decode_ops

POINT_TO_POINT = ("send", "recv", "send_recv")
# Ranks are in different groups if the intervals between their collectives' ends differ by both these shares.
DRIFT_OF_WAITING, DRIFT_OF_TIME = 0.25, 0.05
MOST_GROUPS_TRIED = 256  # keeps matching from taking quadratic time in a job with very many groups


class Kind(NamedTuple):
    name: str
    bytes: int | None
    group_size: int | None

    @property
    def is_between_two(self) -> bool:
        return self.name in POINT_TO_POINT


class SequenceKey(NamedTuple):
    group: str
    lists_its_ranks: bool
    step: int | None
    names: bytes  # a hash


class Member(NamedTuple):
    key: ProcessKey
    name: str
    time_ns: int
    wall_ns: int  # less, where the rank's collectives overlap
    first_ns: int  # in the first collective
    lead_ns: int | None  # if that is the group's first in the recording: the rank's own time before it


@dataclass(frozen=True)
class Sequence:
    """The collectives of one process group in one step, over the ranks that have been added."""

    members: tuple[Member, ...]
    kinds: tuple[Kind, ...]
    kind_of: Times  # an index into `kinds` for each collective
    shortest: Times
    last: Times  # an index into `members`: who arrived last
    total: Times
    total_bytes: Times
    durations: Times  # of the first member
    intervals: Times  # from the end of its previous collective to the end of each; 0 if unknown

    def __add__(self, other: "Sequence") -> "Sequence":
        return replace(
            self,
            members=self.members + other.members,
            shortest=np.minimum(self.shortest, other.shortest),
            last=np.where(other.shortest < self.shortest, other.last + len(self.members), self.last),
            total=self.total + other.total,
            total_bytes=self.total_bytes + other.total_bytes,
        )

    def keeps_time_with(self, other: "Sequence") -> bool:
        known = (self.intervals != 0) & (other.intervals != 0)
        drift = np.abs(self.intervals - other.intervals)[known].sum()
        waiting = np.abs(self.durations - other.durations).sum()
        time = np.maximum(np.abs(self.intervals), np.abs(other.intervals))[known].sum()
        return bool(drift <= max(DRIFT_OF_WAITING * waiting, DRIFT_OF_TIME * time))

    @property
    def is_matched(self) -> bool:
        """Whether it joins the ranks of one group. More ranks than a group holds mean that groups were mixed up."""
        sizes = (self.kinds[index].group_size for index in np.unique(self.kind_of))
        return len(self.members) > 1 and all(len(self.members) <= size for size in sizes if size)

    @property
    def is_between_two(self) -> bool:
        """Whether these are sends and receives, which have sequences of their own."""
        return self.kinds[self.kind_of[0]].is_between_two

    @property
    def has_a_size(self) -> bool:
        """Whether the trace says how many ranks its group holds."""
        return any(self.kinds[index].group_size for index in np.unique(self.kind_of))

    def late_starts(self) -> list[int]:
        """Each member's wait in the first collective that is only there because it began to record earlier.

        Had all begun together, it would have waited as long as the last rank took longer to get there.
        """
        last_lead = self.members[self.last[0]].lead_ns
        return [
            0
            if member.lead_ns is None or last_lead is None
            else max(member.first_ns - int(self.shortest[0]) - max(last_lead - member.lead_ns, 0), 0)
            for member in self.members
        ]


Sequences = dict[SequenceKey, list[Sequence]]  # several where groups share a name, or have none


def add_sequences(known: Sequences, more: Sequences) -> None:
    for key, sequences in more.items():
        groups = known.setdefault(key, [])
        for sequence in sequences:
            for place, group in enumerate(groups[:MOST_GROUPS_TRIED]):
                if key.lists_its_ranks or group.keeps_time_with(sequence):
                    groups[place] = group + sequence
                    break
            else:
                groups.append(sequence)


def find_sequences(rank: Process) -> Sequences:
    sequences: Sequences = {}
    for key, part, kinds in _in_sequences(rank):
        kind_of, times, intervals = (part[name].to_numpy() for name in ("kind", "duration", "interval"))
        sizes = np.array([kind.bytes or 0 for kind in kinds], np.int64)[kind_of]
        lead = _own_time_until(rank, part["start"][0]) if part["opens"][0] else None
        member = Member(rank.key, rank.name, int(times.sum()), int(part["wall"].sum()), int(times[0]), lead)
        sequences[key] = [
            Sequence((member,), kinds, kind_of, times, np.zeros_like(times), times, sizes, times, intervals)
        ]
    return sequences


def collective_places(rank: Process) -> dict[int, tuple[SequenceKey, int]]:
    """Maps each collective's row to its sequence and its position in that sequence."""
    return {
        row: (key, place) for key, part, _ in _in_sequences(rank) for place, row in enumerate(part["row"])
    }


def sized_name(name: str, size: int | None) -> str:
    """The name under which a collective is listed. Calls within a factor of two in size share one."""
    least = 1 << size.bit_length() >> 1 if size else 0
    return f"{name}, {amount(least, 'B')} to {amount(2 * least, 'B')}" if least else name


def collective_name(ops: str | None, kernel: str | None) -> str:
    """What a row of communication does, such as `all_reduce`."""
    calls = decode_ops(ops)
    stated = {key: value for call in calls for key, value in call.extra}.get("Collective name", "")
    named = [str(stated), *(call.op for call in reversed(calls)), kernel or ""]
    return next(filter(None, map(kind_in, named)), None) or (calls[-1].op if calls else kernel or "unnamed")


def collective_names(rank: Process) -> dict[int, str]:
    """Maps each collective's row to its `sized_name`."""
    talks, kinds = _collectives(rank)
    names = [sized_name(kind.name, kind.bytes) for kind in kinds]
    return {row: names[kind] for row, kind in talks.select("row", "kind").iter_rows()}


def _in_sequences(rank: Process) -> Iterator[tuple[SequenceKey, pl.DataFrame, tuple[Kind, ...]]]:
    talks, kinds = _collectives(rank)
    for (group, listed, step), part in talks.group_by("group", "listed", "step", maintain_order=True):
        # One rank's send is its partner's receive.
        names = ("send" if kinds[index].is_between_two else kinds[index].name for index in part["kind"])
        digest = hashlib.sha256("\n".join(names).encode()).digest()[:16]
        yield SequenceKey(group, listed, step, digest), part, kinds


def _collectives(rank: Process) -> tuple[pl.DataFrame, tuple[Kind, ...]]:
    """The scope's collectives in the order of issue, each with its process group and an index into the kinds."""
    columns = ("ops", "kernel", "bytes")
    talks = (
        rank.rows.lazy()
        .with_row_index("row")
        .filter(IS_COMMUNICATION)
        .select(*columns, "row", "start", "duration", "launch_start", "step", "device", counts=rank.in_scope)
        .collect()
    )
    talks = talks.with_columns(wall=shared_times(talks))
    if not talks["launch_start"].has_nulls():  # on several streams, only the order of issue is shared
        talks = talks.sort("launch_start", maintain_order=True)
    distinct = talks.select(columns).unique(maintain_order=True)
    described = [_describe(rank, *row) for row in distinct.iter_rows()]
    distinct = distinct.with_row_index("kind").with_columns(
        group=pl.Series([group for group, _, _ in described], dtype=pl.String),
        listed=pl.Series([listed for _, listed, _ in described], dtype=pl.Boolean),
    )
    window = window_of(rank.capture.facts.window_starts_ns).alias("window")
    talks = talks.join(distinct, columns, "left", nulls_equal=True, maintain_order="left").with_columns(
        # On a CPU, ranks leave a collective whenever their threads get a core.
        interval=pl.lit(0, pl.Int64) if rank.on_cpu else END.diff().over("group", window).fill_null(0),
        opens=pl.col("group").is_first_distinct().over(window),
        step=pl.col("step") if rank.by_step else None,
    )
    return talks.filter("counts"), tuple(kind for _, _, kind in described)


def _describe(rank: Process, ops: str | None, kernel: str | None, size: int | None) -> tuple[str, bool, Kind]:
    """The process group, whether its ranks are known, and what was sent."""
    facts = {key: value for call in decode_ops(ops) for key, value in call.extra}
    kind = Kind(collective_name(ops, kernel), size or None, _whole_number(facts.get("Group size")))
    members = facts.get("Process Group Ranks")
    is_world = kind.group_size is not None and kind.group_size == rank.capture.facts.world_size
    group, is_listed = f"{facts.get('Process Group Name', '')} {members}", members is not None or is_world
    if kind.is_between_two and kind.group_size == 2 and is_listed:  # the partner can only be the other one
        return f"{group} in pairs", True, kind
    if kind.is_between_two or "coalesced" in kind.name:  # the trace doesn't name the partners
        return f"{rank.key} alone", False, kind
    return group, is_listed, kind


def _whole_number(value: Value) -> int | None:
    return value if isinstance(value, int) and 0 < value < 2**48 else None


def _own_time_until(rank: Process, moment: int | None) -> int | None:
    """The time from the start of the rank's recording to `moment`, less the time spent only in collectives."""
    if moment is None or not rank.activities:
        return None
    tables = (rank.rows, rank.own(rank.capture.steps), rank.own(rank.capture.host))
    began = int(pl.concat(table["start"] for table in tables).to_frame().min().item())
    began = max([began, *(start for start in rank.capture.facts.window_starts_ns if start <= moment)])
    window = Spans(np.array([began]), np.array([moment]))
    return moment - began - max(activity.split(window).communication_ns for activity in rank.activities)
