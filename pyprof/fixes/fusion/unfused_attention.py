"""Attention runs as separate products and a softmax, which write out the whole matrix of scores."""

import re

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.attainable import USUAL, attainable
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import IS_BACKWARD
from pyprof.fixes.fusion.common import in_order, mask_of, only_first
from pyprof.model.signature import Tensor, decode_ops

SAVING_SHARE = 0.01  # of the work; a smaller gain is lost in the noise of a step
LONGEST_ATTENTION = 40  # rows between the two products; scaling, masks, casts and dropout need fewer

_IS_PRODUCT = pl.col("category").is_in(["gemm", "conv", "attention", "triton_template"]).fill_null(False)
_BATCHED_PRODUCTS = ("bmm", "baddbmm", "matmul", "__matmul__", "einsum")
_NORMALISES = re.compile(r"_?(safe_)?softmax|exp_?").fullmatch
_NORMALISES_BACKWARD = re.compile(r"_?softmax_backward(_data)?").fullmatch
_NOT_IN_ATTENTION = (
    "sort",
    "index",
    "loss",
    "norm",
    "optimizer",
)  # these follow a router's or a classifier's softmax


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    blocks = _attention_blocks(scope)
    if blocks.is_empty():
        return None
    forward = mask_of(scope, blocks["index"])
    calls = scope.rows["outer_call"].filter(forward).drop_nulls()
    attention = forward | scope.rows["forward_call"].is_in(calls.implode()).fill_null(False)
    between = scope.rows.select(attention & ~_IS_PRODUCT).to_series()
    (_, time), (count, between_time) = scope.measure(attention), scope.measure(between)
    products = attention & ~between & ~scope.rows["helper"].fill_null(False)
    fused = attainable(scope, products, category=pl.lit("attention"), bytes=pl.lit(0)).filter(products)
    saving, basis = between_time * 3 // 4, "A quarter of the time between the products remains"
    if not fused.has_nulls():
        saving, basis = min(time - int(fused.sum()), between_time), f"The blocks take {USUAL} in attention"
    if not scope.is_worth(saving, SAVING_SHARE):
        return None
    effect = Effect(between, keep=1 - saving / between_time, launching=0.0)
    if scope.on_cpu:  # there the products are at stake too, as they spend their time on writing the scores
        effect = Effect(attention, launching=only_first(pl.lit(attention)))
    remedy = "Call torch.nn.functional.scaled_dot_product_attention"
    if scope.has(forward & scope.rows.select(scope.where("ops", _is_math_backend)).to_series()):
        remedy = (
            "scaled_dot_product_attention fell back to its math backend. Change the mask, dtype, dropout "
            "or head size until a fused one applies; torch.nn.attention.sdpa_kernel says why none does"
        )
    caution = " On a CPU it can be slower in bfloat16, or with dropout." if scope.on_cpu else ""
    return Finding(
        title="Attention writes out its score matrix",
        evidence=f"{scope.spent(time, int(blocks['opening'].sum()), 'product-softmax-product block')}. Of "
        f"that, {scope.time(between_time)} is in {scope.count(count, scope.noun)} between the products.",
        remedy=f"{remedy}.{caution}",
        basis=f"{basis}: a fused kernel keeps the scores in cache.",
        effect=effect,
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(between),
        explains=attention,
    )


