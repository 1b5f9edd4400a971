"""The cost that a formula returns, and the exceptions that it raises when it cannot give one."""

from dataclasses import dataclass

from pyprof.model.signature import Tensor


@dataclass(frozen=True, slots=True)
class Part:
    """A piece of a call's cost that kernels of its own may do.

    `role` says which piece it is:

    - `dgrad` and `wgrad` are the gradients of the input and of the weight.
    - `up` and `down` are the two matrix products of a mixture of experts.
    - `vector` is the elementwise work in a matrix op, such as adding a bias.
    - `setup` is the zeroing or copying of the result before a few of its elements are updated.
    """

    role: str
    flops: int
    bytes: int
    kernels: tuple[int, ...] = ()  # the indices of the call's kernels that do it, if the formula knows


@dataclass(frozen=True, slots=True)
class Cost:
    """The work of one op call. `flops` and `bytes` are its totals, `parts` included.

    Fields left as None are taken from the call: its family, its first tensors and their dtype.
    """

    flops: int
    bytes: int
    outputs: tuple[Tensor, ...] = ()  # the leading results, where their shapes follow from the arguments
    parts: tuple[Part, ...] = ()
    params: str | None = None  # the Params column; it holds no space
    dtype: str | None = None  # the type that the arithmetic ran in
    category: str | None = None
    rule: str | None = None  # the formula in words, for `--explain`
    weight_bytes: int | None = None  # the part of `bytes` that is weights, where no argument shows it
    own_kernels: bool = False  # the cost excludes the work of the ops inside the call


class Unpriceable(ValueError):
    """The arguments make no sense for the op. The message says how."""


class NotRecorded(Unpriceable):
    """An argument that the formula needs is not in the trace. The message names it."""


class SizeIsData(NotRecorded):
    """The cost depends on what a tensor holds, which no recorder shows."""


class NeedsConfig(NotRecorded):
    """What the trace lacks is in the model's configuration, which `--config` gives."""


class AnotherOp(Unpriceable):
    """The call only shares its name with the op that the formula is for."""
