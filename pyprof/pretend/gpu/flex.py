"""`flex_attention`: one fused kernel that skips the blocks that its mask hides, or plain products if not compiled."""

import math
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from pyprof.nvtx import private
from pyprof.nvtx.patching import Patches
from pyprof.pretend.gpu.blocks import HOST, is_made_up, stand_in_for
from pyprof.pretend.gpu.compiled.recording import recorder
from pyprof.pretend.gpu.deferred import value_of
from pyprof.pretend.gpu.log import log
from pyprof.pretend.gpu.results import mapped

_MOST_PAIRS_COMPUTED = 1 << 24  # A larger mask is only sampled, at each block's corners and edges and centre.
_arange = torch.arange  # as it is before `placement` wraps it

# `pairs` is the number of (query, key) pairs of one head, in all sequences, that lie in visible blocks.
_library = torch.library.Library("pretend", "DEF")
_library.define("flex_attention(Tensor query, Tensor key, Tensor value, int pairs) -> (Tensor, Tensor)")
_library.define(
    "flex_attention_backward(Tensor grad_out, Tensor query, Tensor key, Tensor value, Tensor out, "
    "Tensor logsumexp, int pairs) -> (Tensor, Tensor, Tensor)"
)


def _forward_shapes(query: Tensor, key: Tensor, value: Tensor, pairs: int) -> tuple[Tensor, Tensor]:
    rows = query.shape[:-1]
    output = (
        torch.empty_like(query)
        if query.size(-1) == value.size(-1)
        else query.new_empty(*rows, value.size(-1))
    )
    return output, query.new_empty(rows, dtype=torch.float32)


_library.impl("flex_attention", _forward_shapes, "Meta")
_library.impl("flex_attention_backward", lambda grad, *rest: tuple(map(torch.empty_like, rest[:3])), "Meta")


class FlexAttention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, query: Tensor, key: Tensor, value: Tensor, pairs: int) -> tuple[Tensor, Tensor]:
        output, logsumexp = torch.ops.pretend.flex_attention(query, key, value, pairs)
        ctx.save_for_backward(query, key, value, output, logsumexp)
        ctx.pairs = pairs
        ctx.set_materialize_grads(False)
        return output, logsumexp

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, _: Tensor | None) -> Any:
        saved = ctx.saved_tensors
        return *torch.ops.pretend.flex_attention_backward(
            saved[3] if grad is None else grad, *saved, ctx.pairs
        ), None


class _WithValues(TorchFunctionMode):
    """Gives a mask's function the values of the tensors that it holds, such as the numbers of documents."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def real(tensor: Tensor) -> Tensor:
            if (value := value_of(tensor)) is not None:
                return value
            log.note("A mask of flex_attention depends on made-up values, which are taken to hide nothing.")
            return stand_in_for(tensor)

        is_about_the_tensor = getattr(func, "__name__", "") == "__get__"
        return func(*(args if is_about_the_tensor else mapped(tuple(args), Tensor, real)), **(kwargs or {}))


def _sampled_share(block_mask: Any) -> float:
    """The mask's function is written for single positions, but nearly always takes whole grids too."""

    def samples(length: int, size: int) -> Tensor:
        starts = _arange(0, length, size, device=HOST)[:, None]
        return (starts + _arange(3, device=HOST) * (size - 1) // 2).clamp(max=length - 1)

    (batch, heads), visible = block_mask.kv_num_blocks.shape[:2], 0.0
    with private.DisableTorchDispatch(), _WithValues():
        queries, keys = map(samples, block_mask.seq_lengths, block_mask.BLOCK_SIZE)
        queries = queries[:, :, None, None]
        for sequence in _arange(batch, device=HOST):
            for head in _arange(heads, device=HOST):
                is_seen = block_mask.mask_mod(sequence, head, queries, keys)
                visible += float(
                    is_seen.expand(*queries.shape[:2], *keys.shape).any(3).any(1).double().mean()
                )
    return visible / (batch * heads)


def _counted_share(block_mask: Any) -> float | None:
    counts = [
        value_of(each)
        for each in (block_mask.kv_num_blocks, block_mask.full_kv_num_blocks)
        if each is not None
    ]
    known = [each for each in counts if each is not None]
    if len(known) < len(counts):
        return None
    columns = math.ceil(block_mask.seq_lengths[1] / block_mask.BLOCK_SIZE[1])
    with private.DisableTorchDispatch():
        return sum(float(each.double().mean()) for each in known) / columns


def _visible_share(block_mask: Any) -> float:
    """Of the blocks. A kernel computes the whole of any block that is partly visible."""
    if block_mask is None:
        return 1.0
    if "pyprof_share" not in vars(block_mask):
        pairs = math.prod(block_mask.kv_num_blocks.shape[:2]) * math.prod(block_mask.seq_lengths)
        # Blocks that the script listed itself are real, or else have no function that tells which they are.
        is_listed = not is_made_up(block_mask.kv_num_blocks) or "noop_mask" in repr(block_mask.mask_mod)
        is_cheap = is_listed or pairs <= _MOST_PAIRS_COMPUTED
        share = _counted_share(block_mask) if is_cheap else None
        if share is None:
            try:
                share = _sampled_share(block_mask)
            except (RuntimeError, IndexError, TypeError):
                log.note(
                    "The sparsity of a mask of flex_attention can't be known, so all its blocks are counted."
                )
                share = 1.0
        vars(block_mask)["pyprof_share"] = share
    return vars(block_mask)["pyprof_share"]


def _unfused(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    key, value = (each.repeat_interleave(query.size(1) // each.size(1), 1) for each in (key, value))
    scores = (query @ key.mT).float() / math.sqrt(query.size(-1))
    return scores.softmax(-1).to(value.dtype) @ value, scores.logsumexp(-1)


def _replacing(module: ModuleType) -> Any:
    def flex_attention(
        query: Tensor,
        key: Tensor,
        value: Tensor,
        score_mod: Any = None,
        block_mask: Any = None,
        scale: float | None = None,
        enable_gqa: bool = False,
        return_lse: bool = False,
        kernel_options: Any = None,
        *,
        return_aux: Any = None,
    ) -> Any:
        if torch.is_autocast_enabled("cpu"):
            query, key, value = (each.to(torch.get_autocast_dtype("cpu")) for each in (query, key, value))
        if recorder.is_inside:
            pairs = round(_visible_share(block_mask) * query.size(0) * query.size(2) * key.size(2))
            output, logsumexp = FlexAttention.apply(query, key, value, pairs)
        else:
            log.note(
                "flex_attention is called outside torch.compile, where it computes and stores every score."
            )
            output, logsumexp = checkpoint(_unfused, query, key, value, use_reentrant=False)
        if return_aux is not None:
            lse, highest = (
                logsumexp if wanted else None for wanted in (return_aux.lse, return_aux.max_scores)
            )
            return output, module.AuxOutput(lse=lse, max_scores=highest)
        return (output, logsumexp) if return_lse else output

    return flex_attention


def model_flex_attention(patches: Patches) -> None:
    patches.when_imported(
        "torch.nn.attention.flex_attention",
        lambda module: patches.replace(module, "flex_attention", _replacing(module)),
    )
