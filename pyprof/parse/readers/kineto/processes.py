"""Tells apart the processes of a trace that was merged from several.

A device's events carry the device's number where the process's should be, and correlation ids repeat in
every process. Here a *lane* is one device as one recording names it.
"""

import re
import zlib
from collections import Counter

import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.tables import map_distinct
from pyprof.parse.events import FIRST_SPARE_PID
from pyprof.parse.readers.kineto.columns import whole_number

_RANK = re.compile(r"(?<![a-z])rank[ _:=-]{0,2}(\d{1,9})", re.IGNORECASE)
_COORDINATES = re.compile(r"\[(?:[A-Z]{2}\d{1,9}-?)+\]")  # SGLang's `[TP01-DP00]`
_NUMBER = re.compile(r"(?<![A-Za-z\d])\d{1,9}(?![A-Za-z\d])")
_LAUNCH = re.compile("launch|memcpy|memset|enqueue|append", re.IGNORECASE)
_VOTERS = 2000  # pieces of work in a lane, which are enough to tell its process
_NEARLY_AS_MANY = 0.9  # of the most votes; the true owner can lack a few launches from before recording began
_LANE = ["lane", "device"]
_BY_ORDER = (
    "several processes launched work with the same ids, so it was matched to them by its order in the file; "
    "pass the ranks' own files to be sure"
)


class Processes:
    def __init__(self) -> None:
        self._ids: dict[object, int | None] = {}
        self._taken: set[int] = set()
        self._labels: dict[int, str] = {}  # what a merging tool put beside the number
        self._ranks: dict[int, int] = {}
        self.recorded: dict[int, int] = {}  # the number in the file, for ids that had to differ from it

    def id_of(self, pid: object) -> int | None:
        """Our id for a recorded `pid`. `7`, `"7"` and `"[TP01] 7"` are all 7, unless another rank has a 7 too."""
        if pid not in self._ids:
            number = whole_number(pid)
            self._ids[pid] = self._new_id(pid) if number is None and isinstance(pid, str) else number
        return self._ids[pid]

    def _new_id(self, text: str) -> int:
        tag = _COORDINATES.search(text) or _RANK.search(text)
        rest = text.replace(tag[0], " ", 1) if tag else text
        numbers = _NUMBER.findall(rest)
        new = recorded = int(numbers[-1]) if numbers else zlib.crc32(text.encode()) >> 1
        if new in self._taken:
            new = FIRST_SPARE_PID + len(self.recorded)
            self.recorded[new] = recorded
        self._taken.add(new)
        self._labels[new] = tag[0] if tag else "".join(rest.rsplit(numbers[-1], 1)) if numbers else text
        self.note_name(new, text)
        return new

    def note_name(self, pid: object, name: object) -> None:
        if isinstance(name, str) and (rank := _RANK.search(name)):
            self.note_rank(pid, rank[1])

    def note_rank(self, pid: object, rank: object) -> None:
        process, number = self.id_of(pid), whole_number(rank)
        if process is not None and number is not None and number >= 0:
            self._ranks[process] = number

    def ranks(self, pids: list[int]) -> dict[int, int]:
        """Each process's rank. SGLang numbers ranks within each group, so where its numbers repeat, we count in
        order.
        """
        places = {
            pid: {axis: int(at) for axis, at in re.findall(r"([A-Z]{2})(\d+)", self._labels[pid])}
            for pid in pids
            if _COORDINATES.fullmatch(self._labels.get(pid, ""))
        }
        ranks = {pid: place.get("TP", 0) for pid, place in places.items()}
        if len(set(ranks.values())) < len(ranks):
            order = sorted(places, key=lambda pid: [places[pid].get(axis, 0) for axis in ("DP", "PP", "TP")])
            ranks = {pid: rank for rank, pid in enumerate(order)}
        return ranks | {pid: self._ranks[pid] for pid in pids if pid in self._ranks}

    def with_owners(self, work: pl.DataFrame, calls: pl.DataFrame, warnings: Warnings) -> pl.DataFrame:
        """Fills in the work's `pid`, from its `lane`."""
        launches = calls.filter(
            map_distinct(calls["name"], lambda name: bool(_LAUNCH.search(name or "")), pl.Boolean)
        )
        pids = (launches if len(launches) else calls)["pid"].unique(maintain_order=True).to_list()
        launches = (launches if len(launches) else calls).select("pid", "correlation", launched="start")
        launches = launches.unique(["pid", "correlation"], keep="first", maintain_order=True)
        work, lanes = work.drop("pid"), work.select(_LANE).unique(maintain_order=True)
        everyone = calls["pid"].unique(maintain_order=True).to_list()
        named = {
            lane: [pid for pid in everyone if self._are_one_recording(pid, lane[0])] for lane in lanes.rows()
        }
        if all(len(owners) == 1 for owners in named.values()):
            owners = [named[lane][0] for lane in named]
        elif len(lanes) < len(pids):
            return _piece_by_piece(work, launches, warnings)
        else:
            owners = _elected(work, launches, {lane: own or pids for lane, own in named.items()}, warnings)
        lanes = lanes.with_columns(pid=pl.Series(owners, dtype=pl.Int32))
        return work.join(lanes, _LANE, "left", nulls_equal=True, maintain_order="left")

    def _are_one_recording(self, *pids: int) -> bool:
        first, second = (self._ranks.get(pid, self._labels.get(pid)) for pid in pids)
        return first == second and first not in (None, "")


