"""Work that could go to the wrong owner: across threads, in a stream with a wrong time, or to the CPU."""

import json
from contextlib import ExitStack

import pytest

from pyprof.parse.reading import read
from tests.parse.builders import AUTOGRAD, MAIN, Program

ENGINE = "autograd::engine::evaluate_function: "


class Run:
    """A program that is written as each recorder writes it."""

    def __init__(self, writer, path):
        self.program, self.writer, self.path = Program(), writer, path
        self.on = self.program.on

    def ranges(self, *names):
        stack = ExitStack()
        for name in names:
            stack.enter_context(self.program.range(name, category="user_annotation"))
        return stack

    def _numbered(self, name, seq, maker=0):
        if self.writer == "write_torch":
            return self.program.range(name, Sequence_number=seq, Fwd_thread_id=maker)
        return self.program.range(f"{name}, seq = {seq}")

    def forward(self, seq, *names, op="aten::mm"):
        with self.ranges(*names), self._numbered(op, seq):
            self.program.launch("forward")

    def node(self, seq, name="MmBackward0", maker=0):
        return self._numbered(ENGINE + name, seq, maker)

    def backward(self, seq, *names, maker=0):
        with self.node(seq, maker=maker), self.ranges(*names):
            self.program.op("aten::mm", "backward")

    def read(self):
        return read(getattr(self.program, self.writer)(self.path))

    def names(self, column="ranges"):
        cells = self.read().work.filter(kernel="backward")[column]
        return ["/".join(json.loads(cell or "[]")) for cell in cells]


@pytest.fixture(params=["write_torch", "write_nsys", "write_nvprof"])
def run(request, tmp_path):
    return Run(request.param, tmp_path / "trace")


@pytest.mark.parametrize("thread", [MAIN, AUTOGRAD])
@pytest.mark.parametrize(
    ("forward", "caller", "inside", "wanted"),
    [
        (["fwd"], ["bwd"], [], "bwd"),
        (["step", "Forward pass", "attention"], ["step", "bwd"], [], "step/bwd/attention"),
        (["feed_forward"], ["bwd"], ["hook"], "bwd/feed_forward/hook"),
        (["step", "attention"], ["step"], [], "step/attention"),
        ([], ["bwd"], [], "bwd"),
    ],
)
def test_ranges_round_backward(run, thread, forward, caller, inside, wanted):
    run.forward(5, *forward)
    with run.ranges(*caller), run.on(thread):
        run.backward(5, *inside)
    assert run.names() == [wanted]


def test_a_layer_round_backward_without_the_forward(run):
    with run.ranges("layer:bwd"), run.on(AUTOGRAD):
        run.backward(5)
    assert run.names("layer") == ["bwd"]


def test_backward_belongs_to_the_thread_that_called_it(run):
    with run.ranges("main waits"), run.on(77):
        run.forward(5)
        with run.ranges("bwd"), run.on(AUTOGRAD):
            run.backward(5)
            run.backward(4)
    assert run.names() == ["bwd", "bwd"]


def test_a_forward_on_a_thread_that_has_ended(run):
    with run.on(77):
        run.forward(0, "replica")
    with run.ranges("bwd"), run.on(AUTOGRAD):
        run.backward(0)
    assert run.names() == ["bwd/replica"]


def test_a_recompute_does_not_take_the_forwards_node(run):
    run.forward(5, "early")
    with run.on(AUTOGRAD):
        with run.node(9, "ReluBackward0"):
            run.forward(5, "late")
        run.backward(5)
    assert run.names() == ["early"]


def test_a_reentrant_checkpoint_runs_the_nodes_that_it_made(run):
    run.forward(5, "early")
    with run.on(AUTOGRAD):
        with run.node(9, "CheckpointFunctionBackward"):
            run.forward(5, "late")
            run.backward(5)
        run.backward(5)
    assert run.names() == ["late", "early"]


def test_a_double_backward_does_not_take_an_op_whose_node_has_run(run):
    run.forward(5, "first")
    with run.on(AUTOGRAD):
        run.backward(5)
        with run.node(9, "ReluBackward0"):
            run.forward(5, "second")
        run.backward(5)
    assert run.names() == ["first", "second"]


def test_two_threads_that_train_on_a_cpu(run):
    for tid in (77, 78):
        with run.on(tid):
            run.forward(0, f"net {tid}")
    for tid in (77, 78):
        with run.on(tid):
            run.backward(0)
    assert run.names() == ["net 77", "net 78"]


def test_replicas_are_told_apart_by_torchs_thread_numbers(tmp_path):
    run, wanted = Run("write_torch", tmp_path / "trace"), []
    for step in range(3):
        for replica in (0, 1):
            with run.on(70 + 2 * step + replica):
                run.forward(0, f"{step}.{replica}")
        for replica in (1, 0) if step else (0, 1):
            with run.on(AUTOGRAD + replica):
                run.backward(0, maker=2 + 2 * step + replica)
            wanted.append(f"{step}.{replica}")
    assert run.names() == wanted


def queue(run, count):
    for _ in range(count):
        run.program.launch("k", duration=50_000)
    return run.program.kernels


@pytest.mark.parametrize(("count", "wrong"), [(9, [4]), (9, [2, 3]), (2, [0])])
def test_a_kernel_cannot_outlast_the_next_ones(run, count, wrong):
    kernels = queue(run, count)
    for number in wrong:
        kernels[number].end += 1_600_000_000
    capture = run.read()
    assert capture.work["duration"].to_list() == [50_000 + 500 * (n in wrong) for n in range(count)]
    assert list(capture.warnings.values()) == [len(wrong)]


def test_a_start_of_zero_is_mended_from_the_kernel_before(run):
    run.program.now = 10**12
    queue(run, 6)[4].start = 0
    assert run.read().work["duration"].to_list() == [50_000] * 4 + [50_500, 50_000]


def test_overlap_that_can_happen_is_kept(run):
    kernels = queue(run, 12)
    kernels[0].stream, kernels[0].end = 8, kernels[-1].end
    for kernel in kernels[3:7]:  # dependent launches start early, and end in turn
        kernel.start = kernels[2].start + kernel.correlation
    capture = run.read()
    assert sorted(capture.work["start"] + capture.work["duration"]) == sorted(
        kernel.end for kernel in kernels
    )
    assert not any("wrong time" in warning for warning in capture.warnings)


@pytest.mark.parametrize(
    "op", ["aten::cudnn_convolution", "aten::_flash_attention_forward", "nccl:all_reduce"]
)
def test_a_gpus_ops_are_not_passed_off_as_cpu_work(run, op):
    with run.program.range("aten::mm"), run.program.range(op):
        pass
    capture = run.read()
    assert capture.work.is_empty() and "ran on a GPU" in capture.facts.empty


def test_gpu_memory_shows_a_gpu_run(tmp_path):
    program = Program()
    with program.range("aten::mm"):
        program.allocate(8192)
    assert "ProfilerActivity.CUDA" in read(program.write_torch(tmp_path / "t.json")).facts.empty
