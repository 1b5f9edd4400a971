"""Savings that are replayed, worked by hand. Times are microseconds."""

from functools import partial

import pytest

from pyprof.analysis.comparison.diff import compare
from pyprof.analysis.findings.measure import Advice, Findings, plan_times
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.prediction.predicting import predict
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.analysis.what_if import savings
from pyprof.pipeline.digest import summarise
from pyprof.report.data.prediction import prediction_record
from pyprof.report.sections.findings import FindingSection
from pyprof.report.text.page import Page
from pyprof.report.text.prediction import render_predictions
from tests.analysis.made import US, capture, collective, host, kernel, step, summary, text_of

SGEMM = {"kernel": "ampere_sgemm_128x64_nn", "source": "onednn"}  # a recorder that is taken to cost nothing
LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def saved(result):
    return {finding.id: finding.saving_ns / US for finding in result[Findings] if finding.id != "host-sync"}


def training_capture(loading, launching, computing, steps=4, facts=None, loader=LOADER, **columns):
    """Each step loads, runs Python, launches one slow product and waits for it."""
    length = loading + launching + computing
    rows, hosts = [], []
    for number, start in enumerate(range(0, steps * length, length)):
        at = start + loading + launching
        rows.append(kernel(at, computing, launched=at, step=number, **SGEMM | columns))
        hosts += [
            host("data", start, start + loading, loader),
            host("sync", at, at + computing, "cudaDeviceSynchronize"),
        ]
    marks = [step(number, number * length, (number + 1) * length) for number in range(steps)]
    return capture(rows, hosts, marks, **(facts or {}))


def training(*times, **options):
    return summarise(training_capture(*times, **options), Request())


def test_a_faster_kernel_saves_nothing_while_the_host_limits_the_step():
    result = summary(
        [kernel(2000 * n, 900, **SGEMM) for n in range(1, 6)] + [kernel(12000, 1, source="onednn")]
    )
    assert saved(result) == {"no-tensor-cores": 0}
    assert "saves nothing yet, as something else limits the step" in text_of(result)


def test_a_faster_kernel_saves_until_the_host_limits_the_step():
    rows = [kernel(900 * n, 900, launched=500 * n, **SGEMM) for n in range(10)]
    assert saved(summary(rows)) == {"no-tensor-cores": 9000 - (9 * 500 + 300)}


def test_the_plan_adds_up_where_the_savings_do_not():
    result = training(loading=500, launching=100, computing=900)
    assert saved(result) == {"no-tensor-cores": 4 * 600, "input-bound": 4 * 500}
    # Without its syncs the host's 600 us a step run beside the product's 900 us, and later beside its 300 us.
    assert result[Advice].plan == [
        ("host-sync", 4 * 900 * US),
        ("no-tensor-cores", 4 * 600 * US),
        ("input-bound", 4 * 300 * US),
    ]
    assert "From 1.50 ms a step, fixing host-sync leaves 900 us, then no-tensor-cores 600 us," in text_of(
        result
    )


def test_each_subset_of_the_plan_has_its_step_time():
    times = plan_times(training(loading=500, launching=100, computing=900))
    assert len(times) == 8
    assert times[frozenset()] == 1500 * US
    assert times[frozenset({"input-bound"})] == 1000 * US
    assert times[frozenset({"input-bound", "no-tensor-cores"})] == 400 * US
    assert plan_times(summary([kernel(0, 10)])) == {}


def test_savings_are_of_the_true_step_where_it_was_timed():
    result = training(0, 1100, 900, facts={"unrecorded_step_ns": [1000 * US] * 2})
    assert result[Advice].time_ns == pytest.approx(4 * 1000 * US, rel=0.002)
    assert "saves about 600 us a step (60.0%)" in text_of(result)


def test_where_the_work_was_slowed_too_all_of_it_is_scaled_to_the_true_step():
    result = training(0, 100, 900, facts={"unrecorded_step_ns": [500 * US] * 2})
    assert "saves about 300 us a step (60.0%)" in text_of(result)


@pytest.mark.parametrize("times", [[1000], [1900, 1000], [9000] * 3])
def test_a_doubtful_true_step_scales_no_saving(times):
    result = training(
        0, 1100, 900, facts={"unrecorded_step_ns": [time * US for time in times]}, source="kineto"
    )
    assert result[Findings] == training(0, 1100, 900, source="kineto")[Findings]
    assert result[Advice].time_ns == 4 * 2000 * US


def launched_every(period):
    return [kernel(period * n, 900, launched=period * n, **SGEMM | {"source": "marker"}) for n in range(10)]


def test_an_assumed_overhead_gives_a_range_of_shares_of_the_one_total():
    rows = [kernel(900 * n, 900, launched=500 * n, **SGEMM | {"source": "marker"}) for n in range(10)]
    # As recorded, 9,000 us become 9 * 500 + 300. With a host seven times as fast, they become 10 * 300.
    assert "saves about 4.20 ms (46.7%; from 46.7% to 66.7%)" in text_of(summary(rows))


