"""Which kernel is charged for what."""

import pytest

from pyprof.model.signature import Signature
from pyprof.model.tables import PRICES, WORK
from pyprof.prof.pricing import explain, price
from tests.prof.building import (
    ADD,
    DGRAD,
    FILL,
    FPROP,
    HGEMM,
    REDUCE,
    SGEMM,
    TRANSPOSE,
    WGRAD,
    capture,
    op,
    priced,
    row,
    t,
    table,
)

IMAGE, FILTER, RESULT = t(2, 3, 8, 8), t(4, 3, 3, 3), t(2, 4, 6, 6)
PLAIN = ((1, 1), (0, 0), (1, 1), False, (0, 0), 1)
PRODUCTS, BIAS = 2 * 288 * 27, 288


def backward(*mask):
    return op("convolution_backward", RESULT, IMAGE, FILTER, (4,), *PLAIN, mask)


def test_helpers_get_nothing_and_the_bias_kernel_gets_the_bias():
    conv = op("convolution", IMAGE, FILTER, t(4), *PLAIN)
    result = priced(row(TRANSPOSE, conv), row(FPROP, conv), row(ADD, conv))
    assert table(result, "flops", "helper", "category", "dtype", "tc") == [
        (0, True, "copy", "float32", "-"),
        (PRODUCTS, False, "conv", "tf32", "1"),
        (BIAS, False, "elementwise", "float32", "-"),
    ]
    assert result.work["bytes"].sum() == 4 * (384 + 108 + 4 + 288)
    assert result.work["call"].n_unique() == 1


@pytest.mark.parametrize("library", ["cudnn", "miopen"])
def test_a_bias_added_by_an_inner_op_counts_once(library):
    outer = op("conv2d", IMAGE, FILTER, t(4))
    bias = (t(4),) if library == "miopen" else ()
    inner = op(f"{library}_convolution", IMAGE, FILTER, *bias, (0, 0), (1, 1), (1, 1), 1, False, False)
    around = (outer, inner) if bias else (outer,)
    result = priced(row(FPROP, outer, inner), row(ADD, *around, op("add_", RESULT, t(1, 4, 1, 1))))
    assert table(result, "op", "flops") == [(f"{library}_convolution", PRODUCTS), ("add_", BIAS)]


