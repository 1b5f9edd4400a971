"""The first pass of a prediction: what the scenario applies to, and how it moves the collectives."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.prediction.changes import as_unrecorded, change_of
from pyprof.analysis.process import File, ProcessKey
from pyprof.analysis.request import Faster
from pyprof.analysis.schedule.spans import Times
from pyprof.analysis.shelf import Shelved
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.units import share_of
from pyprof.analysis.what_if.outline import Marks, Meetings, Outline, Ports, outline_of
from pyprof.analysis.what_if.overhead import overhead_of
from pyprof.analysis.what_if.savings import Replays, Trials, try_out
from pyprof.analysis.what_if.window import ports_of

_ALL_CHANGES = "the scenario"  # the name under which they are tried, as if they were one fix


class Surveyed(NamedTuple):
    applied: set[Faster | str]
    shifts: dict[ProcessKey, Times]
    is_paced: bool  # by a loader's workers, on some rank
    # The share of the time that is left in a run without the recording's assumed overhead, where one is assumed.
    unrecorded_share: float | None


@dataclass
class Survey(Measure[Surveyed]):
    applied: list[Faster | str] = field(default_factory=list)
    outlines: list[Shelved[ProcessKey, tuple[Ports, Outline]]] = field(default_factory=list)
    paced_ranks: int = 0
    trials: list[tuple[ProcessKey, Trials]] = field(default_factory=list)

    @staticmethod
    def reduce(file: File) -> Iterator["Survey"]:
        scenario = file.request.scenario
        if scenario is None or scenario.shifts is not None:
            return
        for rank in (rank for rank in file.ranks if rank.activities):
            change, applied, is_paced = change_of(rank, scenario)
            yield Survey(list(applied), paced_ranks=is_paced)
            overhead = overhead_of(rank)
            is_assumed = overhead.host_slowdown > 1 and not overhead.true_share
            if (scenario.faster or scenario.on) and rank.gaps and is_assumed and not is_paced:
                changes = {_ALL_CHANGES: replace(change, sets_pace=False)}
                yield Survey(trials=[(rank.key, try_out(rank, rank.gaps.split.total_ns, changes, ()))])
            if rank.has_peers:
                tasks, ports = ports_of(rank, rank.graph)
                if len(tasks):
                    change *= as_unrecorded(rank, scenario)
                    outline = outline_of(rank.graph, change, tasks, Marks.of([]))
                    yield Survey([], [Shelved({rank.key: (ports, outline)})])

    def finish(self, summary: Summary) -> Surveyed:
        ends = {}
        if self.outlines:
            # Fixes are replayed as the summary replays them, so that their tables fit their saving.
            has_fixes = bool(summary.request.scenario and summary.request.scenario.fixes)
            shelves = {rank: shelved for shelved in self.outlines for rank in shelved}
            ports = ((rank, shelved[rank][0]) for rank, shelved in shelves.items())
            meetings = Meetings(ports, summary[Collectives].sequences, begun_together=has_fixes)
            shifts = meetings.shifts(shelves, lambda rank: shelves[rank][rank][1])
            ends = {rank: own for rank, own, _ in shifts}
        share = None
        if self.trials and len(self.trials) == summary.run.ranks:
            replays = Replays(dict(self.trials), summary[Collectives].sequences, {})
            share = replays.share_left([_ALL_CHANGES], unrecorded=True)
        return Surveyed(set(self.applied), ends, self.paced_ranks > 0, share)


class Carried(NamedTuple):
    shares: dict[str, float]  # of the work's time on the other GPU, by `Transfer`'s rules
    remarks: list[str]
    is_model_alone: bool  # nothing of the recorded times carried over


@dataclass
class Carrying(Measure[Carried]):
    """How the work in scope got its time on another GPU."""

    time_ns: Counter[str] = field(default_factory=Counter)
    remarks: Counter[str] = field(default_factory=Counter)
    uncarried_ranks: int = 0

    @staticmethod
    def reduce(file: File) -> Iterator["Carrying"]:
        scenario = file.request.scenario
        if scenario is None or scenario.on is None or scenario.shifts is not None:
            return
        for rank in file.ranks:
            moved = rank.on(scenario.on)
            rows = rank.rows.with_columns(moved.rows).lazy().filter(rank.in_shown)
            whole_ns = (
                pl.col("duration") * pl.col("share")
            ).round()  # so that the order of adding is no matter
            sums = rows.group_by("rule").agg(whole_ns.sum()).collect()
            yield Carrying(Counter(dict(sums.iter_rows())), Counter(moved.remarks), moved.is_model_alone)

    def finish(self, summary: Summary) -> Carried:
        total = sum(self.time_ns.values())
        shares = {rule: share_of(self.time_ns[rule], total) for rule in ("modelled", "scaled", "kept")}
        return Carried(shares, list(self.remarks), self.uncarried_ranks > 0)
