"""The order of the summary, the sentence on what limits the step, and the warnings that are folded."""

from dataclasses import replace

import pytest

from pyprof.analysis.request import Request
from pyprof.model.errors import Warnings
from pyprof.pipeline.digest import summarise
from pyprof.report.data.records import summary_record
from tests.analysis.made import US, capture, collective, copy, host, in_a_row, kernel, step, summary, text_of

STEP = [step(0, 0, 1000)]
UNPRICED = {"flops": None, "bytes": None, "basis": "none"}


def test_the_answer_comes_before_the_table_and_the_details():
    text = text_of(summary([kernel(600, 400, step=0)], [host("data", 0, 590)], STEP))
    places = [text.index(part) for part in ("Step 1.00 ms", "Limit", "1. input-bound", "op time", "Coverage")]
    assert places == sorted(places)


@pytest.mark.parametrize(
    ("rows", "waits", "name", "share", "words"),
    [
        ([kernel(100, 900, bound="memory")], [], "compute", 0.9, "Memory traffic: kernels run"),
        ([kernel(100, 900, bound="compute")], [], "compute", 0.9, "Arithmetic: kernels run"),
        ([kernel(100, 900)], [], "compute", 0.9, "The GPU's work: kernels run"),
        ([kernel(400, 600)], [host("data", 0, 390)], "idle", 0.4, "Input: the GPU is idle"),
        (
            [kernel(200, 800)],
            [host("data", 0, 190)],
            "compute",
            0.8,
            "idle for 20.0%, mostly waiting for the next",
        ),
        ([kernel(10, 490), collective(500, 500)], [], "communication", 0.5, "Communication: "),
        ([copy(10, 690), kernel(700, 300)], [], "copies", 0.69, "Transfers: "),
    ],
)
def test_what_limits_the_step(rows, waits, name, share, words):
    limit = summary_record(summary([row | {"step": 0} for row in rows], waits, STEP))["limit"]
    assert (limit["name"], limit["share"]) == (name, pytest.approx(share))
    assert words in limit["text"]


def test_the_recordings_overhead_is_not_the_limit():
    """Half of each recorded step is idle, but unrecorded steps take only a quarter longer than their kernels."""
    rows = [kernel(1000 * number + 500, 500, step=number) for number in range(3)]
    steps = [step(number, 1000 * number, 1000 * (number + 1)) for number in range(3)]
    limit = summary_record(summary(rows, steps=steps, facts={"unrecorded_step_ns": [625 * US] * 4}))["limit"]
    assert (limit["name"], limit["share"]) == ("compute", pytest.approx(0.8))


@pytest.mark.parametrize(("cat_us", "index_us", "in_full"), [(1, 2, []), (3, 4, ["index"]), (40, 1, ["cat"])])
def test_only_warnings_about_little_of_the_time_are_folded(cat_us, index_us, in_full):
    rows = in_a_row((100 - cat_us - index_us, "mm"), (cat_us, "cat", UNPRICED), (index_us, "index", UNPRICED))
    warnings = Warnings(["cat is not priced: why", "index is not priced: why", "the file is cut off"])
    result = summarise(replace(capture(rows), warnings=warnings), Request())
    *kept, last = result.brief_notes("ask for them")
    expected = [*(f"{op} is not priced: why" for op in in_full), "the file is cut off"]
    assert kept == [f"warning: made: {text}" for text in expected]
    assert last.startswith(f"{2 - len(in_full)} minor warning")
    assert len(result.notes) == 3


@pytest.mark.parametrize(
    ("op", "is_asked"),
    [("mylib::op", True), ("MyFunction", True), ("torch::autograd::CopySlices", False), ("_fft_r2c", False)],
)
def test_no_formula_is_asked_for_torchs_own_ops(op, is_asked):
    rows = in_a_row((10, op, UNPRICED | {"unpriced": "no-formula"}))
    assert ("@pyprof.formula" in text_of(summary(rows))) == is_asked
