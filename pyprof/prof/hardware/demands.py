"""Each priced row's *demand*: the kind and size of its work, in terms that don't depend on the GPU."""

from itertools import pairwise
from typing import NamedTuple

import polars as pl

from pyprof.model.signature import Tensor, decode_ops
from pyprof.model.tables import COPY_KINDS

DEMAND_COLUMNS = ("kind", "copy_direction", "category", "dtype", "signature", "flops", "bytes", "helper")
PRODUCTS = ("product", "conv", "attention")
CROSSES_A_LINK = pl.col("category").eq_missing("communication") | (
    pl.col("kind").eq_missing("memcpy") & pl.col("copy_direction").ne_missing("DtoD")
)
# Two operands are a product's if they account for this share of its FLOPs. The rest is a bias or an activation.
_LEAST_PRODUCT_SHARE = 0.6
_FORMS = {
    **dict.fromkeys(("gemm", "triton_template", "rnn"), "product"),
    **dict.fromkeys(("elementwise", "copy", "optimizer", "random", "triton_pointwise", "triton"), "stream"),
    **dict.fromkeys(("reduction", "triton_reduction", "triton_persistent_reduction"), "reduction"),
    **{name: name for name in ("conv", "attention", "norm", "softmax")},
}


class Demand(NamedTuple):
    """A size is 0 where it is unknown, or doesn't apply."""

    form: str  # product, conv, attention, stream, reduction, norm, softmax or other
    dtype: str | None
    flops: float
    bytes: float
    batch: float = 0  # the number of products of an m-by-k and a k-by-n matrix
    m: float = 0
    n: float = 0
    k: float = 0
    row_bytes: float = 0  # the size of one row of a norm or softmax
    indexed: float = 0  # elements whose addresses take arithmetic, as the operands are strided or broadcast


_SCHEMA = dict.fromkeys(Demand._fields, pl.Float64) | {"form": pl.String, "dtype": pl.String}


def form_of(category: str | None) -> str:
    return _FORMS.get(category or "", "other")


def demand_table(demands: list[Demand]) -> pl.DataFrame:
    return pl.DataFrame(demands, _SCHEMA, orient="row")


def demands_of(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The distinct demands, and each row's index into them. It is null for helpers, transfers and unpriced rows."""
    does_work = ((pl.col("flops") > 0) | (pl.col("bytes") > 0)) & pl.col("helper").ne_missing(True)
    keys = rows.select(
        pl.col("kind").is_in(COPY_KINDS).alias("is_copy"),
        "category",
        "dtype",
        "signature",
        "flops",
        "bytes",
        modelled=(does_work & ~CROSSES_A_LINK).fill_null(False),
    )
    distinct = keys.filter("modelled").unique(maintain_order=True)
    places = keys.join(
        distinct.with_row_index(), keys.columns, "left", nulls_equal=True, maintain_order="left"
    )
    return demand_table([_demand(*row) for row in distinct.drop("modelled").iter_rows()]), places["index"]


def _demand(
    is_copy: bool, category: str | None, dtype: str | None, signature: str | None, flops: int, size: int
) -> Demand:
    demand = Demand("stream" if is_copy else form_of(category), dtype, flops or 0, size or 0)
    if is_copy or not signature:
        return demand
    call = decode_ops(signature)[0]
    first, *rest = call.args or (None,)
    tensors = [arg for arg in (first, *rest) if isinstance(arg, Tensor) and arg.numel > 1]
    if demand.form == "product":
        return _with_sizes(demand, tensors, transposed=call.op.endswith("linear"))
    if demand.form == "norm" and not ("layer_norm" in call.op or "rms" in call.op):
        return demand._replace(form="other")
    if demand.form in ("norm", "softmax") and tensors:
        return demand._replace(row_bytes=tensors[0].shape[-1] * (2 if "16" in (dtype or "") else 4))
    if category == "copy" and isinstance(first, tuple) and "foreach" not in call.op:
        return demand._replace(indexed=sum(part.numel for part in first if isinstance(part, Tensor)))
    if tensors and (category == "copy" or (category == "elementwise" and _is_strided(tensors))):
        return demand._replace(indexed=min(max(tensor.numel for tensor in tensors), demand.bytes))
    return demand


def _with_sizes(demand: Demand, tensors: list[Tensor], transposed: bool) -> Demand:
    """Add the product's sizes. Its operands are the two adjacent tensors whose sizes explain the FLOPs."""
    for left, right in pairwise(tensor for tensor in tensors if len(tensor.shape) > 1):
        k, n = right.shape[-2:][:: -1 if transposed else 1]
        if left.shape[-1] == k and _LEAST_PRODUCT_SHARE * demand.flops <= 2 * left.numel * n <= demand.flops:
            m = left.shape[-2] if len(right.shape) > 2 else left.numel // k
            return demand._replace(batch=left.numel // (m * k), m=m, n=n, k=k)
    return demand


def _is_strided(tensors: list[Tensor]) -> bool:
    """Whether the operands can't all be walked as one flat array."""
    layouts = {
        tuple((stride, size) for stride, size in zip(each.strides, each.shape, strict=False) if size > 1)
        for each in tensors
        if each.strides
    }
    if len({tensor.numel for tensor in tensors}) > 1 or len(layouts) > 1:
        return True
    steps = sorted(next(iter(layouts), ()))
    return any(a * size != b for (a, size), (b, _) in pairwise([(1, 1), *steps]))
