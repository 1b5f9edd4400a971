"""The loss holds the logits of every position at once."""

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
    CASTS,
    PRODUCTS,
    SOFTMAX,
    Block,
    alike,
    aten_ops,
    first_of,
    matrices_of,
)

CHUNKS = 8  # this removes most of their memory, and leaves each product large enough to be fast
_LEAST_WIDENING = 6  # a vocabulary is at least this many times as wide as the model; a hidden layer is not
_INPUT_REACH = 3  # a product's input is among this many blocks before it

_LOSSES = aten_ops("cross_entropy_loss cross_entropy log_softmax _log_softmax logsumexp")


def detect(usage: Usage) -> Finding | None:
    logits = matrices_of(usage, _LOSSES | SOFTMAX, _logits)
    if logits.is_empty():
        return None
    saving = usage.ledger.saving(logits, logits.with_columns(BYTES // CHUNKS))
    if not is_worthwhile(saving, usage.ledger.peak):
        return None
    return Finding(
        saving,
        "The loss holds the logits of every position at once",
        f"They take {size(logits.select(BYTES.max()).item())}, as does each step of their softmax and its gradient.",
        f"Compute the last layer and the loss on {CHUNKS} chunks of the rows, each under "
        "`torch.utils.checkpoint`, or use a fused linear cross-entropy.",
        f"Replayed with each of those tensors at 1/{CHUNKS} of its size.",
        main_place(logits),
    )


def _logits(before: Sequence[Block], block: Block, after: Sequence[Block]) -> list[Block]:
    first, last = first_of(before, PRODUCTS), first_of(after, PRODUCTS | aten_ops("log"))
    if block.op in CASTS:  # It failed before the loss could show itself, so only the sizes can tell.
        if first is None or not _is_as_wide_as_a_vocabulary(before[first], before[first + 1 :]):
            return []
    elif block.op not in _LOSSES and (last is None or after[last].op != "aten::log"):
        return []
    if first is None:  # the ops may be unknown
        first = next((at for at, each in enumerate(before) if each.bytes == block.bytes), None)
    if first is None or not alike([before[first]], block):
        return []
    return alike([*before[: first + 1], block], block)


def _is_as_wide_as_a_vocabulary(product: Block, before: Sequence[Block]) -> bool:
    inputs = [each.bytes for each in before[:_INPUT_REACH]]
    return (
        product.op not in BATCHED_PRODUCTS and bool(inputs) and product.bytes >= _LEAST_WIDENING * max(inputs)
    )


FIX = MemoryFix("whole-logits", detect)
