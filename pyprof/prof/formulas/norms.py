"""Batch, instance, layer, group, RMS and weight normalisation."""

import math

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost
from pyprof.prof.formulas.registry import prices
from pyprof.prof.kernels.names import describe
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import accumulator
from pyprof.prof.ops.tensors import like, one_pass, size_of

_STATISTICS_STEPS = 3  # a sum, and a sum of squares
NORMALISE_STEPS = _STATISTICS_STEPS + 2  # then a subtraction and a scale
INPUT_GRADIENT_STEPS = 9
RMS_INPUT_GRADIENT_STEPS = 7  # There is no mean to subtract.
_FROZEN_INPUT_GRADIENT_STEPS = 2  # With fixed statistics, the gradient is only scaled.


def _statistic(source: Tensor, count: int) -> Tensor:
    return Tensor((count,), accumulator(source.dtype))


def _normalise(call: Call, steps: int, *written: Tensor | None) -> Cost:
    source = call.tensor("self")
    steps += sum(call.optional(name) is not None for name in ("weight", "bias"))
    return Cost(steps * source.numel, size_of(*call.inputs, like(source), *written), (like(source),))


def _uses_batch_statistics(call: Call) -> bool:
    if call.name.endswith(("no_training", "no_update", "elemt")):
        return False
    name = next((name for name in ("use_input_stats", "update") if name in call.arguments), "training")
    if not call.known(name) and any(map(_names_inference, call.context.kernels)):
        call.note(f"`{name}` was not recorded; taken as False from the kernel's name")
        return False
    return bool(call.setting(name, True))


def _names_inference(kernel: str) -> bool:
    return describe(kernel).category == "norm" and any(word in kernel for word in ("_inf_", "FwdInfer"))


@prices(
    "norm",
    "batch_norm native_batch_norm cudnn_batch_norm miopen_batch_norm _batch_norm_impl_index instance_norm "
    "_native_batch_norm_legit _native_batch_norm_legit_functional _native_batch_norm_legit_no_training "
    "_batch_norm_with_update _batch_norm_with_update_functional _batch_norm_no_update batch_norm_elemt",
)
def batch_norm(call: Call) -> Cost:
    """For each element 3 steps for the statistics when training, 2 to normalise, and 1 each for weight
    and bias."""
    if not _uses_batch_statistics(call):
        return _normalise(call, NORMALISE_STEPS - _STATISTICS_STEPS)
    source = call.tensor("self")
    saved = _statistic(source, math.prod(source.shape[0 if call.name == "instance_norm" else 1 : 2]))
    return _normalise(
        call, NORMALISE_STEPS, saved, saved, call.optional("running_mean"), call.optional("running_var")
    )


def _rows(call: Call) -> int:
    """How many runs of elements a layer or group norm normalises, each with statistics of its own."""
    source, weight = call.tensor("self"), call.optional("weight")
    if "group" in call.name:
        return source.shape[0] * int(call.setting("group" if "group" in call.arguments else "num_groups", 1))
    if call.known("normalized_shape"):
        return math.prod(source.shape[: -len(call.integers("normalized_shape"))])
    if weight is None:
        call.note("`normalized_shape` was not recorded; taken as the last dimension")
    return math.prod(source.shape[: -len(weight.shape) if weight else -1])


@prices("norm", "layer_norm native_layer_norm group_norm native_group_norm")
def layer_norm(call: Call) -> Cost:
    """For each element 3 steps for the statistics, 2 to normalise, and 1 each for weight and bias."""
    saved = _statistic(call.tensor("self"), _rows(call))
    return _normalise(call, NORMALISE_STEPS, saved, saved)


@prices("norm", "rms_norm _fused_rms_norm")
def rms_norm(call: Call) -> Cost:
    """For each element 2 steps for the mean square, 1 to normalise, and 1 for a weight."""
    return _normalise(call, 3, _statistic(call.tensor("self"), _rows(call)))


@prices(
    "norm",
    "native_batch_norm_backward cudnn_batch_norm_backward miopen_batch_norm_backward batch_norm_backward "
    "_batch_norm_impl_index_backward native_layer_norm_backward "
    "native_group_norm_backward _fused_rms_norm_backward",
)
def norm_backward(call: Call) -> Cost:
    """For each element 9 steps for the input's gradient (7 for RMS, 2 with frozen statistics), 2 for the
    weight's and 1 for the bias's, each only if asked for."""
    source, weight, is_rms = call.tensor("self"), call.optional("weight"), "rms" in call.name
    data, weights, bias = call.mask("output_mask", (True, bool(weight), bool(weight) and not is_rms))
    input_steps = RMS_INPUT_GRADIENT_STEPS if is_rms else INPUT_GRADIENT_STEPS
    if not _uses_batch_statistics(call):
        input_steps = _FROZEN_INPUT_GRADIENT_STEPS
    parameter = weight or call.optional("bias") or like(source, source.shape[1:2])
    reads = [
        value for name, value in call.arguments.items() if isinstance(value, Tensor) and "reserve" not in name
    ]
    steps, moved = 0, size_of(*reads)
    if data:
        steps, moved = steps + input_steps, moved + size_of(like(source))
    if weights:
        steps, moved = steps + 2, moved + size_of(like(parameter))
    if bias:
        steps, moved = steps + 1, moved + size_of(like(parameter))
    return Cost(steps * source.numel, moved, (like(source),) if data else (), dtype=source.dtype)


@prices("norm", "batch_norm_stats batch_norm_update_stats batch_norm_backward_reduce")
def channel_statistics(call: Call) -> Cost:
    """3 steps for each element; two figures are written for each channel."""
    source = call.tensor("self")
    return one_pass(call, _STATISTICS_STEPS * source.numel, *[_statistic(source, source.shape[1])] * 2)


@prices("norm", "batch_norm_gather_stats batch_norm_gather_stats_with_counts")
def gather_statistics(call: Call) -> Cost:
    """6 steps for each rank and channel; the input itself is not read."""
    mean = call.tensor("mean")
    return one_pass(call, 6 * mean.numel, *[like(mean, mean.shape[-1:])] * 2, reads=call.inputs[1:])


@prices("norm", "batch_norm_backward_elemt")
def batch_norm_input_gradient(call: Call) -> Cost:
    """6 steps for each element."""
    source = call.tensor("self")
    return one_pass(call, (INPUT_GRADIENT_STEPS - _STATISTICS_STEPS) * source.numel, like(source))


@prices("norm", "_weight_norm _weight_norm_interface _weight_norm_interface_backward")
def weight_norm(call: Call) -> Cost:
    """3 steps for each element; 5 in the backward."""
    direction, length = call.tensor("v", "saved_v"), call.tensor("g", "saved_g")
    cost = one_pass(call, (5 if "backward" in call.name else 3) * direction.numel, like(direction))
    return Cost(cost.flops, cost.bytes + size_of(like(length)), cost.outputs)
