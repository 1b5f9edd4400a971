"""The columns that pricing adds to a row. They come from the row's charge and from its kernel's name."""

import json
from typing import NamedTuple

from pyprof.model.signature import Signature, encode_ops
from pyprof.model.tables import COPY_KINDS
from pyprof.prof.evaluation import Failure, Priced
from pyprof.prof.formulas import formula_for
from pyprof.prof.kernels.names import MATRIX_CATEGORIES, KernelInfo, describe
from pyprof.prof.kernels.operations import operation
from pyprof.prof.ops.binding import as_signature, op_name
from pyprof.prof.ops.call import tensors_in
from pyprof.prof.ops.tensors import operands_text
from pyprof.prof.ownership import PRODUCT_CATEGORIES, Charge, Launch

_NO_PARAMS = "na=na,"
_LISTED_SHAPES = 32  # An optimizer's op can take thousands of tensors, too many for one cell.


class Labels(NamedTuple):
    depth: int | None = None  # which of the row's calls `call` is
    op: str | None = None
    shape: str | None = None
    signature: str | None = None
    params: str = _NO_PARAMS
    flops: int | None = None
    bytes: int | None = None
    basis: str = "none"
    unpriced: str | None = None
    helper: bool = False
    category: str = "other"
    dtype: str | None = None
    tc: str = "na"
    weight_bytes: int | None = None
    assumed: bool = False  # whether this is attention whose cost rests on something unconfirmed


def label(launch: Launch, charge: Charge | None) -> Labels:
    """`charge` is None for a copy, and for a row without an op."""
    is_copy = launch.kind in COPY_KINDS
    info = KernelInfo() if launch.kernel is None or is_copy else describe(launch.kernel)
    if charge and isinstance(charge.outcome, Priced):
        cost = charge.outcome.cost
        weights = cost.weight_bytes and charge.bytes * cost.weight_bytes // cost.bytes
        return _priced(launch, charge, charge.outcome, info)._replace(weight_bytes=weights)
    labels = Labels(
        unpriced="graph" if launch.kind == "graph" else "no-op", category=info.category, dtype=info.dtype
    )
    if launch.ops:
        labels = _described(labels, launch, info)
    elif launch.kind == "kernel" and (op := operation(launch.kernel or "")):
        # The name tells what it is, but not how large, so the row stays unpriced.
        labels = labels._replace(op=op, basis="inferred", helper=info.helper and op != "fill_")
    if is_copy:
        return labels._replace(flops=0, basis="exact", unpriced=None, category="copy", tc="-")
    if charge and isinstance(charge.outcome, Failure):
        labels = labels._replace(unpriced=charge.outcome.reason)
    return labels._replace(tc=_tensor_cores(launch, info, labels, labels.params != _NO_PARAMS))


def _shapes(signature: Signature) -> str | None:
    shapes = [list(tensor.shape) for tensor in tensors_in(signature.args or ())]
    return json.dumps(shapes[:_LISTED_SHAPES]) if shapes else None


def _shown_name(launch: Launch, depth: int) -> str:
    """The op's name. A communication backend's range takes the name of the `c10d` op around it."""
    name = op_name(launch.ops[depth])
    formula = formula_for(name)
    if formula and formula.category == "communication":
        return next((op.op for op in launch.ops[:depth] if op.op.startswith("c10d::")), name)
    return name


def _category(family: str | None, info: KernelInfo, helper: bool, has_flops: bool) -> str:
    """The op's category, unless the kernel's name shows other work, such as a transpose in a convolution."""
    if family in (None, "other", "view", "triton") or info.category.startswith("triton"):
        return info.category
    beside_the_products = family in PRODUCT_CATEGORIES and info.category not in MATRIX_CATEGORIES
    if info.category != "other" and (helper or (beside_the_products and not has_flops)):
        return info.category
    return family or "other"


def _described(labels: Labels, launch: Launch, info: KernelInfo) -> Labels:
    """Fill in the op, shapes and category of a row that is not priced from its op."""
    depth = len(launch.ops) - 1
    innermost = launch.ops[depth]
    formula = formula_for(op_name(innermost))
    family = formula.category if formula else None
    helper = family in PRODUCT_CATEGORIES and (info.helper or launch.kind in COPY_KINDS)
    tensors = list(tensors_in(innermost.args or ()))
    return labels._replace(
        depth=depth,
        op=_shown_name(launch, depth),
        shape=_shapes(innermost),
        params=operands_text(tensors) or _NO_PARAMS,
        helper=helper,
        category=_category(family, info, helper, has_flops=False),
        dtype=labels.dtype or next((tensor.dtype for tensor in tensors), None),
    )


def _priced(launch: Launch, charge: Charge, priced: Priced, info: KernelInfo) -> Labels:
    cost, signature = priced.cost, as_signature(priced.call)
    category = _category(cost.category, info, charge.helper, charge.multiplies)
    if launch.kernel is None:
        category = cost.category or "other"
    dtype = cost.dtype or info.dtype
    if category in MATRIX_CATEGORIES and info.dtype == "tf32":
        dtype = "tf32"
    labels = Labels(
        depth=charge.depth,
        op=_shown_name(launch, charge.depth),
        shape=_shapes(signature),
        signature=encode_ops([signature]),
        params=cost.params or _NO_PARAMS,
        flops=charge.flops,
        bytes=charge.bytes,
        basis="inferred" if priced.call.notes else "exact",
        assumed=cost.category == "attention" and bool(priced.call.doubts),
        helper=charge.helper,
        category=category,
        dtype=dtype,
    )
    return labels._replace(tc=_tensor_cores(launch, info, labels, has_arguments=True))


def _tensor_cores(launch: Launch, info: KernelInfo, labels: Labels, has_arguments: bool) -> str:
    if info.tensor_cores:
        return "1"
    multiplies = labels.category in PRODUCT_CATEGORIES and not (labels.helper or info.helper)
    if multiplies and launch.kernel is not None:
        return "0"
    return "-" if has_arguments or launch.kernel is None else "na"
