"""16-bit matrix products have sizes that are no multiple of 8, so they miss the fastest kernels."""

import re

import polars as pl

from pyprof.analysis.findings.attainable import USUAL, attainable
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import IS_BACKWARD
from pyprof.fixes.kernels.common import (
    DOES_WORK,
    DURATION,
    HALF_TYPES,
    NEVER_ON_TENSOR_CORES,
    SAVING_SHARE,
    SHORTEST_KERNEL_NS,
    basis_of,
    costliest_values,
    has_tensor_cores,
    removed_ns,
)
from pyprof.model.signature import Tensor, decode_ops

FAIR_EFFICIENCY = 0.5  # a product that reaches this much of its roofline has little to gain
BEST_EFFICIENCY = 0.75  # about what a well-aligned product reaches
ALIGNMENT = 8  # elements of a 16-bit type in the 16 bytes that the fastest kernels load at once

_NARROW_ALIGNMENT = re.compile(r"align[124](?!\d)")


def detect(scope: Scope) -> Finding | None:
    if scope.on_cpu or not scope.rows["dtype"].is_in(HALF_TYPES).any():
        return None
    candidates = (
        pl.col("category").eq_missing("gemm")
        & pl.col("dtype").is_in(HALF_TYPES)
        & DOES_WORK
        & (DURATION >= SHORTEST_KERNEL_NS)
        & (pl.col("eff").fill_null(0) < FAIR_EFFICIENCY)
        & ~scope.where("kernel", NEVER_ON_TENSOR_CORES.search)
        & scope.where("gpu", lambda gpu: has_tensor_cores(gpu, scope.device) is not False).or_(
            pl.col("gpu").is_null()
        )
    )
    # The first operand's number of rows doesn't matter, and is what varies under dynamic shapes.
    rowless = pl.col("signature").cast(pl.String).str.replace(r'"t":\[\d+,', '"t":[1,').alias("outline")
    seen = scope.chosen(candidates).select("signature", backward=IS_BACKWARD).drop_nulls().unique()
    alike = seen.group_by(rowless, "backward").agg("signature").collect()
    odd = {
        (signature, backward): size
        for outline, backward, signatures in alike.iter_rows()
        if (size := _odd_size(outline, backward))
        for signature in signatures
    }
    by_shape = [
        pl.col("signature").is_in([signature for signature, way in odd if way == backward])
        & (backward == IS_BACKWARD)
        for backward in (False, True)
    ]
    unaligned = candidates & pl.any_horizontal(*by_shape, scope.where("kernel", _NARROW_ALIGNMENT.search))
    modelled = attainable(scope, unaligned)
    new_time = pl.coalesce(modelled, pl.max_horizontal(DURATION / 2, pl.col("ideal_ns") / BEST_EFFICIENCY))
    saving = removed_ns(scope, unaligned, new_time)
    if not scope.is_worth(saving, SAVING_SHARE):
        return None
    count, time = scope.measure(unaligned)
    signature, op, shape, kernel = costliest_values(scope, unaligned, "signature", "op", "shape", "kernel")
    size = odd.get((signature, False)) or odd.get((signature, True))
    cause = f"{size} is not a multiple of 8" if size else f"its kernel is {kernel}"
    return Finding(
        title="Matrix sizes keep products off the fastest kernels",
        evidence=f"{scope.spent(time, count, 'unaligned product')}. In the "
        f"costliest{f', {op} {shape}' if op and shape else ''}, {cause}.",
        remedy="Pad that size (often a vocabulary, a feature count or a sequence) to a multiple of 8, better "
        "64.",
        basis=basis_of(
            scope,
            unaligned,
            modelled,
            f"Aligned, they reach {USUAL} at their sizes.",
            "Twice as fast when aligned.",
        ),
        effect=Effect(unaligned, keep=new_time / DURATION),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(unaligned),
        explains=unaligned,
    )


def _odd_size(signature: str, backward: bool) -> int | None:
    """The length of an operand's rows, where they are not a multiple of 16 bytes in a 16-bit type."""
    call = decode_ops(signature)[0]
    matrices = [arg for arg in call.args or () if isinstance(arg, Tensor) and len(arg.shape) >= 2][-2:]
    if len(matrices) < 2 or not call.op.endswith(("mm", "linear", "matmul")):
        return None
    sizes = [matrices[1].shape[-2 if call.op.endswith("linear") else -1]]  # the output's rows
    for matrix in matrices:
        if matrix.strides:
            sizes.append(max(matrix.strides[-2:]))
        elif not backward:  # a backward product's operands are transposed, so shapes don't tell
            sizes.append(matrices[0].shape[-1])
    return next((size for size in sizes if size % ALIGNMENT and size > ALIGNMENT), None)


FIX = Fix("unaligned-gemm", detect)
