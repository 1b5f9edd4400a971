"""The kind of each block of a run with shapes only. The whole run shows these, where a table of one step would not."""

import numpy as np
import polars as pl

from pyprof.model.signature import decode_ops
from pyprof.model.tables import map_distinct
from pyprof.pretend.protocol import UNKNOWN, Run
from pyprof.pretend.tables.launches import all_launches

_IN_BACKWARD = ("backward", "recompute")
_MAKES_CACHES = (
    "aten::cat",
    "aten::zeros",
)  # A cache of keys and values is extended, or made at its full size.
_MOST_PASSES = 2  # A retained graph serves two backward passes. What outlasts more is no activation.


def kinds_of(run: Run, events: pl.DataFrame, chosen: pl.Series) -> pl.DataFrame:
    """The `kind` of each `chosen` `block`, and the `library` use of a temporary: workspace, communication or cache.

    `events` are the whole run's allocations and frees.
    """
    launches = all_launches(run)
    phases = pl.Series([site.phase for site in run.sites], dtype=pl.String)
    launched = phases.gather(launches["site"])
    is_backward = launched.is_in(_IN_BACKWARD).to_numpy()
    passes = np.flatnonzero(np.diff(is_backward.astype(np.int8), prepend=0) == 1)

    in_a_module = pl.Series([site.path is not None for site in run.sites]).gather(launches["site"])
    calls = sorted([*(feed.launches_before for feed in run.feeds), *in_a_module.arg_true().tail(1)])

    own = events.filter(pl.col("block").is_in(chosen.implode()))
    frees = own.filter(pl.col("bytes") < 0).select("block", died="launches_before")
    blocks = own.filter(pl.col("bytes") > 0).join(frees, "block", "left")
    born, died = blocks["launches_before"].to_numpy(), blocks["died"].fill_null(len(launches) + 1).to_numpy()

    def outlives(is_own: np.ndarray) -> pl.Series:
        """Whether a launch of another phase came before it was freed."""
        others = np.append(np.flatnonzero(~is_own), len(launches))
        return pl.Series(others[np.searchsorted(others, np.minimum(born, len(launches)))] < died)

    sites = blocks["site"].replace(UNKNOWN, None)
    records = pl.Series([site.records_gradients for site in run.sites], dtype=pl.Boolean).gather(sites)
    blocks = blocks.with_columns(
        phase=phases.gather(sites),
        name=map_distinct(
            blocks["op"], lambda op: None if op == UNKNOWN else decode_ops(run.ops[op])[0].op, pl.String
        ),
        told=map_distinct(blocks["block"], run.kinds.get, pl.String),
        passes=np.searchsorted(passes, died) - np.searchsorted(passes, born),
        awaits_a_pass=records & pl.Series(np.searchsorted(passes, born) == len(passes)),
        outlives_backward=outlives(is_backward),
        outlives_optimizer=outlives((launched == "optimizer").to_numpy()),
        lasts=died > len(launches),
        outlives_call=np.searchsorted(calls, died, "right") > np.searchsorted(calls, born, "right"),
    )
    return blocks.select("block", *_kind_and_library())


def _kind_and_library() -> tuple[pl.Expr, pl.Expr]:
    phase, told, passes = pl.col("phase"), pl.col("told"), pl.col("passes")
    is_activation = (phase == "forward") & (passes.is_between(1, _MOST_PASSES) | pl.col("awaits_a_pass"))
    rules = (
        (told.is_not_null() & (told != "communication"), told),
        (pl.col("name") == "workspace", "workspace"),
        # No op makes the weights that FSDP gathers: it gives their storage its size back.
        (pl.col("name").is_null() & phase.is_in(["forward", *_IN_BACKWARD]), "communication"),
        ((told == "communication") & ((passes > _MOST_PASSES) | pl.col("lasts")), "communication"),
        (phase == "data", "input"),
        (is_activation | (phase == "recompute"), "activation"),
        (told == "communication", "communication"),
        ((phase == "backward") & pl.col("outlives_backward"), "gradient"),
        ((phase == "optimizer") & pl.col("outlives_optimizer"), "optimizer"),
        (
            (phase == "forward")
            & (passes == 0)
            & pl.col("name").is_in(_MAKES_CACHES)
            & pl.col("outlives_call"),
            "cache",
        ),
        (phase.is_null() | (passes > _MOST_PASSES) | ((phase == "other") & pl.col("lasts")), "unknown"),
    )
    named = (pl.when(holds).then(pl.lit(kind) if isinstance(kind, str) else kind) for holds, kind in rules)
    found = pl.coalesce(*named, pl.lit("temporary"))
    is_of_a_library = found.is_in(["workspace", "communication", "cache"])
    return (
        pl.when(is_of_a_library).then(pl.lit("temporary")).otherwise(found).alias("kind"),
        pl.when(is_of_a_library).then(found).alias("library"),
    )


def with_kinds(run: Run, events: pl.DataFrame, table: pl.DataFrame) -> tuple[pl.DataFrame, dict[str, int]]:
    """The table of allocations with their kinds, and the bytes of each library's use at its peak."""
    if table.is_empty():
        return table, {}
    kinds = kinds_of(run, events, table["address"].drop_nulls().unique().cast(events["block"].dtype))
    found = table.select("action", "bytes", block=pl.col("address").cast(kinds["block"].dtype)).join(
        kinds, "block", "left", maintain_order="left"
    )
    is_alloc = pl.col("action") == "alloc"
    until_peak = found.head((table["allocated"].arg_max() or 0) + 1).drop_nulls("library")
    until_peak = until_peak.filter(is_alloc | (pl.col("action") == "free"))
    alive = until_peak.group_by("library").agg(
        pl.when(is_alloc).then("bytes").otherwise(-pl.col("bytes")).sum()
    )
    told = found.select(pl.when(is_alloc).then("kind").cast(table["kind"].dtype))
    return table.with_columns(told), dict(sorted(alive.iter_rows()))
