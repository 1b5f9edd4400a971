"""Generation keeps no KV cache, so each step runs the model on all earlier tokens again."""

import polars as pl

from pyprof.analysis.findings.at_stake import only_at_stake_on_a_cpu
from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.findings.scope import Effect, Finding, Scope
from pyprof.analysis.units import number
from pyprof.fixes.serving.common import share_kept


@only_at_stake_on_a_cpu
def detect(scope: Scope) -> Finding | None:
    repeats = (pl.col("repeated_tokens") > 0).fill_null(False)
    if not scope.has(repeats):
        return None
    new_share = pl.col("tokens") / (pl.col("tokens") + pl.col("repeated_tokens"))
    effect = Effect(repeats, keep=share_kept(scope, new_share))
    steps, (_, time) = scope.named_steps.filter(repeats), scope.measure(repeats)
    each = int(steps["repeated_tokens"].sum()) / int(steps["tokens"].sum())
    return Finding(
        title="Generation runs without a cache",
        evidence=f"For each new token, the model runs again on the {number(round(each))} before it.",
        remedy="Keep keys and values between steps: generate(use_cache=True), or pass past_key_values back in.",
        basis="Those steps handle only their new tokens, and still read the weights, keys and values.",
        effect=effect,
        saving_ns=scope.removed_ns(effect),
        concerns_ns=time,
        where=scope.place(repeats),
        explains=repeats,
    )


FIX = Fix("generation-without-cache", detect, needs_step_kinds=True, patches=("kv-cache",))