def _attention_blocks(scope: Scope) -> pl.DataFrame:
    """The rows of every block. A block is a batched product, rows that hold a softmax, and another batched product."""
    batched, normalises = pl.col("op").is_in(_BATCHED_PRODUCTS), scope.where("op", _NORMALISES)
    # A kernel's name does not say whether its product is batched, nor which forward op it belongs to.
    unrecorded = pl.col("ops").is_null()
    batched = (batched | (unrecorded & pl.col("category").eq_missing("gemm"))).fill_null(False)
    normalises |= unrecorded & scope.where("op", _NORMALISES_BACKWARD)
    if not all(scope.rows.select(batched.any(), normalises.any().alias("other")).row(0)):
        return pl.DataFrame()
    product = _IS_PRODUCT & ~pl.col("helper").fill_null(False)
    rows = (
        in_order(
            scope,
            "signature",
            "dir",
            "phase",
            "op",
            pl.struct("kernel", "grid").hash().alias("launch"),
            pl.col("grid").is_not_null().alias("has_grid"),
            product.alias("product"),
            batched.alias("batched"),
            normalises.alias("softmax"),
            unrecorded.alias("unrecorded"),
            (unrecorded & pl.col("category").is_in(_NOT_IN_ATTENTION)).fill_null(False).alias("foreign"),
        )
        .filter(
            pl.col("dir").ne_missing("bprop")
            | pl.col("unrecorded")
            | scope.rows["phase"].eq_missing("recompute").any()
        )
        .with_columns(stretch=pl.col("product").cum_sum())
        .collect()
    )
    first = _first_stretches(rows)
    if (mirrored := _backward_of_exponentials(rows, first)).len():
        # The backward pass of the rows' maximum scatters, as a router does.
        is_known = pl.col("stretch").is_in(mirrored.implode())
        first = _first_stretches(
            rows.with_columns(softmax=pl.col("softmax") | is_known, foreign=pl.col("foreign") & ~is_known)
        )
    inside = pl.col("stretch").is_in(first.implode())
    closing = pl.col("product") & (pl.col("stretch") - 1).is_in(first.implode())
    return rows.filter(inside | closing).select(
        "index", opening=inside & pl.col("product") & pl.col("dir").ne_missing("bprop")
    )


def _first_stretches(rows: pl.DataFrame) -> pl.Series:
    """A stretch is a product and the rows up to the next one. These are the stretches that open a block."""
    stretches = rows.group_by("stretch", maintain_order=True).agg(
        pl.col("signature", "batched", "product", "queue").first(),
        pl.col("softmax", "foreign").any(),
        pl.len(),
    )
    opens = pl.col("batched") & pl.col("product")
    found = stretches.with_columns(second=pl.col("signature").shift(-1)).filter(
        opens,
        opens.shift(-1),
        "softmax",
        ~pl.col("foreign"),
        pl.col("len") <= LONGEST_ATTENTION,
        pl.col("queue") == pl.col("queue").shift(-1),
    )
    pairs = found.select("signature", "second").unique()
    pairs = pairs.filter(pl.Series([_feeds(*pair) for pair in pairs.iter_rows()], dtype=pl.Boolean))
    return found.join(pairs, ["signature", "second"], "semi", nulls_equal=True)["stretch"]


def _backward_of_exponentials(rows: pl.DataFrame, blocks: pl.Series) -> pl.Series:
    """The stretches that are the backward pass of a softmax that was written out by hand, where no op was recorded.

    None of their kernels has a telling name. But they sum each row of the scores' gradient, just as the forward pass
    summed each row of the scores, so they launch the same kernel with the same grid.
    """
    sums = rows.filter("unrecorded", "has_grid", op="sum")
    forward = sums.filter(pl.col("stretch").is_in(blocks.implode()), ~IS_BACKWARD)
    return sums.filter(IS_BACKWARD, pl.col("launch").is_in(forward["launch"].implode()))["stretch"]


def _feeds(first: str | None, second: str | None) -> bool:
    """Whether the second product can take the first one's result, as far as shapes are known."""
    left, right = (
        [
            arg.shape
            for arg in decode_ops(cell)[0].args or ()
            if isinstance(arg, Tensor) and len(arg.shape) > 2
        ]
        if cell
        else []
        for cell in (first, second)
    )
    if len(left) < 2 or len(right) < 2:
        return True
    scores = (left[-2][-2], left[-1][-1])
    return scores in (right[-2][-2:], right[-1][-2:], right[-1][:-3:-1])


def _is_math_backend(ops: str) -> bool:
    return "scaled_dot_product_attention" in ops


FIX = Fix("unfused-attention", detect, patches=("sdpa", "compile"))
