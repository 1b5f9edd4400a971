"""On a CPU, a fix that makes ops faster promises no saving. Its finding gives the time at stake.

What such a fix gains there depends on caches, threads and page faults, which no trace shows. `pyprof try` measures it.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps

from pyprof.analysis.findings.scope import Finding, Scope
from pyprof.analysis.what_if.savings import ONLY_AT_STAKE

Detector = Callable[[Scope], Finding | None]


def only_at_stake_on_a_cpu(detect: Detector) -> Detector:
    """The time at stake is what a replay gains if the rows that the remedy changes take no time at all."""

    @wraps(detect)
    def detect_without_promise(scope: Scope) -> Finding | None:
        finding = detect(scope)
        if not (scope.on_cpu and finding and finding.effect):
            return finding
        return replace(
            finding,
            basis="No saving is estimated. The time at stake is all that these ops add to the run.",
            effect=replace(finding.effect, keep=0.0),
            saving_ns=scope.measure(finding.effect.rows)[1],
            doubt=ONLY_AT_STAKE,
            is_only_at_stake=True,
        )

    return detect_without_promise