def test_a_range_wider_than_twofold_gives_no_figure_and_no_plan():
    result = summary(launched_every(1000))  # as recorded only the last kernel gains, 600 us of 9,900
    (finding,) = FindingSection(result).record()["findings"]
    assert finding["possible_saving_ns"] == pytest.approx([600 * US, 6600 * US], rel=0.005)
    assert finding["saving_ns"] is finding["most_saving_ns"] is finding["saving_share"] is None
    assert "we can't tell what it saves" in text_of(result) and "pyprof run" in finding["doubt"]
    assert not result[Advice].plan


def test_a_long_pause_is_not_taken_for_the_overhead_of_marking_ops():
    (finding,) = summary(launched_every(50_000))[Findings]
    assert finding.replayed_ns == pytest.approx((600 * US, 600 * US), rel=0.05)


@pytest.mark.parametrize(
    "scenario", [Scenario(fixes=("no-tensor-cores",)), Scenario(faster=(Faster("op", "mm", 3),))]
)
def test_a_prediction_carries_the_range_of_the_summary(scenario):
    prediction = predict(partial(summarise, capture(launched_every(1000))), Request(), scenario)
    record = prediction_record(prediction)
    assert record["span_range_ns"] == pytest.approx([3300 * US, 9300 * US], rel=0.005) and record["doubt"]
    assert "3.30 ms to 9.30 ms -66.7% to -6.1%" in " ".join(render_predictions([prediction], Page()).split())


def test_a_backlog_before_the_only_step_does_not_dilute_the_saving():
    rows = [kernel(0, 2000, "add", source="onednn"), kernel(2000, 900, launched=20, step=0, **SGEMM)]
    result = summary(rows, [], [step(0, 10, 30)], per_step=True)
    assert result[Advice].plan == [("no-tensor-cores", 300 * US)]


def test_while_the_workers_set_the_pace_no_other_fix_gains():
    result = training(5000, 100, 900, loader=LOADER.replace("SingleProcess", "MultiProcessing"))
    assert saved(result) == {"no-tensor-cores": 0, "input-bound": 4 * 5000}
    assert result[Advice].plan[:2] == [("input-bound", 4 * 1000 * US), ("no-tensor-cores", 4 * 400 * US)]
    assert "no-tensor-cores: saves nothing yet, but 600 us later in the plan" in text_of(result)
    assert "use 6 times as many" in text_of(result)


def test_fusing_spares_no_pause_before_the_first_launch():
    rows = [kernel(0, 10, source="onednn")]
    rows += [kernel(5000 + 100 * n, 10, op, source="onednn") for n, op in enumerate(("mul", "add", "exp"))]
    assert saved(summary(rows)) == {"unfused-elementwise": pytest.approx(210 - 15, abs=1)}


def test_a_long_run_is_replayed_in_part_and_scaled(monkeypatch):
    monkeypatch.setattr(savings, "MOST_ROWS", 3)
    assert saved(training(500, 100, 900, steps=20)) == {"no-tensor-cores": 20 * 600, "input-bound": 20 * 500}


def test_the_sample_of_a_long_run_is_of_typical_steps(monkeypatch):
    """The first two steps load for 900 us, the next two for 100 us, and the rest for 500 us."""
    monkeypatch.setattr(savings, "MOST_ROWS", 2)
    rows, hosts, marks, start = [], [], [], 0
    for number, loading in enumerate([900, 900, 100, 100, 500, 500, 500, 500]):
        at = start + loading
        rows.append(kernel(at, 1000, launched=at, step=number, source="onednn"))
        hosts += [host("data", start, at, LOADER), host("sync", at, at + 1000, "cudaDeviceSynchronize")]
        marks.append(step(number, start, at + 1000))
        start = at + 1000
    assert saved(summary(rows, hosts, marks)) == {"input-bound": 4000}


@pytest.mark.parametrize(
    "scenario", [Scenario(fixes=("no-tensor-cores",)), Scenario(faster=(Faster("op", "mm", 3),))]
)
def test_every_row_of_a_prediction_is_of_the_true_step(scenario):
    made = training_capture(0, 1100, 900, facts={"unrecorded_step_ns": [1000 * US] * 2})
    record = prediction_record(predict(partial(summarise, made), Request(), scenario))
    assert record["measured"]["step_ns"] == 1000 * US
    assert [record["step_ns"], *record["step_range_ns"]] == pytest.approx([400 * US] * 3, rel=0.005)
    # The first step's 100 us on the host come before any work.
    spans = record["measured"]["span_ns"], record["span_ns"]
    assert spans == pytest.approx((3900 * US, 1500 * US), rel=0.005)


@pytest.mark.parametrize(
    ("times", "true"), [([1500, 1000, 1040], 1020), ([900, 1000, 1190], 1030), ([2100] * 2, 2100)]
)
def test_the_headline_the_plan_and_a_diff_have_one_true_step(times, true):
    made = training_capture(0, 1100, 900, facts={"unrecorded_step_ns": [time * US for time in times]})
    result = summarise(made, Request())
    assert result[Steps].unrecorded.mean_ns == plan_times(result)[frozenset()] == true * US
    diff = compare(lambda _, per_step: summarise(made, Request(per_step=per_step, noise=True)))
    assert (diff.measure, diff.old.timing.mean_ns) == ("true steps", true * US)


