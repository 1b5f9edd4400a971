from types import SimpleNamespace

import pytest

from pyprof.machine import measuring
from pyprof.machine.calibrate import calibrate
from pyprof.model.copies import with_copy_columns
from pyprof.model.errors import PyprofError, Warnings
from pyprof.model.tables import PRICES, WORK, Gpu, conform
from pyprof.prof.hardware.device_file import read_devices
from pyprof.prof.hardware.roofline import add_roofline

A100 = Gpu("NVIDIA A100-SXM4-40GB")
GEMM = {
    "kind": "kernel",
    "kernel": "ampere_sgemm_128x64_nn",
    "category": "gemm",
    "dtype": "float32",
    "flops": 39 * 10**9,
    "bytes": 1555 * 10**3,
    "duration": 4 * 10**6,
    "helper": False,
}


def rated(gpu=A100, device=None, warnings=None, **changes):
    row = {**GEMM, "gpu": gpu and gpu.encode(), **changes}
    work = with_copy_columns(conform({name: [value] for name, value in row.items()}, {**WORK, **PRICES}))
    result = add_roofline(work, device, Warnings() if warnings is None else warnings)
    assert result.schema == work.schema
    return result.row(0, named=True)


def test_a_compute_bound_row():
    row = rated()  # 39 GFLOP at 19.5 TFLOP/s is 2 ms
    assert (row["bound"], row["ideal_ns"], row["eff"]) == ("compute", pytest.approx(2e6), pytest.approx(0.5))
    assert (row["tflops"], row["gbps"]) == pytest.approx((9.75, 0.38875))


def test_a_rate_above_the_peak_is_kept():
    row = rated(category="elementwise", flops=1000, duration=500)  # 1,555 kB at 1,555 GB/s is 1,000 ns
    assert (row["bound"], row["eff"]) == ("memory", pytest.approx(2))


@pytest.mark.parametrize(
    ("gpu", "kernel", "category", "dtype", "tflops"),
    [
        (A100, "ampere_fp16_s16816gemm_fp16_64x64_nn", "gemm", "float16", 312),
        (A100, "cutlass_80_tensorop_s1688gemm_64x64_nn", "gemm", "tf32", 156),
        (A100, "cutlass_80_tensorop_s1688gemm_64x64_nn", "gemm", "float32", 156),
        (A100, "cutlass_80_tensorop_d884gemm_64x64_nn", "gemm", "float64", 19.5),
        (A100, "ampere_dgemm_64x64_nn", "gemm", "float64", 9.7),
        (A100, "conv_depthwise2d_forward_kernel", "conv", "float16", 19.5),
        (A100, "elementwise_kernel", "elementwise", "bfloat16", 19.5),
        (A100, "my_matmul", "gemm", "bfloat16", 312),
        (A100, "my_matmul", "gemm", "float32", None),  # it may have run as TF32
        (A100, "nvjet_qqtst_64x64", "gemm", "float8_e4m3fn", None),
        (Gpu("Tesla T4"), "my_matmul", "gemm", "float32", 8.1),
        (Gpu("Tesla P100-SXM2-16GB"), "maxwell_hgemm_256x128_nn", "gemm", "float16", 21.2),
        (Gpu("Tesla P100-SXM2-16GB"), "my_matmul", "gemm", "float16", 21.2),
        (Gpu("Tesla P100-SXM2-16GB"), "maxwell_fp16_sgemm_fp16_128x64_nn", "gemm", "float16", 10.6),
        (Gpu("NVIDIA H20"), "my_matmul", "gemm", "bfloat16", 148),
        (Gpu("NVIDIA H200"), "nvjet_qqtst_64x64", "gemm", "float8_e5m2", 1978.9),
        (Gpu("AMD Instinct MI300X"), "Cijk_Ailk_Bljk_S_MT16x16x4_MI16x16x1", "gemm", "float32", 163.4),
    ],
)
def test_the_peak_follows_dtype_and_units(gpu, kernel, category, dtype, tflops):
    assert rated(gpu, kernel=kernel, category=category, dtype=dtype)["peak_flops"] == (
        tflops and tflops * 1e12
    )


def test_an_unknown_compute_peak_gives_a_bound_only_where_it_cannot_matter():
    assert rated(kernel="my_matmul")["bound"] is None
    assert rated(kernel="my_matmul")["eff"] is None
    assert rated(kernel="my_matmul", flops=1555 * 10**4)["bound"] == "memory"


def test_an_unknown_bandwidth_gives_no_bound():
    row = rated(Gpu("Tesla P100-PCIE-12GB"))
    assert (row["peak_flops"], row["bound"], row["eff"]) == (9.3e12, None, None)


@pytest.mark.parametrize(
    ("kind", "kernel", "category", "bound"),
    [
        ("memcpy", "Memcpy DtoD (Device -> Device)", "copy", "memory"),
        ("memset", "Memset (Device)", "copy", "memory"),
        ("memcpy", "Memcpy HtoD (Pageable -> Device)", "copy", None),
        ("memcpy", "Memcpy PtoP (Device -> Device)", "copy", None),
        ("kernel", "ncclDevKernel_AllGather_RING_LL", "communication", None),
    ],
)
def test_what_crosses_a_link_has_a_rate_but_no_roof(kind, kernel, category, bound):
    row = rated(kind=kind, kernel=kernel, category=category, flops=0)
    assert (row["gbps"], row["bound"], row["eff"] is None) == (pytest.approx(0.38875), bound, bound is None)


