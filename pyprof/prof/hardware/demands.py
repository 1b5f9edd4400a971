"""Each priced row's *demand*: the kind and size of its work, in terms that don't depend on the GPU."""

import math
import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from pyprof.model.signature import Signature, Tensor, decode_ops
from pyprof.model.tables import COPY_KINDS

_WORK_COLUMNS = ("category", "dtype", "signature", "params", "flops", "bytes")
DEMAND_COLUMNS = ("kind", "copy_direction", "helper", *_WORK_COLUMNS)
PRODUCTS = ("product", "conv", "attention")
CROSSES_A_LINK = pl.col("category").eq_missing("communication") | (
    pl.col("kind").eq_missing("memcpy") & pl.col("copy_direction").ne_missing("DtoD")
)
# Sizes are those of the row's product if they account for this share of its FLOPs. The rest is a bias or an activation.
_LEAST_PRODUCT_SHARE = 0.6
# Up to so many queries of one sequence, attention runs the kernels that are made for decoding.
_MOST_DECODED = 8
_DEMANDS_KEPT = 2**16  # A prediction asks for each on both GPUs, and in both its passes.
_SIZE = re.compile(
    r"(\w+)=\(?(\d+(?:,\d+)*)\)?,"
)  # A linear layer's rows can be a shape, such as `N=(2,3),`.
# FlashAttention 2 and the memory-efficient kernel. torch's own choice is cuDNN where that is faster.
_PORTABLE_ATTENTION = re.compile(r"aten::_flash_attention|flash_attn::|efficient_attention")
# What the pretend GPU logs. A trace shows the op inside it, which says what kernel ran.
_SCRIPT_BACKWARD = "aten::_scaled_dot_product_flash_attention_backward"
_FORMS = {
    **dict.fromkeys(("gemm", "triton_template", "rnn"), "product"),
    **dict.fromkeys(("elementwise", "copy", "optimizer", "random", "triton_pointwise", "triton"), "stream"),
    **dict.fromkeys(("reduction", "triton_reduction", "triton_persistent_reduction"), "reduction"),
    **{name: name for name in ("conv", "attention", "norm", "softmax")},
}


class Demand(NamedTuple):
    """A size is 0 where it is unknown, or doesn't apply."""

    form: str  # a key of the terms in attainable.py
    dtype: str | None
    flops: float
    bytes: float
    batch: float = 0  # the number of products of an m-by-k and a k-by-n matrix, or a batch norm's channels
    m: float = 0
    n: float = 0
    k: float = 0
    row_bytes: float = 0  # the size of one row of a norm or softmax
    indexed: float = 0  # elements whose addresses take arithmetic, as the operands are strided or broadcast
    direct: bool = False  # matrix cores can read this convolution's operands as they lie
    winograd: bool = False  # its filter is 3 by 3 with no stride, which Winograd's method does in fewer steps
    portable: bool = False  # this attention's kernel is written for any GPU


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
        *_WORK_COLUMNS,
        modelled=(does_work & ~CROSSES_A_LINK).fill_null(False),
    )
    distinct = keys.filter("modelled").unique(maintain_order=True)
    places = keys.join(
        distinct.with_row_index(), keys.columns, "left", nulls_equal=True, maintain_order="left"
    )
    return demand_table([_demand(*row) for row in distinct.drop("modelled").iter_rows()]), places["index"]


@lru_cache(maxsize=_DEMANDS_KEPT)
def _demand(
    is_copy: bool,
    category: str | None,
    dtype: str | None,
    signature: str | None,
    params: str | None,
    flops: int | None,
    size: int | None,
) -> Demand:
    demand = Demand("stream" if is_copy else form_of(category), dtype, flops or 0, size or 0)
    if is_copy or not signature:
        return demand
    if demand.form == "product":
        return _product(demand, _sizes(params))
    call = decode_ops(signature)[0]
    first, *rest = call.args or (None,)
    tensors = [arg for arg in (first, *rest) if isinstance(arg, Tensor) and arg.numel > 1]
    if demand.form == "conv":
        return _convolution(demand, _sizes(params), tensors)
    if demand.form == "attention":
        return _attention(demand, _sizes(params), call.op)
    if demand.form == "norm" and not ("layer_norm" in call.op or "rms" in call.op):
        return _batch_norm(demand, call, tensors[0]) if tensors else demand._replace(form="other")
    if demand.form in ("norm", "softmax") and tensors:
        return demand._replace(row_bytes=tensors[0].shape[-1] * (2 if "16" in (dtype or "") else 4))
    if category == "pooling" and tensors:
        form = "pooling_backward" if "max_pool" in call.op and "backward" in call.op else "pooling"
        return demand._replace(form=form, indexed=max(tensor.numel for tensor in tensors))
    if category == "copy" and isinstance(first, tuple) and "foreach" not in call.op:
        return demand._replace(indexed=sum(part.numel for part in first if isinstance(part, Tensor)))
    if tensors and (category == "copy" or (category == "elementwise" and _is_strided(tensors))):
        return demand._replace(indexed=min(max(tensor.numel for tensor in tensors), demand.bytes))
    return demand


