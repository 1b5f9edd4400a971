"""Predicts a trace's rows on another GPU.

Each call gets the model's time on that GPU, corrected by how its measured time compares with the model's time on
the GPU that recorded it.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.model.device import Device
from pyprof.model.errors import PyprofError
from pyprof.model.large.windows import put_away, sorted_by
from pyprof.model.tables import TEXT, Gpu, map_distinct
from pyprof.prof.hardware.attainable import attainable_ns, demanded_ns, product_peak
from pyprof.prof.hardware.constants import Table, constants_for, maker_of
from pyprof.prof.hardware.demands import (
    CROSSES_A_LINK,
    DEMAND_COLUMNS,
    PRODUCTS,
    Demand,
    demand_table,
    form_of,
)
from pyprof.prof.hardware.devices import described_device
from pyprof.prof.hardware.roofline import rate_type_of, with_rates
from pyprof.prof.hardware.terms.card import Floats
from pyprof.prof.kernels.names import describe

# The correction is raised to this power where the other GPU runs a different kernel, so only part of it applies.
CARRIED_TO_OTHER_KERNELS = 0.5
_LARGE = 1e15  # With so many FLOPs or bytes, the launch and the cache make no difference.
_DURATION = pl.col("duration")


class Transfer(NamedTuple):
    # For each row: `share`, its new time over its old; its new `dtype`; and `rule`, which is modelled, scaled or kept.
    rows: pl.DataFrame
    remarks: list[str]
    is_model_alone: bool  # the recording device is a CPU or unknown, so its times say nothing


def transfer(rows: pl.DataFrame, target: Device, choice: str | None, table: Table | None = None) -> Transfer:
    """`choice` is the value of --device, which says what the rows ran on."""
    rows = rows.select(*DEMAND_COLUMNS, "duration", "gpu", "call", "kernel").with_row_index()
    rows = rows.with_columns(
        form=map_distinct(rows["category"], form_of, TEXT), on_cpu=pl.col("kind") == "cpu"
    )
    parts, remarks, is_model_alone = [], [], False
    for (gpu, on_cpu), own in rows.group_by("gpu", "on_cpu", maintain_order=True):
        source = None if on_cpu else described_device(Gpu.decode(gpu), choice)
        source = source if source and source.gb_per_s else None
        is_model_alone |= source is None
        part = _from_one_device(own, source, target, table)
        parts.append(part)
        remarks += _remarks(part, source, target)
    joined = sorted_by(pl.concat(part.select("index", "share", "dtype", "rule") for part in parts), "index")
    return Transfer(put_away(joined.drop("index")), list(dict.fromkeys(remarks)), is_model_alone)


def _from_one_device(
    rows: pl.DataFrame, source: Device | None, target: Device, table: Table | None
) -> pl.DataFrame:
    moved = rows.with_columns(dtype=_dtype_on(source, target))
    there = attainable_ns(moved, target, constants_for(target, table).constants)
    here = attainable_ns(rows, source, constants_for(source, table).constants) if source else there
    same_kernels = pl.lit(False)
    if source and maker_of(source) == maker_of(target):
        same_kernels = _on_matrix_cores(rows["dtype"], source) == _on_matrix_cores(moved["dtype"], target)
    carried = (
        pl.when(~pl.col("form").is_in(PRODUCTS) | same_kernels).then(1.0).otherwise(CARRIED_TO_OTHER_KERNELS)
    )
    both = here.is_not_null() & there.is_not_null()
    calls = moved.with_columns(
        here=pl.when(both).then(here),
        there=pl.when(both).then(there),
        carried=pl.when(both).then(carried if source else 0.0),
        kept=CROSSES_A_LINK,
        # Helpers go with their call. An unpriced kernel in it has a call of its own, or none.
        group=pl.when((both | pl.col("helper")) & ~CROSSES_A_LINK & pl.col("call").is_not_null())
        .then("call")
        .otherwise(-1 - pl.col("index").cast(pl.Int64)),
    )
    took = _DURATION.sum().clip(lower_bound=1)
    modelled = pl.col("there").sum() / took * (took / pl.col("here").sum()) ** pl.col("carried").min()
    calls = calls.join(calls.group_by("group").agg(share=modelled), "group", maintain_order="left")
    is_modelled = pl.col("share").is_not_null()
    scaled = _unpriced_shares(rows, source, target, table) if source else _mean_share(calls, target)
    return calls.with_columns(
        rule=pl.when("kept")
        .then(pl.lit("kept"))
        .when(is_modelled)
        .then(pl.lit("modelled"))
        .otherwise(pl.lit("scaled")),
        share=pl.when("kept").then(1.0).when(is_modelled).then("share").otherwise(scaled),
        changed=pl.col("dtype").ne_missing(rows["dtype"]),
    )


def _on_matrix_cores(dtypes: pl.Series, device: Device) -> pl.Expr:
    return pl.lit(map_distinct(dtypes, lambda dtype: product_peak(device, dtype)[1], pl.Boolean))


def _has_default_tf32(device: Device | None) -> bool:
    """PyTorch lets cuDNN's convolutions use TF32 unless it is told not to."""
    return device is not None and maker_of(device) == "NVIDIA" and "tf32" in device.matrix


