"""The report's table with a row for each step."""

from collections.abc import Iterator
from dataclasses import astuple

from pyprof.analysis.explore.periods import CAPTURE, STEP, STEP_KINDS
from pyprof.analysis.measures.steps import Step, Steps
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import duration, number
from pyprof.report.sections.blocks import Cell, Column, Fact, Figure, Row, Table, figure
from pyprof.report.sections.section import Section
from pyprof.report.sections.steps import StepSection

MOST_STEPS = 2_000  # the table is stored once for each rank, so this keeps the page small


class StepTableSection(Section):
    id, title = "steps", "Steps"
    in_summary = False
    follows_period = follows_rank = True
    why_empty = "No steps were found. Record with `pyprof run --steps N`, or call the profiler's step()."

    @property
    def subtitle(self) -> str:
        if not self.page:
            return ""
        scope, ranks = self.page.scope, self.summary.run.ranks
        kind = f"the {scope.period} steps" if scope.period in STEP_KINDS else ""
        of_whom = f"each is a mean of {ranks:,} ranks" if ranks > 1 else scope.rank_words
        return "; ".join(filter(None, [kind, of_whom]))

    @property
    def _listed(self) -> Summary:
        """The summary whose steps are listed. That of a mean step has none of the work of the steps left out."""
        if not (self.page and self.page.explored and self.page.scope.period == STEP):
            return self.summary
        explored, rank = self.page.explored, self.page.scope.rank
        return (explored.ranks[int(rank)] if rank else explored.job).summaries[CAPTURE]

    def facts(self) -> Iterator[Fact]:
        for fact in StepSection(self._listed, page=self.page).timings():
            yield fact._replace(cards=())

    def blocks(self) -> Iterator[Table]:
        if not (steps := self._listed[Steps].each):
            return
        longest = max(step.time_ns for step in steps)
        has_kinds, leaves_out = any(step.kind for step in steps), any(step.left_out for step in steps)
        columns = [Column("step", kind="name"), Column("time"), Column("split", kind="split")]
        columns.append(Column("work", "Summed over streams"))
        if has_kinds:
            columns += [Column("kind", kind="text"), Column("tokens")]
        if leaves_out:
            columns.append(Column("left out as", "Of every mean", "text"))

        def row(step: Step) -> Row:
            cells: dict[str, Cell] = {
                "step": Figure(step.number, f"step {step.number}"),
                "time": figure(step.time_ns, duration),
                "split": _bar(step, longest),
                "work": figure(step.work_ns, duration),
                "kind": step.kind or "-",
                "tokens": figure(step.tokens, number),
                "left out as": step.left_out or "",
            }
            return Row([cells[column.label] for column in columns], {"step": step.number})

        slowest = sorted(steps, key=lambda step: -step.time_ns)[:MOST_STEPS]
        note = (
            f"Cut to the slowest {MOST_STEPS:,} of {len(steps):,} steps." if len(steps) > MOST_STEPS else ""
        )
        yield Table(columns, [row(step) for step in sorted(slowest, key=lambda step: step.number)], note=note)


def _bar(step: Step, longest_ns: int) -> Figure:
    """The parts of the step's wall time, as shares of the longest step. A step without work is all idle."""
    parts = astuple(step.split) if step.split.total_ns else (0, 0, 0, 1)
    return Figure([round(part / sum(parts) * step.time_ns / (longest_ns or 1), 4) for part in parts], "")
