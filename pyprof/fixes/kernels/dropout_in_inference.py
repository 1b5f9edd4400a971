"""Dropout runs although nothing is trained, so `model.eval()` was probably forgotten."""

import re

import polars as pl

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.model.signature import decode_ops


def detect(scope: Scope) -> Finding | None:
    if scope.trains:
        return None
    in_dropout = scope.where("ops", lambda ops: "dropout" in ops and _is_dropout(ops))
    in_dropout |= pl.col("ops").is_null() & scope.where("kernel", lambda name: "fused_dropout_kernel" in name)
    draws = re.compile("dropout|bernoulli", re.IGNORECASE).search
    if not scope.has(in_dropout & (scope.where("kernel", draws) | scope.where("op", draws))):
        return None
    count, time = scope.measure(in_dropout)
    return Finding(
        title="Dropout runs, but nothing is trained",
        evidence=f"{scope.spent(time, count, f'dropout {scope.noun}')}, and the capture has no backward pass "
        "or optimizer.",
        remedy="If this is inference, call model.eval(): dropout also makes the outputs random.",
        basis="They are gone.",
        effect=Effect(in_dropout, keep=0.0, launching=0.0),
        saving_ns=time,
        concerns_ns=time,
        where=scope.place(in_dropout),
        explains=in_dropout,
    )


def _is_dropout(ops: str) -> bool:
    """An op named dropout, unless its last argument, `train`, is known to be off."""
    calls = [call for call in decode_ops(ops) if "dropout" in call.op]
    return bool(calls) and not any(call.args and call.args[2:3] == (False,) for call in calls)


FIX = Fix("dropout-in-inference", detect)
