"""Products against a count of their multiplications, and against torch's counter where that is right.

With operands of ones, each multiplication adds 1 to the result, so the result's sum counts them.
"""

import itertools

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from tests.prof.building import cost_of, op, t
from tests.prof.formulas.recording import describe, product_flops

small = st.integers(1, 4)


def torch_count(function):
    with FlopCounterMode(display=False) as counter:
        function()
    return counter.get_total_flops()


@given(st.lists(small, max_size=2), small, small, st.integers(2, 5), st.booleans())
def test_matrix_products(batch, m, n, k, shared_right):
    left = torch.ones(*batch, m, k, requires_grad=True)
    right = torch.ones(*(() if shared_right else batch), k, n, requires_grad=True)
    multiplications = int((left @ right).detach().sum())

    def both_ways():
        (left @ right).sum().backward()

    assert cost_of(op("matmul", describe(left), describe(right))).flops == 2 * multiplications
    assert product_flops(both_ways) == 6 * multiplications == torch_count(both_ways)


@given(
    st.sampled_from(["ij,jk->ik", "bij,bjk", "...ij,...kj->...ik", "bhij,bhkj->bhik", "ij,j->i"]), st.data()
)
def test_einsum(equation, data):
    lengths = {letter: data.draw(small) for letter in "bhijk."}
    terms = equation.replace("...", ".").partition("->")[0].split(",")
    operands = [torch.ones([lengths[letter] for letter in term]) for term in terms]
    result = torch.einsum(equation, *operands)
    cost = cost_of(op("einsum", equation, describe(operands)))
    assert (cost.flops, cost.outputs[0].shape) == (2 * result.sum(), result.shape)


@st.composite
def layers(draw):
    rank, groups = draw(st.integers(1, 3)), draw(st.integers(1, 3))
    kernel, stride, dilation = ([draw(st.integers(1, top)) for _ in range(rank)] for top in (3, 3, 2))
    size = [d * (k - 1) + draw(st.integers(3, 6)) for k, d in zip(kernel, dilation, strict=True)]
    options = {"stride": stride, "dilation": dilation, "groups": groups}
    padding = [draw(st.integers(0, 1)) for _ in range(rank)]
    return draw(small), groups * draw(small), groups * draw(small), size, kernel, padding, options


@given(layers(), st.booleans(), st.booleans(), st.booleans())
def test_convolutions(layer, transposed, data_gradient, weight_gradient):
    batch, inputs, outputs, size, kernel, padding, options = layer
    source = torch.ones(batch, inputs, *size)
    if transposed:
        convolve = getattr(functional, f"conv_transpose{len(size)}d")
        weight = torch.ones(inputs, outputs // options["groups"], *kernel)
        multiplications = convolve(source, weight, **options).sum()  # padding only crops the result
    else:
        convolve = getattr(functional, f"conv{len(size)}d")
        weight = torch.ones(outputs, inputs // options["groups"], *kernel)
        padded = torch.ones(batch, inputs, *(s + 2 * p for s, p in zip(size, padding, strict=True)))
        multiplications = convolve(padded, weight, **options).sum()

    def run():
        given = source.clone().requires_grad_(data_gradient), weight.clone().requires_grad_(weight_gradient)
        result = convolve(*given, padding=padding, **options)
        if result.requires_grad:
            result.sum().backward()

    assert product_flops(run) == 2 * int(multiplications) * (1 + data_gradient + weight_gradient)
    if options["groups"] == 1 or not weight_gradient:
        assert product_flops(run) == torch_count(run)


def visible(queries, keys, test):
    return sum(test(query, key) for query, key in itertools.product(range(queries), range(keys)))


@given(small, small, small, st.integers(1, 9), st.integers(1, 9), small, st.booleans())
def test_attention_on_the_cpu(batch, key_heads, sharing, queries, keys, size, causal):
    query = torch.ones(batch, key_heads * sharing, queries, 8 * size, requires_grad=True)
    key = torch.ones(batch, key_heads, keys, 8 * size, requires_grad=True)

    def attend():
        return functional.scaled_dot_product_attention(query, key, key, is_causal=causal, enable_gqa=True)

    pairs = visible(queries, keys, lambda q, k: k <= q or not causal)
    multiplications = batch * key_heads * sharing * pairs * 2 * 8 * size
    assert product_flops(attend) == 2 * multiplications
    assert product_flops(lambda: attend().sum().backward()) == 7 * multiplications


@given(st.integers(1, 9), st.integers(1, 9), st.booleans(), st.integers(-1, 5), st.integers(-1, 5), small)
def test_flash_windows_align_with_the_last_key(queries, keys, causal, left, right, value_size):
    def allowed(query, key):
        offset = key - (query + keys - queries)
        return (left < 0 or offset >= -left) and (offset <= 0 if causal else right < 0 or offset <= right)

    q, k, v = t(2, queries, 6, 8), t(2, keys, 3, 8), t(2, keys, 3, value_size)
    call = op(
        "_flash_attention_forward",
        q,
        k,
        v,
        None,
        None,
        queries,
        keys,
        0.0,
        causal,
        False,
        window_size_left=left,
        window_size_right=right,
    )
    assert cost_of(call).flops == 2 * 2 * 6 * visible(queries, keys, allowed) * (8 + value_size)


@given(small, small, st.integers(1, 9), st.integers(1, 9), small, small)
def test_unmasked_attention_agrees_with_torch(batch, heads, queries, keys, size, value_size):
    assume(queries != heads)
    shapes = [
        (batch, heads, queries, 8 * size),
        (batch, heads, keys, 8 * size),
        (batch, heads, keys, 8 * value_size),
    ]
    tensors = [torch.empty(shape, device="meta") for shape in shapes]
    expected = torch_count(
        lambda: torch.ops.aten._scaled_dot_product_efficient_attention(*tensors, None, False)
    )
    swapped = describe([tensor.transpose(1, 2) for tensor in tensors])
    for call in (
        op("_scaled_dot_product_efficient_attention", *describe(tensors), None, False),
        op("_scaled_dot_product_cudnn_attention", *describe(tensors), None, False),
        op("_efficient_attention_forward", *swapped, None, None, None, None, None, 0.0, 0),
        op("flash_attn::_flash_attn_forward", *swapped, 0.0, 1.0, False, -1, -1),
    ):
        assert cost_of(call).flops == expected


def test_the_fused_encoder_costs_what_its_parts_do():
    layer = torch.nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
    source = torch.randn(3, 10, 32)
    by_hand = 30 * 2 * (4 * 32 * 32 + 2 * 32 * 64) + 4 * 3 * 10 * 10 * 32
    assert product_flops(lambda: layer(source)) == by_hand
    with torch.no_grad():
        assert product_flops(lambda: layer.eval()(source)) == by_hand


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_recurrent_layers_cost_their_unrolled_products(kind):
    model = getattr(torch.nn, kind)(6, 8, num_layers=2, bidirectional=True)
    gates = {"LSTM": 4, "GRU": 3, "RNN": 1}[kind] * 8
    by_hand = 2 * 5 * 3 * 2 * gates * ((6 + 8) + (16 + 8))
    assert product_flops(lambda: model(torch.randn(5, 3, 6))) == by_hand
    with torch.inference_mode():
        assert product_flops(lambda: model(torch.randn(5, 3, 6))) == by_hand