def _dtype_on(source: Device | None, target: Device) -> pl.Expr:
    dtype = pl.col("dtype")
    if _has_default_tf32(source) == _has_default_tf32(target):
        return dtype
    default = pl.lit("tf32" if _has_default_tf32(target) else "float32", TEXT)
    return (
        pl.when((pl.col("form") == "conv") & dtype.is_in(["float32", "tf32"])).then(default).otherwise(dtype)
    )


def _unpriced_shares(rows: pl.DataFrame, source: Device, target: Device, table: Table | None) -> pl.Series:
    """Each unpriced row's new time over its old one.

    Its launch overhead becomes that of the other GPU. The rest of its time scales as a large op of its category does.
    """
    named = map_distinct(rows["kernel"], _product_type)
    keys = rows.select(
        "form", dtype=pl.when(pl.col("form").is_in(PRODUCTS)).then(pl.coalesce("dtype", named))
    )
    kinds = keys.unique()
    floors: list[Floats] = []
    rates: list[Floats] = []
    for device, types in ((source, kinds), (target, kinds.with_columns(dtype=_dtype_on(source, target)))):
        constants = constants_for(device, table).constants
        for times, amount in ((floors, 0), (rates, _LARGE)):
            demands = [
                Demand(form, dtype, *((amount, 0) if form in PRODUCTS else (0, amount)))
                for form, dtype in types.iter_rows()
            ]
            times.append(demanded_ns(demand_table(demands), device, constants).to_numpy())
    by_bandwidth = (source.gb_per_s or 1) / (target.gb_per_s or 1)
    kinds = kinds.with_columns(
        floor=np.nan_to_num(floors[0]),
        floors=np.nan_to_num(floors[1] / floors[0], nan=1),
        rest=np.nan_to_num(rates[1] / rates[0], nan=by_bandwidth),
    )
    each = keys.join(kinds, keys.columns, "left", nulls_equal=True, maintain_order="left")
    in_floor = (each["floor"] / rows["duration"].clip(lower_bound=1)).clip(upper_bound=1)
    return in_floor * each["floors"] + (1 - in_floor) * each["rest"]


def _product_type(kernel: str | None) -> str:
    """A product that doesn't name its type is most often a 16-bit one."""
    info = describe(kernel or "")
    return info.dtype or ("float32" if info.vector_units else "float16")


def _mean_share(calls: pl.DataFrame, target: Device) -> pl.Expr:
    """Without the recording device's peaks, unpriced work can only be scaled as the priced work is on average."""
    priced = calls.filter(pl.col("share").is_not_null())
    if 2 * int(priced["duration"].sum()) < int(calls.filter(~pl.col("kept"))["duration"].sum()):
        raise PyprofError(
            f"cannot predict for {target.name}: most of the work is unpriced, and the peaks of the device that ran "
            "it are unknown; name that with --device, or record shapes"
        )
    return pl.lit(float((priced["share"] * priced["duration"]).sum()) / (int(priced["duration"].sum()) or 1))


def _remarks(rows: pl.DataFrame, source: Device | None, target: Device) -> list[str]:
    remarks = []
    if rows["on_cpu"][0]:
        remarks.append(
            "These ops ran on a CPU. A GPU would run partly different ops, and would overlap them with the host's "
            "time, so predicting from the script is better."
        )
    elif source is None:
        remarks.append(
            "The recording GPU's peaks are unknown, so priced work gets the model's time with no correction, and "
            "unpriced work is scaled in proportion. Name that GPU with --device."
        )
    for dtype in rows.filter("changed")["dtype"].unique():
        remarks.append(f"Float32 convolutions run as {dtype} on the {target.name}, as is PyTorch's default.")
    products = rows.filter(pl.col("form").is_in(PRODUCTS))["dtype"].unique().drop_nulls().sort()
    return remarks + lacking_types(products.to_list(), target)


def lacking_types(dtypes: list[str], target: Device) -> list[str]:
    """A remark for each of these dtypes for which the target has no matrix cores."""
    narrow = {rate_type_of(dtype) for dtype in dtypes} & {"float16", "bfloat16", "float8", "float4", "int8"}
    return [
        f"The {target.name} has no matrix cores for {dtype}. Such products are timed in a wider type, and may not run."
        for dtype in sorted(map(str, narrow - target.matrix.keys()))
    ]


def as_if_on(rows: pl.DataFrame, target: Device) -> pl.DataFrame:
    """Give rows that already have their predicted durations and dtypes the target GPU's name and roofline."""
    peak = map_distinct(rows["dtype"], lambda dtype: product_peak(target, dtype)[0], pl.Float64).fill_nan(
        None
    )
    is_product = map_distinct(rows["category"], lambda category: form_of(category) in PRODUCTS, pl.Boolean)
    single = target.vector.get("float32")
    vector = pl.when(pl.col("dtype") == "float64").then(target.vector.get("float64")).otherwise(single)
    gpu = Gpu((*target.device_names, target.name)[0], int(target.sm_count or 0), target.compute_capability)
    rows = rows.with_columns(
        gpu=pl.lit(gpu.encode(), TEXT),
        peak_flops=pl.when(~CROSSES_A_LINK).then(pl.when(is_product).then(peak).otherwise(vector)),
        peak_bytes=pl.when(~CROSSES_A_LINK).then(pl.lit(target.bytes_per_second, pl.Float64)),
        least_flops=pl.lit(single, pl.Float64),
    )
    return with_rates(rows).drop("least_flops")
