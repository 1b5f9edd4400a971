"""Transformer Engine's Functions against hand counts, with the arguments of several releases."""

import json

import pytest

import pyprof
from pyprof.model.signature import Signature, Unknown
from tests.prof.building import ADD, priced, row, t, table

NONE = Unknown("other")
GEMM, GEMM8 = "nvjet_tst_256x128_64x4_1x2_h_bz_coopA_TNT", "nvjet_qqtst_128x128_128x6_2x1_v_bz_TNT"
RMS = "transformer_engine::normalization::rmsnorm_fwd_tuned_kernel"
CAST = "transformer_engine::detail::cast_transpose_general_kernel"
SDPA = "cudnn_generated_fort_native_sdpa_sm90_flash_fprop_wgmma_f16_knob_7"


def h(*shape):
    return t(*shape, dtype="bfloat16")


def call(name, *args):
    return Signature(name, args, source="kineto")


def flops(signature, *kernels, forward=()):
    return table(priced(*(row(kernel, signature, forward=forward) for kernel in kernels)), "flops")


X, W, PRODUCT = h(5, 2, 16), h(48, 16), 2 * 10 * 16 * 48
DOWN = 2 * 10 * 24 * 16
LAYERS = [
    (call("_Linear", W, X, NONE, True), 1, PRODUCT),
    (call("_Linear", W, t(48, 16, dtype="uint8"), X, h(0), False), 1, PRODUCT),
    (call("_Linear", W, h(10, 16)), 1, PRODUCT),
    (call("_LayerNormLinear", X, h(16), h(16), W, NONE), 1, PRODUCT),
    (call("_LayerNormMLP", X, h(16), NONE, W, NONE, h(16, 24), NONE), 2, PRODUCT + DOWN),
    (call("_GroupedLinear", h(10, 16), (3, 3, 4), False, W, W, W, h(0), h(0), h(0)), 3, PRODUCT),
]


@pytest.mark.parametrize(("forward", "kernels", "expected"), LAYERS)
def test_a_layer_and_each_gradient_cost_its_products(forward, kernels, expected):
    backward = call(f"{forward.op}Backward", h(*forward.args[0].shape[:-1], 7))
    assert sum(flops(forward, *[GEMM] * kernels)) == expected
    assert sum(flops(backward, *[GEMM] * 2 * kernels, forward=[forward])) == 2 * expected
    assert sum(flops(backward, *[GEMM] * kernels, forward=[forward])) == expected  # frozen weights


def test_the_norm_and_the_product_each_go_to_their_kernel():
    layer = call("_LayerNormLinear", X, h(16), NONE, W, h(48))
    assert flops(layer, RMS, CAST, GEMM8) == [4 * 160, 0, PRODUCT + 480]


def test_products_in_8_bits_are_held_against_that_peak():
    layer = call("_Linear", W, X)
    assert table(priced(row(CAST, layer), row(GEMM8, layer)), "dtype")[1].startswith("float8")


@pytest.mark.parametrize(
    ("signature", "kernel"),
    [
        (call("_Linear", h(10, 16), h(16, 48)), GEMM),
        (call("_Linear", W, X), ADD),
        (call("_OperationFuserAutogradFunction", X, W), GEMM),
    ],
)
def test_another_programs_function_of_the_same_name_has_no_formula(signature, kernel):
    assert table(priced(row(kernel, signature)), "flops", "unpriced") == [(None, "no-formula")]


def test_norms_and_rotations_by_themselves():
    assert flops(call("_OperationFuserAutogradFunction", X, True, h(16)), RMS) == [4 * 160]
    rotation = call("FusedRoPEFunc", h(5, 2, 4, 8), t(5, 1, 1, 4))
    assert flops(call("FusedRoPEFuncBackward"), "fused_rope_backward_kernel", forward=[rotation]) == [3 * 160]


STARTS = t(3, dtype="int32")


@pytest.mark.parametrize(
    "arguments",
    [
        (True, 5, 5, STARTS, STARTS, NONE, NONE, h(5, 2, 4, 8), h(5, 2, 1, 8), h(5, 2, 1, 8)),
        (True, 5, 5, STARTS, STARTS, NONE, NONE, *[h(2, 5, 4, 8)] * 3, NONE, 0.1),
        (True, 5, 5, STARTS, STARTS, NONE, NONE, *[h(10, 4, 8)] * 3),
        (*[h(5, 2, 4, 8)] * 3, NONE, NONE),
    ],
)
def test_attention_in_each_layout(arguments):
    forward, causal = call("FusedAttnFunc", *arguments), 2 * 4 * 15 * 8
    assert flops(forward, SDPA) == [4 * causal]
    assert flops(call("FusedAttnFuncBackward", h(5, 2, 32)), SDPA, forward=[forward]) == [10 * causal]
    assert flops(forward, "aiter::fmha_fwd_hd128_bf16") == [4 * 2 * 4 * 25 * 8]
    assert "causal mask" in " ".join(priced(row(SDPA, forward)).warnings)


def test_a_trace_of_a_layer_that_gathers_its_tokens_from_four_ranks(tmp_path):
    def event(category, name, start, length, **args):
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "pid": 1,
            "tid": 1,
            "ts": start,
            "dur": length,
            "args": args,
        }

    def op(name, start, length, *shapes, **args):
        inputs = {"Input Dims": list(shapes), "Input type": ["c10::BFloat16"] * len(shapes)}
        return event("cpu_op", name, start, length, **inputs, **args)

    numbered = {"Sequence number": 7}
    events = [
        op("_Linear", 10, 40, [48, 16], [5, 2, 16], **numbered),
        op("aten::view", 12, 1, [20, 2, 16]),
        op("aten::t", 14, 1, [48, 16]),
        op(
            "autograd::engine::evaluate_function: _LinearBackward",
            100,
            60,
            **numbered,
            **{"Fwd thread id": 1},
        ),
        op("_LinearBackward", 101, 50, [20, 2, 48], **numbered, **{"Fwd thread id": 1}),
    ]
    for start in (20, 110, 120):
        events.append(event("cuda_runtime", "cudaLaunchKernel", start, 2, correlation=start))
        events.append(event("kernel", GEMM, start + 5, 3, correlation=start, device=0, stream=7))
    (tmp_path / "trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    with pytest.warns(UserWarning, match="peaks"):
        assert pyprof.load(tmp_path / "trace.json").rows["flops"].to_list() == [4 * PRODUCT] * 3