@pytest.mark.parametrize(
    ("mask", "kernels", "flops"),
    [
        ((True, True, True), [DGRAD, TRANSPOSE, WGRAD, REDUCE], [PRODUCTS, 0, PRODUCTS, BIAS]),
        ((True, True, False), [SGEMM, SGEMM], [PRODUCTS, PRODUCTS]),
        ((True, True, False), [WGRAD, WGRAD, SGEMM], [PRODUCTS // 2, PRODUCTS // 2, PRODUCTS]),
        ((True, True, False), ["one_fused_kernel"], [2 * PRODUCTS]),
        ((False, True, False), [FILL, WGRAD], [0, PRODUCTS]),
    ],
)
def test_each_gradient_goes_to_its_kernel(mask, kernels, flops):
    call = backward(*mask)
    assert table(priced(*(row(kernel, call) for kernel in kernels)), "flops") == flops


def test_several_workers_share_by_time_and_lose_nothing():
    norm = op("native_layer_norm", t(7, 11), (11,), None, None, 1e-5)
    result = priced(row("moments", norm, duration=100), row("apply", norm, duration=300))
    assert table(result, "flops") == [96, 289]
    assert result.work["bytes"].sum() == 4 * (2 * 77 + 14)


def test_like_calls_in_a_row_are_each_charged():
    outer = op("einsum", "ij,jk,kl", (t(4, 4),) * 3)
    first, second = (op("mm", t(4, 4), t(4, 4)) for _ in range(2))
    result = priced(row(SGEMM, outer, first), row(SGEMM, outer, second), row(SGEMM, outer, second))
    assert table(result, "flops") == [128, 64, 64]


def test_kernels_of_one_call_may_run_among_others():
    call = backward(True, True, False)
    other = op("relu", t(8))
    rows = row(DGRAD, call, launch_start=0), row(ADD, other, launch_start=2), row(WGRAD, call, launch_start=1)
    assert table(priced(*rows), "flops") == [PRODUCTS, 8, PRODUCTS]


def test_zeroing_is_charged_where_it_is_done():
    call = op("embedding_dense_backward", t(3, 8), t(3, dtype="int64"), 1000, -1, False)
    scatter, rows_hit = "embedding_backward_feature_kernel", 96 + 24 + 96
    assert table(priced(row(FILL, call), row(scatter, call)), "bytes") == [32000 - 96, rows_hit]
    nested = priced(row(FILL, call, op("fill_", t(1000, 8), 0)), row(scatter, call))
    assert table(nested, "bytes") == [32000, rows_hit]


def test_copies_cost_their_recorded_size_and_change_no_kernel():
    call = op("mm", t(3, 5, dtype="float16"), t(5, 7, dtype="float16"))
    result = priced(
        row("Memset (Device)", call, kind="memset", copy_bytes=64),
        row(HGEMM, call),
        row("Memcpy DtoD (Device -> Device)", kind="memcpy", copy_bytes=100),
        row("Memcpy HtoD (Pinned -> Device)", kind="memcpy", copy_bytes=100),
        row("Memcpy HtoD (Pinned -> Device)", kind="memcpy"),
    )
    assert table(result, "flops", "bytes", "basis") == [
        (0, 64, "exact"),
        (210, 142, "exact"),
        (0, 200, "exact"),
        (0, 100, "exact"),
        (None, None, "none"),
    ]


def test_a_call_cut_off_before_its_product_is_not_charged_to_a_helper():
    result = priced(row(TRANSPOSE, op("conv2d", IMAGE, FILTER)))
    assert table(result, "flops") == [0]
    assert any("only its helper kernels" in line for line in result.warnings)


def test_every_unpriced_row_says_why():
    result = priced(
        row(SGEMM, launch_start=None),
        row(SGEMM),
        row(SGEMM, Signature("aten::mm")),
        row("mine", op("mylib::op", t(2))),
        row(SGEMM, op("mm", t(3, 5), t(6, 7))),
        row(SGEMM, op("mm", t(3, 5), t(6, 7))),
        row(ADD, op("add", t(2**40, 2**40), 1)),
        row("cusparse::csrmm_alg2_kernel", op("mm", t(3, 5), t(5, 7))),
        row("graph", kind="graph"),
        row(SGEMM, replayed=True),
    )
    assert table(result, "op", "unpriced") == [
        ("mm", "no-launch"),
        ("mm", "no-op"),
        ("mm", "no-arguments"),
        ("mylib::op", "no-formula"),
        *[("mm", "bad-arguments")] * 2,
        ("add", "bad-arguments"),
        ("mm", "data-dependent"),
        (None, "graph"),
        ("mm", "graph"),
    ]
    assert set(table(result, "flops", "bytes", "basis")) == {(None, None, "none"), (None, None, "inferred")}
    assert result.warnings["mm is not priced: the inner dimensions differ"] == 2
    assert all("Not priced" in explain(result, place) for place in range(10))


def test_borrowed_ops_are_matched():
    result = priced(row(SGEMM, op("mm", t(3, 5), t(5, 7)), matched=True), row("k", op("a::b"), matched=True))
    assert table(result, "basis", "flops") == [("matched", 210), ("none", None)]


@pytest.mark.parametrize("rows", [[], [row(SGEMM, op("mm", t(3, 5), t(6, 7)))]])
def test_the_result_has_the_whole_schema_and_the_input_is_untouched(rows):
    given = capture(*rows)
    result = price(given)
    assert dict(result.work.schema) == {**WORK, **PRICES}
    assert price(result).work.equals(result.work)
    assert given.work.columns == list(WORK)
    assert not given.warnings


def test_explain_shows_arguments_formula_and_share():
    call = backward(True, True, False)
    result = priced(row(TRANSPOSE, call), row(DGRAD, call), row(WGRAD, call))
    text = explain(result, 2)
    for expected in ("weight = float32[4, 3, 3, 3]", "only if asked for", "31,104 FLOPs", "15,552 FLOPs"):
        assert expected in text
    assert "it does the weight gradient" in text
    assert "a helper" in explain(result, 0)


def test_an_outer_op_keeps_what_its_inner_ops_leave():
    loss = op("mse_loss", t(10), t(10))
    assert table(priced(row(ADD, loss), row(REDUCE, loss, op("sum", t(10)))), "flops") == [20, 10]


def test_index_arithmetic_inside_an_op_is_not_taken_off_it():
    indices = t(64, dtype="int64")
    put = op("_index_put_impl_", t(100), (indices,), t(64), True)
    result = priced(row("radix_sort", put, op("sort", indices)), row("indexing_backward_kernel", put))
    assert table(result, "flops", "helper") == [(64 * 6, False), (64, False)]


def test_a_custom_op_beneath_a_subclass_is_not_priced_as_the_outer_op():
    result = priced(row("int4_kernel", op("linear", t(3, 5), t(7, 5)), op("mylib::int4_mm", t(3, 5))))
    assert table(result, "op", "unpriced") == [("mylib::int4_mm", "no-formula")]


def test_a_recurrent_layers_products_go_to_its_gemm_kernels():
    layer = op("lstm", t(4, 3, 5), (t(1, 3, 2),) * 2, (t(8, 5), t(8, 2)), False, 1, 0.0, False, False, False)
    result = priced(row(SGEMM, layer), row("void elemWiseRNNcell<float, float, float>(int)", layer))
    assert table(result, "flops") == [12 * 2 * 56, 12 * 2 * 13]
