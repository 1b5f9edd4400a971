"""How much of the time is priced, and why not the rest."""

from collections.abc import Iterator
from dataclasses import asdict

from pyprof.analysis.measures.coverage import Coverage
from pyprof.analysis.units import duration, number, percent
from pyprof.report.sections.blocks import Block, Card, Column, Fact, Lines, Row, Shares, Table, figure
from pyprof.report.sections.section import NOTABLE_SHARE, Record, Section

_OPS_ON_A_SCREEN, _OPS_ON_A_PAGE = 4, 10  # how many unpriced ops are named
_NAMED_OP_SHARE = NOTABLE_SHARE / 5  # unpriced time is often spread over several ops
_LONGEST_NAME = 60  # so that a kernel's name fits a line
_REASON_COLUMNS = [
    Column("unpriced, because", kind="prose"),
    Column("time"),
    Column("share", kind="share"),
    Column("next time", kind="prose"),
]
_MEANINGS = {
    "exact": "from recorded arguments",
    "inferred": "something was deduced, such as a dtype",
    "matched": "borrowed from the same sequence elsewhere",
    "none": "no cost is known",
}


class PricedShareSection(Section):
    """The report's card for the share of the time that is priced."""

    in_summary = False
    follows_period = follows_rank = True

    def facts(self) -> Iterator[Fact]:
        if self.total.time_ns:
            priced = percent(1 - self.summary[Coverage].shares["none"])
            yield Fact("Priced", "", [Card("Priced", priced, "of the time has FLOPs and bytes")])


class CoverageSection(Section):
    id, title = "coverage", "Coverage"
    follows_period = follows_rank = True
    why_empty = "No work took any time."

    @property
    def subtitle(self) -> str:
        return f"{super().subtitle}; where the FLOPs and bytes come from, by share of time"

    def blocks(self) -> Iterator[Block]:
        if self.total.time_ns:
            shares = self.summary[Coverage].shares
            yield Shares(
                [(basis, basis, share, _MEANINGS[basis]) for basis, share in shares.items() if share]
            )
            if self.page and self.summary[Coverage].reasons:
                yield self._reasons_table()
            yield Lines("Coverage", list(self._lines()))

    def record(self) -> Record:
        coverage = self.summary[Coverage]
        return {
            "coverage": coverage.shares,
            "unpriced": [
                asdict(reason) | {"time_ns": self.each(reason.time_ns)} for reason in coverage.reasons
            ],
            "unpriced_ops": [{"name": name, "time_ns": self.each(ns)} for name, ns in coverage.unpriced_ops],
        }

    def _reasons_table(self) -> Table:
        """Each row leads to the list of its work, and the sum to that of all unpriced work."""
        reasons = self.summary[Coverage].reasons

        def row(why: str, ns: int, advice: str, reason: str | None) -> Row:
            figures = figure(self.each(ns), duration), figure(ns / self.total.time_ns, percent)
            return Row([why, *figures, advice], {"unpriced": reason})

        return Table(
            _REASON_COLUMNS,
            [row(each.explanation, each.time_ns, each.advice, each.reason) for each in reasons],
            [row("all unpriced work", sum(each.time_ns for each in reasons), "", None)],
            sorted=1,
        )

    def _lines(self) -> Iterator[str]:
        coverage, total = self.summary[Coverage], self.total
        bases = ", ".join(
            f"{percent(share)} {basis}"
            for basis, share in coverage.shares.items()
            if share and basis != "none"
        )
        yield f"{percent(1 - coverage.shares['none'])} of the time is priced" + (
            f": {bases}." if bases else "."
        )
        for each in () if self.page else coverage.reasons:  # a page has them in a table
            if each.time_ns >= NOTABLE_SHARE * total.time_ns:
                yield f"{percent(each.time_ns / total.time_ns)} is not, as {each.explanation}: {each.advice}."
        costliest = coverage.unpriced_ops[: _OPS_ON_A_PAGE if self.page else _OPS_ON_A_SCREEN]
        least = 0 if self.page else _NAMED_OP_SHARE * total.time_ns
        if named := [
            f"{name[:_LONGEST_NAME]} {percent(ns / total.time_ns)}" for name, ns in costliest if ns >= least
        ]:
            yield f"Costliest unpriced: {', '.join(named)}."
        if count := total.above_peak_count:
            rows = f"{number(count)} {'row is' if count == 1 else 'rows are'}"
            share = percent(total.above_peak_ns / total.time_ns)
            yield f"! {rows} above the peak ({share} of the time), as caches or Winograd allow."
        yield from coverage.advice
