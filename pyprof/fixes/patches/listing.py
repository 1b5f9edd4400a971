"""What is known of each patch before a script runs. To add one, list it here and write its module in `child/`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pyprof.model.patch_outcomes import Setting

MOST_WORKERS = 16  # Each holds a copy of the dataset and some batches, and more seldom gain anything.


def _one_setting(local_ranks: int) -> tuple[Setting, ...]:
    return (None,)


def worker_counts(local_ranks: int) -> tuple[int, ...]:
    """A quarter, a half and all of the cores that one rank may use, the likeliest first."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    own = min(max(cores // local_ranks, 1), MOST_WORKERS)
    # Workers that wait for a disk or a network need no core, so a small machine tries more of them too.
    counts = (own // 2, own, own // 4) if own >= 8 else (own, 2 * own, own // 2)
    return tuple(dict.fromkeys(count for count in counts if count))


@dataclass(frozen=True)
class Patch:
    name: str
    change: str  # what it does, as a clause
    # What it may do to the numbers: keep them, change their rounding, or change the order or randomness of the data.
    numbers: Literal["keep", "round", "reorder"] = "keep"
    aim: Literal["time", "memory"] = "time"
    # The settings to search, given the number of ranks on this machine.
    settings: Callable[[int], tuple[Setting, ...]] = _one_setting
    # It is worth a trial wherever a look at the running script shows that it would apply, even with no finding.
    suggests_itself: bool = False
    needs_gpu: bool = False
    is_slow_to_start: bool = False  # its first steps may take minutes

    @property
    def module(self) -> str:
        return f"pyprof.fixes.patches.child.{self.name.replace('-', '_')}"


# Patches are applied in this order, whatever the order in which they were asked for.
_ALL = (
    Patch("workers", "loads batches in worker processes", "reorder", settings=worker_counts),
    Patch("pin-memory", "pins batches, and copies them to the GPU without waiting", needs_gpu=True),
    Patch("fused-optimizer", "updates all parameters in one fused op", "round"),
    Patch("gradients-to-none", "frees gradients instead of filling them with zeros", suggests_itself=True),
    Patch("no-anomaly-detection", "turns autograd's anomaly detection off", suggests_itself=True),
    Patch("no-empty-cache", "drops the loop's calls of empty_cache()", suggests_itself=True, needs_gpu=True),
    Patch("no-gc-collect", "drops the loop's calls of gc.collect()", suggests_itself=True),
    Patch("no-unused-search", "turns DDP's search for unused parameters off", suggests_itself=True),
    Patch("bucket-view", "keeps gradients in DDP's buckets instead of copying them", suggests_itself=True),
    Patch("tf32", "runs float32 matrix products on Tensor Cores", "round", needs_gpu=True),
    Patch(
        "cudnn-benchmark",
        "lets cuDNN time its algorithms and keep the fastest",
        "round",
        suggests_itself=True,
        needs_gpu=True,
    ),
    Patch("sdpa", "runs a transformers model's attention as one fused op", "round", suggests_itself=True),
    Patch("kv-cache", "keeps keys and values between generated tokens", "round", suggests_itself=True),
    Patch("channels-last", "stores convolutions' weights with the channels last", "round"),
    Patch("checkpoint", "recomputes the repeated blocks in the backward pass", aim="memory"),
    Patch("compile", "compiles the model with torch.compile", "round", is_slow_to_start=True),
    Patch("no-grad", "records no gradients in a script that never uses them", suggests_itself=True),
    Patch("autocast", "runs the forward pass in 16 bits", "round"),
)
PATCHES = {patch.name: patch for patch in _ALL}
