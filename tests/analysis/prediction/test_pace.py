"""Predictions for a run whose loader's workers set the pace. Times are microseconds."""

import pytest

from pyprof.analysis.prediction.predicting import predict
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.pipeline.digest import summarise
from pyprof.report.sections.compared_times import times_of
from pyprof.report.text.page import Page
from pyprof.report.text.prediction import render_predictions
from tests.analysis.made import US, capture, host, kernel, step


def predicted(loader, faster, fixes):
    """Each step waits 5,000 us for a batch, runs Python for 100 us, and waits 900 us for one slow product."""
    rows, hosts, marks = [], [], []
    for number, start in enumerate(range(0, 24000, 6000)):
        at = start + 5100
        rows.append(kernel(at, 900, launched=at, step=number, kernel="ampere_sgemm_128x64_nn"))
        hosts.append(host("data", start, start + 5000, f"enumerate(DataLoader)#_{loader}DataLoaderIter"))
        hosts.append(host("sync", at, at + 900, "cudaDeviceSynchronize"))
        marks.append(step(number, start, start + 6000))
    made, scenario = capture(rows, hosts, marks), Scenario(tuple(map(Faster.parse, faster)), fixes)
    return predict(lambda request: summarise(made, request), Request(), scenario)


@pytest.mark.parametrize(
    ("loader", "faster", "fixes", "step_us", "is_told"),
    [
        ("MultiProcessing", ["op=mm:3"], (), 6000, True),
        ("MultiProcessing", [], ("no-tensor-cores",), 6000, True),
        ("MultiProcessing", ["op=mm:0.5"], (), 6000, True),
        ("MultiProcessing", ["op=mm:0.1"], (), 9100, True),
        ("MultiProcessing", [], (), 6000, False),
        ("MultiProcessing", ["op=mm:3"], ("input-bound",), 400, False),
        ("MultiProcessing", ["op=mm:3", "phase=data:10"], (), 900, False),
        ("SingleProcess", ["op=mm:3"], (), 5400, False),
    ],
)
def test_the_waits_for_workers_take_up_other_changes(loader, faster, fixes, step_us, is_told):
    prediction = predicted(loader, faster, fixes)
    assert times_of(prediction.predicted)["step_ns"] == pytest.approx(step_us * US, rel=0.001)
    assert ("workers set the pace" in render_predictions([prediction], Page())) == is_told
