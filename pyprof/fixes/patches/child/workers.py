"""`workers`: a DataLoader loads its batches in other processes."""

import multiprocessing
import os
from typing import Any

import torch

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call
from pyprof.fixes.patches.child.hooks.frameworks import on_training_arguments
from pyprof.fixes.patches.child.hooks.loaders import on_loaders
from pyprof.fixes.patches.listing import worker_counts

_ITEMS_LOOKED_AT = 8  # A dataset may hold millions of samples in a list, and they are all alike.


def install(attempt: Attempt) -> None:
    if attempt.setting is None:
        attempt.setting = worker_counts(int(os.environ.get("LOCAL_WORLD_SIZE", 1)))[0]
    wanted = int(attempt.setting)

    def give_workers(call: Call, prefix: str, may_persist: bool) -> dict[str, Any]:
        count, persistence = f"{prefix}num_workers", f"{prefix}persistent_workers"
        present = call.get(count) or 0
        values: dict[str, Any] = {count: wanted} if present < wanted else {}
        if may_persist and not call.get(persistence):
            values[persistence] = True
        if not values:
            attempt.already_on(f"the loader has {count}={present}")
        elif count in values:
            call.set(f"a loader had {count}={present}", **values)
        else:
            call.set("a loader started its workers again for each epoch", **values)
        return values

    def loader_made(call: Call) -> dict[str, Any]:
        dataset = call.get("dataset")
        if multiprocessing.current_process().daemon:
            attempt.cannot("the loader is in a daemonic process, which can't start others")
        elif _is_on_a_gpu(dataset):
            attempt.cannot("the dataset's tensors are on the GPU, where workers can't read them")
        else:
            return give_workers(call, "", may_persist=not _changes_by_epoch(dataset))
        return {}

    on_loaders(attempt, loader_made)
    on_training_arguments(attempt, lambda call: give_workers(call, "dataloader_", may_persist=True))


def _held_by(dataset: Any) -> list[Any]:
    """It and what it holds, down through subsets and concatenations."""
    held = [dataset]
    for value in getattr(dataset, "__dict__", {}).values():
        for item in value[:_ITEMS_LOOKED_AT] if isinstance(value, (list, tuple)) else [value]:
            is_wrapped = isinstance(item, torch.utils.data.Dataset) and type(dataset).__module__.startswith(
                "torch."
            )
            held += _held_by(item) if is_wrapped else [item]
    return held


def _is_on_a_gpu(dataset: Any) -> bool:
    return any(isinstance(each, torch.Tensor) and each.is_cuda for each in _held_by(dataset))


def _changes_by_epoch(dataset: Any) -> bool:
    """Workers that persist keep their first copy of the dataset, so they would never hear of a new epoch."""
    return any(hasattr(type(each), "set_epoch") for each in _held_by(dataset))
