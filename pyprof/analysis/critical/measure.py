"""The critical path, by group. Each rank sums its chains between collectives, and those are strung together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.critical.path import UNEXPLAINED, chains, described, pieces
from pyprof.analysis.keys import Name, columns_of, names_of
from pyprof.analysis.measures.collective_matching import SequenceKey
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.process import File, Process, ProcessKey
from pyprof.analysis.schedule.spans import Spans, Times
from pyprof.analysis.shelf import Shelved
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Additive, Place, add_into
from pyprof.analysis.what_if.window import end_of_step, ports_of
from pyprof.model.tables import SHORTEST_GAP_NS

STALLS_KEPT = 10  # the longest ones; more than any output lists
_ABOUT_A_STALL = ("op", "path", "line", "line_is_def")


@dataclass
class Parts(Additive):
    work_ns: int = 0  # in kernels and copies, or in ops on a CPU
    host_ns: int = 0
    latency_ns: int = 0  # from a launch or the kernel before to a kernel's start
    unexplained_ns: int = 0
    inferred_ns: int = 0  # of all that, what is on the path only by an inferred edge

    @property
    def time_ns(self) -> int:
        return self.work_ns + self.host_ns + self.latency_ns + self.unexplained_ns


class Stretch(NamedTuple):
    """A piece of the path, in the times of one process."""

    time_ns: int
    start_ns: int
    process: ProcessKey


class Stall(NamedTuple):
    """The host's time on the path between two launches, or an unexplained wait."""

    time_ns: int
    rank: str
    step: int | None
    start_ns: int
    name: str  # what took most of it
    place: Place
    next_op: str | None
    process: ProcessKey


class _Chain(NamedTuple):
    follows: int  # the task at which the path goes on
    port: tuple[SequenceKey, int] | None  # the collective that is its first task
    groups: dict[Name, Parts]
    longest: dict[Name, Stretch]
    stalls: list[Stall]


class _RankPath(NamedTuple):
    name: str
    head: int
    reach_ns: tuple[bool, int]  # whether it has collectives; and its time after the last, or else all of it
    chains: Mapping[int, _Chain]  # by their first task
    ports: dict[SequenceKey, Times]  # the tasks of each sequence of collectives
    steps: int


class Path(NamedTuple):
    total: Parts
    groups: list[tuple[Name, Parts]]  # by time
    stalls: list[Stall]
    ranks: dict[str, int]  # the path's time on each
    steps: int  # that it covers, if it is per step
    longest: dict[Name, Stretch]  # of each group


@dataclass
class Critical(Measure[Path | None]):
    """The critical path. It is None unless it was asked for and the trace has timestamps."""

    ranks: list[tuple[ProcessKey, _RankPath]] = field(default_factory=list)

    @staticmethod
    def reduce(file: File) -> Iterator["Critical"]:
        if file.request.critical:
            yield Critical([(rank.key, _of_rank(rank)) for rank in file.ranks if rank.activities])

    def finish(self, summary: Summary) -> Path | None:
        if not self.ranks:
            return None
        ranks = dict(self.ranks)
        matched = {
            (member.key, key): sequence
            for key, groups in summary[Collectives].sequences.items()
            for sequence in groups
            if sequence.is_matched
            for member in sequence.members
        }
        rank = max(ranks, key=lambda key: ranks[key].reach_ns)
        task, steps, visited = ranks[rank].head, ranks[rank].steps, set()
        groups: dict[Name, Parts] = {}
        longest: dict[Name, Stretch] = {}
        stalls: list[Stall] = []
        times: dict[str, int] = {}
        while task in ranks[rank].chains and (rank, task) not in visited:
            visited.add((rank, task))
            chain = ranks[rank].chains[task]
            if chain.port and (sequence := matched.get((rank, chain.port[0]))):
                key, position = chain.port
                rank = sequence.members[sequence.last[position]].key
                chain = ranks[rank].chains[int(ranks[rank].ports[key][position])]
            add_into(groups, chain.groups)
            _keep_longer(longest, chain.longest)
            add_into(times, {ranks[rank].name: sum(parts.time_ns for parts in chain.groups.values())})
            stalls, task = _longest([*stalls, *chain.stalls]), chain.follows
        ordered = sorted(
            groups.items(), key=lambda group: (-group[1].time_ns, group[0][0], group[0][1] or "")
        )
        return Path(sum(groups.values(), Parts()), ordered, stalls, times, steps * summary.per_step, longest)


def _keep_longer(known: dict[Name, Stretch], more: dict[Name, Stretch]) -> None:
    for name, stretch in more.items():
        if name not in known or stretch.time_ns > known[name].time_ns:
            known[name] = stretch


def _longest(stalls: list[Stall]) -> list[Stall]:
    return sorted(stalls, key=lambda stall: (-stall.time_ns, stall.start_ns))[:STALLS_KEPT]


def extent(rank: Process) -> tuple[int, Spans]:
    """The task at which the path ends, and the times that count: from first work to last, or the chosen steps."""
    graph, request = rank.graph, rank.request
    if rank.counted.height and (request.per_step or request.selection.steps):
        last = end_of_step(rank, graph, rank.counted["step"][-1])
        bounds = (rank.counted[side].to_numpy() - graph.origin for side in ("start", "end"))
        return int(last[graph.end[last].argmax()]), Spans.covering(*bounds)
    ends, starts = graph.end[: graph.rows.height], graph.rows["start"].to_numpy() - graph.origin
    return int(ends.argmax()), Spans.covering([starts.min()], [ends.max()])


