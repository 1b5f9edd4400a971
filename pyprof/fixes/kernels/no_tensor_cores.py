"""Matrix products and convolutions leave the GPU's tensor cores unused."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Finding, Scope
from pyprof.fixes.kernels import precision
from pyprof.fixes.kernels.common import HALF_TYPES, LARGE_SAVING_SHARE, costliest_values


def detect(scope: Scope) -> Finding | None:
    if scope.on_cpu:
        return None
    plain = precision.could_be_faster(scope) & precision.on_vector_units(scope)
    plain &= pl.col("dtype").is_in(["float32", *HALF_TYPES]).fill_null(True)
    count, time = scope.measure(plain)
    if not scope.is_worth(time, LARGE_SAVING_SHARE):
        return None
    dtype, kernel, category = costliest_values(scope, plain, "dtype", "short_name", "category")
    has_tf32 = precision.has_tf32(scope)
    if dtype in HALF_TYPES:
        remedy = "These are already 16-bit: make their sizes and channel counts multiples of 8."
    elif precision.is_mixed(scope):
        remedy = precision.LEFT_IN_FLOAT32
    elif has_tf32:
        remedy = _tf32_remedy(scope, category)
    else:
        remedy = precision.autocast_remedy(scope)
    patches: tuple[str, ...]
    if dtype in HALF_TYPES or precision.is_mixed(scope):
        estimate, patches = precision.on_tensor_cores(scope, plain, "float16"), ()
    elif has_tf32:
        estimate = precision.on_tensor_cores(scope, plain, "tf32")
        patches = ("autocast",) if _uses_tf32(scope, category) else ("tf32", "autocast")
    else:
        estimate, patches = precision.under_autocast(scope, plain), ("autocast",)
    if not scope.is_worth(estimate.saving_ns, LARGE_SAVING_SHARE):
        return None
    return Finding(
        title="Matrix work runs without tensor cores",
        evidence=f"{scope.spent(time, count, f'{dtype} kernel' if dtype else 'kernel')}, such as {kernel}.",
        remedy=f"{remedy} Check the accuracy afterwards.",
        patches=patches,
        basis=estimate.basis,
        effect=estimate.effect,
        saving_ns=estimate.saving_ns,
        concerns_ns=estimate.concerns_ns,
        where=scope.place(plain),
        explains=plain,
    )


def _uses_tf32(scope: Scope, category: str) -> bool:
    return scope.has(pl.col("dtype").eq_missing("tf32") & pl.col("category").eq_missing(category))


def _tf32_remedy(scope: Scope, category: str) -> str:
    if _uses_tf32(scope, category):
        return "TF32 is on, but these don't use it: make their sizes multiples of 8, or use torch.autocast."
    if category == "conv":
        return "Allow TF32 with torch.backends.cudnn.allow_tf32 = True, or use torch.autocast."
    return 'Allow TF32 with torch.set_float32_matmul_precision("high"), or use torch.autocast.'


FIX = Fix("no-tensor-cores", detect, patches=("tf32", "autocast"))
