"""Memory grows with every step."""

import numpy as np
import polars as pl

from pyprof.analysis.memory.findings.finding import BORN, KIND, Finding, MemoryFix, main_place, size
from pyprof.analysis.memory.history import sums_at
from pyprof.analysis.memory.usage import Usage
from pyprof.analysis.units import counted

LEAST_GROWTH = 4096  # bytes a step; a list of losses grows by less
_FEWEST_STEPS = 3  # growth between just two steps may be set-up
_MOST_STEPS = 64  # of a longer run an even sample is enough, and quicker
_STEADY_WITHIN = 0.02  # growth this close to its median is no chance variation of the batch's size
_GROWING_SHARE = 0.9  # of the steps; a leak grows in nearly all

_SITE = ("line", "path", "op", "node")


def detect(usage: Usage) -> Finding | None:
    """Each place's blocks are counted at the end of every step, so the first step's set-up is no growth."""
    ledger, all_ends = usage.ledger, usage.passes.step_ends
    if len(all_ends) < _FEWEST_STEPS:
        return None
    stride = -(-len(all_ends) // _MOST_STEPS)
    ends = all_ends[::stride]
    blocks = usage.blocks.filter(BORN > 0)
    blocks = blocks.with_columns(step_end=usage.passes.next_of(all_ends, blocks["born"].to_numpy()))
    blocks = blocks.filter(pl.col("died") > pl.col("step_end"))
    sites = blocks.select(pl.struct(_SITE).hash().rank("dense") - 1).to_series().to_numpy()
    more_bytes = np.diff(sums_at(ends, blocks, sites, blocks["bytes"].to_numpy()), axis=0)
    more_blocks = np.diff(sums_at(ends, blocks, sites, 1), axis=0)
    typical = np.median(more_bytes, axis=0)
    # One block that is replaced by a larger one counts only if it grows steadily: batches vary in size.
    grew = (more_bytes > 0) & ((more_blocks > 0) | (np.abs(more_bytes - typical) <= _STEADY_WITHIN * typical))
    # The end of the program can free it all.
    leaking = grew[: max(len(grew) - 1, _FEWEST_STEPS - 1)].mean(axis=0) >= _GROWING_SHARE
    older = ledger.blocks.filter(BORN == 0)
    replaced = -np.diff(
        sums_at(ends, older, np.zeros(len(older), np.int64), older["bytes"].to_numpy()), axis=0
    )
    growth = (typical[leaking].sum() - replaced.min()) / stride
    if growth < LEAST_GROWTH:
        return None
    leaked = blocks.filter(leaking[sites])
    is_copy = (KIND == "temporary") & pl.col("path").is_null()  # made only to be kept
    lines = leaked["line"].n_unique()
    return Finding(
        ledger.saving(leaked.with_columns(born=pl.when(is_copy).then(BORN).otherwise("step_end"))),
        f"Memory grows by {size(growth)} with every step",
        f"Over {counted(len(all_ends), 'step')}, tensors from {counted(lines, 'line')} outlived their step and "
        "piled up. The saving is that so far, and grows with the run.",
        "Find the list, dict or running sum that keeps them. Keep `.item()`, or `.detach().cpu()`, in their "
        "place. A cache that is meant to grow needs a bound.",
        "Replayed with each of them freed at the end of its step, or not made if the model has no use for it.",
        main_place(leaked),
    )


FIX = MemoryFix("memory-leak", detect, comes_first=True)
