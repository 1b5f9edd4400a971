"""The time by op, or by any other key."""

import re
from collections.abc import Iterator

from pyprof.analysis.measures.groups import Group, Groups, costliest
from pyprof.analysis.measures.modules import Module, module_tree, outline
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.totals import Place, Totals
from pyprof.report.sections.blocks import Chart, Column, Row, Table
from pyprof.report.sections.section import Record, Section
from pyprof.report.sections.totals import TotalsColumns

# With this many rows, a summary fits one screen.
TOP = 10
TOP_MODULES = 14

_BORROWED = (
    "Modules and lines come from the one step that had markers. If a later step took another branch with the same "
    "ops, we can't tell. With `pyprof.init()` in the script, every step has its own."
)
_ROLLED_UP = "Time in a library is under your line that called it; --no-own-lines gives the library's lines."
_BOILERPLATE = re.compile(r"^void |at::native::|\(anonymous namespace\)::|<unnamed>::")
_EMPTY_SHAPES = re.compile(r"(, ?\[\])+(?=\]$)")


def name_columns(label: str, key: str) -> list[Column]:
    name = Column(label, kind="name")
    return [name, Column("input shapes", kind="code")] if key == "shape" else [name]


def name_cells(name: str, shape: str | None, key: str) -> list[str]:
    if "," in key:
        first, second = key.split(",")
        return [f"{shown_name(name, first)} / {shown_name(shape or '', second)}"]
    if key == "shape":
        return [name, shown_shape(shape or "")]
    return [shown_name(name, key)]


def shown_shape(shape: str) -> str:
    return _EMPTY_SHAPES.sub("", shape)


def shown_name(name: str, key: str) -> str:
    if key == "line":
        return str(Place(line=name))
    return _BOILERPLATE.sub("", name) if key == "kernel" else name


class GroupSection(Section):
    id, title = "ops", "Ops"

    def blocks(self) -> Iterator[Table | Chart]:
        if self.page:  # the reader chooses the key there, so the page's script makes the table
            yield Chart(self.id, {}, self._note("line"))
        elif self.summary.has_work:
            yield self._table(self.summary.request.keys[0])

    def record(self) -> Record:
        key = self.summary.request.keys[0]
        groups, columns = self.summary[Groups].by[key], TotalsColumns(self.summary, key)

        def module(node: Module) -> Record:
            children = list(map(module, node.children))
            return {"name": node.name, "path": node.path, **columns.record(node.totals), "children": children}

        record = {"groups": [_group_record(group, key, columns) for group in costliest(groups, self.top)]}
        return record | (
            {"modules": list(map(module, module_tree(groups)))} if key == "path" and groups else {}
        )

    def record_keys(self) -> list[str]:
        key = self.summary.request.keys[0]
        return list(_group_record(Group("", None, Totals()), key, TotalsColumns(self.summary, key)))

    def _table(self, key: str) -> Table:
        summary = self.summary
        groups, columns = summary[Groups].by[key], TotalsColumns(summary, key)

        def sum_row(name: str, totals: Totals) -> Row:
            return Row([*([name, ""] if key == "shape" else [name]), *columns.cells(totals)])

        footer = []
        if key == "path":
            rows = [sum_row(*each) for each in outline(module_tree(groups), self.top or TOP_MODULES)]
        else:
            shown = costliest(groups, self.top or TOP)
            asides = {
                str(step.number): f" ({step.left_out})"
                for step in summary[Steps].each
                if step.left_out and key == "step"
            }
            rows = [
                Row(
                    [
                        *name_cells(group.name + asides.get(group.name, ""), group.shape, key),
                        *columns.cells(group.totals),
                    ]
                )
                for group in shown
            ]
            if len(shown) < len(groups):
                kept = set(map(id, shown))
                rest = Totals.sum_of([group.totals for group in groups if id(group) not in kept])
                footer = [sum_row(f"({len(groups) - len(shown):,} more)", rest)]
        per_step = summary.per_step and key != "step"
        label = f"{key}, per step" if per_step else key
        if summary.run.ranks > 1 and key != "rank":
            label += " and rank" if per_step else ", all ranks"
        names = name_columns(label, key)
        return Table(
            columns=names + columns.columns,
            rows=rows,
            footer=[*footer, sum_row("total", self.total)],
            note=self._note(key),
        )

    def _note(self, key: str) -> str:
        is_by_place = not {"line", "path", "layer"}.isdisjoint(key.split(","))
        notes = {
            _BORROWED: is_by_place and self.summary.run.borrowing_files,
            _ROLLED_UP: "line" in key.split(",") and self.summary.run.rolled_up_files,
        }
        return " ".join(note for note, applies in notes.items() if applies)


def _group_record(group: Group, key: str, columns: TotalsColumns) -> Record:
    keys = ["op", "shape"] if key == "shape" else key.split(",") if "," in key else []
    parts = dict(zip(keys, (group.name, group.shape), strict=False))
    return {"name": group.label, **parts, **columns.record(group.totals)}
