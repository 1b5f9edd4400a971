"""Convolutions convert their tensors between the NCHW and NHWC layouts."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.fixes.kernels.common import SAVING_SHARE, takes_channels_last
from pyprof.prof.kernels.names import describe


def detect(scope: Scope) -> Finding | None:
    transposes = scope.where("kernel", lambda name: describe(name).role == "layout")
    if scope.on_cpu:
        transposes = pl.col("op").eq_missing("reorder") & pl.col("category").eq_missing("conv").any()
    count, time = scope.measure(transposes)
    saving = time * 3 // 4
    if not scope.is_worth(saving, SAVING_SHARE):
        return None
    remedy = "Convert the model and its input once, with .to(memory_format=torch.channels_last)."
    if scope.mostly(scope.where("signature", takes_channels_last), among=transposes):
        remedy = (
            "Their inputs are channels_last already, so the library chose kernels of the other layout: try "
            "torch.backends.cudnn.benchmark = True, a 16-bit type, or the contiguous format."
        )
    return Finding(
        title="Convolutions convert their tensors' layout",
        evidence=f"{scope.spent(time, count, 'layout conversion')}.",
        remedy=remedy,
        basis="A quarter of them remain.",
        effect=Effect(transposes, keep=0.25),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(transposes),
        explains=transposes,
    )


FIX = Fix("layout-transposes", detect)
