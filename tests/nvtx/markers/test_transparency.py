import gc
import sys
import threading
import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

import pyprof
from pyprof.nvtx.markers import calls
from pyprof.nvtx.own_faults import FirstFault
from tests.nvtx.comparing import bits_of
from tests.nvtx.programs import PROGRAMS, Cube, small_model


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_are_the_same_bit_for_bit(name, listener):
    without = bits_of(PROGRAMS[name])
    assert not listener.ranges
    pyprof.init(force=True)
    assert bits_of(PROGRAMS[name]) == without
    assert listener.ops()


def test_the_documented_exceptions_differ_only_by_rounding(listener):
    def program():
        torch.manual_seed(0)
        x = torch.randn(8, 8, requires_grad=True)
        return torch.autograd.grad(x.prod(1).sum(), x), torch.linalg.svdvals(x.detach())

    without = program()
    pyprof.init(force=True)
    torch.testing.assert_close(program(), without)


def test_the_fused_encoder_stays_fused(marked):
    PROGRAMS["fused_encoder"]()
    assert len(marked.ops("aten::_transformer_encoder_layer_fwd")) == 4


def test_no_tensor_value_is_read(marked):
    seen = []

    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            seen.append(str(func))
            return func(*args, **kwargs)

    pyprof.shutdown()
    scalar = torch.tensor(2.0)
    with Watcher():
        scalar * scalar
        pyprof.init(force=True)
        scalar * scalar
    assert seen == ["aten.mul.Tensor"] * 2


def test_no_tensor_frame_or_module_is_kept_alive(marked):
    class Freeing(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = small_model()

        def forward(self):
            x = torch.randn(5, 8)
            alive = weakref.ref(x)
            with torch.no_grad():
                self.inner(x + 1)
            del x
            return alive()

    def train_once():
        local, model = torch.randn(5, 8), small_model()
        output = model(local)
        output.sum().backward()
        return [weakref.ref(each) for each in (local, output, model, model[0], model[0].weight)]

    gc.disable()
    try:
        assert Freeing().forward() is None
        assert Freeing()() is None
        assert [alive() for alive in train_once()] == [None] * 5
    finally:
        gc.enable()


def test_the_programs_own_locals_are_left_alone(marked):
    class Peeking(torch.nn.Module):
        def forward(self, x):
            variables = locals()
            x + 1
            return variables

    assert "x" in Peeking().forward(torch.ones(1))


def test_ranges_close_when_an_op_raises(marked):
    with pytest.raises(RuntimeError, match="shapes"), pyprof.layer("failing"):
        torch.ones(2, 3) @ torch.ones(2, 3)
    torch.zeros(1)
    assert len(marked.one("aten::mm").around) == 1
    assert marked.one("aten::zeros").around == ()


def test_a_fault_in_marking_is_one_warning(marked, monkeypatch):
    monkeypatch.setattr(calls, "key_of", lambda values: 1 / 0)
    monkeypatch.setattr(calls.calls, "_fault", FirstFault())
    assert (torch.ones(2) + 1).tolist() == [2, 2]
    assert len(marked.warnings) == 1
    assert "aten::ones ran without a marker" in str(marked.warnings.pop().message)


def test_init_twice_marks_once_and_takes_pyprofs_arguments(marked):
    pyprof.nvtx.init(enable_function_stack=True, capture_input_ops=True)
    torch.ones(1)
    assert marked.names() == ["aten::ones"]


def test_shutdown_restores_everything(listener):
    import torch._inductor.codecache

    def state():
        owners = (threading.Thread, torch.autograd.profiler, torch.cuda.nvtx, torch.nn.Module, Cube)
        owners += (torch._inductor.codecache.PyCodeCache,)
        return (
            [dict(vars(owner)) for owner in owners],
            list(sys.meta_path),
            _get_current_dispatch_mode_stack(),
        )

    before = state()
    pyprof.init(force=True)
    pyprof.wrap(Cube, "forward")
    assert state() != before
    pyprof.shutdown()
    pyprof.shutdown()
    assert state() == before
    torch.ones(1)
    assert not listener.ranges


def test_init_and_shutdown_inside_another_mode(listener):
    class Other(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            return func(*args, **kwargs)

    with Other():
        pyprof.init(force=True)
    torch.ones(1)
    with Other() as other:
        pyprof.shutdown()
        assert _get_current_dispatch_mode_stack() == [other]
    assert listener.names() == ["aten::ones"]
    assert _get_current_dispatch_mode_stack() == []


def test_without_a_profiler_marking_is_off_and_says_so_once(python):
    result = python(
        "-c",
        "import torch, pyprof; pyprof.init(); pyprof.init(); print(torch._C._len_torch_dispatch_stack())",
    )
    assert result.stdout == "0\n"
    assert result.stderr.count("no profiler is attached") == 1
