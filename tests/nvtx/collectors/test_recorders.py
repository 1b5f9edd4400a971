"""The recorder as a whole, in this process: timed steps, pieces and other profilers."""

import gc
import gzip
import json
import math
import threading
import time
import warnings
import weakref
from contextlib import contextmanager
from functools import cache

import pytest
import torch
from torch import nn
from torch.autograd import profiler_legacy
from torch.utils.checkpoint import checkpoint

import pyprof
from pyprof.model.errors import PyprofError
from pyprof.model.marker import decode_marker
from pyprof.nvtx.collectors import safe_points, step_clock, torch_profiler
from pyprof.nvtx.collectors.recorders import Recorder
from pyprof.nvtx.collectors.torch_profiler import TorchCollector
from pyprof.nvtx.collectors.trace_file import TraceFile
from pyprof.parse.reading import read
from pyprof.parse.records.writing import write
from pyprof.prof.pricing import price
from tests.nvtx.listening import next_line, range_texts


def record(step, skip=2, steps=2, output=None):
    with pyprof.profile(output, skip=skip, steps=steps) as recording:
        for number in range(skip + steps):
            step(number)
            recording.step()
    return recording


def rows_of(trace, op, *columns):
    rows = priced(trace)
    return rows.filter(rows["op"] == op).select(columns).rows()


@cache
def priced(trace):
    return price(read(trace)).work


@contextmanager
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def complaints(trace):
    return " ".join(read(trace).warnings)


def has_mode():
    return torch._C._len_torch_dispatch_stack() == 1


@pytest.fixture
def small_pieces(monkeypatch):
    """Only the count of markers ends a piece: not the clock, nor what other tests' threads happen to do."""
    monkeypatch.setattr(torch_profiler, "_MARKERS_IN_A_PIECE", 20)
    monkeypatch.setattr(torch_profiler, "_SECONDS_IN_A_PIECE", math.inf)
    monkeypatch.setattr(safe_points, "is_safe_now", safe_points.is_safe_on_this_thread)


# Timed steps


def test_only_the_last_skipped_step_is_marked():
    seen = []
    record(lambda _: seen.append((has_mode(), torch.autograd.profiler._is_profiler_enabled)), skip=3)
    assert seen == [(False, False), (False, False), (True, True), (False, True), (False, True)]


def test_after_init_every_recorded_step_is_marked():
    seen = []
    pyprof.init()
    try:
        record(lambda _: seen.append(has_mode()))
    finally:
        pyprof.shutdown()
    assert seen == [False, False, True, True]


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(context, gradient):
        return gradient * context.saved_tensors[0]


class Varied(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(8, 8), nn.GELU("tanh")) for _ in range(3))

    def forward(self, x):
        x = checkpoint(self.blocks[0], x, use_reentrant=False)
        x = checkpoint(self.blocks[1], x, use_reentrant=True)
        with pyprof.layer("late"), torch.autocast("cpu"):
            x = self.blocks[2](Square.apply(x))
        return torch.cat([x] * 40)[torch.arange(3)].float().sum()


@pytest.mark.parametrize("skip", [1, 2])
def test_timed_steps_get_what_full_marking_gives(skip):
    """With `skip=1` the marked step also sets up the optimizer's state."""
    model = Varied()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.5, foreach=True)

    def step(_):
        optimizer.zero_grad()
        model(torch.ones(4, 8)).backward()
        optimizer.step()

    timed, marked = (record(step, first) for first in (skip, 0))
    columns = ("path", "line", "phase", "layer", "flops", "bytes")
    ops = ["addmm", "mm", "gelu", "gelu_backward", "mul", "cat", "index"]
    if skip > 1:
        ops.append("_foreach_mul_")
    for op in ops:
        assert rows_of(timed.trace, op, *columns) == rows_of(marked.trace, op, *columns) != []
    assert timed.result.rows["step"].unique().sort().to_list() == [skip, skip + 1]
    assert timed.result.rows["line"].null_count() == 0
    assert set(rows_of(timed.trace, "addmm", "basis") + rows_of(timed.trace, "cat", "basis")) == {
        ("exact",),
        ("matched",),
    }
    assert complaints(timed.trace) == ""
    assert [read(each.trace).facts.timed_without_markers for each in (timed, marked)] == [True, False]


def test_shapes_are_each_steps_own_and_hidden_ones_are_not_borrowed_when_they_change():
    model = nn.Linear(4, 4)
    recording = record(lambda number: torch.cat([model(torch.ones(number, 4))] * 40))
    assert rows_of(recording.trace, "addmm", "path", "flops") == [("Linear", 72), ("Linear", 108)]
    assert rows_of(recording.trace, "cat", "bytes") == [(None,), (None,)]


