"""Sampled GPU counters: real ones against plain SQL, and made-up ones against hand counts."""

import json
import lzma
import sqlite3
from contextlib import closing

import pytest

from pyprof.analysis.process import File
from pyprof.analysis.request import Request
from pyprof.parse.reading import read
from pyprof.prof.pricing import price
from tests.parse.builders import write_database

MS, PID = 1_000_000, 40
OWNER = 1 << 48 | PID << 24
GEMM = "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64"
NAMES = ["SMs Active", "Tensor Active", "DRAM Read Bandwidth", "DRAM Write Bandwidth"]
NAMES = [*(f"{name} [Throughput %]" for name in NAMES), "GPC Clock Frequency [MHz]", "SMs Active [Sum]"]


def sampled(path, period=MS // 10, until=30 * MS, clock=1_464_000_000):
    """Three steps of 10 ms, with a product in the first 4. The process's device 0 is the machine's GPU 1."""
    ranges, calls, kernels, samples = [], [], [], []
    for step in range(3):
        at, text = 10 * MS * step, "aten::mm, seq = 1, op_id = 1, sizes = [[8192, 8192], [8192, 8192]]"
        ranges += [(at, at + 10 * MS, 59, OWNER, f"ProfilerStep#{step}"), (at + 10, at + 90, 59, OWNER, text)]
        calls.append((at + 20, at + 80, OWNER, step + 1, 2))
        kernels.append((at + 100, at + 100 + 4 * MS, 0, 7, step + 1, OWNER, 1))
    for time in range(period // 2, until, period):
        busy = [90, 50, 20, 5, clock, 999] if time % (10 * MS) < 4 * MS else [0, 0, 0, 0, 345_000_000, 999]
        samples += [(time, 1 << 32 | 1, metric, value) for metric, value in enumerate(busy)]
        samples += [(time, 1 << 32, metric, 77) for metric in range(len(NAMES))]
    gpu_columns = "id, name, smCount, computeMajor, computeMinor, cuDevice"
    tables = {
        "StringIds(id, value)": [(1, GEMM), (2, "cudaLaunchKernel")],
        "NVTX_EVENTS(start, end, eventType, globalTid, text)": ranges,
        "CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId)": calls,
        "CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, streamId, correlationId, globalPid, shortName)": kernels,
        f"TARGET_INFO_GPU({gpu_columns})": [(n, "NVIDIA H100 80GB HBM3", 132, 9, 0, n) for n in range(2)],
        "TARGET_INFO_CUDA_DEVICE(gpuId, cudaId, pid)": [(1, 0, PID)],
        "GPU_METRICS(timestamp, typeId, metricId, value)": samples,
        "TARGET_INFO_GPU_METRICS(typeId, metricId, metricName)": [
            (1 << 32 | gpu, metric, name) for gpu in range(2) for metric, name in enumerate(NAMES)
        ],
    }
    return write_database(path / "run.sqlite", tables)


@pytest.fixture
def counters(cli):
    return lambda *arguments: json.loads(cli("summary", *arguments, "--json").stdout)["counters"]


def test_real_samples_agree_with_plain_sql(corpus, counters, tmp_path):
    path = tmp_path / "mnist.sqlite"
    path.write_bytes(lzma.decompress((corpus / "fixes/mnist-2-pinned.sqlite.xz").read_bytes()))
    (rank,) = File(price(read(path)), Request(), None).ranks
    steps = {each["step"]: each for each in counters(path)["steps"]}
    assert list(steps) == rank.counted["step"].to_list()
    query = (
        "SELECT metricName, avg(value) FROM GPU_METRICS JOIN TARGET_INFO_GPU_METRICS USING (typeId, metricId) "
        "WHERE timestamp >= ? AND timestamp < ? GROUP BY 1"
    )
    with closing(sqlite3.connect(path)) as database:
        for number, start, end in rank.counted.select("step", "start", "end").rows()[::5]:
            mean, ours = dict(database.execute(query, (start, end))), steps[number]
            dram = mean["DRAM Read Throughput"] + mean["DRAM Write Throughput"]
            assert [
                100 * ours[key] for key in ("sm_active", "tensor_active", "dram_active")
            ] == pytest.approx([mean["SM Active"], mean["Tensor Active"], dram])
            assert ours["clock_hz"] == pytest.approx(mean["GPC Clock Frequency"], rel=0.002)
            assert ours["peak_clock_hz"] == pytest.approx(1.41e9, rel=0.002) and ours["modelled_gbps"] is None


def test_measured_and_modelled_figures_stand_side_by_side(cli, counters, tmp_path):
    path = sampled(tmp_path)
    expected = {
        "sm_active": 0.36,
        "kernels_running": 0.4,
        "clock_hz": 1.464e9,
        "peak_clock_hz": 1.83e9,
        "tensor_active": 0.2,
        "modelled_tensor": 2 * 8192**3 / 989e12 / 0.01,
        "dram_active": 0.1,
        "dram_gbps": 335,
        "modelled_gbps": 3 * 2 * 8192**2 / 1e7,
        "modelled_dram": 3 * 2 * 8192**2 / 3350e9 / 0.01,
    }
    found = counters(path)
    assert found["mean"] == pytest.approx(expected | {"samples": 300}, rel=0.002)
    assert found["steps"] == [
        pytest.approx(expected | {"samples": 100, "step": n}, rel=0.002) for n in range(3)
    ]
    text = " ".join(cli("summary", path).stdout.split())
    assert "step 1 36.0% 40.0% 20.0% 11.1% 335 GB/s 40.3 GB/s 1.46 GHz" in text and "only 80.0%" in text
    assert cli("report", path, "-o", tmp_path / "report.html").returncode == 0


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".dict"])
def test_records_keep_them(cli, counters, tmp_path, suffix):
    path = sampled(tmp_path)
    cli("parse", path, "-o", tmp_path / f"records{suffix}")
    assert counters(tmp_path / f"records{suffix}") == counters(path) is not None


def test_they_are_never_given_for_too_short_a_time(counters, tmp_path):
    coarse = counters(sampled(tmp_path, period=MS))
    assert not coarse["steps"] and coarse["mean"]["sm_active"] == pytest.approx(0.36)
    assert counters(sampled(tmp_path, period=MS), "--step", 1) == {"mean": None, "steps": []}
    assert counters(sampled(tmp_path), "--op", "mm") is None


def test_a_step_in_which_sampling_stopped_is_left_out(counters, tmp_path):
    found = counters(sampled(tmp_path, until=24 * MS))
    assert [each["step"] for each in found["steps"]] == [0, 1] and found["mean"][
        "sm_active"
    ] == pytest.approx(0.36)


def test_a_clock_that_overflowed_32_bits_is_mended(cli, counters, tmp_path):
    path = sampled(tmp_path, clock=2_500_000_000 - 2**32)
    assert counters(path)["mean"]["clock_hz"] == pytest.approx(2.5e9)
    assert "the peak assumes" not in cli("summary", path).stdout
