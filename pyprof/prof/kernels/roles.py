"""Which of a matrix op's kernels do its products, and which gradient each one computes."""

from collections.abc import Sequence

from pyprof.prof.kernels.names import MATRIX_CATEGORIES, KernelInfo

_GRADIENTS = {"dgrad": "dgrad", "fprop": "dgrad", "wgrad": "wgrad"}


def multipliers(kernels: Sequence[KernelInfo]) -> list[int]:
    """The indices of the kernels that do the matrix products.

    Those are the ones whose names say so, or else the unrecognised ones, or else all but the helpers.
    """
    workers = [place for place, info in enumerate(kernels) if not info.helper and info.role != "bias_grad"]
    named = [place for place in workers if kernels[place].category in MATRIX_CATEGORIES]
    if any(kernels[place].category == "gemm" for place in named):  # then an RNN kernel only applies the gates
        named = [place for place in named if kernels[place].category != "rnn"]
    return named or [place for place in workers if kernels[place].category == "other"] or workers


def gradient_roles(kernels: Sequence[KernelInfo], wanted: Sequence[str]) -> list[str | None]:
    """For each kernel of a convolution's backward, the one of `wanted` that it computes, or None.

    A plain GEMM kernel has no role in its name. It takes that of the transform just before it, else
    a gradient that no kernel claims; torch computes the data gradient first.
    """
    roles: list[str | None] = [None] * len(kernels)
    places = multipliers(kernels)
    for place in places:
        previous = kernels[place - 1]
        hint = previous.role if place and previous.helper else None
        role = _GRADIENTS.get(kernels[place].role or hint or "")
        roles[place] = role if role in wanted else None
    nameless = [place for place in places if roles[place] is None]
    unclaimed = [role for role in wanted if role not in roles]
    if len(unclaimed) > len(nameless):
        unclaimed = unclaimed[-1:]  # a lone gradient is most often a first layer's
    for order, place in enumerate(nameless):
        choices = unclaimed or wanted
        roles[place] = choices[order * len(choices) // len(nameless)] if choices else None
    return roles
