"""`tf32`: float32 matrix products run on Tensor Cores, with their inputs rounded to 10 bits of mantissa."""

import torch

from pyprof.fixes.patches.changes import InsertBefore
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.models import ModelCall

_CODE = 'torch.set_float32_matmul_precision("high")'
_FIRST_WITH_TF32 = (8, 0)  # Ampere


def _is_on() -> bool:
    products = torch.backends.cuda.matmul
    # Newer releases refuse to answer by the older name once a script has used the newer.
    return products.fp32_precision == "tf32" if hasattr(products, "fp32_precision") else products.allow_tf32


def install(attempt: Attempt) -> None:
    def first_call(call: ModelCall) -> None:
        weight = call.weight
        if not weight.is_cuda:
            attempt.cannot("the model is not on a GPU")
        elif torch.cuda.get_device_capability(weight.device) < _FIRST_WITH_TF32:
            attempt.cannot("the GPU has no TF32")
        elif _is_on():
            attempt.already_on("matrix products may use TF32")
        elif weight.dtype is not torch.float32 or torch.is_autocast_enabled("cuda"):
            attempt.cannot("the model does not run in float32")
        elif not attempt.changes() and (site := frames.setup_site()):
            change = InsertBefore(site, f"Before the first step, run: {_CODE}", _CODE, outside_loops=True)
            attempt.applied("matrix products ran in full float32", change)
            if attempt.acts:
                attempt.patches.callback(torch.set_float32_matmul_precision, "highest")
                torch.set_float32_matmul_precision("high")

    attempt.models.on_first_call(first_call)
