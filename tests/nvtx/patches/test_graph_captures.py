"""What runs between a CUDA graph's `capture_begin` and `capture_end`. On a CPU, those two do nothing here."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

import pyprof
from pyprof.nvtx.markers.dispatch import MODE
from pyprof.nvtx.patches.graph_captures import watch_captures
from pyprof.nvtx.session import session


def modes():
    """How many times ours is on this thread's stack."""
    return _get_current_dispatch_mode_stack().count(MODE)


class Graph:
    def capture_begin(self):
        pass

    def capture_end(self):
        pass

    def replay(self):
        pass


@pytest.fixture(autouse=True)
def graph_class(monkeypatch):
    monkeypatch.setattr(torch.cuda.graphs, "CUDAGraph", Graph)
    if session._mending:  # It outlasts a recording while a thread of an earlier test lives.
        watch_captures(session._mending)


@contextmanager
def capture():
    graph = Graph()
    graph.capture_begin()
    yield
    graph.capture_end()


def captured_ops():
    """Under a mode, torch adds this bias out of place, and copies once more for the gather's gradient."""
    x, weight, bias = (torch.ones(size, requires_grad=True) for size in ((4, 3, 8), (8, 8), 8))
    index = torch.zeros(3, 4, 1, dtype=torch.int64)
    with torch.profiler.profile() as profiler, capture():
        torch.nn.functional.linear(x.transpose(0, 1), weight, bias).gather(2, index).sum().backward()
    return [event.name for event in profiler.events() if event.name.startswith("aten::")]


def test_a_capture_runs_the_same_ops_with_and_without_markers(listener):
    without = captured_ops()
    pyprof.init(force=True)
    assert captured_ops() == without
    assert "aten::scatter_add_" in without
    torch.eye(2)
    assert listener.names()[-1] == "aten::eye"


@pytest.mark.parametrize(
    ("before", "during", "after"), [(True, pyprof.shutdown, 0), (False, lambda: pyprof.init(force=True), 1)]
)
def test_marking_that_is_switched_in_a_capture_waits_for_its_end(listener, before, during, after):
    pyprof.init(force=before)
    with capture():
        during()
        assert modes() == 0
    assert modes() == after


def test_a_thread_that_starts_in_a_capture_has_no_mode(marked):
    with capture(), ThreadPoolExecutor(1) as pool:
        assert pool.submit(modes).result() == 0


def test_a_thread_that_keeps_its_mode_after_the_recording_captures_without_it(marked):
    def modes_outside_and_inside():
        outside = modes()
        with capture():
            return outside, modes()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(modes).result()
        pyprof.shutdown()
        assert pool.submit(modes_outside_and_inside).result() == (1, 0)


def test_a_capture_inside_a_compiled_function_and_its_backward(marked):
    """torch.compile's graph trees capture from there, round code that switches Dynamo off."""
    seen = []

    def capturing(graph_module, inputs):
        def run(*args):
            with capture():
                seen.append(torch.compiler.disable(lambda: modes())())
                return graph_module(*args)

        return make_boxed_func(run)

    compiled = torch.compile(lambda x: x.sin(), backend=aot_autograd(fw_compiler=capturing))
    compiled(torch.ones(2, requires_grad=True)).sum().backward()
    torch.compiler.reset()
    assert (seen, modes()) == ([0, 0], 1)


def test_a_capture_inside_an_op_leaves_one_mode(marked):
    @torch.library.custom_op("captures::inside", mutates_args=())
    def inside(x: torch.Tensor) -> torch.Tensor:
        with capture():
            return x * modes()

    assert (inside(torch.ones(1)).item(), modes()) == (0, 1)
