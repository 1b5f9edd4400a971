"""Directions, phases and steps of traces that have only launches and kernels."""

import pytest

from pyprof.parse.reading import read
from tests.parse.builders import MAIN, Program

AUTOGRAD = MAIN + 7
GEMM, FILL, ADD = "ampere_sgemm_128x64_tn", "kernel<FillFunctor<float>>", "kernel<CUDAFunctor_add<float>>"
FORWARD = [GEMM, "nll_loss_forward_kernel", FILL]
BACKWARD = ["nll_loss_backward_kernel", GEMM, ADD, GEMM]
ADAM = "multi_tensor_apply_kernel<FusedAdamMathFunctor>"
SCALE = "amp_update_scale_cuda_kernel"


@pytest.fixture
def linked(tmp_path):
    def link(program):
        program.write_nsys(tmp_path / "trace.sqlite")
        return read(tmp_path / "trace.sqlite")

    return link


def launch(program, names, tid=MAIN):
    with program.on(tid):
        for name in names:
            program.launch(name)


def both_passes(program, tid=AUTOGRAD):
    launch(program, FORWARD)
    launch(program, BACKWARD, tid)


@pytest.mark.parametrize("update", [[ADAM], [ADD] * 4])
@pytest.mark.parametrize("tid", [AUTOGRAD, MAIN])
def test_training_has_its_phases_and_steps(linked, tid, update):
    program = Program()
    for _ in range(3):
        both_passes(program, tid)
        launch(program, update if tid == AUTOGRAD else [ADAM] * len(update))
    work = linked(program).work
    phases = ["forward"] * 3 + ["backward"] * 4 + ["optimizer"] * len(update)
    assert work["phase"].to_list() == phases * 3
    assert work["step"].to_list() == [step for step in range(3) for _ in phases]


def test_a_thread_that_begins_after_a_fill_is_autograds(linked):
    program = Program()
    for _ in range(2):
        launch(program, [GEMM, FILL])
        launch(program, [GEMM, GEMM], AUTOGRAD)
    assert linked(program).work["dir"].to_list() == ["fprop", "fprop", "bprop", "bprop"] * 2


def test_a_transposed_convolution_on_a_worker_thread_is_not_backward(linked):
    program = Program()
    for _ in range(3):
        launch(program, [GEMM, ADD])
        launch(program, ["cudnn::detail::dgrad_engine<float>", GEMM], AUTOGRAD)
    assert set(linked(program).work["dir"]) == {"fprop"}


def test_accumulated_passes_and_optimizers_that_take_turns_share_a_step(linked):
    program = Program()
    for _ in range(4):
        for update in ([], [ADAM], [ADAM, ADAM]):
            both_passes(program)
            launch(program, update)
    assert linked(program).work["step"].value_counts()["count"].to_list() == [24] * 4


@pytest.mark.parametrize("skipped", [(), (2,), (0, 1), (0, 1, 2, 3, 4)])
@pytest.mark.parametrize("has_range", [True, False])
def test_a_step_that_the_scaler_skips_is_a_step(linked, skipped, has_range):
    program = Program()
    for step in range(5):
        both_passes(program)
        if step not in skipped:
            with program.range("Optimizer.step#Adam.step" if has_range else "work"):
                launch(program, [ADAM])
        launch(program, [SCALE])
    work = linked(program).work
    assert work.filter(kernel=BACKWARD[0])["step"].to_list() == [0, 1, 2, 3, 4]


def generate(lengths, attention, cache="vllm::reshape_and_cache_kernel", layers=4):
    program = Program()
    for length in lengths:
        program.tick(50_000)
        for name in [GEMM, cache, attention(length)] * layers + ["reduce_kernel<ArgMaxOps>", ADD]:
            program.launch(name, duration=100 * length)
    return program


@pytest.mark.parametrize(
    "attention",
    [lambda _: "flash_fwd_kernel", lambda length: "paged_attention_v1" if length == 1 else "flash_fwd"],
)
def test_a_servers_steps_end_with_picking_a_token(linked, attention):
    lengths = [9, 1, 1, 1, 1, 1, 7, 1, 1, 1, 1]
    capture = linked(generate(lengths, attention))
    assert capture.steps["kind"].to_list() == ["decode" if length == 1 else "prefill" for length in lengths]
    assert capture.work["step"].to_list() == [step for step in range(len(lengths)) for _ in range(14)]


def test_steps_that_are_all_alike_are_not_called_decode(linked):
    assert linked(generate([9] * 6, lambda _: "flash_fwd_kernel")).steps["kind"].to_list() == [None] * 6


def test_a_classifier_is_no_server(linked):
    program = generate([9, 1, 1, 1, 1, 1], lambda _: "flash_fwd_kernel", cache=ADD)
    assert not linked(program).steps["kind"].count()


@pytest.mark.parametrize(("before", "steps"), [("indexSelectLargeIndex", 0), (FILL, 6)])
def test_blocks_after_an_embedding_are_not_steps(linked, before, steps):
    program = Program()
    launch(program, [before, *[GEMM, "flash_fwd_kernel", ADD] * 6])
    assert len(linked(program).steps) == steps
