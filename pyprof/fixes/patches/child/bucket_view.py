"""`bucket-view`: gradients live in DDP's buckets, which saves a copy of them and the memory for it."""

from torch.nn.parallel import DistributedDataParallel

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.calls import Call, intercept
from pyprof.fixes.patches.child.hooks.frameworks import on_lightning_ddp

_REASON = "DDP copied the gradients out of its buckets"


def install(attempt: Attempt) -> None:
    def wrapped(call: Call) -> None:
        if call.get("gradient_as_bucket_view"):
            attempt.already_on("DDP has gradient_as_bucket_view=True")
        elif call.is_by_a_framework:
            attempt.cannot("a framework makes the DDP wrapper, and has no plain argument for this")
        else:
            call.set(_REASON, gradient_as_bucket_view=True)

    def strategy_made(call: Call) -> None:
        if not call.get("gradient_as_bucket_view"):
            call.set(_REASON, gradient_as_bucket_view=True)

    attempt.otherwise = lambda: ("can't apply", "the script does not use DDP")
    intercept(attempt, DistributedDataParallel, "__init__", wrapped)
    on_lightning_ddp(attempt, strategy_made)