def _of_rank(rank: Process) -> _RankPath:
    graph, key = rank.graph, rank.request.keys[0]
    head, counted = extent(rank)
    port_tasks, ports = ports_of(rank, graph)
    listed = list(chains(graph, {head, *port_tasks.tolist()}, port_tasks.tolist()))
    table = pieces(graph, listed)
    ready, start, end = (table[column].to_numpy() for column in ("ready", "start", "end"))
    table = table.with_columns(own=counted.within(start, end), lag=counted.within(ready, start))
    # A piece that began before the counted time begins, for the path, where that does.
    table = table.with_columns(ready=_first_counted(counted, ready), start=_first_counted(counted, start))
    table = table.filter(pl.col("own") + pl.col("lag") > 0)
    columns = {"on_host", "row", "step", "next_op", *_ABOUT_A_STALL, *columns_of(key)}
    table = table.hstack(described(rank, table["task"], columns))

    places = dict(zip(port_tasks.tolist(), ports.places, strict=True))
    found = {int(chain[0]): _Chain(int(chain[-1]), places.get(chain[0]), {}, {}, []) for chain in listed}
    own, lag, on_host, unexplained = pl.col("own"), pl.col("lag"), pl.col("on_host"), pl.col("unexplained")
    named = own + lag * ~unexplained  # the part of a piece that goes to its own group
    names, numbers = names_of(table, key, rank.name)
    sums = table.group_by("chain", number=pl.lit(numbers), maintain_order=True).agg(
        work_ns=(own * ~on_host).sum(),
        host_ns=(own * on_host).sum(),
        latency_ns=(lag * ~unexplained).sum(),
        inferred_ns=(named * pl.col("inferred")).sum(),
        unexplained_ns=(lag * unexplained).sum(),
        longest_ns=named.max(),
        longest_start=pl.when(unexplained).then("start").otherwise("ready").get(named.arg_max()),
        longest_wait_ns=(lag * unexplained).max(),
        longest_wait_start=pl.col("ready").get((lag * unexplained).arg_max()),
    )
    for chain, number, work, host, latency, inferred, waited, *longest in sums.iter_rows():
        stretches = {names[number]: longest[:2], (UNEXPLAINED, None): longest[2:]}
        _keep_longer(
            found[chain].longest,
            {name: Stretch(ns, at + graph.origin, rank.key) for name, (ns, at) in stretches.items() if ns},
        )
        parts = {
            names[number]: Parts(work, host, latency, 0, inferred),
            (UNEXPLAINED, None): Parts(unexplained_ns=waited),
        }
        add_into(found[chain].groups, {name: each for name, each in parts.items() if each.time_ns})
    for chain, stall in _stalls(rank, table):
        found[chain].stalls.append(stall)

    since = graph.end[port_tasks].max() if len(port_tasks) else counted.start.min(initial=graph.end[head])
    reach = len(port_tasks) > 0, int(graph.end[head] - since)
    in_order: dict[SequenceKey, list[int]] = {}
    for task, (sequence, _) in sorted(places.items(), key=lambda item: item[1][1]):
        in_order.setdefault(sequence, []).append(task)
    tasks = {sequence: np.array(own) for sequence, own in in_order.items()}
    return _RankPath(rank.name, head, reach, Shelved(found), tasks, rank.counted.height)


def _first_counted(counted: Spans, times: Times) -> Times:
    following = np.searchsorted(counted.end, times, "right")
    return np.maximum(times, np.r_[counted.start, 0][following])


def _stalls(rank: Process, table: pl.DataFrame) -> Iterator[tuple[int, Stall]]:
    on_host = (
        table.lazy()
        .filter("on_host")
        .with_columns(time=pl.col("own").sum().over("chain", "row"))
        .filter(pl.col("time") >= SHORTEST_GAP_NS)
        .with_columns(ready=pl.col("start").min().over("chain", "row"))
        .sort(pl.col("own").sum().over("chain", "row", "op"), "own", descending=True)
        .unique(["chain", "row"], keep="first", maintain_order=True)
    )
    waits = table.lazy().filter("unexplained", pl.col("lag") >= SHORTEST_GAP_NS)
    waits = waits.with_columns(time="lag", op=pl.lit(UNEXPLAINED, table.schema["op"]))
    stalls = pl.concat(
        each.select("chain", "time", "step", "ready", "next_op", *_ABOUT_A_STALL) for each in (on_host, waits)
    )
    longest = stalls.sort("time", "ready", descending=[True, False]).group_by("chain").head(STALLS_KEPT)
    for chain, time, step, start, next_op, name, path, line, is_def in longest.collect().iter_rows():
        yield (
            chain,
            Stall(
                time,
                rank.name,
                step,
                start + rank.graph.origin,
                name,
                Place(path, line, bool(is_def)),
                next_op,
                rank.key,
            ),
        )


def path_spans(rank: Process) -> pl.DataFrame:
    """One process's own path in order, for drawing: `start`, `end`, `name` and `category`."""
    head, counted = extent(rank)
    table = pieces(rank.graph, list(chains(rank.graph, [head], ()))).reverse()
    table = table.hstack(described(rank, table["task"], ("op", "short_name", "category")))
    start = (
        pl.when("unexplained")
        .then("start")
        .otherwise("ready")
        .clip(lower_bound=int(np.min(counted.start, initial=2**62)))
    )
    spans = table.select(start=start, end="end", name=pl.coalesce("op", "short_name"), category="category")
    run = (
        pl.struct("name", "category").rle_id()
        + (pl.col("start") != pl.col("end").shift()).fill_null(False).cum_sum()
    )
    return (
        spans.filter(pl.col("end") > pl.col("start"))
        .group_by(run=run, maintain_order=True)
        .agg(pl.col("start", "name", "category").first(), pl.col("end").last())
        .select(pl.col("start", "end") + rank.graph.origin, "name", "category")
    )
