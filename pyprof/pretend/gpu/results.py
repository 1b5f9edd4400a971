"""The shapes that an op gives, from torch's meta kernels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from pyprof.nvtx import private
from pyprof.nvtx.markers.arguments import tensors_in

_META = torch.device("meta")


@dataclass(frozen=True, slots=True)
class Result:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    bytes: int
    argument: int | None  # which of the call's tensors it is, where the op writes into one


def mapped(value: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(mapped(item, kind, function) for item in value)
    return value


def _likes(*tensors: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
    return tuple(None if tensor is None else torch.empty_like(tensor) for tensor in tensors)


def _convolution(op: Any, image: torch.Tensor, weight: torch.Tensor, *rest: Any) -> torch.Tensor:
    """cuDNN keeps channels last, which the meta kernel does only in some releases."""
    result = op(image, weight, *rest)
    is_last = image.dim() == 4 and any(
        each.stride(1) == 1 < each.size(1) < each.stride(3) + 1 for each in (image, weight)
    )
    return result.contiguous(memory_format=torch.channels_last) if is_last else result


def _convolution_backward(op: Any, grad: Any, image: Any, weight: Any, bias_sizes: Any, *rest: Any) -> Any:
    gradients = (*_likes(image, weight), grad.new_empty(grad.size(1)))
    return tuple(each if wanted else None for each, wanted in zip(gradients, rest[-1], strict=True))


def _batch_norm(
    op: Any, image: Any, weight: Any, bias: Any, mean: Any, var: Any, training: bool, *_: Any
) -> Any:
    saved = weight if training else weight.new_empty(0)
    return *_likes(image, saved, saved), weight.new_empty(0, dtype=torch.uint8)


def _recurrent(op: Any, *args: Any) -> Any:
    """The reserve is cuDNN's secret. It is taken to hold each layer's gates and output at every position."""
    output, hidden, cell, _, weights = op(*args)
    gates = args[1][0].size(0) // args[7]
    reserve = (gates + 1) * output.numel() * args[9] * output.element_size() if args[12] else 0
    return output, hidden, cell, output.new_empty(reserve, dtype=torch.uint8), weights


def _recurrent_backward(
    op: Any, sequence: Any, weights: Any, _: Any, buffer: Any, hx: Any, cx: Any, *rest: Any
) -> Any:
    return *_likes(sequence, hx, cx), list(_likes(*weights))


def _rms_norm(op: Any, values: Any, shape: Any, *_: Any) -> Any:
    rows = (*values.shape[: -len(shape)], *[1] * len(shape))
    return values.new_empty(values.shape), values.new_empty(rows, dtype=torch.float32)


def _rms_norm_backward(
    op: Any, grad: Any, values: Any, shape: Any, rstd: Any, weight: Any, wanted: Any
) -> Any:
    return _likes(values if wanted[0] else None, weight if wanted[1] else None)


def _statistics(count: int, op: Any, first: Any, *_: Any) -> Any:
    """SyncBatchNorm's sums and means, with one number for each channel."""
    return tuple(first.new_empty(first.size(1), dtype=torch.float32) for _ in range(count))


def _ctc_loss(op: Any, log_probs: Any, targets: Any, *_: Any) -> Any:
    """Targets that are joined into one row are taken to be equally long."""
    length, batch = log_probs.shape[:2]
    return log_probs.new_empty(batch), log_probs.new_empty(batch, length, 2 * (targets.numel() // batch) + 1)


# Where a meta kernel is missing, or describes another device's result.
_RULES: dict[str, Callable[..., Any]] = {
    "aten::convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
    "aten::cudnn_batch_norm": _batch_norm,
    "aten::cudnn_batch_norm_backward": lambda op, image, grad, weight, *_: _likes(image, weight, weight),
    "aten::batch_norm_stats": partial(_statistics, 2),
    "aten::batch_norm_gather_stats_with_counts": partial(_statistics, 2),
    "aten::batch_norm_backward_reduce": partial(_statistics, 4),
    "aten::batch_norm_elemt": lambda op, image, *_: torch.empty_like(image),
    "aten::batch_norm_backward_elemt": lambda op, grad, image, *_: torch.empty_like(image),
    "aten::_fused_rms_norm": _rms_norm,
    "aten::_fused_rms_norm_backward": _rms_norm_backward,
    "aten::_cudnn_rnn": _recurrent,
    "aten::_cudnn_rnn_backward": _recurrent_backward,
    "aten::_ctc_loss": _ctc_loss,
    "aten::_ctc_loss_backward": lambda op, grad, log_probs, *_: torch.empty_like(log_probs),
    "aten::_amp_update_scale_": lambda op, scale, *_: scale,
}


def results_of(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """What the op returns, with a Result for each tensor."""

    def on_meta(tensor: torch.Tensor) -> torch.Tensor:
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=_META)

    args = mapped(tuple(args), torch.Tensor, on_meta)
    kwargs = {name: mapped(value, torch.Tensor, on_meta) for name, value in kwargs.items()}
    schema = private.schema_of(op)
    if any(argument.name == "device" and argument.kwarg_only for argument in schema.arguments):
        kwargs["device"] = _META
    rule = _RULES.get(schema.name)
    returned = rule(op, *args, **kwargs) if rule else op(*args, **kwargs)
    given = tensors_in((*args, *kwargs.values())) if schema.is_mutable else []

    def described(tensor: torch.Tensor) -> Result:
        argument = next((place for place, each in enumerate(given) if each is tensor), None)
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        size = (last + 1) * tensor.element_size() if tensor.numel() else 0
        return Result(tuple(tensor.shape), tensor.stride(), tensor.dtype, size, argument)

    return mapped(returned, torch.Tensor, described)
