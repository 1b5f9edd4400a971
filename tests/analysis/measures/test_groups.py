"""Groups, filters, coverage, and how they are shown."""

import csv
import io
import json
import re

import pytest

from pyprof.analysis.measures.devices import Devices
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.modules import module_tree
from pyprof.analysis.measures.rates import Rates
from pyprof.analysis.measures.wall_time import WallTime
from pyprof.analysis.request import KEYS, Selection
from pyprof.analysis.units import amount, duration, estimate, percent
from pyprof.report.data.records import groups_csv, summary_record
from pyprof.report.text.page import Page
from pyprof.report.text.summary import render
from tests.analysis.made import US, copy, in_a_row, kernel, step, summary

UNPRICED = {"flops": None, "bytes": None, "basis": "none"}
ROWS = [
    *in_a_row(
        (
            100,
            "mm",
            {"path": "net.0", "flops": 600, "bytes": 10, "step": 0, "layer": '["a","b"]', "line": "m.py:3"},
        ),
        (30, "relu", {"path": "net.1", "flops": 5, "bytes": 40, "step": 0, "ranges": '["mine"]'}),
        (200, "mm", {"path": "net.0", "flops": 1200, "bytes": 20, "step": 0, "phase": "backward"}),
        (50, "add_", {"phase": "optimizer", "step": 1, "basis": "inferred"}),
        (15, "mine::op", {"path": "net.10", "step": 1, "unpriced": "no-formula", **UNPRICED}),
        (3, None, {"short_name": "mystery", "unpriced": "no-launch", "phase": None, **UNPRICED}),
    ),
    copy(0, 2, device=1),
]
STEPS = [step(0, 0, 330), step(1, 330, 398)]


def group_records(result):
    return summary_record(result)["groups"]


