"""Autograd saves activations for a backward pass that never comes."""

import numpy as np
import polars as pl

from pyprof.analysis.memory.findings.finding import (
    BORN,
    DIED,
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
    ledger, is_kept = usage.ledger, is_in_unused_graph(usage)
    if not usage.blocks.select(is_kept.any()).item():
        return None
    made = usage.blocks.filter(BORN > 0, PHASE != "data")
    made = made.with_columns(call=pl.struct("op", "path", "line", "trace", "seq").rle_id())
    ends = made.group_by("call", maintain_order=True).agg(BORN.max())["born"].to_numpy()
    used_until = np.append(ends[1:], ledger.end)[made["call"].to_numpy()] + 1
    kept = made.with_columns(used_until=used_until).filter(is_kept)
    saving = ledger.saving(kept.with_columns(born="used_until"))
    if not is_worthwhile(saving, ledger.peak):
        return None
    return Finding(
        saving,
        "Activations are saved for a backward pass that never comes",
        f"Autograd keeps {size_at_peak(usage, kept)} at the peak, and the recording has no backward pass for them.",
        "Run that forward pass under `torch.no_grad()` or `torch.inference_mode()`; `model.eval()` is not enough.",
        "Replayed with each of them freed once the next op has its result. Your own variables may keep a few.",
        main_place(kept),
    )


def is_in_unused_graph(usage: Usage) -> pl.Expr:
    """True for such activations, except where the backward pass may only have been cut off."""
    ledger, passes = usage.ledger, usage.passes
    unused = (KIND == "activation") & ~pl.col("awaited") & (BORN > 0)
    failures = (ledger.events["action"] == "oom").arg_true()
    if not len(failures) and not len(passes.backward_starts):
        return unused
    last = failures[-1] if len(failures) else ledger.end
    finished = unused & ((last >= DIED) | (pl.col("next_backward") <= last))
    return finished if len(passes.backward_starts) else unused & finished.any()


FIX = MemoryFix("unused-graph", detect, patches=("no-grad",))
