"""What each marker says of its op."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import pyprof
from pyprof.model.signature import Signature, Tensor, Unknown
from pyprof.nvtx.markers import calls
from tests.nvtx.listening import marked_ops, next_line, trace_events
from tests.nvtx.programs import Cube, gram


class Tower(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return nn.Tanh()(x)

    def encode(self, x):
        return self.layers[1](x)


def paths(listener, op="aten::addmm"):
    return [each.marker.path for each in listener.ops(op)]


def test_arguments_line_and_node_number(marked):
    x = torch.ones(3, 2, dtype=torch.float64, requires_grad=True).t()
    line = next_line()
    total = x.sum(1, keepdim=True, dtype=torch.float32)
    marker = marked.one("aten::sum").marker
    arguments = (Tensor((2, 3), "float64", (1, 2)), (1,), True)
    assert marker.signature == Signature("aten::sum", arguments, (("dtype", "float32"),))
    assert marker.stack[-1] == line
    assert not any("/torch/" in frame or "/pyprof/nvtx/" in frame for frame in marker.stack)
    assert marked.one("aten::sum").payload == total.grad_fn._sequence_nr()


def test_equal_numbers_of_different_types_stay_apart(marked):
    x = torch.arange(2)
    for factor in (1, 1.0, True, float("nan"), float("nan")):
        x * factor
    factors = [each.marker.signature.args[1] for each in marked.ops("aten::mul")]
    assert list(map(repr, factors)) == ["1", "1.0", "True", "nan", "nan"]


def test_only_an_op_that_creates_a_node_has_its_number(marked):
    x = torch.ones(3, requires_grad=True)
    y = x.exp()
    y.argmax()
    with torch.no_grad():
        y.sin()
    z = y.clone()
    z[0].relu_()
    z.gt(0)
    assert marked.one("aten::exp").payload == y.grad_fn._sequence_nr()
    assert [marked.one(f"aten::{op}").payload for op in ("ones", "argmax", "sin", "gt")] == [None] * 4
    assert {each.payload for each in marked.ops("aten::detach")} == {None}


def test_backward_ops_name_their_node_and_its_number(marked):
    x = torch.ones(3, requires_grad=True)
    x.sin().sum().backward()
    backward = marked.one("aten::cos")
    assert (backward.marker.node, backward.payload) == ("SinBackward0", marked.one("aten::sin").payload)


def test_nodes_without_a_forward_op_carry_their_place(marked):
    x = torch.ones(2, 3, requires_grad=True)
    cubed = Cube.apply(x)
    line = next_line()
    cubed[0].sigmoid_()
    cubed.sum().backward()
    in_place = marked.one("aten::sigmoid_backward").marker
    assert ("CopySlices" in in_place.node, in_place.stack[-1]) == (True, line)
    forward, backward = (each.marker for each in marked.ops("aten::pow"))
    assert (backward.node, backward.stack) == ("CubeBackward", forward.stack)


def test_gradient_accumulation_gets_the_parameters_module_and_line(marked):
    model = Tower()
    for _ in range(2):
        model(torch.ones(1, 4)).sum().backward()
    sums = [each.marker for each in marked.ops("aten::add_")]
    assert sorted(marker.path for marker in sums) == ["layers.0"] * 2 + ["layers.1"] * 2
    assert {marker.stack[-1] for marker in sums} == {marked.ops("aten::addmm")[0].marker.stack[-1]}


def test_those_nodes_and_recomputation_run_inside_their_forwards_layers(marked):
    model = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid())
    for _ in range(2):
        with pyprof.layer("outer"), pyprof.layer("inner"):
            output = Cube.apply(checkpoint(model, torch.ones(1, 4, requires_grad=True), use_reentrant=True))
        output.sum().backward()
    for op in ("aten::pow", "aten::addmm", "aten::add_"):
        assert [each.text for each in marked.ops(op)[-1].around][:2] == ["layer:outer", "layer:inner"]
    assert marked.ops("aten::add_")[-1].marker.stack


def test_an_op_in_a_double_backward_has_both_numbers(marked):
    x = torch.ones(3, requires_grad=True)
    (slope,) = torch.autograd.grad(x.sin().sum(), x, create_graph=True)
    product = marked.one("aten::mul")
    assert product.payload == slope.grad_fn._sequence_nr()
    assert product.marker.stack == marked.one("aten::sin").marker.stack
    assert (product.around[-1].marker.node, product.around[-1].payload) == (
        "SinBackward0",
        marked.one("aten::sin").payload,
    )


@pytest.mark.parametrize("reentrant", [True, False])
def test_recomputation(marked, reentrant):
    model = nn.Sequential(Tower())
    model(torch.ones(1, 4))
    marked.ranges.clear()
    checkpoint(model[0], torch.ones(1, 4, requires_grad=True), use_reentrant=reentrant).sum().backward()
    assert [each.marker.phase for each in marked.ops("aten::addmm")] == ["forward"] * 2 + ["recompute"] * 2
    assert paths(marked) == ["0.layers.0", "0.layers.1"] * 2
    assert {each.marker.phase for each in marked.ops("aten::mm")} == {None}


@pytest.mark.parametrize("call", [Tower.__call__, Tower.forward])
def test_module_paths_are_attribute_paths(marked, call):
    call(Tower(), torch.ones(1, 4))
    assert paths(marked) == ["layers.0", "layers.1"]
    assert marked.ops("aten::addmm")[0].marker.module == "Linear"
    assert paths(marked, "aten::tanh") == ["Tower"]  # A module made on the fly is nobody's attribute.


def test_paths_through_another_method_and_after_changes(marked):
    model, x = Tower(), torch.ones(1, 4)
    model.layers[0](x)
    model.encode(x)
    model.layers.append(nn.Linear(4, 4))
    model(x)
    assert paths(marked) == ["Linear", "layers.1", "layers.0", "layers.1", "layers.2"]


def test_models_with_the_same_paths_are_told_apart(marked):
    student, teacher, x = Tower(), Tower(), torch.ones(1, 4)
    for model in (student, teacher, student):
        model.encode(x)
    assert paths(marked) == ["layers.1", "Tower#2.layers.1", "layers.1"]


def test_inference_mode_gives_the_same_ops_as_no_grad(marked):
    model, x = nn.Sequential(nn.Conv1d(2, 2, 3), nn.Linear(2, 4)), torch.ones(1, 2, 4)
    seen = []
    for context in (torch.no_grad, torch.inference_mode):
        marked.ranges.clear()
        with context():
            model(x)
        seen.append(marked.names())
    assert seen[0] == seen[1]
    assert {"aten::convolution", "aten::addmm"} <= set(seen[1])


def test_autocast_gives_the_true_dtype(marked):
    with torch.autocast("cpu", torch.bfloat16):
        torch.ones(2, 2) @ torch.ones(2, 2)
    assert marked.one("aten::mm").marker.signature.args[0].dtype == "bfloat16"


def test_a_subclass_shows_the_ops_that_it_runs(marked):
    TwoTensor(torch.ones(2), torch.ones(2)).exp()
    assert len(marked.ops("aten::exp")) == 2


def test_sparse_and_meta_tensors_are_not_passed_off_as_ordinary(marked):
    torch.eye(2).to_sparse() @ torch.ones(2, 2)
    torch.ones(2, device="meta").exp()
    assert marked.ops("aten::mm")[0].marker.signature.args[0] == Unknown("any")
    assert marked.one("aten::exp").marker.device == "meta"


def test_a_scalar_that_keeps_changing_does_not_make_endless_strings(marked):
    weight = nn.Parameter(torch.ones(3))
    weight.grad = torch.ones(3)
    for foreach in (False, True):
        optimizer = torch.optim.Adam([weight], foreach=foreach)
        for _ in range(50):
            optimizer.step()
    for op in ("aten::addcdiv_", "aten::_foreach_addcdiv_"):
        assert len({each.text for each in marked.ops(op)}) == 9
    assert marked.ops("aten::addcdiv_")[-1].marker.signature.kwargs == (("value", Unknown("scalar")),)
    assert marked.ops("aten::lerp_")[-1].marker.signature.args[2] == pytest.approx(0.1)


def test_sizes_are_recorded_however_many_there_are(marked, monkeypatch):
    monkeypatch.setattr(calls, "_MOST_LABELS", 10)
    for size in range(50):
        torch.arange(size)
    assert [each.marker.signature.args for each in marked.ops()] == [(size,) for size in range(50)]
    assert (
        sum(len(site.labels) for place in calls.calls._places._places for site in place.sites.values()) <= 10
    )


def test_threads_that_the_user_starts(marked):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: Tower()(torch.ones(1, 4))).result()
    assert paths(marked) == ["layers.0", "layers.1"]
    assert marked.one("aten::tanh").thread != threading.get_ident()


def test_optimizer_steps_and_waits_for_data(marked):
    weight = nn.Parameter(torch.ones(3))
    optimizer = torch.optim.SGD([weight], lr=0.1)
    line = next_line()
    for batch in DataLoader([torch.ones(3)]):
        weight.grad = batch[0]
        optimizer.step()
    update, collation = marked.one("aten::add_"), marked.one("aten::stack")
    assert [update.around[0].text, update.around[1].marker.phase] == ["Optimizer.step#SGD.step", "optimizer"]
    assert (collation.around[1].marker.phase, collation.around[1].marker.stack[-1]) == ("data", line)
    assert (update.marker.phase, collation.marker.phase) == ("optimizer", "data")


def test_a_custom_op_encloses_the_ops_of_its_kernel(marked):
    gram(torch.ones(3, 5), 2.0)
    custom = marked.one("pyprof_tests::gram")
    assert custom.marker.signature.args == (Tensor((3, 5), "float32", (5, 1)), 2.0)
    assert marked.one("aten::mm").around == (custom,)


def test_layers_nest_and_torch_cuda_nvtx_reaches_both_tools(marked, tmp_path):
    @pyprof.layer("inner")
    def work():
        torch.cuda.nvtx.range_push("layer:pushed")
        torch.ones(1)
        torch.cuda.nvtx.range_pop()

    with pyprof.profile(tmp_path / "trace.json"), pyprof.layer('say "hi"'):
        work()
    assert [each.text for each in marked.one("aten::ones").around][:2] == ['layer:say "hi"', "layer:inner"]
    names = [event["name"] for event in trace_events(tmp_path / "trace.json")]
    assert [name for name in names if "layer:" in name] == ["layer:say 'hi'", "layer:inner", "layer:pushed"]


def test_layers_that_end_out_of_order_leave_nothing_open(marked):
    def batches():
        with pyprof.layer("producer"):
            yield

    producer = batches()
    next(producer)
    with pyprof.layer("consumer"):
        producer.close()
    Cube.apply(torch.ones(1, requires_grad=True)).backward()
    assert [each.around for each in marked.ops("aten::pow")] == [(), ()]


def test_the_users_own_torch_profiler_gets_markers(tmp_path):
    pyprof.init()
    try:
        with torch.profiler.profile() as profiler:
            Tower()(torch.ones(1, 4))
        assert torch._C._len_torch_dispatch_stack() == 0
    finally:
        pyprof.shutdown()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    products = [
        marker for marker in marked_ops(tmp_path / "trace.json") if marker.signature.op == "aten::addmm"
    ]
    assert [marker.path for marker in products] == ["layers.0", "layers.1"]