def test_a_step_that_does_not_match_says_so():
    model = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4))

    def step(number):
        result = model(torch.ones(2, 4))
        if number == 3:
            result.cumsum(0)

    trace = (recording := record(step)).trace
    assert "step 3 did not match the marked step" in complaints(trace)
    assert "1 of 5 calls" in complaints(recording.trace)
    assert rows_of(trace, "addmm", "path") == [("0",), ("2",)] * 2
    assert rows_of(trace, "cumsum", "line", "flops") == [(None, 8)]


def test_an_evaluation_between_steps_gets_its_modules_but_not_the_trainings_line():
    model = nn.Sequential(*(nn.Linear(4, 4) for _ in range(5)), nn.Tanh())

    def step(number):
        model(torch.ones(2, 4)).sum().backward()
        if number:
            with torch.no_grad():
                model(torch.ones(2, 4))

    recording = record(step, 1, 1)
    rows = rows_of(recording.trace, "addmm", "path", "line")
    assert [(path, line is None) for path, line in rows] == [
        (n, end) for end in (False, True) for n in "01234"
    ]


class Choice(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(6))

    def forward(self, x, chosen):
        for index in chosen:
            self.line = next_line()
            x = self.layers[index](x)
        return x.sum()


def test_a_module_with_the_same_ops_does_not_get_anothers_path():
    torch.compiler.reset()
    model = Choice()
    recording = record(lambda number: model(torch.ones(2, 4), [0, 1 + number % 2, 3]))
    paths = [path for (path,) in rows_of(recording.trace, "addmm", "path")]
    assert paths == ["layers.0", None, "layers.3", "layers.0", "layers.2", "layers.3"]
    assert "step 2 did not match" in complaints(recording.trace)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.shared = nn.Linear(4, 4), nn.Sequential(nn.Linear(4, 4))
        self.lines = {}

    def forward(self, x, goes_left):
        self.lines["first"] = next_line()
        x = self.first(x)
        if goes_left:
            self.lines["left"] = next_line()
            return self.shared(x).sum()
        self.lines["right"] = next_line()
        return self.shared(x).sum()


@pytest.mark.parametrize("memory", [False, True])
def test_a_step_that_calls_the_same_module_from_another_line_names_the_line_that_it_bypassed(memory):
    torch.compiler.reset()
    model = Branches()
    with pyprof.profile(skip=2, steps=2, memory=memory) as recording:
        for number in range(4):
            model(torch.ones(2, 4), goes_left=number % 2).backward()
            recording.step()
    texts = [text for text in range_texts(recording.trace) if "'bypassed'" in text]
    assert [decode_marker(text).note for text in texts] == [("bypassed", (2,), (model.lines["left"],))]


def test_when_one_of_like_layers_is_dropped_none_gets_a_wrong_path():
    model = Choice()
    recording = record(lambda number: model(torch.ones(2, 4), [0, 1, 3, 4, 5] if number else range(6)), 1, 1)
    assert rows_of(recording.trace, "addmm", "path", "line") == [(None, model.line)] * 5


def test_the_first_line_of_a_compiled_function_is_not_taken_for_the_line_of_its_ops():
    def wave(x):
        return (x + 1).sin()

    compiled = torch.compile(wave, backend="eager")
    with pyprof.profile() as recording:
        compiled(torch.ones(4)).cos()
    first_line = f"{__file__}:{wave.__code__.co_firstlineno}"
    assert rows_of(recording.trace, "sin", "line", "line_is_def")[-1] == (first_line, True)
    assert rows_of(recording.trace, "cos", "line_is_def") == [(False,)]


def test_a_compiled_model_is_not_compiled_again():
    graphs = []
    model = torch.compile(nn.Sequential(nn.Linear(4, 4)), backend=lambda graph, _: graphs.append(1) or graph)

    def step(_):
        with torch.profiler.record_function("forward"):
            model(torch.ones(2, 4))

    step(0)
    recording = record(step)
    assert (len(graphs), rows_of(recording.trace, "addmm", "flops")) == (1, [(72,), (72,)])


def test_a_record_function_can_still_be_scripted():
    def annotated(x):
        with torch.autograd.profiler.record_function("inside"):
            return x + 1

    with quiet(), pyprof.profile():
        assert torch.jit.script(annotated)(torch.ones(1)).item() == 2


@pytest.mark.parametrize("memory", [False, True])
def test_starting_and_stopping_keep_none_of_the_callers_tensors_alive(memory):
    """Without the garbage collector, so that a reference cycle of ours through the caller's frame shows."""

    def step(recording):
        tensor = torch.ones(2)
        recording.step()
        return weakref.ref(tensor)

    gc.disable()
    try:
        with pyprof.profile(skip=2, steps=2, memory=memory) as recording:
            alive = [step(recording)() is not None for _ in range(5)]
    finally:
        gc.enable()
    assert alive == [False] * 5


