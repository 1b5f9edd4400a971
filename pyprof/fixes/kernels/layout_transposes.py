"""Convolutions convert their tensors between the NCHW and NHWC layouts."""

import re

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.fixes.kernels.common import SAVING_SHARE, takes_channels_last
from pyprof.prof.kernels.names import describe

# These pad channels, round to TF32 or fold strides, and do so in either layout.
_IN_ANY_LAYOUT = re.compile("addpadding|converttensor|slicec|folded", re.IGNORECASE)
_CHANNELS_LAST = re.compile("nd?hwc|channels_last", re.IGNORECASE)


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    transposes = scope.where("kernel", _converts_layout)
    if scope.on_cpu:
        transposes = pl.col("op").eq_missing("reorder") & pl.col("category").eq_missing("conv").any()
    count, time = scope.measure(transposes)
    saving = time * 3 // 4
    if not scope.is_worth(saving, SAVING_SHARE):
        return None
    remedy = "Convert the model and its input once, with .to(memory_format=torch.channels_last)."
    patches: tuple[str, ...] = ("channels-last",)
    if scope.mostly(
        scope.where("signature", takes_channels_last), among=transposes
    ) or _kernels_are_channels_last(scope):
        remedy = (
            "Their inputs are channels_last already, so the library chose kernels of the other layout: try "
            "torch.backends.cudnn.benchmark = True, a 16-bit type, or the contiguous format."
        )
        patches = () if scope.on_cpu else ("cudnn-benchmark",)
    return Finding(
        title="Convolutions convert their tensors' layout",
        evidence=f"{scope.spent(time, count, 'layout conversion')}.",
        remedy=remedy,
        patches=patches,
        basis="A quarter of them remain.",
        effect=Effect(transposes, keep=0.25),
        saving_ns=saving,
        concerns_ns=time,
        where=scope.place(transposes),
        explains=transposes,
    )


def _converts_layout(kernel: str) -> bool:
    return describe(kernel).role == "layout" and not _IN_ANY_LAYOUT.search(kernel.partition("<")[0])


def _kernels_are_channels_last(scope: Scope) -> bool:
    """Norms and pooling convert nothing, so their kernels' names show the model's own layout."""
    telling = pl.col("category").is_in(["norm", "pooling"]).fill_null(False)
    return scope.mostly(scope.where("kernel", _CHANNELS_LAST.search), among=telling)


FIX = Fix("layout-transposes", detect, patches=("channels-last", "cudnn-benchmark"))
