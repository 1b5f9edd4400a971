"""The ops and calls that a dispatch mode would change. Each is compared with a run that has no markers."""

import warnings
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.utils.flop_counter import FlopCounterMode

import pyprof
from pyprof.nvtx.patches import kernel_launches
from pyprof.nvtx.patching import Patches
from tests.nvtx.comparing import bits_of
from tests.nvtx.listening import next_line


def rank_into_out():
    out = torch.tensor(-1)
    return torch.linalg.matrix_rank(torch.eye(3), out=out), out


def hfft_into_out():
    return torch.fft.hfft2(torch.randn(4, 3, dtype=torch.complex64), out=torch.empty(4, 4))


def inverses_under_autocast():
    with torch.autocast("cpu"):
        return torch.linalg.pinv(torch.randn(5, 3)), torch.pinverse(torch.randn(5, 3))


def ctc_loss():
    scores = torch.randn(6, 1, 4).log_softmax(2).requires_grad_(not torch.is_inference_mode_enabled())
    loss = torch.nn.functional.ctc_loss(scores, torch.tensor([[1, 2]]), torch.tensor([6]), torch.tensor([2]))
    return loss, type(loss.grad_fn).__name__


def values_alone():
    x = torch.randn(9, 9)
    return torch.linalg.svdvals(x), torch.linalg.eigvals(x), torch.linalg.eigvalsh(x)


def batched():
    return torch.vmap(torch.linalg.svdvals)(torch.randn(2, 4, 4))


def scripted():
    unit = torch.jit.CompilationUnit("def f(x, out):\n  return torch.linalg.matrix_rank(x, 0.1, out=out)\n")
    out = torch.tensor(-1)
    return unit.f(torch.eye(3), out), out


PROGRAMS = [rank_into_out, hfft_into_out, inverses_under_autocast, ctc_loss, values_alone, batched, scripted]


@pytest.mark.parametrize("block", [nullcontext, torch.inference_mode, lambda: FlopCounterMode(display=False)])
@pytest.mark.parametrize("program", PROGRAMS)
def test_results_are_the_same_bit_for_bit(program, block, listener):
    with block():
        without = bits_of(program)
    pyprof.init(force=True)
    with block():
        assert bits_of(program) == without


def test_out_holds_the_rank(marked):
    assert [each.item() for each in rank_into_out()] == [3, 3]


def test_fake_tensors_and_compiled_code_pass_through(marked):
    with FakeTensorMode():
        assert torch.linalg.svdvals(torch.ones(5, 3)).shape == (3,)
    compiled = torch.compile(torch.linalg.eigvalsh, backend="aot_eager", fullgraph=True, dynamic=True)
    assert compiled(torch.eye(3)).tolist() == [1, 1, 1]
    torch.compiler.reset()


@pytest.mark.parametrize("factor", [torch.linalg.eig, torch.linalg.eigh, torch.linalg.svd])
def test_a_loss_that_depends_on_the_phase_is_still_refused(factor, marked):
    x = torch.randn(4, 4, dtype=torch.complex64, requires_grad=True)
    loss = factor(x)[-1].sum().imag
    with pytest.raises(RuntimeError, match="ill-defined"):
        loss.backward()
    factor(x * 2)[-1].abs().sum().backward()
    assert "MulBackward0" in [each.marker.node for each in marked.ops()]


def test_an_op_that_runs_whole_keeps_its_line_and_its_cost():
    x = torch.randn(16, 16)
    with pyprof.profile() as recording:
        line = next_line()
        torch.linalg.eigvalsh(x)
    priced = recording.result.rows.filter(flops=4 * 16**3 // 3)
    assert priced["line"].to_list() == [line]


@pytest.mark.parametrize("is_defined_first", [True, False])
def test_a_subclass_that_names_the_c_class(is_defined_first, listener):
    if not is_defined_first:
        pyprof.init(force=True)

    class Direct(torch.Tensor):
        def __new__(cls, data):
            return torch._C.TensorBase.__new__(cls, data)

    pyprof.init(force=True)
    assert type(Direct(torch.ones(2))) is Direct


def test_a_kernels_arguments_may_have_any_name(marked):
    class Launcher:
        def run(self, *args, **kwargs):
            return kwargs

    given = dict.fromkeys(["kernel", "op", "args", "launch", "function"], 3)
    with Patches() as patches:
        kernel_launches._mark_launches(
            "Launcher", kernel_launches._triton_op, patches, SimpleNamespace(Launcher=Launcher)
        )
        assert Launcher().run(**given) == given
    assert marked.names() == ["triton_kernel"]


def test_a_warning_inside_an_op_names_the_programs_line(marked):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        line = next_line()
        torch.ones(1).std()
    assert [f"{each.filename}:{each.lineno}" for each in caught] == [line]
