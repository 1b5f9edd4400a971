"""Choosing the next token from the logits takes a large part of a step."""

import re

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.rows import IS_COMMUNICATION, IS_COPY, TIME
from pyprof.fixes.serving.common import IS_PRODUCT

LEAST_SHARE = 0.05  # of the work; every sampler needs at least one pass over the logits

_SAMPLES = re.compile(r"sort|top_?[kp]|multinomial|sampl|exponential|gumbel|softmax", re.IGNORECASE)


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    after_logits = (IS_PRODUCT.cum_sum(reverse=True).over("step") == 0) & IS_PRODUCT.any().over("step")
    chosen = after_logits & pl.col("step_kind").is_not_null() & ~IS_COPY & ~IS_COMMUNICATION
    draws = scope.where("kernel", _SAMPLES.search) | scope.where("op", _SAMPLES.search)
    count, time = scope.measure(chosen)
    if not scope.has(chosen & draws) or not scope.is_worth(time, LEAST_SHARE):
        return None
    by_name = scope.chosen(chosen).group_by(name=pl.coalesce("op", "short_name")).agg(TIME)
    costliest = by_name.sort("duration", "name").collect()["name"][-1]
    effect = Effect(chosen, keep=0.5)
    return Finding(
        title="Sampling is a large part of a step",
        evidence=f"{scope.spent(time, count, scope.noun)} after the logits. The costliest is {costliest}.",
        remedy="top_p and top_k sort the whole vocabulary: use a sampler that does not, such as FlashInfer's. "
        "Ask for penalties and logprobs only where they are needed.",
        basis="Sampling takes half as long.",
        effect=effect,
        saving_ns=scope.removed_ns(effect),
        concerns_ns=time,
        where=scope.place(chosen),
        explains=chosen,
    )


FIX = Fix("slow-sampling", detect, needs_step_kinds=True)
