"""Recording starts nothing of a GPU's, waits for each that is used, and outlives a fault."""

import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import pyprof
from pyprof.nvtx import private
from pyprof.nvtx.collectors import call_timer
from pyprof.nvtx.collectors.step_clock import StepClock
from pyprof.parse.reading import read
from tests.nvtx.collectors.test_recorders import complaints, multiply, record, rows_of
from tests.nvtx.pretend_cuda import Cuda


def test_a_program_that_leaves_its_gpu_alone_is_recorded_without_starting_it(monkeypatch):
    cuda, model = Cuda(monkeypatch), torch.nn.Sequential(torch.nn.Linear(4, 4, bias=False))
    trace = (recording := record(lambda _: model(torch.ones(2, 4)).sum().backward())).trace
    assert cuda.log == []
    assert rows_of(trace, "mm", "step", "phase", "path", "flops") == [
        (step, phase, "0", 2 * 2 * 4 * 4) for step in (2, 3) for phase in ("forward", "backward")
    ]
    assert "before the script had started its GPU" in complaints(recording.trace)


@pytest.mark.filterwarnings("ignore:.*before the script had started its GPU")
def test_nor_does_a_benchmark_start_it(monkeypatch):
    cuda = Cuda(monkeypatch)
    result = pyprof.benchmark(lambda: multiply(1), warmup=1, iters=2)
    assert (result.clock, result.result.rows.filter(op="mm").height, cuda.log) == ("wall", 2, [])


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_the_ops_before_and_after_the_gpu_starts_are_one_trace(monkeypatch, tmp_path, name):
    cuda = Cuda(monkeypatch)
    with pyprof.profile(tmp_path / name) as recording, torch.profiler.record_function("all"):
        multiply(1)
        assert cuda.log == []
        torch.cuda._lazy_init()
        assert "kineto" in cuda.log
        multiply(2)
        recording.step()
    rows = rows_of(recording.trace, "mm", "flops", "step", "ranges", "start")
    assert [row[:3] for row in rows] == [(32, 0, '["all"]'), (64, 0, '["all"]')]
    assert 0 < rows[1][3] - rows[0][3] < 600e9
    assert complaints(recording.trace) == ""
    text = recording.trace.read_bytes()
    assert "deviceProperties" in json.loads(gzip.decompress(text) if name.endswith(".gz") else text)


def test_another_thread_may_be_the_one_to_start_it(monkeypatch):
    Cuda(monkeypatch)
    with pyprof.profile() as recording, ThreadPoolExecutor(1) as pool:
        multiply(1)
        pool.submit(torch.cuda._lazy_init).result()
        multiply(2)
    assert rows_of(recording.trace, "mm", "flops") == [(32,), (64,)]
    assert ("first kernels are missing" in complaints(recording.trace)) != private.PROFILES_ALL_THREADS
    assert not torch.autograd._profiler_enabled()


def test_after_a_fault_the_trace_is_saved_and_the_programs_error_comes_out(monkeypatch, tmp_path):
    cuda = Cuda(monkeypatch, is_started=True)
    made = torch.autograd.profiler.profile._start_trace

    def as_on_a_gpu(profiler):
        made(profiler)
        profiler.use_device = "cuda"  # So that its own stop synchronises.

    monkeypatch.setattr(torch.autograd.profiler.profile, "_start_trace", as_on_a_gpu)
    with pytest.raises(IndexError, match="its own"), pyprof.profile(tmp_path / "trace.json") as recording:
        multiply(1)
        cuda.has_fault = True
        recording.step()
        raise IndexError("its own")
    assert rows_of(tmp_path / "trace.json", "mm", "flops") == [(32,)]
    assert "reported a fault" in complaints(tmp_path / "trace.json")


def test_a_fault_in_a_skipped_step_is_not_raised_by_the_clock(monkeypatch):
    cuda = Cuda(monkeypatch, is_started=True)
    recording = record(lambda number: (multiply(1), setattr(cuda, "has_fault", number > 2)), skip=6, steps=1)
    assert read(recording.trace).facts.unrecorded_step_ns == ()


def test_each_used_gpu_is_drained_and_timed_and_no_other_is_touched(monkeypatch):
    cuda, clock = Cuda(monkeypatch, count=4, used=(1, 3), is_started=True), StepClock()

    def work():
        cuda.milliseconds[1] += 2
        cuda.milliseconds[3] += 5

    for _ in range(3):
        work()
        clock.tick()
    assert clock.times_ns() == (5_000_000, 5_000_000)
    assert call_timer.time_calls(work, 1, 2) == ([5_000_000] * 2, "cuda-events")
    cuda.log.clear()
    with pyprof.profile():
        pass
    assert {entry for entry in cuda.log if entry != "kineto"} == {("wait", 1), ("wait", 3)}


def test_the_profiler_is_asked_for_the_gpus_waits():
    assert private.profiler_options().__getstate__()[3:5].count(True) == 1
