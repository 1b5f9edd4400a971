"""The ops that torch picks by device. Left alone, it would pick a CPU's."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.backends import cuda as backends

from pyprof.nvtx import private
from pyprof.nvtx.private import aten
from pyprof.pretend.gpu.deferred import value_of
from pyprof.pretend.gpu.log import log
from pyprof.pretend.protocol import Card

GPU_CHOICES: dict[Any, Callable[..., Any]] = {}
_HALVES = (torch.float16, torch.bfloat16)
_CUDNN_MODES = {"rnn_relu": 0, "rnn_tanh": 1, "lstm": 2, "gru": 3}


def may_use_tf32(op: str) -> bool:
    """Only products heed the answer."""
    is_cudnn = "conv" in op or "cudnn_rnn" in op
    if not (is_cudnn or op.endswith("mm")):
        return False
    settings: Any = torch.backends.cudnn if is_cudnn else backends.matmul
    try:
        return bool(settings.allow_tf32)
    except RuntimeError:  # The script has used the newer switches.
        return getattr(settings, "conv", settings).fp32_precision == "tf32"


def _as_on_a_cpu(name: str, *args: Any, **kwargs: Any) -> Any:
    return private.keyed_call_of(aten(name))(torch.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _dropout(values: Tensor, p: float, train: bool) -> Tensor:
    if train and 0 < p < 1 and values.numel():
        return torch.native_dropout(values, p, train)[0]
    return _as_on_a_cpu("dropout", values, p, train)


def _softmax(name: str, values: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    if values.dtype is torch.float16 and dtype is torch.float32:
        return aten(f"_{name}")(values, dim, True)
    return _as_on_a_cpu(f"{name}.int", values, dim, dtype)


def _one_hot(labels: Tensor, num_classes: int = -1) -> Tensor:
    """Only a CPU reads the labels to check them."""
    if num_classes < 0:
        return _as_on_a_cpu("one_hot", labels, num_classes)
    return labels.new_zeros((*labels.shape, num_classes)).scatter_(-1, labels.unsqueeze(-1), 1)


def _batch_norm(image: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> Tensor:
    *statistics, cudnn_enabled = rest
    if (
        cudnn_enabled
        and weight is not None
        and bias is not None
        and image.dim() >= 3
        and image.dtype is not torch.bfloat16
        and weight.dtype not in _HALVES
    ):
        if image.dim() != 4 or not image.is_contiguous(memory_format=torch.channels_last):
            image = image.contiguous()
        return aten("cudnn_batch_norm")(image, weight, bias, *statistics)[0]
    return torch.native_batch_norm(image, weight, bias, *statistics)[0]


class FusedRmsNorm(torch.autograd.Function):
    """A CPU build has the op, but differentiates its parts."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, shape: list[int], weight: Tensor | None, eps: float | None
    ) -> Tensor:
        with private.BelowAutograd():
            output, inverse_root = aten("_fused_rms_norm")(values, shape, weight, eps)
        ctx.shape = shape
        ctx.save_for_backward(values, inverse_root, weight)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        values, inverse_root, weight = ctx.saved_tensors
        wanted = [ctx.needs_input_grad[0], ctx.needs_input_grad[2]]
        grads = aten("_fused_rms_norm_backward")(grad, values, ctx.shape, inverse_root, weight, wanted)
        return grads[0], None, grads[1], None


