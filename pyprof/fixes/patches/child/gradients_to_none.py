"""`gradients-to-none`: `zero_grad` frees the gradients, which saves filling them and adding to zeros."""

from torch.nn import Module
from torch.optim import Optimizer

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call, intercept


def install(attempt: Attempt) -> None:
    def zeroing(call: Call) -> None:
        if call.get("set_to_none"):
            attempt.already_on("zero_grad() frees the gradients")
        else:
            call.set("zero_grad() filled the gradients with zeros", set_to_none=True)

    attempt.otherwise = lambda: ("can't apply", "the script did not call zero_grad()")
    for owner in (Optimizer, Module):
        intercept(attempt, owner, "zero_grad", zeroing)
