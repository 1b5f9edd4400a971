"""The model of attainable time, with round constants, so that each term can be checked by hand."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from pyprof.model.device import Constant, Device, Timing
from pyprof.model.signature import Signature, Tensor, encode_ops
from pyprof.model.tables import PRICES, WORK, conform
from pyprof.prof.hardware.attainable import attainable_ns, demanded_ns, is_sustained, parts_of
from pyprof.prof.hardware.calibration import calibrated
from pyprof.prof.hardware.constants import constants_for, family_of
from pyprof.prof.hardware.demands import Demand, demand_table, demands_of
from pyprof.prof.hardware.device_file import devices_as_yaml
from pyprof.prof.hardware.devices import chosen_devices, known_devices
from pyprof.prof.hardware.fitting import Measurements, Term, fit
from pyprof.prof.pricing import price
from tests.prof.building import HGEMM, capture, op
from tests.prof.building import row as launch

CARD = Device(
    "Card", sm_count=10, gb_per_s=1000, vector_tflops={"float32": 10}, matrix_tflops={"float16": 100}
)
_WASTES = (
    "padding",
    "waves",
    "ramp",
    "cache_gain",
    "reread",
    "depth_us",
    "block_us",
    "keys_us",
    "scaling_bytes",
)
OFF = tuple(name for name in get_args(Constant) if name.endswith((*_WASTES, "softmax_width")))
PLAIN = (
    dict.fromkeys(get_args(Constant), 1.0)
    | dict.fromkeys(OFF, 0.0)
    | {name: 500 for name in get_args(Constant) if name.endswith("overlap")}
    | dict.fromkeys(("portable_flops_per_ns", "converted_per_ns"), 1e6)
)


def row(category, flops, size, *tensors, op="aten::mm", dtype="float32", **more):
    signature = encode_ops([Signature(op, tensors)])
    cells = {
        "kind": "kernel",
        "category": category,
        "dtype": dtype,
        "flops": flops,
        "bytes": size,
        "signature": signature,
    }
    return conform({name: [value] for name, value in (cells | more).items()}, {**WORK, **PRICES})


def product(m, n, k, dtype="float32"):
    return row("gemm", 2 * m * n * k, 1, dtype=dtype, params=f"M={n},N={m},K={k},")


def call(name, *args, kernel="kernel", **kwargs):
    """The row of an op, as pricing gives it."""
    return price(capture(launch(kernel, op(name, *args, **kwargs)))).work


def half(*shape, strides=None):
    return Tensor(shape, "float16", strides)


def convolution(image, weight, padding=1, groups=1):
    return call("convolution", image, weight, None, (1, 1), (padding,) * 2, (1, 1), False, (0, 0), groups)


def time_of(rows, device=CARD, **constants):
    return attainable_ns(rows, device, PLAIN | constants).item()


def test_a_stream_takes_a_launch_and_its_share_of_the_bandwidth():
    assert time_of(row("elementwise", 1, 8_000_000), floor_us=3, stream_share=0.8) == pytest.approx(13_000)


def test_arithmetic_and_traffic_overlap_in_part():
    assert time_of(row("gemm", 30_000_000, 4_000_000), overlap=1) == pytest.approx(1000 + 5000)


@pytest.mark.parametrize(
    ("sizes", "constants", "factor"),
    [
        ((1280, 128, 1000), {"padding": 1, "waves": 1}, 1),
        ((1280, 96, 1000), {"padding": 1}, 128 / 96),
        ((1280, 2, 1000), {"padding": 1}, 2),
        ((1408, 128, 1000), {"waves": 1}, 20 / 11),
        ((1280, 128, 50), {"vector_ramp": 10}, 1.2),
    ],
)
def test_products_lose_to_tiles_waves_and_shallowness(sizes, constants, factor):
    assert time_of(product(*sizes), **constants) == pytest.approx(1000 + 2 * np.prod(sizes) / 1e4 * factor)


def test_a_power_limit_holds_the_clock_down():
    constants = {"watts_per_tflops": 20, "throttling": 0.5}
    assert time_of(product(1000, 1000, 1000), replace(CARD, watts=50), **constants) == pytest.approx(
        401_000, rel=1e-3
    )
    assert time_of(product(1000, 1000, 1000), replace(CARD, watts=900), **constants) == pytest.approx(
        201_000, rel=1e-3
    )


def test_sustained_load_draws_more_power_than_a_burst():
    rows, card = product(1000, 1000, 1000, "float16"), replace(CARD, watts=100)
    constants = PLAIN | {"watts_per_tflops": 4, "sustained_power": 4, "throttling": 0.5}
    times = [attainable_ns(rows, card, constants, sustained).item() for sustained in (False, True)]
    assert times == pytest.approx([1000 + 2 * 20_000, 1000 + 4 * 20_000], rel=1e-3)


def test_products_lose_some_of_their_rate_under_sustained_load_whatever_the_watts():
    rows, constants = product(1000, 1000, 1000, "float16"), PLAIN | {"sustained_share": 0.8}
    times = [attainable_ns(rows, CARD, constants, sustained).item() for sustained in (False, True)]
    assert times == pytest.approx([1000 + 20_000, 1000 + 20_000 / 0.8], rel=1e-3)


@pytest.mark.parametrize(
    ("path", "direction", "sustained"),
    [
        (None, "fprop", False),
        ("Linear", "fprop", False),
        ("blocks.0.up", "fprop", True),
        (None, "bprop", True),
    ],
)
def test_a_network_or_training_is_sustained_load(path, direction, sustained):
    assert is_sustained(row("gemm", 1, 1, path=path, dir=direction)) == sustained


def test_a_deep_product_takes_its_walk_however_small_its_result():
    constants = {"depth_us": 3, "depth_growth": 0.5, "depth_crowding": 0}
    assert time_of(product(2, 2, 4096), **constants) == pytest.approx(1000 + 6000)


def test_matrix_cores_convert_a_convolutions_layout_unless_its_channels_are_last():
    first, last = half(100, 10, 10, 10), half(100, 10, 10, 10, strides=(1000, 1, 100, 10))
    moved = 2 * (2 * 100_000 + 900)
    assert time_of(convolution(last, half(10, 10, 3, 3))) == pytest.approx(1000 + moved / 1000)
    assert time_of(convolution(first, half(10, 10, 3, 3))) == pytest.approx(3000 + 3 * moved / 1000)


@pytest.mark.parametrize(
    ("weight", "padding", "groups"), [(half(10, 10, 1, 1), 0, 1), (half(10, 1, 3, 3), 1, 10)]
)
def test_pointwise_and_depthwise_convolutions_need_no_conversion(weight, padding, groups):
    rows = convolution(half(100, 10, 10, 10), weight, padding, groups)
    assert time_of(rows) == pytest.approx(1000 + 2 * (2 * 100_000 + weight.numel) / 1000)


def test_a_batch_norm_of_few_channels_leaves_sms_idle():
    def time(image, training=True):
        vector = Tensor((2,), "float32")
        rows = call("cudnn_batch_norm", image, vector, vector, vector, vector, training, 0.1, 1e-5)
        return time_of(rows, indexed_per_ns=2)

    first, last = half(100, 2, 10, 10), half(100, 2, 10, 10, strides=(200, 1, 20, 2))
    assert [time(first), time(last), time(first, training=False)] == pytest.approx([11_000, 3000, 2000])


def test_attention_counts_its_heads_of_keys_and_the_keys_that_a_query_sees():
    def demand(queries, causal):
        query, key = half(2, 8, queries, 64), half(2, 2, 99, 64)
        rows = call("_scaled_dot_product_flash_attention", query, key, key, 0.0, causal)
        return demands_of(rows)[0].select("form", "batch", "m", "n", "k").row(0)

    assert demand(99, True) == ("attention", 4, 4 * 99, 50, 64)
    assert demand(1, False) == ("decode", 4, 4, 99, 64)


def test_attention_that_is_written_for_any_gpu_has_a_lower_ceiling():
    heads = half(1, 1, 1000, 100)
    best = call("_scaled_dot_product_cudnn_attention", heads, heads, heads, None, False)
    portable = call("_scaled_dot_product_efficient_attention", heads, heads, heads, None, False)
    assert [time_of(rows, portable_flops_per_ns=2000) for rows in (best, portable)] == pytest.approx(
        [5000, 21_000]
    )


def test_experts_share_out_their_rows():
    rows = call("_grouped_mm", half(96, 32), half(8, 32, 64), Tensor((8,), "int32"))
    assert demands_of(rows)[0].select("form", "batch", "m", "n", "k").row(0) == ("experts", 8, 12, 64, 32)


@pytest.mark.parametrize(
    ("dtype", "ns"), [("float16", 2e4), ("float8_e4m3fn", 2e4), ("tf32", 2e5), ("bfloat16", 2e5)]
)
def test_a_type_that_the_matrix_cores_lack_runs_as_a_wider_one(dtype, ns):
    assert time_of(product(1000, 1000, 1000, dtype)) == pytest.approx(1000 + ns)


def test_what_fits_the_cache_moves_faster():
    size = 6 * 2**20  # just the cache of a GPU of no known family, so half of the gain
    assert time_of(row("elementwise", 0, size), cache_gain=2) == pytest.approx(1000 + size / 2000)


@pytest.mark.parametrize(
    ("tensors", "indexed"),
    [
        ((Tensor((8, 4), strides=(4, 1)), Tensor((8, 4), strides=(4, 1))), 0),
        ((Tensor((8, 4), strides=(1, 8)), Tensor((8, 4), strides=(1, 8))), 0),
        ((Tensor((8, 4)), Tensor(())), 0),
        ((Tensor((8, 4)), Tensor((4,))), 32),
        ((Tensor((8, 4), strides=(4, 1)), Tensor((8, 4), strides=(1, 8))), 32),
        ((Tensor((8, 4), strides=(12, 1)),), 32),
    ],
)
def test_strided_and_broadcast_operands_need_indexing(tensors, indexed):
    assert demands_of(row("elementwise", 32, 256, *tensors))[0]["indexed"].item() == indexed


@pytest.mark.parametrize(
    ("name", "shapes", "sizes"),
    [
        ("aten::addmm", [(3, 7), (3, 5), (5, 7)], (1, 3, 7, 5)),
        ("aten::mm", [(3, 5), (5, 7)], (1, 3, 7, 5)),
        ("aten::linear", [(2, 3, 5), (7, 5), (7,)], (1, 6, 7, 5)),
        ("aten::bmm", [(2, 3, 5), (2, 5, 7)], (2, 3, 7, 5)),
    ],
)
def test_a_products_sizes_come_from_its_operands(name, shapes, sizes):
    demands, _ = demands_of(call(name, *(half(*shape) for shape in shapes), kernel=HGEMM))
    assert demands.select("batch", "m", "n", "k").row(0) == sizes


def test_helpers_transfers_and_unpriced_rows_get_no_time():
    rows = [
        row("gemm", 0, 100, helper=True),
        row("other", None, None),
        row("communication", 0, 100),
        row("copy", 0, 100, kind="memcpy", copy_direction="HtoD"),
        row("copy", 0, 1_000_000, kind="memcpy", copy_direction="DtoD"),
    ]
    assert attainable_ns(pl.concat(rows), CARD, PLAIN).to_list() == [None] * 4 + [pytest.approx(2000)]
    assert time_of(product(8, 8, 8), Device("No rates", gb_per_s=1)) is None
    assert attainable_ns(rows[0].clear(), CARD).is_empty()


def test_constants_come_from_the_nearest_level():
    levels = [constants_for(*chosen_devices(name)).level for name in ("H100 SXM", "H100 PCIe")]
    assert [*levels, constants_for(CARD).level] == ["device", "family", "common"]
    own = constants_for(replace(CARD, attainable={"floor_us": 9.0}))
    assert (own.level, own.constants["floor_us"]) == ("calibrated", 9)


def test_the_shipped_table_has_every_constant():
    assert set(get_args(Constant)) <= set(constants_for(CARD).constants)


def test_a_device_file_with_less_power_and_bandwidth_is_slower_where_those_limit():
    (usual,) = chosen_devices("H100 SXM")
    rates = {"vector_tflops": {"float32": 67}, "matrix_tflops": {"bfloat16": 989, "float16": 989}}
    same, capped = Device("Same", gb_per_s=3350, **rates), Device("Capped", gb_per_s=2400, watts=500, **rates)
    large, stream = product(8192, 8192, 8192, "bfloat16"), row("elementwise", 1, 4 * 10**9)

    def slowing(rows, device):
        return attainable_ns(rows, device).item() / attainable_ns(rows, usual).item()

    assert [slowing(large, same), slowing(stream, same)] == pytest.approx([1, 1], rel=0.05)
    assert 1.1 < slowing(large, capped) < 700 / 500  # the voltage falls with the clock
    assert slowing(stream, capped) == pytest.approx(3350 / 2400, rel=0.05)


def test_no_listed_gpu_lacks_a_family_or_beats_its_peak():
    for device in known_devices():
        assert family_of(device).name, device.name
        peak = device.matrix.get("float16") or device.vector["float32"]
        time = attainable_ns(product(8192, 8192, 8192, "float16"), device).item()
        assert device.gb_per_s is None or 0.25 < 2 * 8192**3 / peak * 1e9 / time < 1, device.name


def test_a_fit_finds_the_constants_behind_timings_despite_an_outlier():
    sizes = np.geomspace(1e3, 1e9, 30)
    times = 4000 + sizes / 1000 / 0.6
    times[10] *= 5
    demands = demand_table([Demand("stream", "float32", 0, size) for size in sizes])
    terms = [Term(part.times, part.places) for part in parts_of(demands, CARD)]
    start = PLAIN | dict.fromkeys(OFF, 1e-6)
    found = fit([Measurements(CARD, terms, times, np.full(30, 10.0))], start)["device", "Card"]
    assert (found["floor_us"], found["stream_share"]) == pytest.approx((4, 0.6), rel=0.02)
    assert demanded_ns(demands, CARD, found)[-1] == pytest.approx(times[-1], rel=0.02)


def test_calibration_fits_a_devices_timings_and_its_file_keeps_the_constants(tmp_path):
    """Adds take 7 us and half of the bandwidth; softmaxes 11 us and a quarter."""
    timings = [
        Timing(op, "float32", (rows, 256), floor + passes * rows * 1024 / (1000 * share))
        for op, floor, passes, share in (("add", 7000, 3, 0.5), ("softmax", 11_000, 2, 0.25))
        for rows in (1, 100, 10_000, 100_000, 1_000_000)
    ]
    device, error = calibrated(CARD, timings)
    (tmp_path / "card.yaml").write_text(devices_as_yaml([device]))
    (read,) = chosen_devices(str(tmp_path / "card.yaml"))
    assert (read, error < 0.05) == (device, True)
    assert attainable_ns(row("elementwise", 1, 50_000_000), read).item() == pytest.approx(107_000, rel=0.05)


def test_calibration_keeps_no_constants_from_erratic_timings():
    timings = [Timing("add", "float32", (1000, 256), ns) for ns in (1e4, 1e5, 1e6)]
    assert calibrated(replace(CARD, kind="cpu"), timings)[0].attainable == {}
    assert "floor_us" not in calibrated(CARD, timings)[0].attainable
