"""Engines' ops against hand arithmetic, and attention against a count of its mask."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyprof.model.engine_steps import INSIDE, parse_step
from pyprof.model.signature import Unknown
from pyprof.model.tables import Gpu
from pyprof.prof.evaluation import Failure, evaluate
from pyprof.prof.formulas import formula_for
from pyprof.prof.formulas.engines.forms import _LISTED
from pyprof.prof.model_config import ModelConfig
from pyprof.prof.ops.call import Context
from pyprof.prof.options import PricingOptions
from pyprof.prof.pricing import price
from tests.prof.building import capture, cost_of, nvtx, op, priced, row, sizes, t, table

NONE = Unknown("other")
A100 = Gpu("NVIDIA A100-SXM4-40GB").encode()
ATTEND = "kernel_unified_attention_2d"


def h(*shape):
    return t(*shape, dtype="bfloat16")


def f8(*shape):
    return t(*shape, dtype="float8_e4m3fn")


def u8(*shape):
    return t(*shape, dtype="uint8")


def i32(*shape):
    return t(*shape, dtype="int32")


def i64(*shape):
    return t(*shape, dtype="int64")


def call(name, *args, **extra):
    return op(name, *args, source="kineto", extra=extra)


def step_range(prefill=(), decode=()):
    def sums(requests):
        q, k = sum(q for q, _ in requests), sum(k for _, k in requests)
        squares, pairs = sum(q * q for q, _ in requests), sum(q * k for q, k in requests)
        return f"{len(requests)}(sq{q}sk{k}sqsq{squares}sqsk{pairs})"

    return f"execute_0_context_{sums(prefill)}_generation_{sums(decode)}"


def failure(signature, **context):
    outcome = evaluate(signature, Context(**context), {})
    assert isinstance(outcome, Failure), outcome
    return outcome


X = h(4, 64)  # 256 elements, 512 bytes
CASES = [
    (call("_C::rms_norm", X, X, h(64), 1e-6), 4 * 256, 2 * 512 + 128),
    (call("aiter::rms_norm", X, h(64), 1e-6, 0), 4 * 256, 2 * 512 + 128),
    (call("_C::fused_add_rms_norm", X, X, h(64), 1e-6), 5 * 256, 4 * 512 + 128),
    (call("aiter::add_rmsnorm", X, X, X, X, h(64), 1e-6), 5 * 256, 4 * 512 + 128),
    (call("vllm::rocm_aiter_rmsnorm2d_fwd_with_add", X, X, h(64), 1e-6), 5 * 256, 4 * 512 + 128),
    (
        call("_C::rms_norm_dynamic_per_token_quant", f8(4, 64), X, h(64), t(4, 1), 1e-6, NONE, X),
        8 * 256,
        256 + 3 * 512 + 128 + 16,
    ),
    # Half of each head of 16 is rotated: 4 tokens of 4 + 1 heads.
    (call("_C::rotary_embedding", i64(4), X, h(4, 16), 16, h(9999, 8), True), 3 * 160, 640 + 32 + 64),
    (
        call(
            "sgl_kernel::apply_rope_pos_ids_cos_sin_cache",
            *[h(4, 4, 16), h(4, 1, 16)] * 2,
            t(99, 16),
            i64(4),
            False,
            0,
        ),
        3 * 320,
        1280 + 32 + 256,
    ),
    (call("_C::fused_qk_norm_rope", X, 2, 1, 1, 16, 1e-6), 7 * 192, 4 * 192),
    (call("sgl_kernel::silu_and_mul", h(4, 32), X), 3 * 128, 512 + 256),
    (call("_C::gelu_tanh_and_mul", h(4, 32), X), 6 * 128, 512 + 256),
    (call("_C::silu_and_mul_quant", f8(4, 32), X, t(1)), 4 * 128, 512 + 128 + 4),
    (call("aiter::_groupnorm_run", X, 8, h(64), h(64), 1e-6), 7 * 256, 1024 + 256),
    (call("aiter::_groupnorm_run", X, u8(99), X, 8, h(64), h(64), 1e-6), 7 * 256, 1024 + 256),
    (call("aiter::hipb_mm", X, h(64, 32), 7, NONE, NONE, NONE), 2 * 4 * 32 * 64, 4096 + 512 + 256),
    (call("_C::gelu_new", X, X), 5 * 256, 1024),
    (call("_C::static_scaled_fp8_quant", f8(4, 64), X, t()), 256, 512 + 256 + 4),
    (call("sgl_kernel::sgl_per_token_quant_fp8", X, f8(4, 64), t(4, 1)), 3 * 256, 512 + 256 + 16),
    (call("_C::scaled_fp4_quant", u8(4, 32), X, i32(4, 1), t()), 3 * 256, 512 + 128 + 16),
    # Three of the four rows have a slot.
    (
        call(
            "_C_cache_ops::reshape_and_cache_flash", *[h(4, 2, 8)] * 2, *[u8(999, 16, 2, 8)] * 2, i64(3), NONE
        ),
        96,
        96 * 3 + 24,
    ),
    (call("_C_cache_ops::concat_and_cache_mla", X, h(4, 8), h(99, 16, 72), i64(4)), 0, 288 * 4 + 32),
    (call("sgl_kernel::top_p_sampling_from_probs", t(2, 100), i32(2), NONE, NONE, 0.9), 400, 800),
    (call("_C::apply_repetition_penalties_", t(2, 9), *[t(2, 9, dtype="bool")] * 2, t(2)), 36, 144 + 36 + 8),
    (call("sgl_kernel::topk_softmax", t(4, 2), i32(4, 2), h(4, 8), True, 0.0), 6 * 32, 32 + 32 + 64),
    (call("_moe_C::moe_sum", h(4, 2, 64), X), 512, 1024 + 512),
    (call("_C_custom_ar::all_reduce", 1234, X, X, 0, 0), 0, 512),
    (call("vllm::all_gather", X, -1, 8, NONE), 0, 8 * 512),
    (call("_rocm_C::wvSplitK", h(32, 64), X, NONE, 304), 2 * 4 * 32 * 64, 4096 + 512 + 256),
    (call("_rocm_C::wvSplitK", h(32, 64), X, 304), 2 * 4 * 32 * 64, 4096 + 512 + 256),
    (
        call("_C::cutlass_scaled_mm", h(4, 32), f8(4, 64), f8(64, 32), t(4, 1), t(32, 1), h(32)),
        2 * 4 * 32 * 64 + 128,
        256 + 256 + 2048 + 16 + 128 + 64,
    ),
    (
        call("_C::cutlass_scaled_fp4_mm", h(4, 32), u8(4, 32), u8(32, 32), f8(4, 4), f8(32, 4), t()),
        2 * 4 * 32 * 64,
        256 + 128 + 1024 + 16 + 128 + 4,
    ),
    (
        call("_C::awq_gemm", X, i32(64, 4), h(2, 32), i32(2, 4), 8),
        2 * 4 * 32 * 64,
        512 + 1024 + 128 + 32 + 256,
    ),
    # Marlin's 4-bit weights, with the arguments of three releases.
    *(
        (call("_C::gptq_marlin_gemm", X, *args, 4, 32, 64), 2 * 4 * 32 * 64, 512 + 1024 + 128 + 256)
        for args in (
            (i32(4, 64), h(2, 32), i32(0), i32(0)),
            (NONE, i32(4, 64), h(2, 32), NONE, NONE),
            (NONE, i32(4, 64), NONE, h(2, 32), NONE),
        )
    ),
    # One token reads 2 of 8 experts, each 3·64·16 weights.
    (
        call("vllm::inplace_fused_experts", h(1, 64), h(8, 32, 64), h(8, 64, 16), t(1, 2), i32(1, 2), NONE),
        2 * 2 * 3072,
        2 * 3072 * 2 + 2 * 128,
    ),
    # Many tokens read them all, and no more.
    (
        call(
            "aiter::fused_moe_",
            h(100, 64),
            f8(8, 32, 64),
            f8(8, 64, 16),
            t(100, 2),
            i32(100, 2),
            t(8, 32),
            t(8, 64),
        ),
        2 * 200 * 3072,
        8 * (3072 + 96 * 4) + 2 * 12800,
    ),
    (
        call(
            "aiter::ck_moe_stage2",
            h(1, 2, 16),
            h(8, 32, 64),
            h(8, 64, 16),
            i32(9),
            i32(9),
            i32(1),
            h(1, 64),
            2,
        ),
        2 * 2 * 1024,
        2 * 2048 + 64 + 128,
    ),
    # Dense attention: 2 sequences of 5, 4 heads of 8.
    (call("aiter::fmha_v3_fwd", *[h(2, 5, 4, 8)] * 3, 0.0, 1.0, False, -1, -1), 4 * 2 * 4 * 25 * 8, 4 * 640),
    (call("aiter::mha_fwd", *[h(2, 5, 4, 8)] * 3, 0.0, 1.0, True, -1, -1), 4 * 2 * 4 * 15 * 8, 4 * 640),
    (op("flash_attn_3::_flash_attn_forward", *[h(2, 5, 4, 8)] * 3), 4 * 2 * 4 * 25 * 8, 4 * 640),
]


@pytest.mark.parametrize(("signature", "flops", "moved"), CASES, ids=lambda value: getattr(value, "op", ""))
def test_counts(signature, flops, moved):
    cost = cost_of(signature)
    assert (cost.flops, cost.bytes) == (flops, moved)


def test_every_listed_op_has_a_formula():
    assert [name for name in _LISTED if formula_for(name) is None] == []


@pytest.mark.parametrize(
    "signature",
    [
        call("_C::rms_norm", X, h(64), 1e-6),
        call("_C::rms_norm", X, X, X, h(64)),
        call("_C::silu_and_mul", X, h(4, 32)),
        call("_C::static_scaled_fp8_quant", X, f8(4, 64), t()),
        call("_C::cutlass_scaled_mm", h(4, 32), f8(4, 64), f8(32, 64), t(), t(), NONE),
        call("_C::awq_gemm", X, i32(64, 5), h(2, 32), i32(2, 4), 8),
        call("aiter::mha_fwd", *[h(2, 5, 4, 8)] * 3, 0.0, 1.0, 7, False, -1, -1),
        call("aiter::dynamic_per_token_scaled_quant", f8(4, 64), X, t(4, 1), NONE, False, i32(1)),
        nvtx("_C::cutlass_scaled_mm", sizes(4, 32), sizes(4, 64), sizes(64, 32), sizes(1), sizes(1)),
        call("vllm::moe_forward", X, h(4, 8), NONE),
    ],
    ids=lambda signature: signature.op,
)
def test_a_call_of_another_form_is_not_priced(signature):
    assert failure(signature).worth_a_warning


def layer(tokens, **extra):
    query = h(tokens, 4, 8)
    return call("vllm::unified_attention_with_output", query, *[h(tokens, 2, 8)] * 2, query, NONE, **extra)


def visible(requests, window=None):
    """The (query, key) pairs, one by one."""
    return [
        (number, query, key)
        for number, (q, k) in enumerate(requests)
        for query in range(k - q, k)
        for key in range(k)
        if key <= query and (window is None or query - key < window)
    ]


prompts = st.tuples(st.integers(1, 9), st.integers(0, 9)).map(lambda drawn: (drawn[0], sum(drawn)))


@given(
    st.lists(prompts, max_size=3), st.lists(st.tuples(st.just(1), st.integers(1, 30)), min_size=1, max_size=3)
)
def test_paged_attention_counts_the_pairs_of_its_step(prefill, decode):
    tokens, keys = (sum(lengths) for lengths in zip(*prefill, *decode, strict=True))
    cost = cost_of(layer(tokens + 5), step=parse_step(step_range(prefill, decode)))  # with padding
    assert cost.flops == 4 * 4 * 8 * len(visible(prefill + decode))
    assert cost.bytes == 2 * tokens * 64 + keys * 64


@given(prompts, st.integers(1, 3), st.integers(1, 12))
def test_a_window_hides_pairs_and_keys(prompt, count, window):
    requests = [prompt] * count
    cost = cost_of(layer(prompt[0] * count), step=parse_step(step_range(requests)), window=window)
    pairs = visible(requests, window)
    assert cost.flops == 4 * 4 * 8 * len(pairs)
    assert cost.bytes == 2 * prompt[0] * count * 64 + len({(number, key) for number, _, key in pairs}) * 64


MIXED = parse_step(step_range([(5, 7)], [(1, 10), (1, 30)]))
NHD = h(999, 16, 2, 8)


@pytest.mark.parametrize(
    "signature",
    [
        call(
            "aiter::paged_attention_ragged", h(2, 4, 8), u8(9), h(2, 4, 8), NHD, NHD, 1.0, *[i32(3)] * 3, 16
        ),
        call(
            "aiter::paged_attention_ragged",
            h(2, 4, 8),
            u8(9),
            h(2, 4, 8),
            *[h(9, 2, 16, 8)] * 2,
            1.0,
            *[i32(3)] * 3,
            16,
        ),
        call("_rocm_C::paged_attention", *[h(7, 4, 8)] * 5, h(99, 2, 1, 16, 8), h(99, 2, 8, 16), 2, 1.0),
        call("sglang_profiler::decode_attention_decode_attention_fwd_12", h(2, 4, 8), *[h(999, 2, 8)] * 2),
        call(
            "_vllm_fa3_C::fwd",
            h(2, 4, 8),
            NHD,
            NHD,
            *[NONE] * 4,
            i32(3),
            *[NONE] * 3,
            i32(2),
            1,
            30,
            i32(2, 9),
            *[NONE] * 8,
            1.0,
            True,
            -1,
            -1,
        ),
    ],
    ids=lambda signature: signature.op,
)
def test_a_call_for_decode_reads_only_those_requests_cache(signature):
    cost = cost_of(signature, step=MIXED)
    assert (cost.flops, cost.bytes) == (4 * 4 * 8 * 40, 2 * 128 + 40 * 64)


def test_latent_attention_reads_one_entry_for_all_heads():
    latent = call("sgl_kernel::cutlass_mla_decode", *[h(2, 4, 32)] * 2, h(2, 4, 8), h(99, 16, 40))
    cost = cost_of(latent, step=MIXED)
    assert (cost.flops, cost.bytes) == (2 * 4 * (40 + 32) * 40, 2 * 4 * 72 * 2 + 40 * 80)


def test_a_narrow_cache_shows_inside_the_call():
    cost = cost_of(layer(7, **{INSIDE: (u8(999, 2, 16, 2, 8),)}), step=MIXED)
    assert cost.bytes == 2 * 7 * 64 + 47 * 32


@pytest.mark.parametrize(
    "text", ["", "step[DECODE bs=2]", "execute_context_1(1)_generation_1(1)", step_range([(50, 50)])]
)
def test_attention_without_its_lengths_is_not_priced(text):
    assert failure(layer(2), step=parse_step(text)).reason == "data-dependent"


def test_each_step_and_layer_has_its_own_lengths(tmp_path):
    config = tmp_path / "config.json"
    config.write_text(
        json.dumps({"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]})
    )
    rows = [
        row(
            ATTEND,
            layer(1),
            ranges=json.dumps([step_range((), [(1, keys)]), "step[DECODE bs=1]"]),
            matched=True,
        )
        for keys in (10, 10, 11, 11)
    ]
    assert table(priced(*rows), "flops") == [128 * keys for keys in (10, 10, 11, 11)]
    windowed = price(capture(*rows), PricingOptions(config=str(config)))
    assert table(windowed, "flops") == [128 * keys for keys in (4, 10, 4, 11)]
    cut_off = price(capture(*rows[1:]), PricingOptions(config=str(config)))
    assert table(cut_off, "flops") == [None, 128 * 4, 128 * 11]
    assert any("2 attention layers" in warning for warning in cut_off.warnings)


@pytest.mark.parametrize(
    ("times", "unknown"),
    [
        ((100, 103, 98, 101, 99, 102), []),
        ((300, 103, 98, 101, 99, 102), []),
        ((70, 100, 72, 103, 69, 99), [0, 2, 4]),
        ((20, 21, 100, 20, 19, 900), [0, 1, 3, 4]),
    ],
)
def test_layers_that_are_quicker_than_their_like_are_not_counted_as_full_ones(times, unknown):
    ranges = json.dumps([step_range((), [(1, 10)])])
    result = priced(*(row(ATTEND, layer(1), ranges=ranges, duration=1000 * time) for time in times))
    assert table(result, "flops") == [None if place in unknown else 1280 for place in range(6)]


def test_each_product_of_experts_goes_to_its_kernel_whatever_else_ran_inside():
    inside = (sizes(1, 2), sizes(2), sizes(2, 32), sizes(2, 64))
    experts = call("vllm::moe_forward", h(1, 64), h(1, 8), NONE, **{INSIDE: inside})
    result = priced(
        row("some_gemm", experts, op("mm", h(1, 64), h(64, 8))),
        row("_combined_routing_compute", experts),
        row("_matmul_ogs_NNT_bf16xbf16xmxfp4_16x128x256x1_swiglu", experts),
        row("_matmul_ogs_NNT_bf16xbf16xmxfp4_16x128x256x1", experts),
    )
    up, down = 64 * 64, 32 * 64
    assert table(result, "flops", "bytes")[1:] == [
        (0, 0),
        (2 * 2 * up, 2 * up * 17 // 32 + 128 + 128),
        (2 * 2 * down, 2 * down * 17 // 32 + 128 + 128),
    ]


def test_the_configuration_gives_what_a_layer_of_experts_hides():
    experts, kernels = call("vllm::moe_forward", h(1, 64), h(1, 8), NONE), ("fused_moe_kernel",) * 2
    assert "--config" in failure(experts, kernels=kernels).cause
    model = ModelConfig((0,), experts=8, chosen_experts=2, expert_width=64, shards=2)
    assert cost_of(experts, kernels=kernels, model=model).flops == 2 * 2 * 3 * 64 * 32


def test_an_unknown_op_inside_is_taken_over_only_if_its_kernel_agrees():
    def basis(kernel):
        return table(
            priced(row(kernel, call("aiter::rms_norm", X, h(64), 1e-6), call("aiter::_raw", 1))), "basis"
        )

    assert (basis("rms_norm_kernel"), basis("all_reduce_kernel")) == (["exact"], ["none"])


def test_a_nameless_compiled_kernel_reads_only_the_rows_that_it_looks_up():
    assert cost_of(call("triton_poi_fused_0", i32(4), h(9999, 64), X)).bytes == 16 + 2 * 512


def test_attention_that_rests_on_an_assumption_is_inferred_and_names_it(tmp_path):
    def replayed(step, **options):
        rows = capture(row(ATTEND, layer(4), ranges=json.dumps([step]), matched=True))
        result = price(rows, PricingOptions(**options))
        return table(result, "basis"), " ".join(result.warnings)

    config = tmp_path / "config.json"
    config.write_text('{"num_hidden_layers": 1}')
    with_lengths, without_lengths = step_range([(4, 9)]), "execute_context_1(4)_generation_0(0)"
    bases, warnings = replayed(with_lengths)
    assert bases == ["inferred"] and "has no sliding window" in warnings
    bases, warnings = replayed(without_lengths, config=str(config))
    assert bases == ["inferred"] and "no part of the prompts was cached" in warnings
    bases, warnings = replayed(with_lengths, config=str(config))
    assert bases == ["matched"] and "assumed" not in warnings


Q8, SCALES = t(2, 4, 5, 8, dtype="int8"), t(2, 4, 1)
MORE_CASES = [
    (call("norm::rmsnorm", X, X, h(64), 1e-6, False), 4 * 256, 2 * 512 + 128),
    (call("flashinfer_kernels::fused_add_rmsnorm", X, X, h(64), 1e-6), 5 * 256, 4 * 512 + 128),
    (call("silu_and_mul::silu_and_mul", h(4, 32), X, False), 3 * 128, 512 + 256),
    (call("vllm::flashinfer_rotary_embedding", i64(4), X, h(4, 16), 16, h(99, 8), True), 3 * 160, 640 + 32 + 64),
    (call("aiter::layernorm2d_fwd", X, h(64), h(64), 1e-6), 7 * 256, 1024 + 256),
    (call("aiter::rope_bwd_impl", X, X, t(4, 32), 0, True, False), 3 * 256, 1024),
    # Sixteen elements share a scale, or 32 in the MX formats.
    (call("_C::scaled_fp4_quant", X, t(), True), 3 * 256, 512 + 128 + 16),
    (call("_C::scaled_fp4_quant", X, t(), True, u8(4, 32), i32(128, 1)), 3 * 256, 512 + 128 + 16),
    (call("_C::scaled_fp4_experts_quant", u8(4, 32), i32(9999, 1), X, t(8)), 3 * 256, 512 + 128 + 16),
    (call("flashinfer::fp4_quantize", X, NONE, 32, True), 3 * 256, 512 + 128 + 8),
    (call("vllm::flashinfer_mxfp8_quantize_8x4", X), 3 * 256, 512 + 256 + 8),
    (call("_moe_C::topk_sigmoid", t(4, 2), i32(4, 2), i32(4, 2), h(4, 8), True, NONE), 2 * 32, 32 + 32 + 64),
    # 400 rows reach all 8 experts.
    (
        call("_C::cutlass_moe_mm", h(400, 32), f8(400, 64), f8(8, 32, 64), t(400, 1), t(8, 32), i64(8)),
        2 * 400 * 32 * 64,
        25600 + 25600 + 16384 + 1600 + 1024,
    ),
    (
        call("_C::cutlass_fp4_group_mm", h(400, 32), u8(400, 32), u8(8, 32, 32), f8(9999, 4), f8(8, 32, 4), t(8)),
        2 * 400 * 32 * 64,
        25600 + 12800 + 8192 + 1024,
    ),
    (
        call("sageattention::qk_int8_sv_f16_accum_f32_attn", Q8, Q8, *[h(2, 4, 5, 8)] * 2, SCALES, SCALES, 1, 1, 2),
        4 * 2 * 4 * 15 * 8,
        640 + 1280 + 64,
    ),
    (
        call("sageattention_sm90::qk_int8_sv_f8_x", Q8, Q8, f8(2, 8, 5, 8), h(2, 4, 5, 8), *[SCALES] * 3, 0, 0),
        4 * 2 * 5 * 16 * 8,
        640 + 640 + 640 + 96,
    ),
    (
        call("aiter::fmha_v3_bwd", *[h(2, 5, 4, 8)] * 5, t(2, 4, 5), 0.0, 1.0, True, -1, -1, False),
        10 * 2 * 4 * 15 * 8,
        8 * 640 + 160,
    ),
]  # fmt: skip


@pytest.mark.parametrize(
    ("signature", "flops", "moved"), MORE_CASES, ids=lambda value: getattr(value, "op", "")
)
def test_counts_of_other_libraries_and_forms(signature, flops, moved):
    test_counts(signature, flops, moved)


def test_sglangs_wrapper_of_ragged_attention():
    cache = h(999, 1, 2, 8)
    ragged = call(
        "sglang_profiler::attention_paged_attention_ragged_100", h(2, 4, 8), u8(9), h(2, 4, 8), cache, cache
    )
    assert cost_of(ragged, step=MIXED).flops == 4 * 4 * 8 * 40


def test_a_window_among_the_arguments_is_used():
    paged = call("aiter::paged_attention_v1", h(2, 4, 8), u8(9), h(2, 4, 8), NHD, NHD, *[NONE] * 14, 6)
    assert cost_of(paged, step=MIXED).flops == 4 * 4 * 8 * 2 * 6


def packed(name, lengths, longest):
    tokens, starts = h(sum(lengths), 4, 8), i32(len(lengths) + 1)
    if name.startswith("aiter"):
        sums = t(4, sum(lengths))
        return call(
            name, *[tokens] * 5, sums, starts, starts, longest, longest, 0.0, 1.0, False, True, -1, -1
        )
    return call(name, *[tokens] * 3, starts, starts, longest, longest, 0.0, 1.0, True, -1, -1)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=6))
@pytest.mark.parametrize(
    ("name", "factor"), [("flash_attn::_flash_attn_varlen_forward", 4), ("aiter::mha_varlen_bwd", 10)]
)
def test_packed_attention_is_priced_at_the_least_that_its_longest_sequence_allows(name, factor, lengths):
    flops = factor * 4 * 8 * len(visible([(length, length) for length in lengths]))
    least = cost_of(packed(name, lengths, max(lengths))).flops
    assert flops / 3 <= least <= flops
    if len(set(sorted(lengths)[:-1])) <= 1:
        assert least == flops


def test_packed_attention_whose_longest_length_is_only_a_limit_is_not_priced():
    assert (
        failure(packed("flash_attn::_flash_attn_varlen_forward", [64] * 16, 4096)).reason == "data-dependent"
    )


def test_a_window_that_every_layer_has_shows_in_a_rate_above_the_roof():
    def rows(window):
        """Each key is 64 bytes, and the GPU reads 1,555 in a nanosecond."""
        steps = [
            row(
                ATTEND,
                layer(1),
                ranges=json.dumps([step_range((), [(1, keys)])]),
                gpu=A100,
                duration=min(keys, window) // 20,
            )
            for keys in (2_000_000, 4_000_000)
        ]
        return priced(*steps)

    assert table(rows(window=4_000_000), "flops") == [128 * 2_000_000, 128 * 4_000_000]
    windowed = rows(window=1_900_000)
    assert table(windowed, "flops", "eff", "basis") == [(None, None, "none")] * 2
    assert "too quick" in " ".join(windowed.warnings) and "assumed" not in " ".join(windowed.warnings)