@pytest.mark.parametrize(
    "changes", [{"flops": None, "bytes": None}, {"flops": 0, "bytes": 0, "helper": True}, {"duration": 0}]
)
def test_rows_without_work_or_time_have_no_rates(changes):
    row = rated(**changes)
    assert (row["tflops"], row["gbps"], row["eff"]) == (None, None, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"gpu": Gpu("Lab board", 108, "8.0")}, "none known for Lab board"),
        ({"gpu": Gpu("", 304, "9.4")}, "it may be: MI300X, MI325X"),
        (
            {"gpu": Gpu("Lab board", 108, "8.0", 10**9, 10**12)},
            "derived from its architecture and its 108 SMs",
        ),
        ({"gpu": Gpu("NVIDIA A30 MIG 1g.6gb", 14)}, "14 of the 56 SMs and 1/4 of the memory of the A30"),
        ({"gpu": Gpu("Tesla P100-PCIE-12GB")}, "no memory bandwidth is known for P100 PCIe 12GB"),
        ({"kernel": "nvjet_qqtst", "dtype": "float8_e5m2"}, "no float8 rate for products is known for A100"),
        ({"gpu": Gpu("NVIDIA H800"), "category": "norm", "dtype": "float64"}, "no float64 rate is known"),
        ({"kernel": "my_matmul"}, "may or may not have run as TF32"),
        ({"gpu": Gpu("Lab board"), "flops": 0, "category": "copy"}, "none known for Lab board"),
        ({"device": "T4"}, "using those of T4, but the trace was recorded on NVIDIA A100"),
        ({"gpu": None, "kind": "cpu", "device": "T4"}, "does not describe this trace's CPU"),
    ],
)
def test_warnings(arguments, message):
    warnings = Warnings()
    rated(warnings=warnings, **arguments)
    assert [message in line for line in warnings.lines()] == [True]


def test_calibration_gives_cpu_rows_a_roofline(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(measuring, "_SIZES", (64,))
    monkeypatch.setattr(measuring, "_BUFFER_BYTES", 1 << 20)
    monkeypatch.setattr(measuring, "_LONG_ENOUGH", 0.001)
    path = str(tmp_path / "machine.yaml")
    calibrate(path)
    cpu = read_devices(path)[0]
    assert path in capsys.readouterr().out
    row = rated(None, path, kind="cpu", kernel="aten::mm", dtype="bfloat16")
    assert (row["peak_flops"], row["peak_bytes"]) == (cpu.matrix["bfloat16"], cpu.bytes_per_second)
    assert row["eff"] > 0
    assert rated(A100, path)["peak_flops"] == 19.5e12


def test_calibration_counts_work_as_pricing_does(monkeypatch):
    monkeypatch.setattr(measuring, "_SIZES", (10, 20))
    monkeypatch.setattr(measuring, "_BUFFER_BYTES", 4000)
    monkeypatch.setattr(measuring, "_seconds_per_call", lambda device, call: 0.001)
    monkeypatch.setattr(measuring, "_PRODUCTS", ())
    cpu, _ = next(measuring.measure_machine())
    assert cpu.vector["float32"] == pytest.approx(2 * 20 * 20 * 20 / 0.001)
    assert cpu.bytes_per_second == pytest.approx(3 * 4000 / 0.001)


def test_a_measured_nvidia_float32_rate_is_no_tensor_core_rate(monkeypatch):
    monkeypatch.setattr(measuring, "_product_rate", lambda device, dtype: 2e12)
    monkeypatch.setattr(measuring, "_streaming_rate", lambda device: 1e9)
    properties = SimpleNamespace(major=8, minor=9, multi_processor_count=58, total_memory=22 << 30)
    monkeypatch.setattr(measuring.torch.cuda, "get_device_properties", lambda device: properties)
    card = measuring._measure(measuring.torch.device("cuda"), "Card", "")
    assert (card.compute_capability, card.sm_count, card.memory_gb) == ("8.9", 58, 22)
    assert card.vector_tflops["float32"] == 2.0
    assert not card.matrix_tflops.keys() & {"float32", "tf32"}


def test_calibration_checks_its_output_first(tmp_path):
    with pytest.raises(PyprofError, match="cannot write"):
        calibrate(str(tmp_path / "missing" / "machine.yaml"))


def test_more_bytes_than_the_cache_holds_cannot_beat_the_bandwidth():
    def row(duration, **options):  # 1,555 MB at 1,555 GB/s is 1 ms, and the cache holds 40 MB
        return rated(category="elementwise", flops=1000, bytes=1555 * 10**6, duration=duration, **options)

    assert row(980_000)["eff"] == pytest.approx(1 / 0.98)
    assert [row(700_000)[name] for name in ("bytes", "gbps", "bound", "eff")] == [
        1555 * 10**6,
        None,
        None,
        None,
    ]
    assert row(700_000, device="T4")["eff"] > 5  # the peaks are at fault


@pytest.mark.parametrize(
    ("kernels", "shares"),
    [
        (["ampere_scudnn_winograd_128x128_ldg1_ldg4_relu_tile148t_nt_v1"], [16 / 36]),
        (
            [
                "winogradForwardData4x4",
                "ampere_sgemm_32x128_nn",
                "winogradForwardOutput4x4",
                "ampere_sgemm_64x64",
            ],
            [None, 36 / 144, None, 1],
        ),
        (["winogradForwardFilter9x9_5x5", "ampere_sgemm_32x128_nn"], [None, 81 / 625]),
    ],
)
def test_winograds_roof_is_for_the_multiplications_that_it_does(kernels, shares):
    common = {**GEMM, "gpu": A100.encode(), "category": "conv", "call": 1}
    columns = {name: [value] * len(kernels) for name, value in common.items()}
    columns |= {"kernel": kernels, "helper": [share is None for share in shares]}
    work = add_roofline(with_copy_columns(conform(columns, {**WORK, **PRICES})), None, Warnings())
    assert work["ideal_ns"].to_list() == [share and pytest.approx(2e6 * share) for share in shares]
