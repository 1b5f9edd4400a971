"""Waits that no range marks, worked by hand. Times are microseconds."""

import pytest

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.measures.wall_time import WallTime
from tests.analysis.made import US, copy, host, kernel, step, summary, text_of

BACKWARD = {"phase": "backward", "dir": "bprop"}
DOWNLOAD = "Memcpy DtoH (Device -> Pinned)"


def loop(pauses, size=8_000_000, before_copy=None, before_pause=None, **forward):
    """After each pause, a copy of 100 us, and a forward and a backward product of 1,000 us each."""
    rows, now = [], 0
    for pause in pauses:
        if before_pause:
            rows.append(before_pause(now - 20))
        now += pause
        if before_copy:
            rows.append(before_copy(now - 10))
        rows.append(copy(now, 100, size, "Memcpy HtoD (Pinned -> Device)", launched=now))
        rows.append(kernel(now + 100, 1000, launched=now + 100, **forward))
        rows.append(kernel(now + 1100, 1000, launched=now + 1100, **BACKWARD))
        now += 2100
    return rows


def zeroing(at):
    return kernel(at, 2, "fill_", kernel="vectorized_elementwise_kernel<4, FillFunctor<float>>")


def loading_us(rows, hosts=()):
    return summary(rows, hosts)[WallTime].idle.data_ns / US


@pytest.mark.parametrize(
    ("rows", "idle"),
    [
        (loop([0, 9000, 9000, 9000]), 27_000),
        (loop([0, 0, 30_000, 0, 30_000, 0]), 60_000),  # two workers deliver together
        (loop([0, 9000]), 9000),
        (loop([0, 9000, 9000], before_copy=zeroing), 18_000),
        (loop([0, 9000, 9000], size=32_768), 18_000),  # tokens
    ],
)
def test_pauses_that_end_in_a_batchs_copy_are_loading(rows, idle):
    assert loading_us(rows) == pytest.approx(idle, rel=0.01)
    first = summary(rows)[Findings][0]
    assert first.id == "input-bound"
    assert first.saving_ns == pytest.approx(idle * US, rel=0.01)
    assert "num_workers" in first.remedy
    assert "pin_memory" not in first.remedy


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(loop([0, 0, 0, 90_000, 0, 0]), id="a checkpoint"),
        pytest.param(loop([0, 500, 500, 500]), id="short pauses"),
        pytest.param(loop([0, 9000, 9000], size=4), id="a scalar"),
        pytest.param(
            loop([0, 9000, 9000], before_pause=lambda at: copy(at, 10, name=DOWNLOAD)), id="offloading"
        ),
        pytest.param(
            [*(copy(9000 * n, 100) for n in range(5)), kernel(40_000, 100), kernel(40_100, 100)], id="weights"
        ),
        pytest.param(
            [
                row | {"phase": "forward", "dir": "fprop"}
                for row in loop([0, 9000, 9000], short_name="vllm::gemm")
            ],
            id="a server",
        ),
    ],
)
def test_other_pauses_are_not(rows):
    assert loading_us(rows) == 0


def test_a_blocking_call_in_the_pause_is_not_loading():
    syncs = [host("sync", 1110, 6100), host("sync", 12_210, 17_200)]
    assert loading_us(loop([0, 9000, 9000]), syncs) == pytest.approx(2 * 5000, rel=0.01)


def test_a_recorded_loader_leaves_nothing_to_infer():
    assert loading_us(loop([0, 9000, 9000]), [host("data", 3000, 3500)]) == 500


def with_a_step_of_new_kernels(launch_us, names):
    """Six steps of fifty kernels. In the fourth, 400 us pass before each kernel."""
    rows, steps, now = [], [], 0
    for number in range(6):
        start = now
        for index in range(50):
            slow = number == 3
            now += 400 if slow else 0
            launch = {"launch_start": (now - launch_us) * US, "kernel": names(index)} if slow else {}
            rows.append(kernel(now, 50, launched=now, step=number, **launch))
            now += 50
        steps.append(step(number, start, now))
    return summary(rows, steps=steps)


@pytest.mark.parametrize("launch_us", [399, 2], ids=["in the launch", "before the launch"])
def test_loading_kernels_is_named_and_not_promised(launch_us):
    result = with_a_step_of_new_kernels(launch_us, lambda index: f"gemm_{index}")
    assert result[WallTime].idle.first_use_ns == pytest.approx(50 * 400 * US, rel=0.01)
    assert not result[Findings]


def test_slow_launches_of_a_known_kernel_are_no_first_use():
    assert with_a_step_of_new_kernels(399, lambda index: "mm_kernel")[WallTime].idle.first_use_ns == 0


@pytest.mark.parametrize(("gap", "is_shared"), [(2, False), (2000, True)])
def test_only_long_waits_in_the_queue_suggest_a_shared_gpu(gap, is_shared):
    rows = [kernel(100 + n * (3 + gap), 3, launched=0) for n in range(100)]
    assert ("shared GPU" in text_of(summary(rows))) == is_shared