def times(result):
    return {group["name"]: group["time_ns"] // US for group in group_records(result)}


@pytest.mark.parametrize("key", KEYS)
def test_every_key_sums_to_the_total_and_fits_the_screen(key):
    result = summary(ROWS, steps=STEPS, by=key)
    groups = summary_record(result)["groups"]
    assert [sum(group[name] or 0 for group in groups) for name in ("time_ns", "count", "flops")] == [
        400 * US,
        7,
        1805,
    ]
    assert max(map(len, render(result, Page()).splitlines())) <= 100


def test_names_of_rows_that_lack_the_key():
    assert times(summary(ROWS))["(no op) mystery"] == 3
    assert times(summary(ROWS, by="layer")) == {"a/b": 100, "mine": 30, "(no layer)": 270}
    assert times(summary(ROWS, by="path")) == {
        "net.0": 300,
        "(optimizer)": 50,
        "net.1": 30,
        "net.10": 15,
        "(no module)": 5,
    }


def test_the_tree_adds_children_and_keeps_backward_apart():
    net = module_tree(summary(ROWS, by="path")[Groups].by["path"])[0]
    assert (net.path, net.totals.forward_ns, net.totals.backward_ns) == ("net", 145 * US, 200 * US)
    assert [child.path for child in net.children] == ["net.0", "net.1", "net.10"]


def test_the_rows_under_a_module_add_up_to_it():
    rows = in_a_row(
        *((time, "mm", {"path": path}) for time, path in ((50, "a.x.y"), (9, "a"), (2, "a.p"), (1, "a.q")))
    )
    lines = (
        render(summary(rows, by="path"), Page(), top=2)
        .partition("\n\npath ")[2]
        .split("\n\n")[0]
        .splitlines()[1:]
    )
    assert [re.split(r"(?<=\S) {2,}", line)[:2] for line in lines] == [
        ["a", "62.0 us"],
        ["  x.y", "50.0 us"],
        ["  (2 more)", "3.00 us"],
        ["  (own ops)", "9.00 us"],
        ["total", "62.0 us"],
    ]


@pytest.mark.parametrize(
    ("only", "total"),
    [
        (Selection(modules=("net.1",)), 30),
        (Selection(modules=("net",)), 345),
        (Selection(modules=("*.0", "net.10")), 315),
        (Selection(phases=("backward", "optimizer")), 250),
        (Selection(steps=((1, 4),)), 65),
        (Selection(devices=(1,)), 2),
        (Selection(devices=(9,)), 0),
        (Selection(steps=((7, 7),)), 0),
        (Selection(modules=("net",), phases=("forward",), steps=((0, 0),)), 130),
        (Selection(modules=("absent(",)), 0),
    ],
)
def test_filters(only, total):
    result = summary(ROWS, steps=STEPS, only=only)
    assert result[Groups].total.time_ns == result[Devices].busy_ns == total * US
    assert (result[WallTime] is None) == bool(only.modules or only.phases or not total)
    assert bool(result.notes) == (total == 0)


def test_unknown_cost_is_null_and_coverage_says_why():
    record = summary_record(summary(ROWS))
    assert next(group for group in record["groups"] if group["name"] == "mine::op")["flops"] is None
    assert record["coverage"] == {"exact": 332 / 400, "inferred": 50 / 400, "matched": 0, "none": 18 / 400}
    assert [each["name"] for each in record["unpriced_ops"]] == ["mine::op"]
    assert "--formulas" in record["unpriced"][0]["advice"]


def test_flops_past_64_bits_stay_exact():
    assert summary([kernel(n, 1, flops=2**62 + 1) for n in range(5)])[Groups].total.flops == 5 * (2**62 + 1)


def test_efficiency_charges_helpers_and_is_flagged_above_the_peak():
    rated = {"peak_bytes": 1e12, "bound": "memory"}
    rows = in_a_row(
        (80, "mm", {"ideal_ns": 50_000.0, "eff": 0.625, "call": 9, **rated}),
        (20, "mm", {"helper": True, "call": 9, "peak_bytes": 1e12}),
        (10, "add", {"ideal_ns": 15_000.0, "eff": 1.5, **rated}),
    )
    result = summary(rows)
    assert [(each["calls"], each["eff"]) for each in group_records(result)] == [(1, 0.5), (1, 1.5)]
    assert "!150.0%" in render(result, Page())


def test_host_time_counts_each_call_once():
    def part(calls, total, own):
        return {"call": calls[0], "calls": calls, "host_ns": total, "host_self_ns": own, "shape": "[[2, 3]]"}

    rows = in_a_row(
        (1, "mm", part([1], 50, 30)),
        (1, "mm", part([1], 50, 30)),
        (1, "mm", part([1, 2], 20, 20)),  # a fill inside that call
        (1, "mm", part([3, 4], 7, 7)),
    )
    (group,) = group_records(summary(rows, by="shape"))
    assert (group["calls"], group["host_ns"], group["host_self_ns"]) == (2, 57, 57)


def test_the_rate_is_held_against_the_peak_that_did_most_of_the_flops():
    rows = [
        kernel(0, 100, flops=9_000_000, dtype="bfloat16", tc="1", peak_flops=3e11),
        kernel(100, 100, "add", flops=1_000_000, peak_flops=1e10),
        kernel(300, 100, "add"),
    ]
    rate = summary(rows)[Rates]
    assert (rate.wall_flops, rate.peak_flops, rate.peak_name) == (
        pytest.approx(2.5e10),
        3e11,
        "bfloat16 tensor-core",
    )


def test_text_from_a_trace_stays_text():
    name = '=cmd|"/c x"\x1b[31m[bold]</td><script>\n$x$'
    rows = [kernel(0, 900, kernel="ampere_sgemm_128x64_nn", path=name, line=name, layer=json.dumps([name]))]
    result = summary(rows, by="layer")
    text = render(result, Page())
    assert "\x1b" not in text
    assert "[bold]" in text
    page = Page(styled=True)
    render(result, page)
    assert "<script>" not in page.as_html() and "&lt;script&gt;" in page.as_html()
    _, (cell, *_) = csv.reader(io.StringIO(groups_csv(result)))
    assert cell.startswith("'=cmd")
    assert summary_record(result)["groups"][0]["name"] == name


def test_an_estimate_has_three_digits():
    texts = {
        7_657_593: "7,660,000",
        999.6: "1,000",
        39.54: "39.5",
        9.999: "10.0",
        2: "2.00",
        0.01234: "0.0123",
    }
    assert {value: estimate(value) for value in texts} == texts


def test_numbers_round_without_misleading():
    assert [duration(ns) for ns in (0, 999, 999_600, 12_340_000, -1500)] == [
        "0",
        "999 ns",
        "1.00 ms",
        "12.3 ms",
        "-1.50 us",
    ]
    assert [amount(size, "B") for size in (None, 12, 1_250_000_000)] == ["-", "12 B", "1.25 GB"]
    assert [percent(share) for share in (0, 0.0001, 0.5, 0.9999, 1)] == [
        "0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100%",
    ]


def test_a_call_counts_in_each_group_that_it_has_work_in_and_once_in_the_total():
    rows = [kernel(10 * n, 5, line=f"model.py:{n % 2}", call=n // 2, calls=[n // 2]) for n in range(6)]
    result = summary(rows, by="line")[Groups]
    assert ([group.totals.calls for group in result.by["line"]], result.total.calls) == ([3, 3], 3)
