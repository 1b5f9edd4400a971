"""Records with wrong times, GPU clocks that disagree with the host's, and devices that are not NVIDIA's."""

import json

import pytest

from pyprof.parse.reading import read

EPOCH, STEPS, KERNELS = 10**9, 4, 20


def event(category, name, start, duration, pid=10, **args):
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": pid, "ts": EPOCH + start} | {
        "dur": duration,
        "args": args,
    }


@pytest.fixture
def saved(tmp_path):
    def saved(events):
        (tmp_path / "trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
        return read(tmp_path / "trace.json")

    return saved


def synchronised(device=0):
    """Steps whose first kernel starts 5 us after its launch, and whose wait ends 5 us after the last kernel."""
    host, kernels = [], []
    for step in range(STEPS):
        at = 2100 * step
        for n in range(KERNELS):
            number = 1000 * device + len(kernels) + 1
            host.append(event("cuda_runtime", "cudaLaunchKernel", at + 10 * n, 4, correlation=number))
            ids = {"correlation": number, "device": device, "stream": 7}
            kernels.append(event("kernel", "work", at + 5 + 100 * n, 100, device, **ids))
        host.append(event("cuda_runtime", "cudaDeviceSynchronize", at + 300, 1710))
    return host, kernels


def starts(kernels):
    return [1000 * kernel["ts"] for kernel in kernels]


@pytest.mark.parametrize("offset", [-40, -3000, -(10**8), 60, 3000])
def test_a_clock_that_is_off_is_put_right_and_named(saved, offset):
    host, kernels = synchronised()
    capture = saved(host + [kernel | {"ts": kernel["ts"] + offset} for kernel in kernels])
    assert capture.work["start"].to_list() == pytest.approx(starts(kernels), abs=5000)
    assert ["clock" in warning for warning in capture.warnings] == [True]


def test_each_gpu_has_a_clock_of_its_own(saved):
    (host, kernels), (other_host, others) = synchronised(), synchronised(1)
    work = saved(host + other_host + kernels + [each | {"ts": each["ts"] - 900} for each in others]).work
    assert work.filter(device=0)["start"].to_list() == starts(kernels)
    assert work.filter(device=1)["start"].to_list() == pytest.approx(starts(others), abs=5000)


def test_a_long_queue_is_no_late_clock(saved):
    host, kernels = synchronised()
    queued = [kernel | {"ts": kernel["ts"] + 50} for kernel in kernels]
    waits = [call | {"dur": 1760} if "Sync" in call["name"] else call for call in host]
    capture = saved(waits + queued)
    assert capture.work["start"].to_list() == starts(queued) and not capture.warnings


@pytest.mark.parametrize("wrong", [[30], [0, 1, 2, 3], [21, 22, 23, 45, 66]])
@pytest.mark.parametrize("time", [0, 5, EPOCH - 50_000])
def test_a_few_wrong_starts_move_no_other_kernel(saved, wrong, time):
    if wrong[0] == 0 and time > 5:  # the first records of a stream can't be told from a clock that jumped
        wrong = wrong[:2]
    host, kernels = synchronised()
    capture = saved(host + [each | {"ts": time} if n in wrong else each for n, each in enumerate(kernels)])
    assert capture.work["start"].to_list() == starts(kernels)
    assert list(capture.warnings.values()) == [len(wrong)]


@pytest.mark.parametrize("lost", [{"ts": 0, "dur": 0}, {"dur": 0}])
def test_kernels_that_lost_their_times_are_a_loss(saved, lost):
    host, kernels = synchronised()
    capture = saved(host + [each | lost if n % 2 else each for n, each in enumerate(kernels)])
    assert capture.work["duration"].to_list() == [100_000] * (STEPS * KERNELS // 2)
    assert capture.warnings.losses()


def test_a_kernel_of_under_a_microsecond_is_kept(saved):
    host, kernels = synchronised()
    capture = saved(host + [each | {"dur": n % 2} for n, each in enumerate(kernels)])
    assert len(capture.work) == STEPS * KERNELS and not capture.warnings


@pytest.mark.parametrize(
    ("device_type", "advice"),
    [
        (1, "ProfilerActivity.CUDA"),
        (12, "ProfilerActivity.XPU"),
        (19, "ProfilerActivity.MTIA"),
        (13, "own profiler"),
    ],
)
def test_the_advice_to_trace_a_device_names_that_device(saved, device_type, advice):
    memory = {"Device Type": device_type, "Device Id": 0, "Addr": 4096, "Bytes": 64}
    allocation = event("cpu_instant_event", "[memory]", 2, 0, **memory) | {"ph": "i"}
    why = saved([event("cpu_op", "aten::mm", 0, 30), allocation]).facts.empty
    assert advice in why and ("CUDA" in why) == (device_type == 1)


@pytest.mark.parametrize("call", ["cudaLaunchKernel", "hipLaunchKernel", "urEnqueueKernelLaunch"])
def test_cupti_is_blamed_only_for_nvidias_launches(saved, call):
    why = saved([event("xpu_runtime", call, 0, 4, correlation=1)]).facts.empty
    assert "none was recorded" in why and ("CUPTI" in why) == call.startswith("cuda")


def test_mtias_jobs_are_work_and_its_waits_are_not(saved):
    ids = {"correlation": 1, "device": 0, "stream": 1}
    events = [event("mtia_ccp_events", name, 20, 60, 0, **ids) for name in ("pe_job", "event_wait")]
    assert saved(events).work.select("kind", "kernel", "duration").rows() == [("kernel", "pe_job", 60_000)]
