"""The routing of a mixture of experts, which depends on weights that we lack. It is taken to be even."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyprof.pretend.gpu import deferred
from pyprof.pretend.gpu.blocks import HOST

ASSUMPTION = (
    "Routing is taken to be even: each expert gets as many tokens as every other. Uneven routing takes longer, "
    "and may need more memory."
)
# For each op that chooses, the position of its dimension among the arguments, and the default.
CHOOSERS = {"aten::topk": (2, -1), "aten::sort": (1, -1), "aten::argmax": (1, None), "aten::max": (1, None)}
_MOST_EXPERTS = 2048  # A choice among more, such as the words of a vocabulary, is no routing.
_arange = torch.arange  # as it is before `placement` wraps it


def route_evenly(name: str, args: Sequence[Any], named_dim: int | None, outputs: list[Tensor]) -> None:
    """Gives values to the results of an op in CHOOSERS, if it may be a router's."""
    scores, (position, default) = args[0], CHOOSERS[name]
    dim = args[position] if len(args) > position else default if named_dim is None else named_dim
    is_routing = type(dim) is int and scores.dim() > 0 and scores.is_floating_point()
    if not (is_routing and scores.size(dim) <= _MOST_EXPERTS and deferred.are_small_enough(outputs)):
        return
    chosen = args[1] if name == "aten::topk" else scores.size(dim) if name == "aten::sort" else 1
    # A script takes the first few of a sorted row, and we don't know how many.
    advance = 1 if name == "aten::sort" else chosen
    facts: tuple[Any, ...] = tuple(scores.shape), dim, chosen, advance, tuple(outputs[-1].shape), len(outputs)
    deferred.assume(outputs, facts, partial(_even_choice, *facts), ASSUMPTION)


def _even_choice(
    scores: tuple[int, ...], dim: int, chosen: int, advance: int, shape: tuple[int, ...], count: int
) -> list[Tensor]:
    """The tokens take the experts in turn. It gives the chosen scores, if the op does, and the experts."""
    others = list(scores)
    experts = others.pop(dim)
    tokens = _arange(torch.Size(others).numel(), device=HOST).view(*others, 1)
    indices = ((tokens * advance + _arange(chosen, device=HOST)) % experts).movedim(-1, dim).reshape(shape)
    return [(indices * 0 + 1) / max(chosen, 1), indices][-count:]
