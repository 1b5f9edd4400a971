"""Finds matrices that are held whole only to take their softmax. Attention's scores and a loss's logits are such."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from pyprof.analysis.memory.findings.finding import BORN, BYTES, KIND, PHASE
from pyprof.analysis.memory.usage import Usage

# This many blocks on either side of a softmax can belong to it; masks, casts and dropout need fewer
_REACH = 20
_LEAST_SHARE = 0.001  # of the peak; smaller matrices are passed over, which keeps the search quick
_ROUNDING = 512  # bytes


def aten_ops(names: str) -> frozenset[str]:
    return frozenset(f"aten::{name}" for name in names.split())


BATCHED_PRODUCTS = aten_ops("matmul bmm baddbmm einsum")
PRODUCTS = BATCHED_PRODUCTS | aten_ops("linear mm addmm")
CASTS = aten_ops("to _to_copy")
SOFTMAX = aten_ops("softmax _softmax _safe_softmax exp")
_NODES = (
    "Bmm|Baddbmm|Softmax|NllLoss|Gather|Logsumexp|Div|Mul|Sub|Exp|Max|Where|MaskedFill|Dropout|ToCopy|Slice"
)


class Block(NamedTuple):
    number: int
    op: str | None
    bytes: int
    has_failed: bool = False  # it was only asked for


# Takes the blocks before one (nearest first), that block, and those after it. Returns those that a remedy removes.
_Matcher = Callable[[Sequence[Block], Block, Sequence[Block]], list[Block]]


def first_of(blocks: Sequence[Block], ops: frozenset[str]) -> int | None:
    return next((at for at, block in enumerate(blocks) if block.op in ops), None)


def alike(blocks: Sequence[Block], matrix: Block) -> list[Block]:
    """The same shape, also in half precision or as a mask."""
    return [block for block in blocks if matrix.bytes in (block.bytes, 2 * block.bytes, 4 * block.bytes)]


def matrices_of(usage: Usage, ops: frozenset[str], matcher: _Matcher) -> pl.DataFrame:
    """The blocks that `matcher` picks round each of those ops, and their gradients."""
    blocks = usage.blocks
    forward = blocks.filter(BORN > 0, PHASE.is_in(["forward", "recompute", "other"]))
    is_anchor = pl.col("op").is_in(list(ops)) & (_LEAST_SHARE * usage.ledger.peak <= BYTES)
    anchors = forward.select(is_anchor.arg_true()).to_series()
    names, sizes = (forward[name].to_list() if len(anchors) else [] for name in ("op", "bytes"))
    found = _before_a_failure(usage, forward, ops, matcher)
    for at in anchors:
        start = max(at - _REACH, 0)
        near = [Block(each, names[each], sizes[each]) for each in range(start, min(at + _REACH, len(names)))]
        at -= start
        found.update(block.number for block in matcher(near[:at][::-1], near[at], near[at + 1 :]))
    matrices = forward[sorted(found)]
    if not found:
        return matrices
    gradients = blocks.filter(
        PHASE == "backward",
        KIND == "temporary",
        BYTES.is_in(matrices["bytes"].implode()),
        pl.col("node").cast(pl.String).str.contains(_NODES).fill_null(True),
        pl.col("trace").is_in(_stacks_near(forward, found).implode())
        | pl.col("node").is_null()
        | pl.col("trace").is_null(),
    )
    return pl.concat([matrices, gradients])


def _before_a_failure(
    usage: Usage, forward: pl.DataFrame, ops: frozenset[str], matcher: _Matcher
) -> set[int]:
    """A request that failed has no block, though it is often the very one for the softmax."""
    failures = usage.ledger.events.with_row_index("moment").filter(action="oom")
    if failures.is_empty():
        return set()
    moment, op, requested = failures.select("moment", "op", "bytes").row(-1)
    if op not in ops | CASTS:
        return set()
    earlier = forward.with_row_index("number").filter(moment >= BORN).tail(_REACH)
    before = [Block(*row) for row in earlier.select("number", "op", "bytes").reverse().iter_rows()]
    # The allocator tells of the size as it had rounded it.
    sizes = (factor * each.bytes for each in before for factor in (1, 2))
    size = next((each for each in sizes if 0 <= requested - each < _ROUNDING), requested)
    return {each.number for each in matcher(before, Block(-1, op, size, True), []) if not each.has_failed}


def _stacks_near(forward: pl.DataFrame, numbers: set[int]) -> pl.Series:
    """The op that takes the last matrix makes its first gradient."""
    return forward["trace"][
        sorted({min(number + step, len(forward) - 1) for number in numbers for step in (0, 1)})
    ]