@pytest.mark.parametrize(("launching", "verdict"), [(1100, "noise"), (1200, "slower")])
def test_the_recorded_steps_can_confirm_what_a_few_true_steps_leave_in_doubt(launching, verdict):
    sides = [
        training_capture(0, host_us, 900, facts={"unrecorded_step_ns": [true * US, (true + 200) * US]})
        for host_us, true in ((1100, 1000), (launching, 1100))
    ]
    diff = compare(lambda side, per_step: summarise(sides[side], Request(per_step=per_step, noise=True)))
    assert (diff.delta_ns, diff.verdict) == (100 * US, verdict)


def test_the_sample_of_a_long_run_does_the_same_kinds_of_work(monkeypatch):
    """Every step takes 1,000 us. The first ten load for most of it, and the others compute."""
    monkeypatch.setattr(savings, "MOST_ROWS", 2)
    rows, hosts, marks = [], [], []
    for number, loading in enumerate([800] * 10 + [100] * 10):
        start, at, end = 1000 * number, 1000 * number + loading, 1000 * (number + 1)
        rows.append(kernel(at, end - at, launched=at, step=number, source="onednn"))
        hosts += [host("data", start, at, LOADER), host("sync", at, end, "cudaDeviceSynchronize")]
        marks.append(step(number, start, end))
    assert saved(summary(rows, hosts, marks))["input-bound"] == pytest.approx(9000, rel=0.1)


def two_ranks(slow, with_syncs=True):
    """Rank `slow` has a float32 product of 900 us, the other work of 1000 or 300 us; then 100 us of all-reduce."""
    rows, hosts, marks = [], [], []
    for rank, (busy, columns) in enumerate([(900, SGEMM), (slow, {"source": "onednn"})]):
        length = max(900, slow) + 110
        for number in range(3):
            now, own = number * length, {"pid": rank, "rank": rank, "device": rank, "step": number}
            rows.append(kernel(now + 2, busy, launched=now + 2, **own, **columns))
            talk = collective(now + 2 + busy, length - 10 - busy, launched=now + 6, source="onednn", **own)
            rows.append(talk)
            hosts += [host("sync", now + 6, now + length - 8, "cudaDeviceSynchronize", pid=rank)] * with_syncs
            marks.append(step(number, now, now + length, pid=rank))
    return summary(rows, hosts, marks)


def test_a_fix_on_one_rank_gains_what_the_other_allows():
    assert saved(two_ranks(1000))["no-tensor-cores"] == 0
    assert saved(two_ranks(500)) == {
        "no-tensor-cores": 6 * 400,
        "straggler": 6 * 400,
        "exposed-communication": 6 * 50,
    }


def test_the_plan_includes_the_straggler():
    result = two_ranks(200)  # the product can get down to 300 us, so the straggler is worth more
    assert result[Advice].plan == [("straggler", 6 * 310 * US), ("exposed-communication", 6 * 260 * US)]
    assert plan_times(result)[frozenset({"exposed-communication"})] == 960 * US


def test_a_host_that_goes_on_right_after_a_collective_was_waiting_for_it():
    assert saved(two_ranks(500, with_syncs=False))["straggler"] == 6 * 400


def bound_by_either(**columns):
    """As recorded, the host launches a product of 90 us every 120 us. One that is 1.5 times as fast keeps up."""
    return [kernel(120 * n, 90, launched=120 * n, **SGEMM | columns) for n in range(100)]


@pytest.mark.parametrize("columns", [{"source": "kineto"}, {"source": "marker"}, {"ops": None}])
def test_where_host_or_gpu_may_limit_the_step_their_fixes_get_one_figure_together(columns):
    result = summary(bound_by_either(**columns))
    first, second = FindingSection(result).record()["findings"]
    assert (
        (first["id"], first["partner"])
        == (second["partner"], second["id"])
        == ("no-tensor-cores", "launch-bound")
    )
    assert first["saving_ns"] is second["saving_ns"] is None
    # Of 99 * 120 + 90 us, products of 30 us remain.
    assert first["saving_with_partner_ns"] == pytest.approx((11_970 - 3000) * US, rel=0.01)
    assert "1. no-tensor-cores: with launch-bound, saves about 8.9" in text_of(result)


def test_a_saving_beyond_the_evidence_is_explained():
    """Once launching is free, the 30 kernels before each pause of 2 ms are still running during it."""
    starts = [pause * 5000 + n * 100 for pause in range(3) for n in range(30)]
    (finding,) = summary([kernel(at, 20, launched=at, source="onednn") for at in starts])[Findings]
    assert "idle for 6.96 ms" in finding.evidence
    assert finding.saving_ns > 6960 * US and "saves more than the time above" in finding.basis
