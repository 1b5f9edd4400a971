"""A job's ranks, and the collectives between them."""

from collections.abc import Iterator
from dataclasses import asdict, astuple
from functools import cached_property

from pyprof.analysis.measures.collectives import Collective, Collectives
from pyprof.analysis.measures.ranks import Rank, Ranks
from pyprof.analysis.units import amount, duration, number
from pyprof.report.sections.blocks import Column, Figure, Row, Table, figure
from pyprof.report.sections.section import NOTABLE_SHARE, Record, Section

NOTABLE_OVERLAP = 0.05
MOST_ON_A_PAGE = 2048
_RANK_COLUMNS = [
    Column("step", "Mean"),
    Column("split", kind="split"),
    Column("work", "Summed over streams"),
    Column("compute"),
    Column("exposed comm", "Communication with no compute beside it"),
    Column("hidden comm", "Communication that ran beside compute"),
    Column("copies"),
    Column("idle"),
    Column(
        "waiting", "In collectives, for a later rank, with overlap counted once. The straggler waits least."
    ),
]
_LATE_START_COLUMN = Column(
    "of it, began early", "Waiting only because this rank began to record before the others"
)
_COLLECTIVE_COLUMNS = [
    Column("size", "Of one message"),
    Column("ranks", "In the group"),
    Column("calls"),
    Column("time", "Summed over calls, which may overlap"),
    Column("waiting", "For the last rank to arrive; needs several ranks' traces"),
    Column("last", "The rank whose late arrivals caused most of that waiting", "text"),
    Column("transfer"),
    Column("algorithm", "Bandwidth: the message over its transfer time"),
    Column("bus", "Bandwidth, as nccl-tests defines it"),
]


class RankSection(Section):
    id, title = "ranks", "Ranks"

    @property
    def subtitle(self) -> str:
        return "per step" if self.summary.scope_steps else "over the whole capture"

    def blocks(self) -> Iterator[Table]:
        ranks, most, note = list(enumerate(self.summary[Ranks])), self.most_rows(8, MOST_ON_A_PAGE), ""
        if len(ranks) > most:
            note = f"({len(ranks) - most:,} more; these wait least and most)"
            ranks.sort(key=lambda pair: ((pair[1].waiting_ns or 0) / (pair[1].steps or 1), -pair[1].time_ns))
            del ranks[(most + 1) // 2 : len(ranks) - most // 2]
        if self.summary.run.ranks > 1:
            name = Column("per step" if self.summary.scope_steps else "rank", kind="name")
            copies = Column("memcpy", "And memset") if self.roomy else Column("copies")
            columns = [copies if column.label == "copies" else column for column in _RANK_COLUMNS]
            columns += [_LATE_START_COLUMN] * self._began_apart
            yield Table([name, *columns], [self._row(*pair) for pair in ranks], note=note)

    def record(self) -> Record:
        ranks = map(asdict, self.summary[Ranks])
        return {
            "ranks": [
                {key: value for key, value in rank.items() if key not in ("key", "circle")} for rank in ranks
            ]
        }

    @cached_property
    def _began_apart(self) -> bool:
        """A terminal has no room for that column, and says it in the headline."""
        return (
            self.roomy
            and self.summary[Collectives].late_start_ns >= NOTABLE_SHARE * self.summary.run.scope_ns
        )

    def _row(self, place: int, rank: Rank) -> Row:
        split, per = rank.split, rank.steps if self.summary.scope_steps else 1
        times: list[int | None] = [None] * 5
        if split:
            hidden = rank.communication_ns - split.communication_ns
            times = [split.compute_ns, split.communication_ns, hidden, split.copy_ns, split.idle_ns]
        times += [rank.waiting_ns, *[rank.late_start_ns] * self._began_apart]
        figures = (figure(ns and ns / per, duration) for ns in (rank.time_ns, *times))
        bar = Figure(astuple(split) if split else (), "")
        return Row([Figure(place, rank.name), figure(rank.step_ns, duration), bar, *figures])


class CollectiveSection(Section):
    id, title = "collectives", "Collectives"

    @property
    def subtitle(self) -> str:
        return "per step and rank" if self.summary.scope_steps else "per rank, over the whole capture"

    def blocks(self) -> Iterator[Table]:
        kinds, most = self.summary[Collectives].kinds, self.most_rows(3, 200)
        steps, ranks = self.summary.scope_steps, self.summary.run.ranks
        name = Column("collective" + (", per step" if steps else ", per rank" * (ranks > 1)), kind="name")
        per = self.summary.divisor if self.roomy else steps or ranks or 1
        notes = [f"{len(kinds) - most:,} more"] * (len(kinds) > most)
        if self.summary[Collectives].overlap >= NOTABLE_OVERLAP:
            notes.append("calls overlap, so these sums are more than the wall time that they take")
        if ranks > 1 and any((each.group_size or 0) > ranks for each in kinds):
            notes.append("some ranks' traces are missing, so we can't tell waiting for those from transfer")
        if rows := [_collective_row(each, per) for each in kinds[:most]]:
            yield Table(
                [name, *_COLLECTIVE_COLUMNS],
                rows,
                note=f"({'; '.join(notes)})" * bool(notes),
                sorted=4,
            )

    def record(self) -> Record:
        return {"collectives": list(map(asdict, self.summary[Collectives].kinds))}


def _collective_row(each: Collective, per: int) -> Row:
    transfer = None if each.waiting_ns is None else each.time_ns - each.waiting_ns
    return Row(
        [
            each.name,
            figure(each.bytes, lambda value: amount(value, "B")),
            figure(each.group_size, number),
            figure(each.calls / per, number),
            *(figure(ns and ns / per, duration) for ns in (each.time_ns, each.waiting_ns)),
            (each.last_rank or "-").removeprefix("rank "),
            figure(transfer and transfer / per, duration),
            *(
                figure(rate, lambda gbps: amount(gbps * 1e9, "B/s"))
                for rate in (each.algorithm_gbps, each.bus_gbps)
            ),
        ]
    )