def _possible_launches(work: pl.DataFrame, launches: pl.DataFrame) -> pl.DataFrame:
    pairs = work.join(launches, "correlation", maintain_order="left_right")
    return pairs.filter(pl.col("launched") <= pl.col("start"))


def _elected(
    work: pl.DataFrame, launches: pl.DataFrame, standing: dict[tuple[int, ...], list[int]], warnings: Warnings
) -> list[int]:
    """Choose each lane's process: the one that can have launched most of its work. Ties go by order in the file."""
    sample = work.select(*_LANE, "correlation", "start").group_by(_LANE, maintain_order=True).head(_VOTERS)
    votes = Counter(_possible_launches(sample, launches).select(*_LANE, "pid").rows())
    fitting = {}
    for lane, pids in standing.items():
        most = max(votes[(*lane, pid)] for pid in pids)
        fitting[lane] = [pid for pid in pids if votes[(*lane, pid)] >= _NEARLY_AS_MANY * most]
    owners: dict[tuple[int, ...], int] = {}
    for lane in sorted(fitting, key=lambda lane: len(fitting[lane])):
        free = [pid for pid in fitting[lane] if pid not in owners.values()] or fitting[lane]
        owners[lane] = free[0]
        if len(free) > 1:
            warnings[_BY_ORDER] = 1
    return [owners[lane] for lane in standing]


def _piece_by_piece(work: pl.DataFrame, launches: pl.DataFrame, warnings: Warnings) -> pl.DataFrame:
    """Find owners where processes share a device number.

    The k-th piece of work with some correlation id belongs to the k-th process that has that id.
    """
    place, count = pl.int_range(pl.len()), pl.len()
    pieces = work.select(
        "correlation", "start", piece=place, share=(place / count).over("correlation"), twins=count.over("correlation")
    )  # fmt: skip
    pairs = _possible_launches(pieces, launches)
    in_turn = place.over("piece") == (pl.col("share") * count.over("piece") + 1e-9).floor()
    latest = pl.col("launched") == pl.col("launched").max().over("piece")
    chosen = pairs.filter(pl.when(pl.col("twins") > 1).then(in_turn).otherwise(latest))
    if pairs["piece"].is_duplicated().any():
        warnings[_BY_ORDER] = 1
    owners = pieces.join(chosen.unique("piece", keep="first"), "piece", "left", maintain_order="left")["pid"]
    return work.with_columns(pid=owners.backward_fill().forward_fill())
