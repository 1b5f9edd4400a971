"""What a trace shows of torch's dispatcher: which calls only pass their work on, and which never did it."""

from collections.abc import Hashable

from pyprof.model.signature import Signature, Tensor, Value

# A fact that the linker adds to a call whose arguments do not tell what it did, and that fact's values.
OUTCOME = "Outcome"
RAISED, SPARSE = "raised", "sparse"
# A fact of our marker for each sparse argument, by its position: its dense form, values and indices.
SPARSE_PARTS = "Sparse {}"
# Kernels that are nothing but calls of other ops, chosen by the operands' sizes or values.
MADE_OF_PRODUCTS = frozenset(
    {
        "aten::_euclidean_dist",
        "aten::_cdist_forward",
        "aten::_trilinear",
        "aten::linalg_pinv",
        "aten::linalg_matrix_exp",
        "aten::linalg_polar",
        "aten::affine_grid_generator",
        "aten::affine_grid_generator_backward",
    }
)


def _outline(value: Value) -> Hashable:
    if isinstance(value, Tensor):
        return Tensor(value.shape)
    return tuple(map(_outline, value)) if isinstance(value, tuple) else value


def last_copies(args: tuple[Value, ...]) -> list[tuple[Value, ...]]:
    """What the real arguments may be, the longest first.

    A `torch.func` transform pushes the unwrapped arguments after the wrapped ones, and all are recorded.
    """
    outline = [_outline(value) for value in args]
    lengths = (length for length in range(len(args) // 2, 0, -1) if not len(args) % length)
    return [args, *(args[-length:] for length in lengths if outline[length:] == outline[:-length])]


def call_key(signature: Signature) -> Hashable:
    """A key that stays the same when autocast, a transform or a dispatch mode calls the op again."""
    return signature.op, _outline(last_copies(signature.args or ())[-1])


def repeats(outer: Signature, inner: Signature) -> bool:
    """Whether the outer call only passed through a layer of the dispatcher, which called the op again."""
    return outer.op == inner.op and bool(outer.args) and call_key(outer) == call_key(inner)
