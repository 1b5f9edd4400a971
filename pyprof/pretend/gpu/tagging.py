"""Tells which blocks are parameters, gradients, an optimizer's state or inputs."""

from collections import Counter
from typing import Any

from torch import Tensor
from torch.nn import Module
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_post_hook

from pyprof.nvtx import private
from pyprof.nvtx.collectors.tensor_kinds import Found, of_module_call, of_optimizer, storages_of
from pyprof.pretend.gpu.blocks import known_block
from pyprof.pretend.gpu.log import log

_uses: Counter[int] = Counter()


def _is_due(user: object) -> bool:
    """Most of these tensors stay, so they are looked for at the first use, the second, the fourth and so on."""
    _uses[id(user)] += 1
    return _uses[id(user)].bit_count() == 1


def _tag(found: Found) -> None:
    with private.DisableTorchFunction():
        for kind, tensors in reversed(found.items()):  # Where a block is several things, the first counts.
            for block in filter(None, map(known_block, storages_of(tensors))):
                log.run.kinds[block.number] = kind


def tag_call(model: Module, inputs: list[Tensor]) -> None:
    data = [each for each in inputs if not each.requires_grad]  # The rest are an earlier model's results.
    _tag(of_module_call(model, data) if _is_due(model) else {"input": data})


def _stepped(optimizer: Optimizer, args: Any, kwargs: Any) -> None:
    """Gradients are new in each step."""
    held = of_optimizer(optimizer)
    _tag(held if _is_due(optimizer) else {"gradient": held["gradient"]})


def tag_what_optimizers_hold() -> None:
    register_optimizer_step_post_hook(_stepped)