# The true step time


def test_unrecorded_steps_are_timed_without_warm_up_and_stored(monkeypatch, tmp_path):
    clock = [0]
    monkeypatch.setattr(step_clock, "time", type("Clock", (), {"perf_counter_ns": lambda: clock[0]}))

    def step(number):
        clock[0] += [9000, 5000, 1000, 1100, 1200, 7777, 8888][number]
        torch.ones(2)

    recording = record(step, skip=6, steps=1)
    write(read(recording.trace), str(tmp_path / "records.jsonl"))
    assert read(tmp_path / "records.jsonl").facts.unrecorded_step_ns == (1000, 1100, 1200)
    assert "over 3 steps with no recording" in str(recording)


def test_on_a_gpu_steps_are_timed_by_events_and_the_host_does_not_wait(monkeypatch):
    log = []

    class Event:
        def __init__(self, enable_timing):
            self.milliseconds = len(log) ** 2

        def record(self, stream):
            log.append("record")

        def synchronize(self):
            log.append("wait")

        def elapsed_time(self, end):
            return end.milliseconds - self.milliseconds

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_stream", object)
    clock = step_clock.StepClock()
    for _ in range(3):
        clock.tick()
    assert log == ["record"] * 3
    assert clock.times_ns() == (1_000_000, 3_000_000)


# Pieces


def multiply_ten_times(_=None):
    for _ in range(10):
        torch.ones(2, 4) @ torch.ones(4, 4)


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_the_file_is_whole_after_each_piece_and_says_that_it_is_unfinished(small_pieces, tmp_path, name):
    trace, products = tmp_path / name, []
    with pyprof.profile(trace) as recording:
        for _ in range(3):
            multiply_ten_times()
            recording.step()
            events = json.loads(gzip.decompress(trace.read_bytes()) if "gz" in name else trace.read_bytes())
            products.append(sum("'op':'aten::mm'" in event["name"] for event in events["traceEvents"]))
        (tmp_path / "killed").write_bytes(trace.read_bytes())
    assert products == [10, 20, 30]
    assert rows_of(tmp_path / "killed", "mm", "step") == [(step,) for step in range(3) for _ in range(10)]
    assert "its last piece is missing" in complaints(tmp_path / "killed")
    assert complaints(trace) == ""
    assert sorted(file.name for file in tmp_path.iterdir()) == ["killed", name]


def test_a_long_step_is_cut_too_and_keeps_its_ranges_but_not_the_pauses(small_pieces, monkeypatch):
    add, pieces = TraceFile.add, []
    monkeypatch.setattr(TraceFile, "add", lambda *args: (time.sleep(0.3), pieces.append(add(*args))))
    model, started = nn.Linear(4, 4), time.perf_counter_ns()
    with pyprof.profile() as recording:
        with torch.profiler.record_function("outer"), pyprof.layer("inner"):
            result = torch.ones(2, 4)
            for _ in range(300):
                result = model(result)
        result.sum().backward()
        recording.step()
    elapsed, capture = time.perf_counter_ns() - started, read(recording.trace)
    assert len(pieces) >= 3
    assert (
        rows_of(recording.trace, "addmm", "step", "ranges", "layer") == [(0, '["outer"]', '["inner"]')] * 300
    )
    assert set(rows_of(recording.trace, "mm", "step", "path")) == {(0, "Linear")}
    ((start, end, partial),) = capture.steps.select("start", "end", "partial").rows()
    assert not partial and end - start < elapsed - len(pieces) * 0.3e9


def test_the_marked_step_alone_replaces_no_file(small_pieces, tmp_path):
    with pyprof.profile(tmp_path / "trace.json", skip=1):
        for _ in range(30):
            multiply_ten_times()
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_ends_the_recording_but_not_the_program(small_pieces, monkeypatch, tmp_path):
    write_parts, done = TraceFile._write, []

    def fill(file, parts):
        write_parts(file, parts[:2] if done else parts)
        if done and len(parts) > 1:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(TraceFile, "_write", fill)
    with pytest.raises(PyprofError, match="No space"), pyprof.profile(tmp_path / "t.json.gz") as recording:
        for number in range(4):
            multiply_ten_times()
            recording.step()
            done.append(number)
    assert (done, len(rows_of(tmp_path / "t.json.gz", "mm", "step"))) == ([0, 1, 2, 3], 10)
    json.loads(gzip.decompress((tmp_path / "t.json.gz").read_bytes()))