def _sizes(params: str | None) -> dict[str, int]:
    return {name: math.prod(map(int, shape.split(","))) for name, shape in _SIZE.findall(params or "")}


def _product(demand: Demand, sizes: dict[str, int]) -> Demand:
    """Formulas name the sizes as PyProf did: N rows and M columns. Groups and experts share out the rows."""
    if all(sizes.get(name) for name in "TEkHW"):  # a whole layer of experts
        rows = demand.flops / (2 * sizes["H"] * 3 * sizes["W"])
        used = min(sizes["E"], max(rows, 1))
        return demand._replace(form="experts", batch=used, m=rows / used, n=sizes["W"], k=sizes["H"])
    m, n, k, batch = sizes.get("N", 0), sizes.get("M", 0), sizes.get("K", 0), sizes.get("B", 1)
    if m * n * k and (groups := sizes.get("G") or sizes.get("E")):
        rows = demand.flops / (2 * n * k)
        used = min(groups, max(rows, 1))
        return demand._replace(form="experts", batch=used, m=rows / used, n=n, k=k)
    if _LEAST_PRODUCT_SHARE * demand.flops <= 2 * batch * m * n * k <= demand.flops:
        return demand._replace(batch=batch, m=m, n=n, k=k)
    return demand


def _convolution(demand: Demand, sizes: dict[str, int], tensors: list[Tensor]) -> Demand:
    """For each group, it is a product of the places by the filters. Its gradients are taken to be alike."""
    if not all(sizes.get(name) for name in "NCKPQRSg"):
        return demand
    groups, taps = sizes["g"], sizes.get("T", 1) * sizes["R"] * sizes["S"]
    places = sizes["N"] * sizes.get("O", 1) * sizes["P"] * sizes["Q"]
    keeps_size = (sizes["P"], sizes["Q"]) == (sizes.get("H"), sizes.get("W"))
    return demand._replace(
        form="depthwise" if groups == sizes["C"] > 1 else "conv",
        batch=groups,
        m=places,
        n=sizes["K"] / groups,
        k=sizes["C"] / groups * taps,
        direct=any(map(_is_channels_last, tensors)) or (keeps_size and taps == 1),  # that is a plain product
        winograd=keeps_size and groups == 1 and taps == 9,
    )


def _attention(demand: Demand, sizes: dict[str, int], op: str) -> Demand:
    is_backward = "backward" in op or "bwd" in op
    backward_form = "script_backward" if op == _SCRIPT_BACKWARD else "attention_backward"
    demand = demand._replace(
        form=backward_form if is_backward else "attention",
        portable=bool(_PORTABLE_ATTENTION.search(op)),
    )
    if not all(sizes.get(name) for name in ("B", "H", "Hkv", "D")):
        return demand
    queries = sizes.get("Lq") or max(
        sizes.get("Q", 0) / sizes["B"], 1
    )  # engines give the sum of all sequences
    size, value_size = sizes["D"], sizes.get("Dv", sizes["D"])
    per_pair = 2 * (3 * size + 2 * value_size if is_backward else size + value_size)
    return demand._replace(
        form="decode" if queries <= _MOST_DECODED and not is_backward else demand.form,
        batch=sizes["B"] * sizes["Hkv"],
        m=queries * sizes["H"] / sizes["Hkv"],
        n=demand.flops / (per_pair * sizes["B"] * sizes["H"] * queries),
        k=size,
    )


def _batch_norm(demand: Demand, call: Signature, image: Tensor) -> Demand:
    """To train with the channels first, one block goes through each channel."""
    if not call.op.endswith(("batch_norm", "batch_norm_backward")) or len(image.shape) < 3:
        return demand._replace(form="other")
    if (call.args or ())[5:6] == (False,):  # `training`; with known statistics it is an element-wise op
        return demand._replace(form="stream", indexed=image.numel)
    channels = 0 if _is_channels_last(image) else image.shape[1]
    form = "batch_norm" if "cudnn" in call.op else "native_batch_norm"  # torch's own kernels are slower
    return demand._replace(form=form, batch=channels, indexed=image.numel)


def _is_channels_last(tensor: Tensor) -> bool:
    if len(tensor.shape) < 4 or not tensor.strides:
        return False
    return tensor.strides[1] == 1 and tensor.shape[1] > 1 and tensor.strides[-1] >= tensor.shape[1]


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
