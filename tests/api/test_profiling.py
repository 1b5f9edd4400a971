import json
import time

import pytest
import torch

import pyprof
from pyprof.model.errors import PyprofError, UsageError
from pyprof.nvtx.collectors import call_timer
from tests.nvtx.listening import marked_ops, range_texts


def multiply(rows):
    return torch.ones(rows, 8) @ torch.ones(8, 8)


def products(recording):
    rows = recording.result.rows
    return rows.filter(rows["op"] == "mm").select("step", "flops").rows()


def test_a_block_without_steps_prints_its_summary():
    with pyprof.profile() as recording:
        multiply(4)
        assert "when the `with` block ends" in repr(recording)
    assert products(recording) == [(None, 2 * 4 * 8 * 8)]
    assert "mm" in str(recording)
    assert "mm" in recording._repr_html_()
    assert torch._C._len_torch_dispatch_stack() == 0


def test_steps_are_chosen_and_the_tail_is_no_step():
    with pyprof.profile(skip=1) as everything:
        for rows in (1, 2, 3):
            multiply(rows)
            everything.step()
        multiply(9)
    with pyprof.profile(skip=1, steps=1) as one:
        for rows in (1, 2, 3):
            multiply(rows)
            one.step()
    assert products(everything) == [(1, 256), (2, 384), (None, 9 * 128)]
    assert products(one) == [(1, 256)]


def test_an_exception_keeps_the_trace(tmp_path):
    with pytest.raises(KeyboardInterrupt), pyprof.profile(tmp_path / "trace.json.gz"):
        multiply(2)
        raise KeyboardInterrupt
    assert "aten::mm" in [marker.signature.op for marker in marked_ops(tmp_path / "trace.json.gz")]


def test_each_rank_gets_its_own_file(tmp_path, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pyprof.profile(tmp_path / "job.json") as recording:
        multiply(2)
    assert recording.trace == tmp_path / "job.rank3.json"
    assert recording.result.rows["rank"].unique().to_list() == [3]


def test_init_outlives_a_profile(marked):
    with pyprof.profile():
        pass
    torch.ones(1)
    assert marked.names() == ["aten::ones"]


def test_misuse_is_explained(tmp_path):
    with pyprof.profile(skip=2) as recording:
        recording.step()
    with pytest.raises(PyprofError, match="skip is 2, and 1 step"):
        _ = recording.result
    with pytest.raises(UsageError, match="records once"), recording:
        pass
    with torch.profiler.profile(), pytest.raises(PyprofError, match="already running"), pyprof.profile():
        pass
    with pytest.raises(PyprofError, match="not a folder"):
        pyprof.profile(tmp_path / "nowhere" / "trace.json")
    with pytest.raises(UsageError, match="iters"):
        pyprof.benchmark(print, iters=0)
    assert torch._C._len_torch_dispatch_stack() == 0


def test_an_inner_profile_ends_the_outer_one():
    with pytest.warns(UserWarning, match="ended early"), pyprof.profile() as outer:
        multiply(1)
        with pyprof.profile() as inner:
            multiply(2)
    assert (products(outer), products(inner)) == ([(None, 128)], [(None, 256)])
    assert not any("ProfilerStep" in text for text in range_texts(outer.trace))


def test_a_benchmark_is_timed_with_markers_off(marked, monkeypatch):
    clock, was_marked = [0], []

    def work():
        was_marked.append(torch._C._len_torch_dispatch_stack() == 1)
        clock[0] += 1000 * len(was_marked)
        multiply(4)

    monkeypatch.setattr(call_timer, "time", type("Clock", (), {"perf_counter_ns": lambda: clock[0]}))
    result = pyprof.benchmark(work, warmup=2, iters=3)
    assert was_marked == [False] * 5 + [True] * 4  # after init(), every profiled call is marked
    assert (result.times_ns, result.clock) == ((3000, 4000, 5000), "wall")
    assert (result.mean_ns, result.std_ns, result.percentile_ns(75)) == (4000, 1000, 4500)
    assert products(result) == [(1, 512), (2, 512), (3, 512)]
    assert "Benchmark" in str(result)


def test_cuda_events_bracket_each_call(monkeypatch):
    log = []

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self):
            log.append("record")

        def elapsed_time(self, end):
            return 1.5

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: log.append("wait"))
    assert call_timer.time_calls(lambda: log.append("call"), 1, 1) == ([1_500_000], "cuda-events")
    assert log == ["call", "wait", "record", "call", "record", "wait"]


def test_saved_benchmarks_can_be_summarised_and_compared(cli, tmp_path):
    fast = pyprof.benchmark(lambda: multiply(4), warmup=1, iters=8)
    fast.save(tmp_path / "fast.parquet")
    pyprof.benchmark(lambda: (multiply(8), time.sleep(0.05)), warmup=1, iters=8).save(tmp_path / "slow.jsonl")
    summary = json.loads(cli("summary", tmp_path / "fast.parquet", "--json").stdout)
    assert summary["benchmark"]["mean_ns"] == pytest.approx(fast.mean_ns, abs=1)
    assert cli("diff", tmp_path / "fast.parquet", tmp_path / "slow.jsonl", "--fail-over", 5).returncode == 3


def test_a_table_by_line_says_when_its_lines_are_borrowed(tmp_path):
    def table(**window):
        with pyprof.profile(tmp_path / "t.json", **window) as recording:
            for _ in range(3):
                torch.ones(4, 4) @ torch.ones(4, 4)
                recording.step()
        return " ".join(repr(recording.result.summary("line")).split())

    assert "come from the one step that had markers" in table(skip=1, steps=2)
    assert "come from the one step" not in table()
