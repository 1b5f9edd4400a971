"""A GPU computes in float32 or TF32, where 16 bits would do the products sooner and halve the traffic after them."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Finding, Scope
from pyprof.fixes.kernels import precision
from pyprof.fixes.kernels.common import LARGE_SAVING_SHARE, costliest_values
from pyprof.prof.kernels.names import describe

_NOUNS = {"gemm": "matrix products", "conv": "convolutions", "attention": "attention"}


def detect(scope: Scope) -> Finding | None:
    if scope.on_cpu:
        return None
    wide = precision.could_be_faster(scope) & precision.IS_WIDE
    plain = wide & precision.on_vector_units(scope)
    # Autocast may not reach a kernel whose name is of no known library.
    wide &= plain | scope.where("kernel", lambda name: describe(name).tensor_cores)
    is_mixed = precision.is_mixed(scope)
    # Without TF32, and in a run that is mixed already, `no-tensor-cores` has the same remedy for those.
    if is_mixed:
        wide &= ~plain
    elif not precision.has_tf32(scope) and scope.mostly(plain, among=wide):
        return None
    count, time = scope.measure(wide)
    if not scope.is_worth(time, LARGE_SAVING_SHARE):
        return None
    if is_mixed:
        estimate, by_tf32 = precision.on_tensor_cores(scope, wide, "float16"), 0
    else:
        estimate = precision.under_autocast(scope, wide)
        by_tf32 = precision.on_tensor_cores(scope, plain, "tf32").saving_ns
    # Allowing TF32 is the smaller change, so this must gain clearly more than that.
    if not scope.is_worth(estimate.saving_ns - by_tf32, LARGE_SAVING_SHARE):
        return None
    (category,) = costliest_values(scope, wide, "category")
    (kernel,) = costliest_values(scope, wide & (pl.col("category") == category), "short_name")
    evidence = (
        f"{scope.spent(time, count, 'kernel')} in float32 or TF32, mostly {_NOUNS[category]}: {kernel}."
    )
    if following := estimate.concerns_ns - time:
        evidence += f" The kernels that take their results need another {scope.time(following)}."
    remedy = precision.LEFT_IN_FLOAT32 if is_mixed else precision.autocast_remedy(scope)
    return Finding(
        title="Part of the model still computes in 32 bits" if is_mixed else "The model computes in 32 bits",
        evidence=evidence,
        remedy=f"{remedy} Check the accuracy afterwards.",
        patches=() if is_mixed else None,
        basis=estimate.basis,
        effect=estimate.effect,
        saving_ns=estimate.saving_ns,
        concerns_ns=estimate.concerns_ns,
        where=scope.place(wide),
        explains=wide & ~plain,
    )


FIX = Fix("mixed-precision", detect, patches=("autocast",))
