"""`no-unused-search`: DDP stops walking the autograd graph in each step for parameters that get no gradient."""

from torch.nn.parallel import DistributedDataParallel

from pyprof.fixes.patches.changes import Change
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call, intercept
from pyprof.fixes.patches.child.hooks.frameworks import (
    on_lightning_ddp,
    on_lightning_trainer,
    on_training_arguments,
)

_REASON = "DDP searched for unused parameters"
_LIGHTNINGS_SUFFIX = "_find_unused_parameters_true"


def install(attempt: Attempt) -> None:
    trainers_edit: list[Change] = []

    def wrapped(call: Call) -> None:
        if not call.get("find_unused_parameters"):
            attempt.already_on("DDP does not search for unused parameters")
        elif call.is_by_a_framework and trainers_edit:
            attempt.applied(_REASON, trainers_edit[-1])
            call.pass_on(find_unused_parameters=False)
        else:
            call.set(_REASON, find_unused_parameters=False)

    def arguments_made(call: Call) -> None:
        if change := call.change(ddp_find_unused_parameters=False):
            trainers_edit.append(change)

    def strategy_made(call: Call) -> None:
        if call.get("find_unused_parameters"):
            call.set(_REASON, find_unused_parameters=False)

    def strategy_named(call: Call) -> None:
        if isinstance(name := call.get("strategy"), str) and name.endswith(_LIGHTNINGS_SUFFIX):
            call.set(_REASON, strategy=name.removesuffix(_LIGHTNINGS_SUFFIX))

    attempt.otherwise = lambda: ("can't apply", "the script does not use DDP")
    intercept(attempt, DistributedDataParallel, "__init__", wrapped)
    on_training_arguments(attempt, arguments_made)
    on_lightning_ddp(attempt, strategy_made)
    on_lightning_trainer(attempt, strategy_named)
