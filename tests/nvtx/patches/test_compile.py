import importlib
import sys

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint

import pyprof
from pyprof.model.signature import Signature, Tensor
from pyprof.nvtx.private import RELEASE
from tests.nvtx.comparing import bits_of
from tests.nvtx.programs import Cube, small_model, train


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()
    yield
    torch.compiler.reset()


class Breaking(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = small_model()

    def forward(self, x):
        with pyprof.layer("inner"):
            x = Cube.apply(self.inner(x))
        x = eager_part(x)
        return x.cos()


@torch.compiler.disable(recursive=False)
def eager_part(x):
    with pyprof.layer("eager"):
        return x.sin()


def compiled_training(how):
    """The results, how many graphs were compiled with how many ops, and the graph breaks."""
    torch.compiler.reset()
    counters.clear()
    backend = CompileCounterWithBackend("aot_eager")

    def program():
        model = Breaking()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        if how == "in place":
            model.compile(backend=backend)
        elif how == "optimizer":
            optimizer.step = torch.compile(optimizer.step, backend=backend)
        return train(model, optimizer, torch.compile(model, backend=backend) if how == "wrapped" else None)

    return bits_of(program), backend.frame_count, backend.op_count, dict(counters["graph_break"])


@pytest.mark.parametrize("how", ["wrapped", "in place", "optimizer"])
def test_same_results_graphs_and_breaks(how, listener):
    without = compiled_training(how)
    pyprof.init(force=True)
    assert compiled_training(how) == without
    assert without[1] > 0
    assert listener.ops("aten::addmm")


def test_switching_on_and_off_recompiles_nothing(listener):
    model, x = torch.compile(small_model(), backend="aot_eager", fullgraph=True), torch.ones(2, 8)
    model(x)
    with torch.compiler.set_stance("fail_on_recompile"):
        pyprof.init(force=True)
        model(x)
        pyprof.shutdown()
        with pyprof.profile():
            model(x)
        model(x)
    assert len(listener.ops("aten::addmm")) == 2


def test_inductors_fused_kernels_are_marked_and_give_the_same_results(listener):
    def make():
        return torch.compile(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()), fullgraph=True)

    def step(model):
        output = model(torch.ones(4, 8))
        return output, torch.autograd.grad(output.sum(), list(model.parameters()))

    with torch._inductor.config.patch(compile_threads=1):
        without = bits_of(lambda: step(make()))
        pyprof.init(force=True)
        assert bits_of(lambda: step(make())) == without
    fused = [each.marker for each in listener.ops() if each.op.startswith("cpp_fused")]
    forward, backward = [marker for marker in fused if not marker.node][-1], fused[-1]
    (scope,) = listener.ops("aten::addmm")[-1].around
    assert (scope.marker.signature, scope.marker.path) == (None, "Sequential")
    assert "gelu" in forward.signature.op
    assert Tensor((4, 8), "float32", (8, 1)) in forward.signature.args
    assert (forward.path, forward.phase) == ("Sequential", "forward")
    assert (backward.node, backward.stack) == ("CompiledFunctionBackward", forward.stack)
    products = [each.marker for each in listener.ops() if each.op in ("aten::addmm", "aten::mm")]
    assert [(marker.path, bool(marker.node)) for marker in products] == [("0", False), ("0", True)]


