"""Files beside a job's ranks that are no ranks of their own, and files that only look like those."""

import gzip
import json

import pytest

from tests.analysis.made import write_trace

pytestmark = pytest.mark.filterwarnings("ignore:.*peaks")
WINDOW_NS = 3 * 500_000  # of one rank's kernels


def recorded(path, rank, later_us=0, first_step=0, first_id=0, pid=None, kernel_us=500):
    """Three steps of 1 ms. The other arguments say when and in which process they ran."""
    path.parent.mkdir(exist_ok=True)
    trace = json.loads(write_trace(path, [1000] * 3, rank, kernel_us).read_text())
    for event in trace["traceEvents"]:
        event["ts"] += later_us
        if event["cat"] != "kernel":
            event["pid"] = pid or 10 + (rank or 0)
        if event["name"].startswith("ProfilerStep#"):
            event["name"] = f"ProfilerStep#{first_step + int(event['name'][-1])}"
        if "correlation" in event["args"]:
            event["args"]["correlation"] += first_id
    path.write_text(json.dumps(trace))
    return trace


@pytest.fixture
def summary(cli, tmp_path):
    return lambda *options: json.loads(cli("summary", tmp_path, "--json", "--jobs", 1, *options).stdout)


@pytest.mark.parametrize("rising", ["first_step", "first_id"])
def test_a_ranks_windows_are_joined_without_the_time_between_them(cli, summary, tmp_path, rising):
    for window in 100, 20, 3:
        for rank in range(2):
            recorded(tmp_path / f"at{window}/rank{rank}.json", rank, 10**6 * window, **{rising: 10 * window})
    joined = summary()
    assert [(rank["name"], rank["steps"]) for rank in joined["ranks"]] == [("rank 0", 9), ("rank 1", 9)]
    assert (joined["time_ns"], len(joined["files"])) == (6 * WINDOW_NS, 6)
    assert [step["time_ns"] for step in joined["steps"]] == [1_000_000] * 9
    assert joined["span_ns"] == 2 * 8_500_000 and joined["groups"][0]["calls"] == 18
    path = json.loads(cli("critical", tmp_path, "--json", "--jobs", 1).stdout)
    assert path["span_ns"] == 8_500_000
    faster = json.loads(cli("predict", tmp_path, "--faster", "op=mm:2", "--json", "--jobs", 1).stdout)
    assert faster["time_ns"] == 3 * WINDOW_NS


@pytest.mark.parametrize(
    "second",
    [
        {"later_us": 10**6},  # another run in a container
        {"first_id": 1000},  # another rank in a container, at the same time
        {"later_us": 10**6, "first_step": 50, "pid": 99},  # another process, resumed from a checkpoint
    ],
)
def test_other_processes_are_no_windows(summary, tmp_path, second):
    recorded(tmp_path / "a.json", None)
    recorded(tmp_path / "b.json", None, **second)
    assert len(summary()["ranks"]) == 2


@pytest.mark.parametrize("parts", [3, 2, 0])
@pytest.mark.parametrize("name", ["all.json", "whole.json"])
def test_a_merged_trace_counts_once_however_many_of_its_parts_are_there(summary, tmp_path, parts, name):
    events = []
    for rank in range(3):
        trace = recorded(tmp_path / f"tp{rank}.json", rank, kernel_us=500 + rank)
        events += [
            each | {"pid": f"[TP0{rank}] {each['pid']}", "ts": each["ts"] - 7}
            for each in trace["traceEvents"]
        ]
        if rank >= parts:
            (tmp_path / f"tp{rank}.json").unlink()
    (tmp_path / name).write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    found = summary()
    assert (len(found["ranks"]), found["time_ns"]) == (3, 3 * WINDOW_NS + 9000)


def test_a_copy_of_a_rank_counts_once(summary, tmp_path):
    for name, rank in ("rank0.json", 0), ("rank1.json", 1), ("slow one.json", 1):
        recorded(tmp_path / name, rank)
    assert summary()["time_ns"] == 2 * WINDOW_NS


@pytest.mark.parametrize(("name", "rank", "ranks"), [("api", None, 1), ("api", 1, 2), ("rank1", None, 2)])
def test_a_process_without_gpu_work_is_a_rank_only_if_it_has_a_number(summary, tmp_path, name, rank, ranks):
    recorded(tmp_path / "worker.json", 0)
    trace = recorded(tmp_path / f"{name}.json", rank, pid=90)
    trace["traceEvents"] = [event for event in trace["traceEvents"] if event["cat"] == "cpu_op"]
    (tmp_path / f"{name}.json").write_text(json.dumps(trace))
    assert len(summary()["ranks"]) == ranks


def test_equal_windows_of_a_real_job_give_the_steps_and_waits_of_one(cli, corpus, tmp_path):
    for rank in range(2):
        text = gzip.decompress((corpus / f"ranks/dlrm-v100/rank{rank}.json.gz").read_bytes())
        for window in range(2):
            trace = json.loads(text)
            for event in trace["traceEvents"]:
                event["ts"] += window * (10**8 + 7000 * rank)
                if event["name"].startswith("ProfilerStep#"):
                    event["name"] += "0" * window
            (tmp_path / f"at{window}").mkdir(exist_ok=True)
            (tmp_path / f"at{window}/rank{rank}.json").write_text(json.dumps(trace))
    one, both = (
        json.loads(cli("summary", path, "--json", "--jobs", 1).stdout)["ranks"]
        for path in (tmp_path / "at0", tmp_path)
    )
    for key, factor in {"step_ns": 1, "steps": 2, "waiting_ns": 2, "late_start_ns": 2}.items():
        assert [rank[key] for rank in both] == [factor * rank[key] for rank in one]
