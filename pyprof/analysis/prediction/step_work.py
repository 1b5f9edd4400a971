"""What the counted steps of a prediction hold: the model's FLOPs, and the time of each kind of work."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from pyprof.analysis.process import File, Process
from pyprof.analysis.rows import IS_PRICED
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Split
from pyprof.model.device import Device
from pyprof.model.tables import Gpu
from pyprof.prof.hardware.devices import described_device
from pyprof.prof.hardware.ranges import time_by_kind
from pyprof.prof.ownership import PRODUCT_CATEGORIES

_PRODUCTS = (*PRODUCT_CATEGORIES, "triton_template")
# A fused attention's backward pass is priced at 2.5 times its forward pass, of which 0.5 computes the scores again.
_NEW_IN_ATTENTION_BACKWARD = 2 / 2.5


@dataclass
class StepWork(Measure["StepWork"]):
    """Sums over the devices' counted steps, or over all that is shown where there are none. Only a replay has them."""

    steps: int = 0  # summed over devices
    devices: int = 0
    world_size: int | None = None
    device: Device | None = None
    model_flops: Counter[tuple[str, float]] = field(default_factory=Counter)  # by dtype and its peak
    product_ns: int = 0
    unpriced_product_ns: int = 0
    kinds: dict[str, float] = field(default_factory=dict)
    split: Split = field(default_factory=Split)
    communication_ns: int = 0  # hidden or not
    told_tokens: int = 0  # new ones, where a served model's steps say
    told_steps: int = 0

    @staticmethod
    def reduce(file: File) -> Iterator["StepWork"]:
        scenario = file.request.scenario
        if scenario is None or scenario.shifts is None:
            return
        yield StepWork(world_size=file.capture.facts.world_size)
        for rank in file.ranks:
            steps = rank.counted if rank.counted.height else None
            rows = rank.shown if steps is None else rank.shown.join(steps.select("step"), "step", "semi")
            told = rank.counted["tokens"].drop_nulls()
            yield StepWork(rank.counted.height * rank.devices, rank.devices, device=_device_of(rank))
            yield StepWork(kinds=time_by_kind(rows), told_tokens=int(told.sum()), told_steps=len(told))
            yield _products_in(rows)
            if gaps := rank.gaps_in(steps):
                yield StepWork(split=gaps.split, communication_ns=gaps.communication_ns)

    def finish(self, summary: Summary) -> "StepWork":
        return self

    @property
    def gpus(self) -> int:
        """Those of the whole job, which can be more than were recorded."""
        return max(self.world_size or 1, self.devices)

    def of_one(self, total: float) -> float:
        """One device's part of a sum: in one step, or in all if there are no steps."""
        return total / (self.steps or self.devices or 1)


def _device_of(rank: Process) -> Device | None:
    cells = rank.rows["gpu"].drop_nulls()
    return described_device(Gpu.decode(cells[0]), rank.device) if len(cells) else None


def _products_in(rows: pl.DataFrame) -> StepWork:
    phase = pl.col("phase")
    products = rows.filter(
        pl.col("category").is_in(_PRODUCTS), phase.ne_missing("recompute"), phase.ne_missing("optimizer")
    )
    is_backward = pl.col("op").cast(pl.String).str.contains("(?i)backward|bwd") | phase.eq_missing("backward")
    share = pl.when((pl.col("category") == "attention") & is_backward).then(_NEW_IN_ATTENTION_BACKWARD)
    sums = products.group_by(pl.col("dtype").cast(pl.String).fill_null(""), pl.col("peak_flops").fill_null(0))
    flops = sums.agg((pl.col("flops") * share.otherwise(1.0)).sum())
    return StepWork(
        model_flops=+Counter({(dtype, peak): round(total) for dtype, peak, total in flops.iter_rows()}),
        product_ns=int(products["duration"].sum()),
        unpriced_product_ns=int(products.filter(~IS_PRICED)["duration"].sum()),
    )
