"""The last step's gradients stay alive through the next forward pass."""

import numpy as np
import polars as pl

from pyprof.analysis.memory.findings.finding import (
    BORN,
    DIED,
    KIND,
    Finding,
    MemoryFix,
    is_worthwhile,
    size_at_peak,
)
from pyprof.analysis.memory.ledger import alive_at
from pyprof.analysis.memory.usage import Usage


def detect(usage: Usage) -> Finding | None:
    ledger, passes, blocks = usage.ledger, usage.passes, usage.blocks
    gradients = blocks.filter(KIND == "gradient")
    # They are dropped, but only after the next forward pass.
    made_until = np.where(gradients["born"] > 0, gradients["backward_end"], 0)
    forward = passes.next_forward(made_until)
    backward = passes.next_of(passes.backward_starts, forward)
    late = gradients.with_columns(born=forward).filter(pl.Series(backward) >= DIED, ledger.end >= DIED)
    stale, instead = [late.filter(BORN < DIED)], []
    # Or they are zeroed in place: then each new one is added to the old, and could have taken its place.
    forward = passes.next_forward(passes.backward_ends)
    updated = passes.updates_between(passes.backward_ends, forward) > 0
    starts = forward[updated & (forward <= ledger.end)]
    if updated.all() and len(updated):
        # Gradients are never accumulated, so those from before the recording have been used too.
        starts = np.append(0, starts)
    stops = np.append(starts[1:], ledger.end + 1)
    outliving = gradients.filter(pl.Series(backward) < DIED)
    added = blocks.filter(
        KIND == "temporary", pl.col("freed_node").cast(pl.String).str.contains("AccumulateGrad")
    )
    for start, stop in zip(starts, stops, strict=False) if len(outliving) and len(added) else ():
        (first_backward_end,) = passes.next_of(passes.backward_ends, np.array([start]))
        fresh = added.filter(BORN.is_between(start, first_backward_end))
        old = outliving.filter(alive_at(start), pl.col("bytes").is_in(fresh["bytes"].implode()))
        stale.append(old.with_columns(born=pl.lit(start, pl.Int64), died=DIED.clip(None, stop)))
        instead.append(fresh.with_columns(born=DIED, died=pl.lit(stop, pl.Int64)))
    removed = pl.concat(stale)
    saving = ledger.saving(removed, pl.concat(instead) if instead else None)
    if not is_worthwhile(saving, ledger.peak):
        return None
    return Finding(
        saving,
        "The last step's gradients are alive through the forward pass",
        f"They hold {size_at_peak(usage, removed)} at the peak, though the optimizer has used them.",
        "Call `optimizer.zero_grad(set_to_none=True)` right after `optimizer.step()`.",
        "Replayed with them freed before the forward pass, and made anew in the backward pass.",
    )


FIX = MemoryFix("gradients-kept", detect, patches=("gradients-to-none",))
