"""Tells how Inductor treats an op: as a formula for each element, as a reduction, as both, or as a kernel apart."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pyprof.pretend.fusion.graph import Kind, Reduction

# These are computed element by element too, although torch does not tag them so.
_POINTWISE = frozenset(
    """
    _to_copy clone copy cat stack constant_pad_nd reflection_pad1d reflection_pad2d replication_pad2d repeat flip
    roll tril triu masked_fill where fill zero zeros ones full scalar_tensor arange eye linspace zeros_like ones_like
    full_like new_zeros new_ones new_full rand randn randint rand_like randn_like bernoulli uniform normal
    slice_backward select_backward slice_scatter select_scatter native_dropout_backward floor_divide
    gelu gelu_backward silu silu_backward mish mish_backward elu elu_backward leaky_relu leaky_relu_backward
    hardswish hardswish_backward hardsigmoid hardsigmoid_backward hardtanh hardtanh_backward softplus
    softplus_backward threshold threshold_backward glu glu_backward _prelu_kernel log_sigmoid_backward
    nll_loss_backward mse_loss_backward smooth_l1_loss_backward huber_loss_backward binary_cross_entropy_backward
    upsample_nearest1d upsample_nearest2d upsample_bilinear2d pixel_shuffle pixel_unshuffle
    """.split()  # noqa: SIM905
)
# These read of their first tensor only as many elements as they pick.
_GATHERS = frozenset(["embedding", "index_select", "gather", "index", "nll_loss_forward"])
_REDUCTIONS = frozenset(
    "sum mean prod amax amin max min argmax argmin any all var std var_mean std_mean logsumexp".split()  # noqa: SIM905
)
# With `reduction="none"` these are pointwise.
_LOSSES = frozenset(
    ["mse_loss", "smooth_l1_loss", "huber_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"]
)
# The position of the argument that gives a softmax's dimension, or the shape of a norm's rows.
_SOFTMAXES = {
    **dict.fromkeys(("_softmax", "_log_softmax", "_safe_softmax"), 1),
    **dict.fromkeys(("_softmax_backward_data", "_log_softmax_backward_data"), 2),
}
_ROW_NORMS = {
    **dict.fromkeys(("native_layer_norm", "_fused_rms_norm"), 1),
    **dict.fromkeys(("native_layer_norm_backward", "_fused_rms_norm_backward"), 2),
}
_GROUPS_ARGUMENT = {"native_group_norm": 6, "native_group_norm_backward": 8}
_BATCH_NORMS = ("cudnn_batch_norm", "native_batch_norm")
_IS_TRAINING_ARGUMENT = 5
# Inductor shares a result among several blocks of threads if there are too few results to fill the GPU otherwise.
_FEW_RESULTS, _LONG_REDUCTION = 256, 8192


class Step(NamedTuple):
    """One node of an op. A later step reads what an earlier one `hands_on`."""

    kind: Kind
    elements: int
    reads: Sequence[Tensor]
    writes: Sequence[Tensor]
    reduction: Reduction | None = None
    hands_on: bool = False
    picks: bool = False  # it reads of its first tensor only one element for each of its own
    is_random: bool = False


class Applied(NamedTuple):
    """An op as it was called."""

    name: str  # with its namespace
    is_elementwise: bool
    is_random: bool
    args: Sequence[Any]
    reads: list[Tensor]
    result: Any
    outputs: list[Tensor]  # the distinct tensors that it returns or writes into


def short_name(op: Applied) -> str:
    name = op.name.rpartition("::")[2]
    return name.strip("_") if name.endswith("__") else name.removesuffix("_")


def steps_of(op: Applied) -> list[Step]:
    # Inductor generates no code for complex numbers.
    is_fusible = op.name.startswith("aten::") and not any(map(Tensor.is_complex, (*op.reads, *op.outputs)))
    return (is_fusible and _fusible_steps(op)) or [opaque(op)]


def opaque(op: Applied) -> Step:
    return Step("opaque", 0, op.reads, op.outputs)


def _fusible_steps(op: Applied) -> list[Step] | None:
    name, reads, outputs = short_name(op), op.reads, op.outputs
    size = outputs[0].numel()
    if name in _GATHERS:
        return _gather(op, name)
    if name == "native_dropout":
        mask = Step("pointwise", size, [], outputs[1:], is_random=True)
        return [mask, Step("pointwise", size, [*reads, outputs[1]], outputs[:1])]
    if name in _SOFTMAXES and reads[0].dim():
        return _normalising(op, _over(reads[0], op.args[_SOFTMAXES[name]], None))
    if name in _ROW_NORMS:
        rows = reads[0].numel() // math.prod(op.args[_ROW_NORMS[name]])
        return _normalising(op, _along_rows(reads[0], rows))
    if name in _GROUPS_ARGUMENT:
        return _normalising(op, _along_rows(reads[0], reads[0].size(0) * op.args[_GROUPS_ARGUMENT[name]]))
    if name.removesuffix("_backward") in _BATCH_NORMS:
        return _batch_norm(op, name)
    is_reduction = name in _REDUCTIONS or name in _LOSSES or name == "linalg_vector_norm"
    if is_reduction and reads[0].numel() > size:
        position = 2 if name == "linalg_vector_norm" else 1
        dims = op.args[position] if len(op.args) > position else None
        return [Step("reduction", reads[0].numel(), reads, outputs, _over(reads[0], dims, size))]
    if len(outputs) == 1 and (op.is_elementwise or is_reduction or name in _POINTWISE):
        return [Step("pointwise", size, reads, outputs, is_random=op.is_random)]
    return None


def _gather(op: Applied, name: str) -> list[Step] | None:
    if any(index.dtype is torch.bool for index in op.reads[1:]):
        return None
    if name != "nll_loss_forward":
        return [Step("pointwise", op.outputs[0].numel(), op.reads, op.outputs, picks=True)]
    labels = op.reads[1]
    reduction = _along_rows(labels, op.outputs[0].numel())
    return [Step("reduction", labels.numel(), op.reads, op.outputs, reduction, picks=True)]


def _along_rows(tensor: Tensor, results: int) -> Reduction:
    return Reduction(results, False, results < _FEW_RESULTS and tensor.numel() > results * _LONG_REDUCTION)


def _over(tensor: Tensor, dims: Any, results: int | None) -> Reduction:
    """`dims` is whatever the op has where most have their dimensions."""
    listed = [dims] if type(dims) is int else dims if isinstance(dims, (list, tuple)) else []
    reduced = {dim % tensor.dim() for dim in listed}
    results = results or tensor.numel() // math.prod(tensor.size(dim) for dim in reduced)
    walked = [dim for dim in range(tensor.dim()) if tensor.size(dim) > 1 and tensor.stride(dim)]
    if results > 1 and reduced and walked and min(walked, key=tensor.stride) not in reduced:
        return Reduction(results, True, tensor.numel() > results * _FEW_RESULTS)
    return _along_rows(tensor, results)


def _normalising(op: Applied, reduction: Reduction) -> list[Step]:
    """A reduction finds each row's statistics, and the result follows from those element by element."""
    size = op.reads[0].numel()
    main, *rest = op.result if isinstance(op.result, tuple) else (op.result,)
    rest = [each for each in rest if each is not None]
    statistics, weight_gradients = ([], rest) if "backward" in op.name else (rest, [])
    steps = []
    if main is not None:
        steps.append(Step("reduction", size, op.reads, statistics, reduction, hands_on=True))
        steps.append(Step("pointwise", size, op.reads, [main]))
    if weight_gradients:
        across = Reduction(weight_gradients[0].numel(), True, True)
        steps.append(Step("reduction", size, op.reads, weight_gradients, across))
    return steps


def _batch_norm(op: Applied, name: str) -> list[Step]:
    image, (main, *rest) = op.reads[0], op.result
    size, small = image.numel(), [each for each in rest if each is not None and each.numel()]
    steps = []
    if name.endswith("_backward") or op.args[_IS_TRAINING_ARGUMENT]:
        steps.append(Step("reduction", size, op.reads, small, Reduction(image.size(1), True, True), True))
    if main is not None:
        steps.append(Step("pointwise", size, op.reads, [main]))
    return steps
