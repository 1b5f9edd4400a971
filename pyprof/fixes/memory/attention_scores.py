"""Attention holds its whole matrix of scores."""

from collections.abc import Sequence

from pyprof.analysis.memory.findings.finding import (
    BYTES,
    Finding,
    MemoryFix,
    is_worthwhile,
    main_place,
    size,
)
from pyprof.analysis.memory.usage import Usage
from pyprof.fixes.memory.softmax import (
    BATCHED_PRODUCTS,
    PRODUCTS,
    SOFTMAX,
    Block,
    alike,
    aten_ops,
    first_of,
    matrices_of,
)

_ATTENTION = aten_ops("scaled_dot_product_attention _scaled_dot_product_attention_math")


def detect(usage: Usage) -> Finding | None:
    scores = matrices_of(usage, SOFTMAX | _ATTENTION, _scores)
    if scores.is_empty() or not is_worthwhile(saving := usage.ledger.saving(scores), usage.ledger.peak):
        return None
    remedy = "Use `F.scaled_dot_product_attention`; with `nn.MultiheadAttention`, pass `need_weights=False`."
    if scores["op"].is_in(list(_ATTENTION)).any():
        remedy = (
            "`scaled_dot_product_attention` fell back to plain ops. Run it under `torch.nn.attention.sdpa_kernel` "
            "with only the fused backends, and torch says why; the dtype, mask and dropout are the usual causes."
        )
    return Finding(
        saving,
        "Attention holds its whole matrix of scores",
        f"Each takes up to {size(scores.select(BYTES.max()).item())}, and grows with the square of the length.",
        remedy,
        "Replayed without the scores, their softmax and their gradients, which a fused kernel never stores.",
        main_place(scores),
    )


def _scores(before: Sequence[Block], block: Block, after: Sequence[Block]) -> list[Block]:
    if block.op in _ATTENTION:  # its fallback makes several matrices, each larger than its result
        call = [*_same_call(before, block.op)[::-1], block, *_same_call(after, block.op)]
        matrices = [each for each in call if each.bytes == block.bytes]
        is_largest = block.bytes == max(each.bytes for each in call) > call[-1].bytes
        return matrices if is_largest and len(matrices) > 1 else []
    first, last = first_of(before, PRODUCTS), first_of(after, PRODUCTS | aten_ops("log"))
    if first is None or last is None or not {before[first].op, after[last].op} <= BATCHED_PRODUCTS:
        return []
    closing = _same_call(after[last:], after[last].op)
    if not alike([before[first]], block) or min(each.bytes for each in closing) >= before[first].bytes:
        return []
    casts = [each for each in closing[:-1] if each.bytes == before[first].bytes]
    return alike([*before[: first + 1], block, *after[:last]], block) + casts


def _same_call(blocks: Sequence[Block], op: str | None) -> Sequence[Block]:
    return blocks[: next((at for at, block in enumerate(blocks) if block.op != op), len(blocks))]


FIX = MemoryFix("attention-scores", detect, patches=("sdpa",))