class TwoLayers(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = torch.nn.Linear(8, 16, bias=False), torch.nn.Linear(16, 8, bias=False)

    def forward(self, x):
        x = self.up(x)
        return self.down(x)


def test_one_compiled_block_has_the_layers_and_lines_of_each_use(listener, tmp_path, monkeypatch):
    """It has only products, so that no C++ is compiled. It is compiled before the markers are on."""
    monkeypatch.setenv(
        "TORCHINDUCTOR_CACHE_DIR", str(tmp_path)
    )  # Another checkout's graph has its own lines.
    model, x = torch.nn.Sequential(TwoLayers(), TwoLayers()), torch.ones(4, 8, requires_grad=True)
    for block in model:
        block.compile()
    model(x).sum().backward()
    pyprof.init(force=True)
    with torch.compiler.set_stance("fail_on_recompile"):
        model(x).sum().backward()
    markers = [each.marker for each in listener.ops("aten::mm")]
    forward = ["0.up", "0.down", "1.up", "1.down"]
    assert [marker.path for marker in markers[:4]] == forward
    assert sorted(marker.path for marker in markers[4:]) == sorted(forward * 2)
    if RELEASE >= (2, 8):  # Earlier ones keep no lines with a compiled graph.
        first = TwoLayers.forward.__code__.co_firstlineno
        lines = {(marker.path[2:], marker.stack[-1]) for marker in markers}
        assert lines == {("up", f"{__file__}:{first + 1}"), ("down", f"{__file__}:{first + 2}")}


def test_triton_imported_after_init(marked, tmp_path, monkeypatch):
    """A stand-in with Triton's launch interface; `check_cuda_build.py` tries the real one."""
    (tmp_path / "triton/runtime").mkdir(parents=True)
    (tmp_path / "triton/runtime/jit.py").write_text(
        "class JITFunction:\n    def run(self, *args, grid, warmup, **kwargs):\n        return grid\n"
    )
    pyprof.shutdown()
    for name in [name for name in sys.modules if name.partition(".")[0] == "triton"]:
        monkeypatch.delitem(sys.modules, name)
    for package in ("triton", "triton/runtime"):
        (tmp_path / package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    pyprof.init(force=True)
    try:
        kernel = importlib.import_module("triton.runtime.jit").JITFunction()
    finally:
        for name in ("triton", "triton.runtime", "triton.runtime.jit"):
            del sys.modules[name]
    kernel.fn = small_model
    x = torch.ones(3)
    assert kernel.run(x, 3, grid=(1,), warmup=False, BLOCK=4) == (1,)
    kernel.run(x, 3, grid=(1,), warmup=True)
    expected = Signature("small_model", (Tensor((3,), "float32", (1,)), 3), (("BLOCK", 4),))
    assert marked.one("small_model").marker.signature == expected


def test_an_inductor_triton_launch_carries_its_recorded_cost(listener, monkeypatch):
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    monkeypatch.setattr(CachingAutotuner, "run", lambda self, *args, stream: None)  # There is no GPU.
    kernel = object.__new__(CachingAutotuner)
    kernel.inductor_meta = {"kernel_name": "triton_poi_fused_add_0", "kernel_flop": 3, "kernel_num_gb": 1e-8}
    pyprof.init(force=True)
    kernel.run(torch.ones(3), 3, stream=0)
    pyprof.shutdown()
    signature = listener.one("triton_poi_fused_add_0").marker.signature
    assert (len(signature.args), signature.fact("kernel_flop"), signature.fact("kernel_num_gb")) == (
        2,
        3,
        1e-8,
    )


@pytest.mark.parametrize("marked", [True, False])
@pytest.mark.parametrize("reentrant", [None, True, False])
def test_only_a_checkpoint_makes_a_compiled_backward_a_recompute(tmp_path, marked, reentrant):
    net = torch.nn.Sequential(
        torch.nn.Linear(4, 8, bias=False), torch.nn.Tanh(), torch.nn.Linear(8, 2, bias=False)
    )
    compiled, x = torch.compile(net, backend="aot_eager"), torch.ones(3, 4, requires_grad=True)

    def step():
        y = compiled(x) if reentrant is None else checkpoint(compiled, x, use_reentrant=reentrant)
        y.sum().backward()

    step()
    path = str(tmp_path / "trace.json")
    with pyprof.profile(path) if marked else torch.profiler.profile(with_stack=True) as profile:
        step()
    if not marked:
        profile.export_chrome_trace(path)
    rows = pyprof.load(path).rows.filter(op="mm")
    again = ["recompute"] * 2 * (reentrant is not None)
    assert rows["phase"].to_list() == ["forward"] * 2 + again + ["backward"] * 4
    assert all(path.startswith(rows["path"][-1]) for path in rows["path"])
