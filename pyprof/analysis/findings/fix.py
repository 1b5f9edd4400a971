"""What the catalogue says of a fix that saves time, and how its fixes are looked for in one rank."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from pyprof.analysis.findings.scope import COLUMNS, SERVING_COLUMNS, Effect, Finding, Scope
from pyprof.analysis.job_kind import trains
from pyprof.analysis.process import Process
from pyprof.analysis.stored_bytes import with_stored_bytes
from pyprof.analysis.summary import Summary
from pyprof.analysis.what_if.change import Change, Shares
from pyprof.analysis.what_if.overhead import overhead_of
from pyprof.model.large.windows import array_put_away, filtered, with_columns


@dataclass(frozen=True)
class Fix:
    """One kind of wasted time. The finding that it returns has the remedy in words, and its effect on the schedule."""

    id: str
    # Looks at one rank, where that rank's file is read.
    detect: Callable[[Scope], Finding | None] | None = None
    # Looks at the whole job afterwards. It gets the sum of what `detect` found, and returns what to report.
    judge_job: Callable[[Summary, Finding | None], Finding | None] | None = None
    needs_step_kinds: bool = False  # it applies only where steps are known to be prefill, decode or mixed
    unless: tuple[str, ...] = ()  # earlier fixes whose findings say the same thing better
    explains_idle: tuple[str, ...] = ()  # the fields of `Idle` that its finding accounts for
    comes_first: bool = False  # it matters more than any saving
    patches: tuple[str, ...] = ()  # those that apply its remedy to a running script, the likeliest first


def findings_of(rank: Process) -> list[tuple[Finding, Change | None]]:
    """What the catalogue's fixes find in one rank, each with its effect as a change to all the rank's rows."""
    return rank.memo.get("findings", lambda: _find(rank))


def _find(rank: Process) -> list[tuple[Finding, Change | None]]:
    scope = _scope_of(rank)
    found: dict[str, tuple[Finding, Change | None]] = {}
    for fix in rank.catalogue:
        if not (isinstance(fix, Fix) and fix.detect) or found.keys() & fix.unless:
            continue
        if fix.needs_step_kinds and scope.named_steps.is_empty():
            continue
        if finding := fix.detect(scope):
            change = _change(scope, finding.effect, rank.rows.height) if finding.effect else None
            found[fix.id] = replace(finding, id=fix.id, explains=None, effect=None), change
            if finding.explains is not None:
                explained = (pl.col("explained") | finding.explains).fill_null(False)
                scope = replace(scope, rows=scope.rows.with_columns(explained=explained))
    return list(found.values())


def _scope_of(rank: Process) -> Scope:
    named_steps, overhead = rank.counted.drop_nulls("kind"), overhead_of(rank)
    columns = (*COLUMNS, *SERVING_COLUMNS) if len(named_steps) else COLUMNS
    needed = rank.rows.select(*{*columns, "calls", "launch_end"}).with_row_index("row")
    in_scope = filtered(needed, rank.is_in_scope)
    first_uses = rank.host_calls.filter(activity="first_use")["end"]
    rows = with_columns(
        in_scope,
        outer_call=pl.col("calls").list.first(),
        first_use=pl.col("launch_end").is_in(first_uses.implode()).fill_null(False),
    ).select("row", *columns, "outer_call", "first_use")
    if len(named_steps):
        told = named_steps.select("step", "tokens", "requests", "repeated_tokens", step_kind="kind")
        rows = with_stored_bytes(rows.join(told, "step", "left", maintain_order="left"))
    return Scope(
        rows=rows.with_columns(explained=False),
        named_steps=named_steps,
        steps=rank.scope_steps,
        gaps=rank.gaps,
        on_cpu=rank.on_cpu,
        trains=trains(rank.rows),
        in_engine=rank.in_engine,
        counted=rank.counted if rank.by_step else rank.counted.clear(),
        host_slowdown=overhead.host_slowdown,
        is_timed=overhead.true_share is not None,
        device=rank.device,
        facts=rank.capture.facts,
    )


def _of_all_rows(shares: NDArray[np.float64], places: NDArray[np.uint32], rows: int) -> Shares:
    if (shares == 1).all():
        return 1.0
    spread = np.ones(rows)
    spread[places] = shares
    return array_put_away(spread)


def _change(scope: Scope, effect: Effect, rows: int) -> Change:
    shares = pl.col("keep", "launching").cast(pl.Float64).fill_nan(1).fill_null(1).clip(0, 1)
    chosen = scope.rows.lazy().with_columns(keep=effect.keep, launching=effect.launching).filter(effect.rows)
    # Whatever a remedy spares the host, a kernel must still be loaded once.
    chosen = chosen.with_columns(launching=pl.when("first_use").then(1.0).otherwise("launching"))
    places, kept, launched = (column.to_numpy() for column in chosen.select("row", shares).collect())
    work, launching = _of_all_rows(kept, places, rows), _of_all_rows(launched, places, rows)
    activities = ((effect.ends, 0.0),) if effect.ends else ()
    return Change(
        work,
        launching,
        activities=activities,
        sets_pace=effect.sets_pace,
        narrowed=work if effect.narrows else 1.0,
    )
