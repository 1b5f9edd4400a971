"""Kernels that start early on their stream, and kernels without a correlation id. Times are microseconds."""

import json

import pytest

from pyprof.parse.reading import read


def event(category, name, start, duration, **args):
    place = {"pid": 0, "tid": args["stream"]} if category == "kernel" else {"pid": 9, "tid": 9}
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "ts": 10**6 + start,
        "dur": duration,
        "args": args,
    } | place


def work_of(tmp_path, kernels, launch_ids=None, kernel_ids=None):
    """Each kernel is (start, duration, stream). The n-th is launched at 10n, by an op called `op<n>`."""
    numbers = range(1, len(kernels) + 1)
    events = []
    for n, number in enumerate(launch_ids or numbers):
        events.append(event("cpu_op", f"custom::op{n}", 10 * n, 8))
        events.append(event("cuda_runtime", "cudaLaunchKernel", 10 * n + 1, 4, correlation=number))
    for number, (start, duration, stream) in zip(kernel_ids or numbers, kernels, strict=True):
        events.append(event("kernel", "k", start, duration, correlation=number, device=0, stream=stream))
    (tmp_path / "trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return read(tmp_path / "trace.json").work


@pytest.mark.parametrize(
    ("kernels", "durations"),
    [
        ([(100, 90, 7), (103, 89, 7), (110, 102, 7)], [90, 2, 20]),
        ([(100, 90, 7), (103, 89, 8)], [90, 89]),
        ([(100, 90, 7), (189, 90, 7)], [90, 90]),
        ([(100, 20, 7), (102, 15, 7), (104, 30, 7)], [20, 15, 30]),
    ],
    ids=["a chain of dependent launches", "two streams", "only the set-up overlaps", "a graph's branches"],
)
def test_a_dependent_launch_counts_from_the_end_of_the_kernel_before(tmp_path, kernels, durations):
    assert (work_of(tmp_path, kernels)["duration"] / 1000).to_list() == durations


QUEUED = [(100, 10, 7), (110, 10, 7), (120, 10, 7)]


@pytest.mark.parametrize("launch_ids", [[1, 2, 3], [0, 2, 0]])
def test_kernels_without_ids_go_to_the_launches_without_kernels(tmp_path, launch_ids):
    work = work_of(tmp_path, QUEUED, launch_ids, kernel_ids=[0, 2, 0])
    assert all(f"custom::op{n}" in ops for n, ops in enumerate(work["ops"]))


@pytest.mark.parametrize(
    ("kernels", "launch_ids"), [(QUEUED, [1, 2, 3, 4]), ([*QUEUED[:2], (120, 10, 8)], [1, 2, 3])]
)
def test_they_stay_without_a_launch_if_the_pairing_is_in_doubt(tmp_path, kernels, launch_ids):
    assert work_of(tmp_path, kernels, launch_ids, kernel_ids=[0, 0, 0])["launch_start"].is_null().all()