def test_no_piece_is_cut_while_another_thread_is_inside_an_op():
    inside, leave = threading.Event(), threading.Event()

    class Waits(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            inside.set()
            return leave.wait() and x

    thread = threading.Thread(target=Waits.apply, args=[torch.ones(1)])
    thread.start()
    inside.wait()
    was_safe = safe_points.is_safe_now()
    leave.set()
    thread.join()
    assert (was_safe, safe_points.is_safe_now()) == (False, True)


# The program's own profiler


@contextmanager
def as_pyprof_run(trace, **window):
    recorder = Recorder(TorchCollector(trace, None), marks_steps=bool(window), resumes=True, **window)
    recorder.begin()
    try:
        yield recorder
    finally:
        recorder.finish()


def multiply(rows):
    torch.ones(rows, 4) @ torch.ones(4, 4)


def products_seen_by(profiler):
    return sum(event.count for event in profiler.key_averages() if event.key == "aten::mm")


@pytest.mark.parametrize(
    "theirs", [torch.profiler.profile, torch.autograd.profiler.profile, profiler_legacy.profile]
)
def test_recording_waits_while_the_programs_profiler_runs(tmp_path, theirs):
    with quiet(), as_pyprof_run(tmp_path / "trace.json"), torch.profiler.record_function("round it all"):
        multiply(1)
        with theirs() as profiler:
            multiply(2)
        with torch.autograd.profiler.emit_nvtx(), torch.autograd.profiler.emit_itt():
            multiply(3)
    assert products_seen_by(profiler) == 1
    assert rows_of(tmp_path / "trace.json", "mm", "flops") == [(32,), (96,)]
    assert "own profiler" in complaints(tmp_path / "trace.json")


def test_steps_that_a_scheduled_profiler_takes_are_made_up_for(tmp_path):
    counts, schedule = [], torch.profiler.schedule(wait=2, warmup=1, active=2, repeat=1)
    theirs = torch.profiler.profile(
        schedule=schedule, on_trace_ready=lambda profiler: counts.append(products_seen_by(profiler))
    )
    with quiet(), as_pyprof_run(tmp_path / "trace.json", skip=1, steps=3) as recorder, theirs:
        for number in range(10):
            multiply(number + 1)
            recorder.step()
            theirs.step()
    assert counts == [2]
    steps = [text for text in range_texts(tmp_path / "trace.json") if text.startswith("ProfilerStep")]
    assert steps == ["ProfilerStep#1", "ProfilerStep#6", "ProfilerStep#7"]
    assert [row for row in rows_of(tmp_path / "trace.json", "mm", "step", "flops") if row[0]] == [
        (1, 64),
        (6, 224),
        (7, 256),
    ]


def test_the_programs_profiler_gets_no_markers_after_the_window_either(tmp_path):
    with quiet(), as_pyprof_run(tmp_path / "trace.json", steps=1) as recorder:
        recorder.step()
        with torch.profiler.profile() as profiler:
            multiply(2)
    assert products_seen_by(profiler) == 1


def test_a_profile_inside_a_run_gets_its_own_ops(small_pieces, tmp_path):
    with as_pyprof_run(tmp_path / "trace.json"):
        multiply(1)
        inner = record(multiply_ten_times)
        multiply(3)
    assert len(rows_of(inner.trace, "mm", "line")) == 20
    assert rows_of(tmp_path / "trace.json", "mm", "flops") == [(32,), (96,)]


def test_an_emitter_that_a_tool_hears_runs_and_recording_waits(tmp_path, monkeypatch):
    emitter, seen = torch.autograd.profiler.emit_itt, []
    monkeypatch.setenv("INTEL_LIBITTNOTIFY64", "")
    # Not every build of torch can emit.
    monkeypatch.setattr(emitter, "__enter__", lambda self: seen.append((self.enabled, TorchCollector.active)))
    monkeypatch.setattr(emitter, "__exit__", lambda *_: None)
    with as_pyprof_run(tmp_path / "trace.json"):
        with emitter():
            multiply(2)
        multiply(3)
    assert (seen, rows_of(tmp_path / "trace.json", "mm", "flops")) == ([(True, None)], [(96,)])


def test_a_thread_that_never_rests_delays_a_piece_but_not_for_ever(small_pieces, monkeypatch, tmp_path):
    monkeypatch.setattr(safe_points, "is_safe_now", lambda: False)
    saved = []
    with pyprof.profile(tmp_path / "trace.json") as recording:
        for _ in range(8):
            multiply_ten_times()
            recording.step()
            saved.append(recording.trace.exists())
    assert (saved[0], saved[-1], len(rows_of(recording.trace, "mm", "step"))) == (False, True, 80)
