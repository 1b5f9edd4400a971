"""The critical path and predictions on real traces, and on written ones that have one thing to find."""

import json

import pytest

import pyprof
from pyprof.analysis.critical.measure import Critical
from pyprof.analysis.prediction.predicting import predict
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.pipeline.digest import summarise
from tests.analysis.made import US, capture, collective, kernel, on_cpu, write_trace

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_host_time_is_under_its_own_op(corpus):
    """The trace has two `unflatten_dense_tensors` a step, of 15.1 and 7.4 ms."""
    profile = pyprof.load(corpus / "kineto/ddp-train-a100.json.gz")
    path = profile.critical(per_step=True).to_dict()
    times = {group["name"]: group["host_ns"] for group in path["groups"]}
    assert times["unflatten_dense_tensors"] == pytest.approx(22.5e6, rel=0.01)
    assert {stall["name"] for stall in path["stalls"][:6]} == {"unflatten_dense_tensors"}
    assert "the costliest host work is unflatten_dense_tensors" in " ".join(repr(profile).split())


def test_the_stalls_on_entering_a_compiled_graph(corpus):
    stalls = pyprof.load(corpus / "kineto/diffusion-compiled-mi300.json.gz").critical().to_dict()["stalls"]
    assert [stall["name"] for stall in stalls if 14e6 < stall["time_ns"] < 18e6] == ["CompiledFxGraph"] * 4


def test_a_marker_is_no_name_for_the_hosts_work(corpus):
    groups = pyprof.load(corpus / "nsys/unet-pyprof-markers.sqlite").critical().groups
    assert len(groups) > 10 and not [name for name in groups["name"] if "'" in name]


def test_the_path_passes_between_ranks(corpus):
    path = pyprof.load(corpus / "ranks/dlrm-v100").critical("rank").to_dict()
    assert {"4", "7"} <= {group["name"] for group in path["groups"]}
    assert sum(group["time_ns"] for group in path["groups"]) == path["span_ns"]


def test_records_give_the_same_path(corpus, cli, tmp_path):
    trace = corpus / "syncs/event-sync-streams.json.gz"
    cli("parse", trace, "--copies", "-o", tmp_path / "net.dict")
    assert cli("critical", tmp_path / "net.dict", "--csv").stdout == cli("critical", trace, "--csv").stdout


@pytest.fixture
def trace(tmp_path):
    """Four steps of 1,000 us, each with a product of 500 us."""
    return write_trace(tmp_path / "trace.json", [1000] * 4)


def test_what_limits_a_step_changes_with_the_kernel(trace):
    profile = pyprof.load(trace)
    assert profile.predict(faster="op=mm:2").to_dict()["step_ns"] == 1_000_000
    slower = profile.predict(faster="op=aten::mm:0.25", per_step=True).to_dict()
    assert (slower["step_ns"], slower["time_ns"], slower["measured"]["step_ns"]) == (
        2_000_000,
        2_000_000,
        1_000_000,
    )
    assert slower["critical"]["work_ns"] == 2_000_000
    both = profile.predict(faster=["category=host:4", "kernel=ampere_*:2"]).to_dict()
    assert both["step_ns"] == pytest.approx(250_000, rel=0.02)


def test_the_timeline_has_the_path(cli, trace, tmp_path):
    cli("timeline", trace, "-o", tmp_path / "timeline.json")
    events = [
        each
        for each in json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
        if each.get("cat") == "critical"
    ]
    assert sum(event["dur"] for event in events) == 3500
    assert (events[-1]["name"], events[-1]["dur"] >= 500) == ("mm", True)


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--faster=mm:2", "is not like op=mm:2"),
        ("--faster=op=mm:0", "at least"),
        ("--faster=op=mm:nan", "is not like"),
        ("--faster=colour=mm:2", "no key is called 'colour'"),
        ("--faster=op=conv:2", "nothing has that op; there are such as mm"),
        ("--fix=input-bound", "no finding 'input-bound'"),
    ],
)
def test_a_change_that_applies_to_nothing_is_refused(cli, trace, option, said):
    done = cli("predict", trace, option)
    assert (done.returncode, said in done.stderr) == (2, True)


@pytest.mark.parametrize("command", ["critical", "predict"])
def test_records_without_times_are_refused(cli, corpus, command):
    done = cli(command, corpus / "dict/language-model.dict")
    assert (done.returncode, "has no start times" in done.stderr) == (1, True)


@pytest.mark.parametrize(("late_us", "step_us"), [(0, 200), (100, 200), (2000, 200), (4000, 10_200)])
def test_a_cpu_thread_can_resume_just_before_its_collective_closes(late_us, step_us):
    """Two ops of 100 us lie round a pause of 10 ms, which goes with the collective if that caused it."""
    rows = on_cpu([kernel(0, 100), collective(100, 10_000 + late_us, tid=2), kernel(10_100, 100)])
    scenario = Scenario((Faster("category", "communication", float("inf")),))
    predicted = predict(lambda request: summarise(capture(rows), request), Request(), scenario).predicted
    assert predicted[Critical].total.time_ns == step_us * US
