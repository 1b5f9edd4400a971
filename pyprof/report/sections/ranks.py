"""A job's ranks, and the collectives between them."""

from collections.abc import Iterator
from dataclasses import asdict, astuple
from functools import cached_property

from pyprof.analysis.measures.collective_matching import sized_name
from pyprof.analysis.measures.collectives import Collective, Collectives
from pyprof.analysis.measures.ranks import Rank, Ranks
from pyprof.analysis.process import ProcessKey
from pyprof.analysis.units import amount, duration, number
from pyprof.report.sections.blocks import Cell, Column, Figure, Lines, Row, Table, figure
from pyprof.report.sections.section import NOTABLE_SHARE, Record, Section

NOTABLE_OVERLAP = 0.05  # with less, the sums of the calls are close enough to their wall time
# The text has to fit a screen, and a page stores its tables once for each scope.
MOST_ON_A_SCREEN, MOST_ON_A_PAGE = 8, 2048
_COLLECTIVES_ON_A_SCREEN, _COLLECTIVES_ON_A_PAGE = 3, 200
_RANK_COLUMNS = [
    Column("step", "Mean"),
    Column("split", kind="split"),
    Column("work", "Summed over streams"),
    Column("compute"),
    Column("exposed comm", "Communication with no compute beside it"),
    Column("hidden comm", "Communication that ran beside compute"),
    Column("copies"),
    Column("idle"),
    Column("waiting", "In collectives, for a later rank, with overlap counted once"),
]
_LATE_START_COLUMN = Column(
    "of it, began early", "Waiting only because this rank began to record before the others"
)
_ROLE_COLUMN = Column(
    "role", "A straggler waits least, not counting any waiting that is due to beginning early", "text"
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
    follows_period = True
    why_empty = "Only one rank is here. To compare ranks, pass all their traces, or their folder."

    @property
    def subtitle(self) -> str:
        return self.page.scope.period_words if self.page else ""

    def blocks(self) -> Iterator[Table | Lines]:
        ranks, note = list(enumerate(self.summary[Ranks])), ""
        most = self.most_rows(MOST_ON_A_SCREEN, MOST_ON_A_PAGE)
        if len(ranks) > most:
            note = f"({len(ranks) - most:,} more; these wait least and most)"
            ranks.sort(key=lambda pair: ((pair[1].waiting_ns or 0) / (pair[1].steps or 1), -pair[1].time_ns))
            del ranks[(most + 1) // 2 : len(ranks) - most // 2]
        if self.summary.run.ranks > 1:
            name = Column("per step" if self.summary.scope_steps else "rank", kind="name")
            copies = Column("memcpy", "And memset") if self.page else Column("copies")
            columns = [copies if column.label == "copies" else column for column in _RANK_COLUMNS]
            if self._began_apart:
                columns.append(_LATE_START_COLUMN)
            if self._stragglers:
                columns.insert(0, _ROLE_COLUMN)
            yield Table([name, *columns], [self._row(*pair) for pair in ranks], note=note)
        if self.page and 0 < (kept := len(self.page.rank_names)) < self.summary.run.ranks:
            text = (
                f"Only {kept} of the {self.summary.run.ranks:,} ranks can be opened: the first, and those that spend "
                "least and most time in collectives. For another, report its file."
            )
            yield Lines("", [text])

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
            self.page is not None
            and self.summary[Collectives].late_start_ns >= NOTABLE_SHARE * self.summary.run.scope_ns
        )

    @property
    def _stragglers(self) -> list[ProcessKey]:
        """A terminal has no room for that column either, and names them in a finding."""
        return self.page.explored.stragglers if self.page and self.page.explored else []

    def _row(self, place: int, rank: Rank) -> Row:
        split, per = rank.split, rank.steps if self.summary.scope_steps else 1
        times: list[int | None] = [None] * 5
        if split:
            hidden = rank.communication_ns - split.communication_ns
            times = [split.compute_ns, split.communication_ns, hidden, split.copy_ns, split.idle_ns]
        times.append(rank.waiting_ns)
        if self._began_apart:
            times.append(rank.late_start_ns)
        figures = (figure(ns and ns / per, duration) for ns in (rank.time_ns, *times))
        bar = Figure(astuple(split) if split else (), "")
        name = self.page.rank_names.get(rank.key) if self.page else None
        cells: list[Cell] = [Figure(place, rank.name), figure(rank.step_ns, duration), bar, *figures]
        if self._stragglers:
            cells.insert(1, "straggler" if rank.key in self._stragglers else "")
        return Row(cells, {"rank": name} if name else None)


class CollectiveSection(Section):
    id, title = "collectives", "Collectives"
    follows_period = follows_rank = True
    why_empty = "No collective ran in this scope."

    def blocks(self) -> Iterator[Table]:
        kinds = self.summary[Collectives].kinds
        most = self.most_rows(_COLLECTIVES_ON_A_SCREEN, _COLLECTIVES_ON_A_PAGE)
        steps, ranks = self.summary.scope_steps, self.summary.run.ranks
        per_rank = ", per rank" if ranks > 1 else ""
        name = Column("collective" + (", per step" if steps else per_rank), kind="name")
        per = self.summary.divisor if self.page else steps or ranks or 1
        notes = [f"{len(kinds) - most:,} more"] if len(kinds) > most else []
        if self.summary[Collectives].overlap >= NOTABLE_OVERLAP:
            notes.append("calls overlap, so these sums are more than the wall time that they take")
        if ranks > 1 and any((each.group_size or 0) > ranks for each in kinds):
            notes.append("some ranks' traces are missing, so we can't tell waiting for those from transfer")
        if rows := [_collective_row(each, per) for each in kinds[:most]]:
            yield Table(
                [name, *_COLLECTIVE_COLUMNS],
                rows,
                note=f"({'; '.join(notes)})" if notes else "",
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
        ],
        {"collective": [each.name, sized_name(each.name, each.bytes), each.time_ns]},
    )
