"""RNN, GRU and LSTM: whole layers, single cells, and the fused gate kernels."""

import math
from dataclasses import replace

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost, NotRecorded, Part, Unpriceable
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import short_name
from pyprof.prof.ops.tensors import like, one_pass, size_of

# For each hidden unit, by the number of gates: summing the two products, the activations and the new state.
_GATE_STEPS = {1: 2, 3: 10, 4: 13}
_KINDS = ("lstm", "gru", "rnn_tanh", "rnn_relu")


def _weights(call: Call) -> list[Tensor]:
    for name in ("params", "weight"):
        if name in call.arguments:
            return call.tensors(name)
    if "w_ih" in call.arguments:
        return [tensor for tensor in map(call.optional, ("w_ih", "w_hh", "b_ih", "b_hh")) if tensor]
    names = [name for name in call.arguments if name.startswith("weight")]
    return list(map(call.tensor, names[: 4 if call.setting("has_biases", True) else 2]))


def _layers(call: Call) -> Cost:
    source, weights = call.tensor("self", "data"), _weights(call)
    matrices = [weight for weight in weights if len(weight.shape) == 2]
    if len(matrices) < 2:
        raise NotRecorded("the weights were not recorded")
    if source.shape[-1:] != matrices[0].shape[1:]:
        raise Unpriceable("the input does not fit the weights")
    tokens, rows = math.prod(source.shape[:-1]), matrices[0].shape[0]
    projects = len(matrices) > 2 and matrices[2].shape[0] != rows
    matrices_per_cell = 3 if projects else 2
    hidden, state = matrices[matrices_per_cell - 1].shape[1], matrices[1].shape[1]
    cells = len(matrices) // matrices_per_cell
    directions = 2 if cells > 1 and call.setting("bidirectional", False) else 1
    output = like(source, (*source.shape[:-1], directions * state))
    biases = sum(weight.numel for weight in weights if len(weight.shape) == 1)
    steps = tokens * (biases + cells * hidden * _GATE_STEPS[rows // hidden])
    states = [like(source, [tensor.numel]) for tensor in _states(call)]
    return Cost(
        flops=2 * tokens * sum(matrix.numel for matrix in matrices) + steps,
        bytes=size_of(source, *weights, output, *states, *states),
        outputs=(output,),
        parts=(Part("vector", steps, 0),),
        params=f"tokens={tokens},X={source.shape[-1]},H={hidden},layers={cells // directions},"
        f"directions={directions},{short_name(source.dtype)},",
    )


def _states(call: Call) -> list[Tensor]:
    names = [name for name in call.arguments if name.startswith(("hx", "cx")) and call.known(name)]
    return [tensor for name in names if call.value(name) for tensor in call.tensors(name)]


@prices("rnn", each("{} {}_cell", *_KINDS) + "_cudnn_rnn miopen_rnn mkldnn_rnn_layer")
def recurrent(call: Call) -> Cost:
    """For each token, 2 FLOPs for each weight, 1 for each bias, and for each hidden unit 13 (LSTM),
    10 (GRU) or 2 (RNN). The weights count as read once."""
    return _layers(call)


@prices("rnn", "_cudnn_rnn_backward miopen_rnn_backward mkldnn_rnn_layer_backward")
def recurrent_backward(call: Call) -> Cost:
    """The forward's products for the data gradient, again for the weights' if asked for, and twice
    its other steps."""
    forward = _layers(call)
    steps, weights = forward.parts[0].flops, call.mask("output_mask", (True,) * 4)[3]
    written, gradients = [like(call.tensor("self"))], 1
    if weights:
        written += map(like, _weights(call))
        gradients = 2
    moved = forward.bytes + size_of(call.optional("grad_output"), *written)
    flops = (forward.flops - steps) * gradients + 2 * steps
    return replace(
        forward, flops=flops, bytes=moved, outputs=(written[0],), parts=(Part("vector", 2 * steps, 0),)
    )


@prices("elementwise", "_thnn_fused_lstm_cell _thnn_fused_gru_cell")
def gates(call: Call) -> Cost:
    """For each hidden unit 13 steps (LSTM) or 10 (GRU), and 1 for each bias. The gates are saved."""
    products, state, is_lstm = call.tensor("input_gates"), like(call.tensor("cx", "hx")), "lstm" in call.name
    biases = sum(call.optional(name) is not None for name in ("input_bias", "hidden_bias"))
    saved = like(state, (*state.shape[:-1], state.shape[-1] * (4 if is_lstm else 5)))
    flops = state.numel * _GATE_STEPS[4 if is_lstm else 3] + biases * products.numel
    states = (state, state) if is_lstm else (state,)
    return one_pass(call, flops, *states, saved)


@prices(
    "elementwise",
    "_thnn_fused_lstm_cell_backward _thnn_fused_lstm_cell_backward_impl _thnn_fused_gru_cell_backward",
)
def gates_backward(call: Call) -> Cost:
    """Twice the forward's steps for each hidden unit."""
    is_lstm, state = "lstm" in call.name, call.tensor("cx", "grad_hy")
    written = like(state, [state.numel * (5 if is_lstm else 7)])
    return Cost(2 * state.numel * _GATE_STEPS[4 if is_lstm else 3], size_of(*call.inputs, written))
