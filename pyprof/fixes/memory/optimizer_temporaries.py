"""The intermediate results of the optimizer's step set the peak."""

import polars as pl

from pyprof.analysis.memory.findings.finding import (
    KIND,
    PHASE,
    Finding,
    MemoryFix,
    is_worthwhile,
    main_place,
    size_at_peak,
)
from pyprof.analysis.memory.usage import Usage


def detect(usage: Usage) -> Finding | None:
    ledger = usage.ledger
    temporaries = usage.blocks.filter(KIND == "temporary", PHASE == "optimizer")
    saving = ledger.saving(temporaries)
    if not is_worthwhile(saving, ledger.peak):
        return None
    all_at_once = temporaries["op"].cast(pl.String).str.contains("_foreach_").any()
    remedy = "Pass `fused=True` to the optimizer, or write your own with in-place ops."
    if all_at_once:
        remedy += " `foreach=False` keeps only one parameter's, and is slower."
    return Finding(
        saving,
        "The optimizer's temporaries set the peak",
        f"Its step holds {size_at_peak(usage, temporaries)} of intermediate results"
        + (", for all parameters at once." if all_at_once else "."),
        remedy,
        "Replayed without them.",
        main_place(temporaries),
    )


FIX = MemoryFix("optimizer-temporaries", detect, patches=("fused-optimizer",))
