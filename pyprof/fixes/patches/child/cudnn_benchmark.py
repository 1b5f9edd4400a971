"""`cudnn-benchmark`: cuDNN times its algorithms for each new shape of convolution, and keeps the fastest."""

import torch
from torch import nn

from pyprof.fixes.patches.changes import Change, InsertBefore
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.frameworks import on_lightning_trainer
from pyprof.fixes.patches.child.hooks.models import ModelCall

_CODE = "torch.backends.cudnn.benchmark = True"
_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.ConvTranspose1d, nn.ConvTranspose2d, nn.ConvTranspose3d)


def install(attempt: Attempt) -> None:
    cudnn = torch.backends.cudnn
    trainers_edit: list[Change | None] = [None]

    def edit() -> Change | None:
        site = frames.setup_site()
        plain = InsertBefore(site, f"Before the first step, run: {_CODE}", _CODE, True) if site else None
        return trainers_edit[-1] or plain

    def first_call(call: ModelCall) -> None:
        if not call.weight.is_cuda:
            attempt.cannot("the model is not on a GPU")
        elif not any(isinstance(module, _CONVOLUTIONS) for module in call.model.modules()):
            attempt.cannot("the model has no convolution")
        elif cudnn.benchmark:
            attempt.already_on("cudnn.benchmark is True")
        elif cudnn.deterministic or torch.are_deterministic_algorithms_enabled():
            attempt.cannot("the script asks for deterministic algorithms, and timing would choose by chance")
        elif not attempt.changes() and (change := edit()):
            attempt.applied("convolutions ran with cudnn.benchmark off", change)
            if attempt.acts:
                attempt.patches.callback(setattr, cudnn, "benchmark", False)
                cudnn.benchmark = True

    attempt.models.on_first_call(first_call)
    on_lightning_trainer(attempt, lambda call: trainers_edit.append(call.change(benchmark=True)))
