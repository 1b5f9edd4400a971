"""`no-empty-cache`: a loop stops giving the GPU's memory back to the driver, only to ask for it again."""

import torch

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call
from pyprof.fixes.patches.child.hooks.frameworks import on_training_arguments
from pyprof.fixes.patches.child.hooks.repeated_calls import drop_repeated_calls


def install(attempt: Attempt) -> None:
    def arguments_made(call: Call) -> None:
        if call.get("torch_empty_cache_steps"):
            call.set("the Trainer emptied the cache", torch_empty_cache_steps=None)

    for owner in (torch.cuda, torch.cuda.memory, torch.accelerator):
        if hasattr(owner, "empty_cache"):
            drop_repeated_calls(attempt, owner, "empty_cache", "empty_cache()")
    on_training_arguments(attempt, arguments_made)
