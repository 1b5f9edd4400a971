"""Measures each scope that a page can switch to: a step, a kind of step or the whole capture, of one rank or all."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import polars as pl

from pyprof.analysis.critical.measure import Critical
from pyprof.analysis.explore.arrivals import CollectiveTimes, arrivals_of, collective_times
from pyprof.analysis.explore.lanes import Lanes, lanes_of
from pyprof.analysis.explore.periods import CAPTURE, STEP, STEP_KINDS, step_kinds
from pyprof.analysis.explore.sites import KEYS, MOST_SITES, Figures, Sites, added, by_site, capped, sites_of
from pyprof.analysis.explore.thinning import MOST_DETAIL, thinned, with_merged_bars_named
from pyprof.analysis.findings.fix import findings_of
from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.measures.completeness import Completeness
from pyprof.analysis.measures.coverage import Coverage
from pyprof.analysis.measures.devices import Devices
from pyprof.analysis.measures.disturbance import Disturbance
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.limit import Limit
from pyprof.analysis.measures.ranks import Ranks
from pyprof.analysis.measures.rates import Rates
from pyprof.analysis.measures.runs import Runs
from pyprof.analysis.measures.serving import Serving
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.process import File, Process, ProcessKey
from pyprof.analysis.request import Request
from pyprof.analysis.summary import Measure, Run, Summary
from pyprof.model.threads import side_by_side

MOST_RANKS = 32  # each brings its own timeline and tables, so this limits the size of a page
_MOST_WAITING = 8  # of those, the ranks that are kept for spending most time in collectives
_SITES_OF_ALL_RANKS = 160_000  # each rank has figures for each site, so more ranks get fewer sites
_OF_A_RANK: tuple[Any, ...] = (
    *(Run, Runs, Groups, Devices, WallTime, Rates, Coverage, Steps, Serving, Ranks, Collectives),
    *(Completeness, Disturbance, Limit),
)

Measures = dict[type, Measure[Any]]


class _Rank(NamedTuple):
    key: ProcessKey
    name: str
    lateness: tuple[float, float]  # less is later: its time in collectives, and then its step time negated
    periods: dict[str, Measures]
    sites: Sites
    lanes: Lanes | None
    collectives: dict[str, CollectiveTimes]  # by period, as each matches them in its own way


class Scoped(NamedTuple):
    """One rank, or all together."""

    key: ProcessKey | None
    name: str
    summaries: dict[str, Summary]  # by period
    figures: Figures
    lanes: Lanes | None  # whose bars refer to those sites; of all ranks, only if there is just one


class Explored(NamedTuple):
    sites: pl.DataFrame
    job: Scoped
    ranks: list[Scoped]  # the straggler first; none if there is only one
    stragglers: list[ProcessKey]  # the ranks that the finding of that name blames, the latest first

    def lanes_of(self, rank: ProcessKey) -> Lanes | None:
        return next((each.lanes for each in self.ranks if each.key == rank), self.job.lanes)


@dataclass
class Exploration(Measure[Explored | None]):
    """The result is None unless the request asks to `explore`, and None for an input without work."""

    periods: dict[str, Measures] = field(default_factory=dict)
    sites: Sites | None = None
    ranks: list[_Rank] = field(default_factory=list)

    @staticmethod
    def reduce(file: File) -> Iterator["Exploration"]:
        if not (file.request.explore and file.shown):
            return
        whole = file.under(_request(file.request, CAPTURE))
        kinds = step_kinds(whole)
        views = {CAPTURE: whole} | dict(_step_views(whole, kinds))
        judged = {rank.key: rank for rank in file.ranks}
        periods, drawn = side_by_side(
            lambda: {period: _measured(view, (*_OF_A_RANK, Critical)) for period, view in views.items()},
            lambda: [_drawn(process, judged.get(process.key), kinds) for process in whole.shown],
        )
        yield Exploration(periods)
        for process, (sites, lanes) in zip(whole.shown, drawn, strict=True):
            yield Exploration(sites=sites)
            if process.is_rank:
                own = dict(_own_periods(process, views, periods))
                times = dict(_collective_times(process, views)) if lanes and process.has_peers else {}
                rank = _Rank(process.key, process.name, _lateness(own), own, sites, lanes, times)
                yield Exploration(ranks=[rank])

    def merge(self, later: "Exploration") -> None:
        for period, measures in later.periods.items():
            for kind, measure in measures.items():
                self.periods.setdefault(period, {}).setdefault(kind, kind()).merge(measure)
        if later.sites is not None:
            self.sites = later.sites if self.sites is None else added(self.sites, later.sites)
        if later.ranks:
            self.ranks = _kept(self.ranks + later.ranks)

    def finish(self, summary: Summary) -> Explored | None:
        if self.sites is None:
            return None
        job = {
            period: Summary(_request(summary.request, period), own) for period, own in self.periods.items()
        }
        ranks = job[CAPTURE].run.ranks
        job = {
            period: each
            for period, each in job.items()
            if period == CAPTURE or (each.run.ranks == ranks and each.scope_steps)
        }
        if STEP not in job or not all(_same_steps(job[kind]) for kind in STEP_KINDS if kind in job):
            job = {period: each for period, each in job.items() if period not in STEP_KINDS}

        tables = [self.sites.table, *(rank.sites.table for rank in self.ranks)]
        everything = pl.concat(table.select(*KEYS, "time_ns") for table in tables)
        most = min(MOST_SITES, _SITES_OF_ALL_RANKS // len(tables))
        sites, places = capped(everything.select(KEYS), everything["time_ns"], most)
        offset, scoped = self.sites.table.height, []
        for rank in self.ranks:
            own = places.slice(offset, rank.sites.table.height)
            offset += len(own)
            summaries = {period: self._seen_from(rank, period, job[period]) for period in job}
            lanes = rank.lanes and _with_arrivals(_renumbered(rank.lanes, own, sites), rank, job)
            scoped.append(Scoped(rank.key, rank.name, summaries, by_site(rank.sites, own), lanes))
        stragglers = [key for each in summary[Findings] if not each.by_turns for key in each.late_ranks]
        order = _straggler_first(summary, stragglers)
        ordered = sorted(zip(self.ranks, scoped, strict=True), key=lambda pair: order.get(pair[0].key, 0))
        lanes = scoped[0].lanes if ranks == 1 else None
        together = Scoped(None, "", job, by_site(self.sites, places.head(self.sites.table.height)), lanes)
        return Explored(sites, together, [each for _, each in ordered] if ranks > 1 else [], stragglers)

    def _seen_from(self, rank: _Rank, period: str, job: Summary) -> Summary:
        own: Any = rank.periods[period][Collectives]
        among = replace(own, peers=job[Collectives].sequences)
        return Summary(job.request, rank.periods[period] | {Collectives: among})


def _drawn(process: Process, judged: Process | None, kinds: dict[int, str]) -> tuple[Sites, Lanes | None]:
    """`judged` is the same rank under the summary's request, whose findings the page shows."""
    found = findings_of(judged) if judged else []
    sites, places = sites_of(process, kinds, {finding.id: fix for finding, fix in found if fix})
    has_lanes = process.is_rank and process.activities
    return sites, thinned(lanes_of(process, places, kinds), MOST_DETAIL) if has_lanes else None


