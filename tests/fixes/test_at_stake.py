"""On a CPU a finding gives the time at stake, and everywhere it names the command that measures its fix."""

from functools import partial

import pytest

from pyprof.analysis.findings.measure import Advice, Findings
from pyprof.analysis.prediction.predicting import predict
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.fixes.catalogue import CATALOGUE
from pyprof.fixes.patches.listing import PATCHES
from pyprof.pipeline.digest import summarise
from pyprof.report.data.prediction import prediction_record
from pyprof.report.sections.findings import FindingSection
from tests.analysis.made import US, capture, copy, host, in_a_row, kernel, on_cpu, step, summary, text_of
from tests.fixes.test_findings import GAP, LOADER, OPTIMIZER, PINNED, SGEMM, launches


def slow_step_on_a_cpu():
    """It waits for 300 us, multiplies for 100 us, and updates its parameters for 600 us."""
    rows = in_a_row((100, "mm"), *((200, op, OPTIMIZER) for op in ("mul_", "add_", "sqrt")), start=300)
    return capture(
        on_cpu([row | {"step": 0} for row in rows]),
        [host("data", 0, 300, LOADER)],
        [step(0, 0, 1000)],
        unrecorded_step_ns=[1000 * US] * 2,
    )


def test_faster_ops_are_promised_nothing_but_a_wait_keeps_its_saving():
    result = summarise(slow_step_on_a_cpu(), Request())
    optimizer, loader = FindingSection(result).record()["findings"]
    assert (optimizer["id"], optimizer["at_stake_ns"]) == ("unfused-optimizer", 600 * US)
    assert optimizer["saving_ns"] is optimizer["most_saving_ns"] is None and optimizer["doubt"]
    assert (loader["id"], loader["saving_ns"], loader["patches"]) == ("input-bound", 300 * US, ["workers"])
    assert [fix for fix, _ in result[Advice].plan] == ["input-bound"]
    text = " ".join(text_of(result).split())
    assert "1. unfused-optimizer: 600 us a step is at stake (60.0%)" in text
    assert "Try pyprof try --fix fused-optimizer SCRIPT" in text


@pytest.mark.parametrize(("faster", "best_us"), [((), 400), ((Faster("op", "mm", 2),), 350)])
def test_a_prediction_with_such_a_fix_is_only_a_range(faster, best_us):
    scenario = Scenario(fixes=("unfused-optimizer",), faster=faster)
    record = prediction_record(predict(partial(summarise, slow_step_on_a_cpu()), Request(), scenario))
    assert record["step_range_ns"] == pytest.approx([best_us * US, 1000 * US])
    assert "only a measurement" in record["doubt"]


LOADING = [host("data", 900, 1400, LOADER)]


@pytest.mark.parametrize(
    ("name", "rows", "hosts", "patches"),
    [
        ("input-bound", [copy(0, 10), *GAP], LOADING, ("workers", "pin-memory")),
        ("input-bound", [copy(0, 10, name=PINNED), *GAP], LOADING, ("workers",)),
        ("no-tensor-cores", [kernel(0, 900, **SGEMM)], [], ("tf32", "autocast")),
        ("launch-bound", launches(2, 18), [], ("compile",)),
        ("launch-bound", launches(2, 18, kernel="triton_poi_fused_add_0"), [], ()),
        ("launch-bound", launches(2, 18, short_name="vllm::rms_norm_kernel"), [], ()),
        ("host-sync", GAP, [host("sync", 10, 1010)], ()),
    ],
)
def test_a_finding_names_only_the_patches_that_fit_its_run(name, rows, hosts, patches):
    assert next(each for each in summary(rows, hosts)[Findings] if each.id == name).patches == patches


def test_the_catalogue_names_only_patches_that_exist():
    assert {patch for fix in CATALOGUE for patch in fix.patches} <= PATCHES.keys()
