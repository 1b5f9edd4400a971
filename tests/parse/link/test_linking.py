"""Dialects, backward, phases, steps and matching, on small programs whose answers are plain."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from pyprof.model.marker import Marker, encode_marker
from pyprof.model.signature import Signature, Tensor, Unknown, decode_ops
from pyprof.model.tables import Gpu
from pyprof.parse.link.ops import kernel_names
from pyprof.parse.reading import read
from tests.parse.builders import AUTOGRAD, MAIN, Program, Range, op_names, training_step

ENGINE = "autograd::engine::evaluate_function: "


@pytest.fixture
def nsys_read(tmp_path):
    return lambda program: read(program.write_nsys(tmp_path / "trace.sqlite"))


@pytest.fixture
def torch_read(tmp_path):
    return lambda program: read(program.write_torch(tmp_path / "trace.json"))


def marker(op=None, *shapes, **fields):
    signature = op and Signature(op, tuple(Tensor(shape, "float32") for shape in shapes))
    return encode_marker(Marker(signature, **fields))


@pytest.mark.parametrize("writer", ["write_nsys", "write_nvprof"])
def test_a_training_step(writer, tmp_path):
    capture = read(getattr(training_step(Program()), writer)(tmp_path / "trace"))
    assert op_names(capture) == [["aten::linear", "aten::mm"], ["aten::mm"], ["aten::add_"], ["aten::add_"]]
    assert capture.work.select("dir", "phase", "layer", "seq", "sub", "tid").rows() == [
        ("fprop", "forward", '["head"]', 10, 0, MAIN),
        ("bprop", "backward", '["head"]', 10, 0, AUTOGRAD),
        ("bprop", "backward", '["head"]', 10, 1, AUTOGRAD),
        ("fprop", "optimizer", None, 11, 0, MAIN),
    ]
    assert decode_ops(capture.work["ops"][2])[0].args == (Tensor((16, 4)), Tensor((16, 4)), Unknown())
    assert op_names(capture, "forward_ops")[1] == ["aten::linear", "aten::mm"]
    assert (capture.work["host_ns"][0], capture.work["host_self_ns"][0]) == (3000, 3000)


@pytest.mark.parametrize(
    ("forward", "node", "inner"),
    [
        ("addmm", "AddmmBackward", "mm"),
        ("addmm, seq = 5", "AddmmBackward, seq = 5", "mm, seq = 0"),
        ("aten::addmm, seq = 5", "AddmmBackward, seq = 5", "aten::mm"),
    ],
)
def test_old_dialects(nsys_read, forward, node, inner):
    program = Program()
    program.op(forward, "a")
    with program.on(AUTOGRAD):
        with program.range(node):
            program.op(inner, "b")
        program.op(inner.replace("mm", "add_"), "gradient_sum")
    capture = nsys_read(program)
    assert op_names(capture) == [["aten::addmm"], ["aten::mm"], ["aten::add_"]]
    assert capture.work["dir"].to_list() == ["fprop", "bprop", "bprop"]


def test_user_ranges_are_not_taken_for_ops_or_nodes(nsys_read):
    program = Program()
    for text in ("softmax", "Backward", "MyBackward", "Model::forward", "größe, seq = many"):
        program.op(text, "k")
    capture = nsys_read(program)
    assert op_names(capture) == [[]] * 5
    assert set(capture.work["dir"]) == {"fprop"}
    assert json.loads(capture.work["ranges"][4]) == ["größe, seq = many"]


def test_a_forward_function_can_be_called_backward(nsys_read):
    program = training_step(Program())
    program.op("RegisterPostBackward, seq = 12, op_id = 9", "k")
    assert nsys_read(program).work["dir"][-1] == "fprop"


def test_numbers_that_are_off_by_one_are_linked_by_name(nsys_read):
    program = Program()
    names = ["mm", "relu", "mul", "tanh"]
    for seq, name in enumerate(names, start=1):
        program.op(f"aten::{name}, seq = {seq}", name)
    for seq, name in reversed(list(enumerate(names))):
        with program.on(AUTOGRAD):
            program.op(f"{name.title()}Backward, seq = {seq}", "k")
    assert op_names(nsys_read(program), "forward_ops")[4:] == [[f"aten::{name}"] for name in reversed(names)]


def test_an_absent_forward_is_not_found_on_another_thread(nsys_read):
    program = training_step(Program())
    with program.on(99):
        program.op("aten::copy_, seq = 3, op_id = 20", "loader_copy")
    with program.on(AUTOGRAD), program.range(f"{ENGINE}TanhBackward0"):
        program.op("TanhBackward0, seq = 3", "k")
    assert op_names(nsys_read(program), "forward_ops")[-1] == []


@pytest.mark.parametrize("writer", ["write_nsys", "write_nvprof"])
def test_our_markers_link_through_payloads(writer, tmp_path):
    program = Program()
    place = {"path": 'enc."0"', "module": "Linear", "stack": ("C:\\it's\\net.py:3", "net.py:9")}
    program.op(marker("aten::mm", (2, 3), (3, 4), **place), "forward", payload=41)
    with program.on(2**31 + 5 if writer == "write_nvprof" else AUTOGRAD):
        for _ in range(2):
            program.op(marker("aten::mm", (3, 2), (2, 4), node="MmBackward0"), "backward", payload=41)
    work = read(getattr(program, writer)(tmp_path / "trace")).work
    assert work.select("path", "line", "mod").rows() == [('enc."0"', "net.py:9", "Linear")] * 3
    assert json.loads(work["trace"][2]) == list(place["stack"])
    assert work.select("dir", "sub").rows() == [("fprop", 0), ("bprop", 0), ("bprop", 1)]


def test_torchs_ranges_fold_into_our_marker(torch_read):
    program = Program()
    with (
        program.range("aten::convolution", Sequence_number=4),
        program.range("PythonDispatchMode"),
        program.range(marker("aten::convolution", (1, 1, 4, 4), path="conv")),
        program.range("aten::convolution"),
    ):
        program.op("aten::cudnn_convolution", "conv")
        program.op("aten::add_", "bias")
    with program.on(AUTOGRAD):
        program.op(f"{ENGINE}ConvolutionBackward0", "dgrad", Sequence_number=4)
    capture = torch_read(program)
    assert op_names(capture)[:2] == [["aten::convolution"]] * 2
    assert capture.work["calls"][0].to_list() == capture.work["calls"][1].to_list()
    assert capture.work["path"].to_list() == ["conv"] * 3


def test_markers_that_cannot_be_read_are_counted(nsys_read):
    program = Program()
    for text in ("pyprof/2 {}", "pyprof/1 {'op':", "{'mod': __import__('os').abort()}"):
        program.op(text, "k")
    capture = nsys_read(program)
    assert len(capture.work) == 3
    assert sorted(capture.warnings.values()) == [1, 2]


def test_pyprof_markers_with_a_module_and_a_leak(nsys_read):
    program = Program()
    tensor = {"name": "", "type": "tensor", "shape": (3, 16), "dtype": "float16"}
    program.ranges.append(Range(repr({"mod": "torch", "op": "cat", "args": []}), 1, None, MAIN))
    with (
        program.range(
            repr({"traceMarker": ["run.py:9", "/x/site-packages/torch/nn/a.py:1"], "funcStack": "/main"})
        ),
        program.range(repr({"mod": "GRUCell", "strRepr": "16, 32"})),
    ):
        limit = {"name": "max", "type": "float", "value": "inf"}
        program.op(repr({"mod": "GRUCell", "op": "forward", "args": [tensor, limit]}), "k")
    program.launch("later")
    capture = nsys_read(program)
    extra = (("mod", "GRUCell"), ("repr", "16, 32"))
    wanted = Signature("forward", (Tensor((3, 16), "float16"),), (("max", float("inf")),), "pyprof", extra)
    assert [decode_ops(cell) for cell in capture.work["ops"]] == [(wanted,), ()]
    assert capture.work["line"].to_list() == ["run.py:9", None]


def test_frames_give_modules_and_def_lines(torch_read):
    program = Program()
    frames = ["train.py(4): main", "nn.Module: Net_0", "net.py(20): forward", "nn.Module: Linear_3"]
    frames += ["torch/nn/modules/linear.py(124): forward", "<built-in function linear>"]
    program.op("aten::mm", "k")
    program.ranges += [
        Range(name, depth, 99_000 - depth, MAIN, category="python_function")
        for depth, name in enumerate(frames)
    ]
    row = torch_read(program).work.select("path", "line", "line_is_def", "trace", "mod").row(0)
    assert row == ("Net_0.Linear_3", "net.py:20", True, '["train.py:4","net.py:20"]', "Linear")


def test_call_stack_strings_give_calling_lines(torch_read):
    program = Program()
    stack = "/env/site-packages/torch/nn/functional.py(1): relu;net.py(31): forward;run.py(9): <module>"
    program.op("aten::relu", "k", category="Operator", Call_stack=stack)
    assert torch_read(program).work.select("line", "line_is_def").row(0) == ("net.py:31", False)


def test_equal_bounds_and_touching_ranges(torch_read):
    program = Program()
    program.launch("k")
    launch = program.launches[0]
    launch.end = launch.start
    at = launch.start
    program.ranges += [
        Range("aten::relu", at - 2000, at, MAIN, args={"External id": 1}),
        Range("aten::mm", at, at + 2000, MAIN, args={"External id": 3}),
        Range("aten::linear", at, at + 2000, MAIN, args={"External id": 2}),
    ]
    assert op_names(torch_read(program)) == [["aten::linear", "aten::mm"]]


def test_recompute_is_told_from_backward_and_from_double_backward(torch_read):
    program = Program()
    with program.on(AUTOGRAD):
        with program.range(f"{ENGINE}MulBackward0", Sequence_number=1):
            program.op("aten::tanh", "again", Sequence_number=50)
            program.op("aten::mul", "gradient")
        with program.range(f"{ENGINE}MulBackward0", Sequence_number=2):
            program.op("aten::mul", "create_graph", Sequence_number=51)
        with program.range(f"{ENGINE}MyLinearBackward", Sequence_number=4):
            program.op("AllReduceFunction", "applied_in_backward", Sequence_number=52)
            program.op("aten::mm", "gradient")
        with program.range(f"{ENGINE}CheckpointFunctionBackward", Sequence_number=3):
            program.op("aten::tanh", "again", Sequence_number=52)
            with program.range(f"{ENGINE}TanhBackward0", Sequence_number=52):
                program.op("aten::tanh_backward", "gradient")
    work = torch_read(program).work
    assert work["phase"].to_list() == ["recompute", *["backward"] * 4, "recompute", "backward"]
    assert set(work["dir"]) == {"bprop"}


def test_host_waits(nsys_read):
    program = Program()
    with program.range("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__") as wait:
        program.op("aten::stack", "collate")
    with program.range("aten::item"), program.range("aten::_local_scalar_dense"):
        program.call("cudaStreamSynchronize", length=7000)
    capture = nsys_read(program)
    assert capture.work["phase"][0] == "data"
    assert [
        (a, name, end - start, op)
        for a, name, start, end, op in capture.host["activity", "name", "start", "end", "op"].rows()
    ] == [
        ("data", "_SingleProcessDataLoaderIter", wait.end - wait.start, None),
        ("sync", "cudaStreamSynchronize", 7000, "aten::item"),
    ]


def test_steps_from_the_optimizer_mark_partial_ones(nsys_read):
    program = Program()
    for step in range(4):
        training_step(program, first_seq=10 + step)
    program.op("aten::mm, seq = 14, op_id = 9", "sgemm_nn")
    program.op("aten::mm, seq = 15, op_id = 9", "sgemm_nn")
    del program.kernels[0]
    capture = nsys_read(program)
    assert capture.steps["partial"].to_list() == [True, False, False, False, True]
    assert capture.work["step"].to_list() == [0] * 3 + [1] * 4 + [2] * 4 + [3] * 4 + [4] * 2


def test_steps_from_markers_go_by_launch_time(nsys_read):
    program = Program()
    for number in (6, 7):
        with program.range(f"ProfilerStep#{number}"):
            program.launch("slow", duration=10**6)
    assert nsys_read(program).work["step"].to_list() == [6, 7]


@pytest.mark.parametrize(("ending", "steps"), [([], 6), (["head", "loss"], 0)])
def test_a_repeating_sequence_is_steps_unless_a_head_follows(nsys_read, ending, steps):
    program = Program()
    for name in ["init", *["a", "b", "a", "c"] * 6, *ending]:
        program.launch(name)
    assert nsys_read(program).steps["partial"].to_list() == [False] * steps


def eager_block(program, path, last_op="aten::add"):
    for grid, op in enumerate(["aten::mm", "aten::relu", last_op], start=1):
        program.op(marker(op, (grid, 8), path=path), f"kernel{grid}", grid=grid)


def replay(program, duration=2000):
    correlation = program.call("cudaGraphLaunch")
    for grid in (1, 2, 3):
        program.run(f"kernel{grid}", correlation, duration, grid)


def test_a_graph_replay_borrows_from_its_eager_run(nsys_read):
    program = Program()
    eager_block(program, "block")
    replay(program)
    replay(program)
    capture = nsys_read(program)
    assert op_names(capture) == [["aten::mm"], ["aten::relu"], ["aten::add"]] * 3
    assert capture.work["matched"].to_list() == [False] * 3 + [True] * 6
    assert capture.work["path"].to_list() == ["block"] * 9
    assert capture.work["calls"].explode().n_unique() == 9


def test_only_what_all_candidates_agree_on_is_borrowed(nsys_read):
    program = Program()
    eager_block(program, "first")
    eager_block(program, "second", last_op="aten::sub")
    replay(program)
    capture = nsys_read(program)
    assert op_names(capture)[6:] == [["aten::mm"], ["aten::relu"], []]
    assert capture.work["path"].to_list()[6:] == [None] * 3


def test_the_same_grids_at_another_speed_are_no_match(nsys_read):
    program = Program()
    eager_block(program, "block")
    replay(program, duration=90_000)
    assert not nsys_read(program).work["matched"].any()


def test_cpu_rows_count_no_time_twice(torch_read):
    program = Program()
    with program.range("aten::linear"):
        with program.range("aten::t"), program.range("aten::transpose"):
            pass
        with program.range("aten::addmm") as addmm, program.range("aten::copy_"):
            program.tick(50_000)
    with program.range("aten::reshape"), program.range("aten::clone") as clone, program.range("aten::copy_"):
        pass
    with program.range("mylib::fused") as fused:
        program.tick(300_000)
        with program.range("aten::mm") as inner:
            pass
    with program.range("aten::mul"), program.range(marker("aten::mul", (2,), (2,))):
        program.tick(40_000)
        with program.range("aten::mul") as native:
            pass
    with program.range(marker("aten::mm", (2, 2), (2, 2), device="meta")):
        pass
    spans = [("aten::addmm", addmm.start, addmm.end), ("aten::clone", clone.start, clone.end)]
    spans += [("mylib::fused", fused.start, inner.start), ("aten::mm", inner.start, inner.end)]
    spans += [("aten::mul", native.start, native.end)]
    work = torch_read(program).work
    assert work.select("kernel", "start", "duration").rows() == [(name, a, b - a) for name, a, b in spans]
    assert set(work["kind"]) == {"cpu"}


def test_launches_without_kernels_are_not_passed_off_as_cpu_work(torch_read):
    program = Program()
    program.op("aten::mm", "k")
    program.kernels.clear()
    capture = torch_read(program)
    assert capture.work.is_empty()
    assert "ERR_NVGPUCTRPERM" in capture.facts.empty


def test_names_are_demangled_where_they_can_be(nsys_read):
    program = Program()
    program.launch("_ZN2at6native6kernelILi4EEEvPf")
    program.launch("_Znot a mangling")
    assert nsys_read(program).work.select("kernel", "short_name").rows() == [
        ("void at::native::kernel<4>(float*)", "kernel"),
        ("_Znot a mangling", "_Znot a mangling"),
    ]


def test_names_stay_mangled_without_cxxfilt(nsys_read, monkeypatch):
    monkeypatch.setitem(sys.modules, "cxxfilt", None)
    monkeypatch.setattr(kernel_names, "_demangler", kernel_names._demangler.__wrapped__)
    program = Program()
    program.launch("_Z1fv")
    capture = nsys_read(program)
    assert capture.work["kernel"].to_list() == ["_Z1fv"]
    assert "cxxfilt" in next(iter(capture.warnings))


def test_a_gloo_collective_takes_the_place_of_the_op_that_enqueued_it(torch_read):
    program = Program()
    for path in ("first", "second"):
        with program.range(marker("c10d::allreduce_", (8,), path=path)):
            pass
    for tid in (50, 49):
        with program.on(tid), program.range("gloo:all_reduce", category="user_annotation"):
            pass
    work = torch_read(program).work
    assert work.select("kernel", "path").rows() == [
        ("gloo:all_reduce", "first"),
        ("gloo:all_reduce", "second"),
    ]


@pytest.mark.parametrize(("names", "found"), [(["MI300X", "MI300X"], "MI300X"), (["MI300X", "MI210"], "")])
def test_an_unlisted_device_is_named_only_if_all_are_one_model(tmp_path, names, found):
    program = Program()
    program.launch("k")
    devices = [{"id": number, "name": name} for number, name in enumerate(names, start=1)]
    work = read(program.write_torch(tmp_path / "trace.json", deviceProperties=devices)).work
    assert Gpu.decode(work["gpu"][0]).name == found


def test_ops_traced_by_the_compiler_are_no_cpu_rows(torch_read):
    program = Program()
    with (
        program.range("_compile.compile_inner (dynamo_timed)", category="user_annotation"),
        program.range("aten::addmm"),
    ):
        pass
    with program.range("aten::mm"):
        pass
    assert torch_read(program).work["kernel"].to_list() == ["aten::mm"]


def test_a_node_inside_copy_slices_is_no_recompute(torch_read):
    program = Program()
    with program.range(f"{ENGINE}torch::autograd::CopySlices", Sequence_number=8):
        with program.range("ReluBackward0", Sequence_number=7):
            program.op("aten::threshold_backward", "k")
        program.op("aten::copy_", "k")
    assert torch_read(program).work.select("phase", "seq").rows() == [("backward", 8)] * 2


def test_functions_trace_names_modules_in_its_own_domain(tmp_path):
    program = Program()
    with program.range("Forward"), program.range("Sequential"), program.range("Sequential.0"):
        program.launch("k")
    with program.range("AdamW.step"):
        program.launch("k")
    path = program.write_nsys(tmp_path / "trace.sqlite")
    assert read(path).work["path"].to_list() == [None, None]
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE NVTX_EVENTS SET domainId = 3")
        domain = "0, NULL, 75, 'PyTorch', NULL, min(globalTid), 3, NULL"
        database.execute(f"INSERT INTO NVTX_EVENTS SELECT {domain} FROM NVTX_EVENTS")
    assert read(path).work.select("path", "phase").rows() == [
        ("Sequential.0", "forward"),
        (None, "optimizer"),
    ]


def test_a_launch_on_a_thread_without_ops_goes_to_the_op_that_it_names(tmp_path):
    program = Program()
    with program.range("aten::mm", External_id=5), program.on(777):
        program.launch("k")
    events = program.torch_events()
    events[1]["args"]["External id"] = 5
    (tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    assert op_names(read(tmp_path / "trace.json")) == [["aten::mm"]]


def test_torch_1_8_has_shapes_without_types(torch_read):
    program = Program()
    program.op("aten::add", "k", category="Operator", Input_dims=[[2, 3], [3], []])
    assert decode_ops(torch_read(program).work["ops"][0])[0].args == (Tensor((2, 3)), Tensor((3,)), Unknown())


def test_torch_2_arguments(torch_read):
    program = Program()
    recorded = {
        "Input_Dims": [[[2], [3]], [4], [], [], [], []],
        "Input_type": ["TensorList", "c10::Float8_e4m3fn", "long int", "ScalarList", "Scalar", "TensorList"],
        "Input_Strides": [[[1], [1]], [0], [], [], [], []],
        "Concrete_Inputs": ["", "", "", "[True, False]", "1.e-05", ""],
    }
    program.op("mylib::op", "k", **recorded)
    assert decode_ops(torch_read(program).work["ops"][0])[0].args == (
        (Tensor((2,), None, (1,)), Tensor((3,), None, (1,))),
        Tensor((4,), "float8_e4m3fn", (0,)),
        Tensor((), "int64", ()),
        (True, False),
        1e-5,
        Unknown("tensors"),
    )
