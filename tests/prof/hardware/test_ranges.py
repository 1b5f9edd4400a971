"""Ranges, from round spreads that can be combined by hand."""

import math

import polars as pl
import pytest
from msgspec.structs import replace

from pyprof.model.device import Device
from pyprof.model.tables import PRICES, WORK, conform
from pyprof.prof.hardware import ranges
from pyprof.prof.hardware.devices import chosen_devices, known_devices
from pyprof.prof.hardware.ranges import Errors, KindErrors, range_of, time_by_kind

KIND = KindErrors(gpus={"H100 SXM": 0.2}, families=["Hopper"], sibling=0.25, stranger=0.4)
ERRORS = Errors(
    step=0.1,
    attention_lag=0.2,
    training=0.12,
    carried=0.15,
    kinds={"16-bit products": KIND, ranges.ELEMENTWISE: KIND},
)


def spread_of(kinds, name="H100 SXM", carried=False):
    low, high, unchecked = range_of(1e9, kinds, *chosen_devices(name), carried, ERRORS)
    assert low * high == pytest.approx(1e18)
    return pytest.approx(math.log(high / 1e9), abs=1e-6), unchecked


def test_a_gpu_has_its_own_spread_or_a_wider_one_from_its_family():
    assert spread_of({"16-bit products": 1e9}) == (0.2, ())
    assert spread_of({"16-bit products": 1e9}, "H100 PCIe") == (0.25, ())


def test_a_kind_that_was_never_timed_in_a_family_widens_the_range_and_is_named():
    assert spread_of({"16-bit products": 1e9}, "T4") == (
        math.hypot(0.1, 0.4),
        ("16-bit products on Turing GPUs",),
    )
    unknown = range_of(1e9, {"16-bit products": 1e9}, Device("Card", gb_per_s=1), errors=ERRORS)
    assert unknown.unchecked == ("16-bit products on this GPU",)


def test_kinds_err_independently_but_a_step_has_at_least_the_spread_of_whole_runs():
    assert spread_of({"16-bit products": 0.6e9, ranges.ELEMENTWISE: 0.4e9}) == (math.hypot(0.12, 0.08), ())
    assert spread_of({"16-bit products": 0.3e9}) == (0.1, ())


def test_unchecked_kinds_are_named_from_the_largest_down_unless_they_are_slight():
    kinds = {ranges.COMPILED: 0.2e9, ranges.HOST: 0.5e9, ranges.UNPRICED: 1e3, ranges.OVERLAP: 0}
    assert spread_of(kinds) == (math.hypot(0.1, 0.07, 0.35), (ranges.HOST, ranges.COMPILED))


def test_the_range_of_training_lies_later_as_published_runs_did():
    low, high, unchecked = range_of(
        1e9, {ranges.ATTENTION_BACKWARD: 0.25e9}, *chosen_devices("H100 SXM"), errors=ERRORS
    )
    assert (low, high) == pytest.approx((1e9 * math.exp(0.05 - 0.13), 1e9 * math.exp(0.05 + 0.13)))
    assert unchecked == (ranges.ATTENTION_BACKWARD,)


def test_the_range_always_holds_the_prediction():
    errors = replace(ERRORS, attention_lag=2)
    low, high, _ = range_of(
        1e9, {ranges.ATTENTION_BACKWARD: 0.25e9}, *chosen_devices("H100 SXM"), errors=errors
    )
    assert (low, high) == pytest.approx((1e9, 1e9 * math.exp(2 * 0.13)))


def test_a_carried_trace_has_measured_its_copies_and_compiled_kernels():
    assert spread_of({ranges.COPIES: 0.5e9, ranges.COMPILED: 0.5e9}, carried=True) == (0.15, ())


def test_rows_are_summed_by_their_kind_of_work():
    rows = [
        ("16-bit products", {"category": "gemm", "dtype": "bfloat16"}),
        ("16-bit products", {"category": "gemm", "dtype": "float16"}),
        ("8-bit products", {"category": "gemm", "dtype": "float8_e4m3fn"}),
        ("TF32 products", {"category": "gemm", "dtype": "tf32"}),
        ("experts", {"category": "gemm", "dtype": "bfloat16", "params": "G=8,M=1,N=1,K=1,bf16,"}),
        ("attention", {"category": "attention", "dtype": "bfloat16"}),
        (ranges.ATTENTION_BACKWARD, {"category": "attention", "dtype": "bfloat16", "dir": "bprop"}),
        (ranges.COMPILED, {"category": "triton_pointwise"}),
        (ranges.UNPRICED, {"category": "gemm", "basis": "none"}),
        (ranges.COPIES, {"kind": "memcpy", "copy_direction": "HtoD"}),
        (None, {"category": "communication"}),
    ]
    usual = {"kind": "kernel", "basis": "exact", "duration": 5}
    tables = [
        conform({key: [cell] for key, cell in (usual | own).items()}, {**WORK, **PRICES}) for _, own in rows
    ]
    assert time_by_kind(pl.concat(tables)) == {kind: 5 for kind, _ in rows if kind} | {"16-bit products": 10}


def test_the_shipped_errors_are_of_kinds_that_rows_can_have_and_every_gpu_gets_a_range():
    kinds = ranges.shipped_errors().kinds
    assert {"16-bit products", "attention", "convolutions", ranges.ELEMENTWISE, ranges.IN_A_NODE} <= set(
        kinds
    )
    for device in known_devices():
        low, high, _ = range_of(1e6, dict.fromkeys(kinds, 1e6 / len(kinds)), device)
        assert 0.5e6 < low < 1e6 < high < 2e6, device.name