def _request(request: Request, period: str) -> Request:
    return replace(
        request,
        keys=("op",),
        per_step=period != CAPTURE,
        whole=period == CAPTURE,
        critical=request.selection.keeps_timeline,
    )


def _same_steps(summary: Summary) -> bool:
    """Whether all ranks put the same steps in this kind. They need not, as each file is sorted by itself."""
    return summary.run.counted_steps == summary.run.ranks * len(summary[Steps].each)


def _step_views(whole: File, kinds: dict[int, str]) -> Iterator[tuple[str, File]]:
    if not any(rank.counted.height for rank in whole.ranks):
        return
    request = _request(whole.request, STEP)
    yield STEP, whole.under(request)
    for kind in STEP_KINDS:
        if numbers := sorted(number for number, own in kinds.items() if own == kind):
            selection = replace(request.selection, steps=tuple(_runs(numbers)))
            yield kind, whole.under(replace(request, selection=selection))


def _runs(numbers: list[int]) -> Iterator[tuple[int, int]]:
    present = set(numbers)
    firsts, lasts = ([each for each in numbers if each + side not in present] for side in (-1, 1))
    return zip(firsts, lasts, strict=True)


def _measured(view: File, kinds: tuple[Any, ...]) -> Measures:
    measures: Measures = {kind: kind() for kind in kinds}
    for measure in measures.values():
        for part in measure.reduce(view):
            measure.merge(part)
    return measures


