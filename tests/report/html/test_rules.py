"""The page's script adds work up and words it by itself. Its results are held against Python's here."""

import random

from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.request import Request
from pyprof.analysis.units import amount, duration, number, percent
from pyprof.pipeline.digest import summarise
from pyprof.report.sections.blocks import Figure
from pyprof.report.sections.totals import TotalsColumns
from tests.analysis.made import US, capture, kernel
from tests.report.html.pages import write_page


def test_numbers_are_worded_as_in_the_terminal(report, trace):
    chance = random.Random(0)
    edges = [
        edge * 10.0**power * nudge
        for edge in (1, 5, 9.995, 9.9949)
        for power in range(-6, 20)
        for nudge in (1 - 1e-12, 1, 1 + 1e-12)
    ]
    halves = [count / 2**power for count in range(1, 200) for power in (1, 2, 3, 4, 5)]
    values = [0, *edges, *halves, *(1000 * half for half in halves)]
    values += [10 ** chance.uniform(-6, 20) for _ in range(2000)]
    signed, shares = (
        values + [-value for value in values if value >= 1],
        [each for each in values if each < 1e6],
    )
    page = report(trace).page
    for name, wording, cases in (
        ("asDuration", duration, [None, *signed]),
        ("asAmount", amount, [None, *signed]),
        ("asPercent", percent, [None, *shares]),
        ("asNumber", number, values),
    ):
        shown = page.evaluate(f"values => values.map(value => {name}(value))", cases)
        assert dict(zip(cases, shown, strict=True)) == {case: wording(case) for case in cases}, name


def test_partly_priced_work_adds_up_as_in_the_terminal(show, tmp_path):
    """Each op has 40 kernels of one length, and one more of them is priced than in the op before."""
    chance, rows = random.Random(0), []
    for priced in range(41):
        for index in range(40):
            row = kernel(20 * len(rows), 10, f"op{priced:02}")
            if index < priced:
                ideal = chance.randrange(US, 18 * US)
                row |= {"flops": chance.randrange(10**9), "bytes": chance.randrange(10**7), "basis": "exact"}
                row |= {
                    "ideal_ns": ideal,
                    "eff": ideal / (10 * US),
                    "bound": chance.choice(["compute", "memory"]),
                }
            else:
                row |= {"flops": None, "bytes": None, "basis": "none", "unpriced": "no-formula"}
            rows.append(row)
    work = capture(rows)
    summary = summarise(work, Request())
    columns, groups = TotalsColumns(summary, "op"), summary[Groups].by["op"]
    assert {"FLOPs", "bound", "eff"} <= {column.label for column in columns.columns}
    user = show(write_page(tmp_path, work), "by=op&rows.ops=99")
    user.sees_column("#ops", "op", [group.name for group in groups])
    for index, column in enumerate(columns.columns):
        cells = [columns.cells(group.totals)[index] for group in groups]
        texts = [cell.text if isinstance(cell, Figure) else cell for cell in cells]
        # The first op has no cost at all, so the page gives the reason in place of its costs.
        user.sees_column(
            "#ops", column.label, texts if column.label in ("time", "share", "calls") else texts[1:]
        )