def _rms_norm(
    values: Tensor, shape: list[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    if private.HAS_FUSED_RMS_NORM and (weight is None or weight.dtype is values.dtype):
        return FusedRmsNorm.apply(values, shape, weight, eps)
    wide = values.float()
    normed = wide * wide.pow(2).mean(list(range(-len(shape), 0)), keepdim=True).add(eps or 0).rsqrt()
    return (normed if weight is None else normed * weight).to(values.dtype)


def _pack(padded: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    """The sizes come from the lengths alone, which are real."""
    if value_of(lengths) is None:
        log.refuse("the shape of a packed sequence depends on lengths that were never computed")
    padded, each = padded.transpose(0, 1) if batch_first else padded, lengths.tolist()
    sizes = [sum(length > position for length in each) for position in range(max(each))]
    return torch.cat([padded[position, :size] for position, size in enumerate(sizes)]), torch.tensor(
        sizes, device="cpu"
    )


def _attention(
    card: Card,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """Flash attention where it applies, else the memory-efficient kernel, else plain products."""
    operands, width = (query, key, value), query.size(-1)
    can_fuse = all(each.dim() == 4 and each.stride(-1) == 1 for each in operands)
    if (
        can_fuse
        and backends.flash_sdp_enabled()
        and card.capability >= (8, 0)
        and query.dtype in _HALVES
        and attn_mask is None
        and width == value.size(-1) <= 256
        and not (is_causal and query.size(2) != key.size(2))
    ):
        padded = [torch.nn.functional.pad(each, (0, -width % 8)) if width % 8 else each for each in operands]
        output = aten("_scaled_dot_product_flash_attention")(*padded, dropout_p, is_causal, scale=scale)[0]
        return output[..., :width] if width % 8 else output
    if attn_mask is not None and attn_mask.dtype is torch.bool:
        attn_mask = torch.where(attn_mask, query.new_zeros(()), -math.inf)
    if (
        can_fuse
        and backends.mem_efficient_sdp_enabled()
        and query.dtype is not torch.float64
        and query.size(1) == key.size(1)
        and width * query.element_size() % 16 == 0
    ):
        bias = None if attn_mask is None else attn_mask.expand(*query.shape[:3], key.size(2))
        needs_gradient = torch.is_grad_enabled() and any(each.requires_grad for each in operands)
        fused = aten("_scaled_dot_product_efficient_attention")
        return fused(*operands, bias, needs_gradient, dropout_p, is_causal, scale=scale)[0]
    # Torch tries plain products before cuDNN, unless the script has ruled them out.
    if (
        can_fuse
        and backends.cudnn_sdp_enabled()
        and not backends.math_sdp_enabled()
        and query.dtype in _HALVES
    ):
        bias = None if attn_mask is None else attn_mask.expand(*query.shape[:3], key.size(2))
        fused = aten("_scaled_dot_product_cudnn_attention")
        return fused(*operands, bias, torch.is_grad_enabled(), dropout_p, is_causal, scale=scale)[0]
    plain = aten("_scaled_dot_product_attention_math")
    return plain(*operands, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)[0]


def _recurrent(overload: str, sequence: Tensor, *rest: Any) -> Any:
    if not torch.backends.cudnn.enabled:
        return _as_on_a_cpu(overload, sequence, *rest)
    name, _, form = overload.partition(".")
    sizes, rest = (rest[0].tolist(), (*rest[1:], False)) if form == "data" else ([], rest)
    state, weights, _, layers, dropout, train, bidirectional, batch_first = rest
    if torch.is_autocast_enabled("cpu"):  # cuDNN's op has an autocast rule of its own
        sequence, weights = sequence.half(), [weight.half() for weight in weights]
        state = [part.half() for part in state] if name == "lstm" else state.half()
    hidden, cell = state if name == "lstm" else (state, None)
    size = (hidden if cell is None else cell).size(2)
    projected = hidden.size(2) if hidden.size(2) != size else 0
    each_layer = len(weights) // (layers * (1 + bidirectional))
    with torch.autocast("cpu", enabled=False):
        results = aten("_cudnn_rnn")(
            *(sequence, weights, each_layer, sequence.new_empty(0), hidden, cell, _CUDNN_MODES[name], size),
            *(projected, layers, batch_first, dropout, train, bidirectional, sizes, None),
        )
    return results[: 3 if name == "lstm" else 2]


def choose_gpu_ops(library: torch.library.Library, card: Card) -> None:
    choices: dict[str, Callable[..., Any]] = {
        "dropout": _dropout,
        "one_hot": _one_hot,
        "batch_norm": _batch_norm,
        "scaled_dot_product_attention": partial(_attention, card),
        **{f"{name}.int": partial(_softmax, name) for name in ("softmax", "log_softmax")},
        "rms_norm": _rms_norm,
        "_pack_padded_sequence": _pack,
        **{
            f"{name}.{form}": partial(_recurrent, f"{name}.{form}")
            for name in _CUDNN_MODES
            for form in ("input", "data")
        },
    }
    for name, choice in choices.items():
        GPU_CHOICES[aten(name)] = choice
        library.impl(name, choice, "AutogradCPU")
