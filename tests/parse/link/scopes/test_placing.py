"""Moments that launch nothing get the place that a launch there would."""

from pyprof.parse.reading import read
from tests.parse.builders import AUTOGRAD, Program


def test_allocations_have_their_op_module_line_and_phase(tmp_path):
    program = Program()

    def op(name, **args):
        with program.range(name, **args):
            with program.range("aten::empty"):
                program.allocate(64)
            program.launch("kernel")

    with (
        program.range("nn.Module: Linear_0", category="python_function"),
        program.range("model.py(12): forward", category="python_function"),
    ):
        op("aten::mm", Sequence_number=5)
    engine = "autograd::engine::evaluate_function: MmBackward0"
    with program.on(AUTOGRAD), program.range(engine, Sequence_number=5):
        op("aten::mm")
    op("aten::norm")
    with program.range("Optimizer.step#SGD.step", category="user_annotation"):
        op("aten::add_")
    with program.on(999):
        program.allocate(-64)

    allocations = read(program.write_torch(tmp_path / "a.json")).allocations
    assert allocations.select("op", "node", "path", "line", "phase").rows() == [
        ("aten::mm", None, "Linear_0", "model.py:12", "forward"),
        ("aten::mm", "MmBackward0", "Linear_0", "model.py:12", "backward"),
        ("aten::norm", None, None, None, "other"),
        ("aten::add_", None, None, None, "optimizer"),
        (None, None, None, None, "other"),
    ]


def test_host_waits_outlive_a_trace_without_work(tmp_path):
    program = Program()
    with program.range("aten::item"):
        program.call("cudaLaunchKernel")
        program.call("cudaStreamSynchronize")
    capture = read(program.write_torch(tmp_path / "a.json"))
    assert capture.work.is_empty()
    assert capture.host.select("name", "op").rows() == [("cudaStreamSynchronize", "aten::item")]
    assert capture.syncs["kind"].to_list() == ["stream"]