def _own_periods(
    rank: Process, views: dict[str, File], periods: dict[str, Measures]
) -> Iterator[tuple[str, Measures]]:
    for period, view in views.items():
        if len(view.processes) == 1:
            yield period, {kind: periods[period][kind] for kind in _OF_A_RANK}
        else:
            yield period, _measured(view.of_only(_same(rank, view)), _OF_A_RANK)


def _same(rank: Process, view: File) -> Process:
    return next(each for each in view.processes if each.key == rank.key)


def _collective_times(rank: Process, views: dict[str, File]) -> Iterator[tuple[str, CollectiveTimes]]:
    """Steps are matched one by one, which is the surer way, so they come first."""
    for period in (STEP, CAPTURE):
        if period in views:
            yield period, collective_times(_same(rank, views[period]))


def _lateness(periods: dict[str, Measures]) -> tuple[float, float]:
    """The rank that others wait for spends least time in collectives, and that is known before they are matched."""
    ranks: Any = periods.get(STEP, periods[CAPTURE])[Ranks]
    rank = next((rank for _, _, rank in ranks.listed), None)
    return (rank.communication_ns / (rank.steps or 1), -(rank.step_ns or rank.time_ns)) if rank else (0, 0)


def _kept(ranks: list[_Rank]) -> list[_Rank]:
    """Keeps the first rank, the latest and the earliest ones, and divides the timeline's detail among them."""
    if len(ranks) > MOST_RANKS:
        by_lateness = sorted(ranks[1:], key=lambda rank: rank.lateness)
        dropped = {rank.key for rank in by_lateness[MOST_RANKS - _MOST_WAITING - 1 : -_MOST_WAITING]}
        ranks = [rank for rank in ranks if rank.key not in dropped]
    most = MOST_DETAIL // len(ranks)
    return [rank._replace(lanes=rank.lanes and thinned(rank.lanes, most)) for rank in ranks]


def _straggler_first(summary: Summary, stragglers: list[ProcessKey]) -> dict[ProcessKey, int]:
    """The rank that waits least; where waiting is unknown, the one with the longest step. Then the rest, in order."""
    ranks = summary[Ranks]
    waiting = {
        rank.key: (rank.waiting_ns - (rank.late_start_ns or 0)) / (rank.steps or 1)
        for rank in ranks
        if rank.waiting_ns is not None
    }
    late = waiting or {rank.key: -(rank.step_ns or rank.time_ns) for rank in ranks}
    first = (stragglers or sorted(late, key=late.__getitem__))[:1]
    return {rank.key: place for place, rank in enumerate(ranks)} | dict.fromkeys(first, -1)


def _renumbered(lanes: Lanes, numbers: pl.Series, sites: pl.DataFrame) -> Lanes:
    """`numbers` gives, for each of the rank's own sites, its place among the page's `sites`."""
    of = pl.col("of")
    site = pl.lit(numbers.cast(pl.Int32)).gather(of.clip(lower_bound=0))
    renumbered = pl.when(of < 0).then(of).otherwise(site)
    bars, parts = (table.with_columns(of=renumbered) for table in (lanes.bars, lanes.parts))
    return with_merged_bars_named(replace(lanes, bars=bars, parts=parts), sites["op"])


def _with_arrivals(lanes: Lanes, rank: _Rank, job: dict[str, Summary]) -> Lanes:
    tables = [
        table
        for period, times in rank.collectives.items()
        if period in job
        for table in arrivals_of(rank.key, times, job[period][Collectives].sequences)
    ]
    arrivals = pl.concat([lanes.arrivals, *tables]).unique(
        ["start", "end"], keep="first", maintain_order=True
    )
    with_a_bar = arrivals.join(lanes.bars.filter(count=1), ["start", "end"], "semi", maintain_order="left")
    return replace(lanes, arrivals=with_a_bar)
