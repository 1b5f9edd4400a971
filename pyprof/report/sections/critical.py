"""The critical path: what it consists of, and its longest stalls."""

from collections.abc import Iterator
from dataclasses import asdict

from pyprof.analysis.critical.measure import Critical, Parts, Stall, Stretch
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.units import counted, duration, number, percent, share_of
from pyprof.report.sections.blocks import Block, Cell, Column, Fact, Lines, Row, Table, figure
from pyprof.report.sections.charts import UNTIMED
from pyprof.report.sections.groups import name_cells, name_columns
from pyprof.report.sections.scopes import PageContext
from pyprof.report.sections.section import NOTABLE_SHARE, Record, Section

# These keep the text to one screen.
TOP = 12
STALLS_SHOWN = 5
RANKS_SHOWN = 4
_LONGEST_STALL_NAME, _LONGEST_OP_NAME = 90, 40

_TOP_ON_A_PAGE = 100  # the table is stored once for each period
_STALL_SHARE = NOTABLE_SHARE / 2  # of one step; a shorter stall is not worth a look
_FILTERED = "The filter hides the work in between, so what waited for what is unknown."


class CriticalSection(Section):
    id, title = "critical", "Critical path"
    in_summary = False  # `pyprof critical` prints it
    follows_period = True

    @property
    def subtitle(self) -> str:
        period = self.page.scope.period_words if self.page else ""
        return f"{period}, through all ranks" if self.summary.run.ranks > 1 else period

    @property
    def why_empty(self) -> str:
        return UNTIMED if self.summary.request.critical else _FILTERED

    def shares(self) -> str:
        """What the path consists of, such as `GPU 80.0%, host 20.0%`."""
        if not (path := self.summary[Critical]):
            return ""
        parts = self._parts(path.total).items()
        return ", ".join(f"{name} {percent(ns / path.total.time_ns)}" for name, ns in parts if ns)

    def each(self, total: int | None) -> float | None:
        path = self.summary[Critical]
        return total / path.steps if total and path and path.steps > 1 else total

    def facts(self) -> Iterator[Fact]:
        if not (path := self.summary[Critical]) or not (span := path.total.time_ns):
            return
        extent = "in those steps" if self.summary.request.selection.steps else "from first work to last"
        yield Fact(
            "Path", f"{duration(self.each(span))} {'a step' if path.steps else extent}: {self.shares()}"
        )
        if self.summary.run.ranks > 1:
            ranks = sorted(path.ranks.items(), key=lambda rank: -rank[1])
            named = ", ".join(f"{name} {percent(ns / span)}" for name, ns in ranks[:RANKS_SHOWN] if ns)
            if len(ranks) > RANKS_SHOWN:
                named += f", and {counted(len(ranks) - RANKS_SHOWN, 'other')}"
            yield Fact("Ranks", f"{named}; at each collective it passes to the rank that arrived last")
        if path.total.inferred_ns >= NOTABLE_SHARE * span:
            share = percent(path.total.inferred_ns / span)
            yield Fact(
                "Inferred", f"{share} of the path is reached by waits that were inferred from the times"
            )
        warm_up = any(step.left_out == "warm-up" for step in self.summary[Steps].each)
        if warm_up and not (path.steps or self.summary.request.selection.steps):
            yield Fact(
                "Note", f"This includes warm-up; {'Step' if self.page else '--per-step'} leaves it out."
            )
        if self.page and self.summary.run.ranks > 1:
            yield Fact("Length", "Ranks begin and end apart, so the path need not be as long as their mean.")

    def blocks(self) -> Iterator[Block]:
        if not (path := self.summary[Critical]) or not (span := path.total.time_ns):
            return
        key, most = self.summary.request.keys[0], self.most_rows(TOP, _TOP_ON_A_PAGE)
        shown = [name for name, ns in self._parts(path.total).items() if ns and name != "unexplained"]

        def row(name: str, shape: str | None, parts: Parts) -> Row:
            times = self._parts(parts)
            figures = [figure(self.each(parts.time_ns), duration), figure(parts.time_ns / span, percent)]
            return Row(
                [
                    *name_cells(name, shape, key),
                    *figures,
                    *(figure(self.each(times[part] or None), duration) for part in shown),
                ]
            )

        rest = [parts for _, parts in path.groups[most:]]
        footer = [row(f"({len(rest):,} more)", None, sum(rest, Parts()))] if rest else []
        names = name_columns(f"{key} on the path, per step" if path.steps else f"{key} on the path", key)
        columns = [*names, Column("time"), Column("share", kind="share"), *map(Column, shown)]
        rows = [row(*name, parts) for name, parts in path.groups[:most]]
        if self.page:
            for each, (name, _) in zip(rows, path.groups, strict=False):
                each.link = _link_to(path.longest[name], name[0], self.page)
        yield Table(columns, rows, [*footer, row("total", None, path.total)], sorted=len(names))
        least = _STALL_SHARE * span / (path.steps or 1)
        if stalls := [stall for stall in path.stalls if stall.time_ns >= least]:
            if self.page:
                yield self._stall_table(stalls, self.page)
            else:
                yield Lines("Stalls", list(map(self._stall, stalls[:STALLS_SHOWN])))

    def record(self) -> Record:
        path = self.summary[Critical]
        total = path.total if path else Parts()
        groups = [
            {
                "name": f"{name} {shape}" if shape else name,
                **self._record(parts),
                "share": share_of(parts.time_ns, total.time_ns),
            }
            for (name, shape), parts in (path.groups[: self.top] if path else ())
        ]
        stalls = [stall._asdict() | asdict(stall.place) for stall in (path.stalls if path else ())]
        parts = self._record(total)
        return {
            "span_ns": parts.pop("time_ns"),
            **parts,
            "groups": groups,
            "stalls": [
                {key: value for key, value in stall.items() if key not in ("place", "process")}
                for stall in stalls
            ],
            "ranks": [
                {"name": name, "time_ns": self.each(ns)} for name, ns in (path.ranks.items() if path else ())
            ],
        }

    def record_keys(self) -> list[str]:
        return ["name", *self._record(Parts()), "share"]

    def _record(self, parts: Parts) -> Record:
        return {name: self.each(ns) for name, ns in {"time_ns": parts.time_ns, **asdict(parts)}.items()}

    def _parts(self, parts: Parts) -> dict[str, int]:
        work, host = ("ops", "between ops") if self.summary.on_cpu else ("GPU", "host")
        return {
            work: parts.work_ns,
            host: parts.host_ns,
            "latency": parts.latency_ns,
            "unexplained": parts.unexplained_ns,
        }

    def _stall(self, stall: Stall) -> str:
        when = [stall.rank] if self.summary.run.ranks > 1 else []
        if stall.step is not None:
            when.append(f"step {stall.step}")
        text = f"{duration(stall.time_ns)} in {stall.name[-_LONGEST_STALL_NAME:]}"
        if str(stall.place):
            text += f" at {stall.place}"
        if stall.next_op and stall.next_op != stall.name:
            text += f", before {stall.next_op[:_LONGEST_OP_NAME]}"
        return f"{text} ({', '.join(when)})" if when else text

    def _stall_table(self, stalls: list[Stall], page: PageContext) -> Table:
        has_ranks = self.summary.run.ranks > 1
        columns = [Column("longest stalls", kind="name"), Column("at", kind="place"), Column("this one took")]
        columns += [Column("before", kind="name"), Column("step")]
        if has_ranks:
            columns.append(Column("rank", kind="text"))

        def row(stall: Stall) -> Row:
            cells: list[Cell] = [stall.name, str(stall.place), figure(stall.time_ns, duration)]
            cells += [stall.next_op or "", figure(stall.step, number)]
            if has_ranks:
                cells.append(stall.rank)
            return Row(
                cells, _link_to(Stretch(stall.time_ns, stall.start_ns, stall.process), stall.name, page)
            )

        return Table(columns, list(map(row, stalls)), sorted=2)


def _link_to(stretch: Stretch, name: str, page: PageContext) -> Record:
    """A piece of the path leads to its time in its own rank's timeline or, if the page lacks that, to its op."""
    lanes = page.explored.lanes_of(stretch.process) if page.explored else None
    if not lanes:
        return {"name": name}
    start = stretch.start_ns - lanes.start
    times = {"start": max(start, 0), "end": max(start + stretch.time_ns, 0)}
    return {"stretch": {"rank": page.rank_names.get(stretch.process, ""), "name": name, **times}}
