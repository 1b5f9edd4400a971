"""Large copies to or from the GPU use pageable host memory, which the driver must first copy again."""

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import IS_COPY
from pyprof.analysis.units import amount

LEAST_SHARE = 0.02  # of the work; pinning saves about half of it, and less than 1% can't be measured
SMALLEST_COPY_BYTES = 256 * 1024  # below this, latency decides and pinning gains nothing


def detect(scope: Scope) -> Finding | None:
    pageable = pl.col("copy_pageable") & (pl.col("copy_bytes") >= SMALLEST_COPY_BYTES)
    if not scope.steps:
        # What is copied before the model's first product is its weights, once.
        products = pl.col("category").is_in(["gemm", "conv", "attention", "rnn"]).fill_null(False)
        begun = pl.when(products.any()).then(products).otherwise(~IS_COPY)
        pageable &= begun.cum_sum() > 0
    count, time = scope.measure(pageable)
    fewest = 1 if scope.steps else 2  # outside any step, a single copy is probably set-up
    if count < fewest or not scope.is_worth(time, LEAST_SHARE):
        return None
    if scope.is_one_off(scope.chosen(pageable)):
        return None
    loader = "DataLoader(pin_memory=True), " if scope.named_steps.is_empty() and not scope.in_engine else ""
    size = scope.chosen(pageable).select(pl.col("copy_bytes").sum()).collect().item()
    return Finding(
        title="Large copies use pageable host memory",
        evidence=f"{scope.spent(time, count, 'copy')} of {amount(size / count, 'B')} on average, at "
        f"{amount(size / time * 1e9, 'B/s')}.",
        remedy=f"Use pinned memory ({loader}Tensor.pin_memory()) and non_blocking=True.",
        patches=None if loader else (),
        basis="They take half as long: pinned copies are faster, and can overlap compute on another stream.",
        effect=Effect(pageable, keep=0.5),
        saving_ns=time // 2,
        concerns_ns=time,
        where=scope.place(pageable),
    )


FIX = Fix("pageable-copy", detect, patches=("pin-memory",))
