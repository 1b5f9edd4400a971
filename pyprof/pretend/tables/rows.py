"""The calls of a run with shapes only, as the rows of a priced capture. Their times are all 0."""

from functools import cache

import polars as pl

from pyprof.model.device import Device
from pyprof.model.signature import Tensor, compact_json, decode_ops
from pyprof.model.tables import WORK, Capture, Gpu, conform
from pyprof.pretend.protocol import Run, Site
from pyprof.pretend.running import card_of
from pyprof.prof.formulas import formula_for
from pyprof.prof.ownership import PRODUCT_CATEGORIES
from pyprof.prof.pricing import PricingOptions, price

FORMAT = "shapes"
PID = 0
_PLACE = ("path", "module_class", "line", "trace", "layer", "phase", "node")


def places_of(run: Run, sites: pl.Series) -> pl.DataFrame:
    def cells(site: Site) -> tuple[str | None, ...]:
        line = site.stack[-1] if site.stack else None
        return (
            site.path,
            site.module_class,
            line,
            compact_json(site.stack),
            compact_json(site.layers),
            site.phase,
            site.node,
        )

    distinct = pl.DataFrame(list(map(cells, run.sites)), {name: WORK[name] for name in _PLACE}, orient="row")
    places = distinct.select(pl.all().gather(sites))
    return places.with_columns(line_is_def=False)


def priced_launches(
    run: Run, launches: pl.DataFrame, file: str, device: Device, pricing: PricingOptions
) -> Capture:
    """A row for each of `launches`, whose `place` among the run's becomes its `correlation`."""

    @cache
    def cells(number: int) -> tuple[str, str, str, str | None, int | None]:
        call = run.calls[number]
        if call.copy:
            return "memcpy", f"Memcpy {call.copy}", run.ops[call.op], call.copy, call.copy_bytes
        if call.collective:
            name = f"ncclDevKernel_{call.collective.kind.title().replace('_', '')}"
            return "kernel", name, run.ops[call.op], None, None
        return "kernel", _kernel_name(run.ops[call.op], call.tf32, device), run.ops[call.op], None, None

    card = card_of(device)
    gpu = Gpu(
        card.name,
        card.sm_count if device.sm_count else None,
        device.compute_capability,
        memory_bytes=card.memory_bytes,
    )
    columns = {name: WORK[name] for name in ("kind", "kernel", "ops", "copy_direction", "copy_bytes")}
    rows = pl.DataFrame(list(map(cells, launches["call"])), columns, orient="row")
    rows = rows.with_columns(correlation=launches["place"].cast(WORK["correlation"]))
    rows = rows.hstack(places_of(run, launches["site"])).with_columns(
        *(pl.lit(0).alias(name) for name in ("start", "duration", "tid", "device", "stream", "sub")),
        pid=PID,
        gpu=pl.lit(gpu.encode()),
        short_name="kernel",
        launch_start="correlation",
        calls=pl.concat_list("correlation"),
        seqs=pl.concat_list(pl.col("correlation") * 0 - 1),
        dir=pl.when(pl.col("node").is_null()).then(pl.lit("fprop")).otherwise(pl.lit("bprop")),
        replayed=False,
        matched=False,
    )
    return price(Capture(file, FORMAT, conform(rows, WORK)), pricing)


def product_category(op: str) -> str | None:
    formula = formula_for(op.removeprefix("aten::"))
    return formula.category if formula and formula.category in PRODUCT_CATEGORIES else None


def _kernel_name(cell: str, allows_tf32: bool, device: Device) -> str:
    """Pricing reads from a kernel's name which units do its products."""
    (call,) = decode_ops(cell)
    if not product_category(call.op):
        return call.op.removeprefix("aten::")
    dtype = next((each.dtype for each in call.args or () if isinstance(each, Tensor)), None)
    if dtype == "float32" and allows_tf32 and "tf32" in device.matrix:
        unit = "tf32"
    else:
        unit = "tensorop" if dtype in device.matrix or (dtype or "").startswith("float8") else "simt"
    return f"{call.op.removeprefix('aten::')}_{unit}_gemm"
