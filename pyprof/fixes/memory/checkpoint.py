"""Activation checkpointing would lower the peak. Each choice of modules is replayed to find the best one."""

import math
import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.memory.findings.finding import (
    BORN,
    BYTES,
    DIED,
    KIND,
    PHASE,
    Finding,
    MemoryFix,
    is_worthwhile,
    main_place,
    size,
)
from pyprof.analysis.memory.ledger import Ledger, alive_at
from pyprof.analysis.memory.usage import Usage
from pyprof.analysis.totals import Place
from pyprof.analysis.units import counted, duration, percent
from pyprof.fixes.memory.unused_graph import is_in_unused_graph
from pyprof.model.tables import decode_list, map_distinct

_DEEPEST = 8  # levels of modules; a model's repeated blocks are nearer the top than this
_MOST_ALIKE = 2  # of the frames under which the same bytes are held; any number of outer frames can be such
_MOST_FAMILIES = 8  # each costs a replay, so only those that hold the most memory are tried

_NEARLY_AS_GOOD = 0.95  # a cheaper choice that saves this much of the best one's bytes wins
_CALL, _SAVED = pl.col("call"), pl.col("saved")


class _Family(NamedTuple):
    """Modules such as `layers.*`. A snapshot names no modules, so there it is the calls from one line."""

    column: str
    depth: int
    name: str

    def member(self, cell: str | None) -> str | None:
        prefix = _prefix(self.column, self.depth, cell)
        return prefix if prefix and _family_name(self.column, prefix) == self.name else None


class _Choice(NamedTuple):
    family: _Family
    together: int  # members in one checkpoint
    saving: int
    cost_ns: int | None  # over the whole recording
    dropped: pl.DataFrame


def _prefix(column: str, depth: int, cell: str | None) -> str | None:
    if column == "path":
        parts = cell.split(".") if cell else []
        return ".".join(parts[:depth]) if len(parts) >= depth else None
    frames = decode_list(cell)
    return frames[depth - 1] if len(frames) > depth else None


def _family_name(column: str, prefix: str) -> str:
    return re.sub(r"(^|(?<=[._]))\d+(?=\.|$)", "*", prefix) if column == "path" else prefix


def detect(usage: Usage) -> Finding | None:
    ledger = usage.ledger
    is_saved = (KIND == "activation") & ~is_in_unused_graph(usage)
    forward = usage.blocks.with_columns(saved=is_saved).filter(BORN > 0, PHASE == "forward")
    at_peak = forward.filter(_SAVED, alive_at(ledger.peak_moment))
    if not is_worthwhile(int(at_peak["bytes"].sum()), ledger.peak):
        return None
    results = _results(forward)
    choices = [
        choice for family in _families(at_peak) for choice in _choices(usage, forward, results, family)
    ]
    most = max((choice.saving for choice in choices), default=0)
    # One checkpoint for each module is what libraries offer, so slices must do far better.
    if single := [each for each in choices if each.together == 1 and each.saving >= most / 2]:
        choices, most = single, max(choice.saving for choice in single)
    if not is_worthwhile(most, ledger.peak):
        return None
    good = [choice for choice in choices if choice.saving >= _NEARLY_AS_GOOD * most]
    return _finding(usage, min(good, key=lambda choice: (choice.cost_ns, -choice.saving)))


def _results(forward: pl.DataFrame) -> pl.DataFrame:
    """Of each op's blocks, the largest that outlives it."""
    blocks = forward.with_columns(site=pl.struct("op", "path", "line", "trace", "seq").rle_id())
    lasting = blocks.filter(BORN.max().over("site") + 1 < DIED).sort("site", "bytes", "born")
    return lasting.unique("site", keep="last", maintain_order=True).select(
        "born", "died", "bytes", "next_backward"
    )


def _families(at_peak: pl.DataFrame) -> list[_Family]:
    """Those that hold the most. Of those that hold the same, the innermost."""
    column = "path" if at_peak["path"].count() else "trace"
    held: dict[_Family, int] = {}
    for cell, count in at_peak.group_by(column).agg(BYTES.sum()).iter_rows():
        modules = (_prefix(column, depth, cell) for depth in range(1, _DEEPEST + 1))
        for depth, prefix in enumerate(decode_list(cell)[:-1] if column == "trace" else modules, 1):
            if prefix:
                family = _Family(column, depth, _family_name(column, prefix))
                held[family] = held.get(family, 0) + count
    families = sorted(held, key=lambda family: (-held[family], -family.depth, family.name))
    if column == "trace":
        alike = groupby(families, key=held.__getitem__)
        families = [family for _, same in alike for family in islice(same, _MOST_ALIKE)]
    return families[:_MOST_FAMILIES]


def _choices(
    usage: Usage, forward: pl.DataFrame, results: pl.DataFrame, family: _Family
) -> Iterator[_Choice]:
    blocks = forward.with_columns(member=map_distinct(forward[family.column], family.member))
    blocks = blocks.with_columns(call=pl.struct("member", "next_backward").rle_id()).drop_nulls("member")
    if family.column == "trace":  # a loop comes round when its first allocation recurs
        site = pl.struct("trace", "op", "bytes").hash()
        begins = ((site == site.first()) & site.ne_missing(site.shift())).over("call")
        blocks = blocks.with_columns(call=begins.cum_sum())
    work, cost = usage.passes.work.filter(phase="forward"), None
    if family.column == "path" and len(work):
        cost = int(work.filter(map_distinct(work["path"], family.member).is_not_null())["duration"].sum())
    calls = blocks.select(_CALL.n_unique().over("next_backward").max()).item()
    # Where each member saves only its input, nothing is gained unless several go together.
    for together in sorted({1, round(math.sqrt(calls)) if family.name.endswith("*") else 1}):
        place = (_CALL.rank("dense").over("next_backward") - 1) // together
        grouped = blocks.with_columns(call=pl.struct("next_backward", place.alias("place")).rle_id())
        saving, dropped = _replay(usage, grouped, results)
        yield _Choice(family, together, saving, cost, dropped)


def _replay(usage: Usage, blocks: pl.DataFrame, results: pl.DataFrame) -> tuple[int, pl.DataFrame]:
    """A call's output stays. The rest of what it saved goes at its end, and returns when its first node runs."""
    ledger = usage.ledger
    blocks = blocks.with_columns(end=BORN.max().over("call") + 1).with_row_index("number")
    lasting = blocks.filter(pl.col("end") <= DIED).with_columns(
        site=pl.struct("op", "path", "line", "trace").rle_id()
    )
    of_last_op = lasting.filter(pl.col("site") == pl.col("site").max().over("call"))
    outputs = of_last_op.sort("call", "bytes", "born").unique("call", keep="last", maintain_order=True)
    dropped = blocks.filter(_SAVED, ~pl.col("number").is_in(outputs["number"].implode()))
    calls = dropped.group_by("call").agg(BYTES.sum(), first_freed=DIED.min(), last_freed=DIED.max())
    calls = calls.join(
        blocks.group_by("call").agg(BORN.min(), pl.col("end", "seq", "next_backward").max()), "call"
    ).sort("call")
    if calls.is_empty():
        return 0, dropped
    # A snapshot has no sequence numbers, but a saved output goes when the backward pass gets to its call.
    saved_outputs = outputs.filter(_SAVED, pl.col("next_backward") < DIED).select(
        "call", output="bytes", output_freed=DIED + 1
    )
    calls = calls.join(saved_outputs, "call", "left", maintain_order="left")
    guess = pl.min_horizontal(_node_starts(ledger, calls["first_freed"]), "output_freed")
    again = pl.min_horizontal(pl.coalesce(_reached(usage, calls), guess), "first_freed")
    calls = calls.with_columns(again=again)
    gaps = dropped.join(calls.select("call", "again"), "call").select("bytes", born="end", died="again")
    # Running it again takes as much as it did the first time, just before that node allocates.
    spans = calls.select("born", "end").to_numpy()
    highest = np.maximum.reduceat(np.append(ledger.levels, 0), spans.ravel())[::2]
    rise = pl.Series(highest - ledger.levels[spans[:, 0] - 1])
    # An output that only the call itself still needs has gone by then.
    gone = (
        pl.when(pl.col("output_freed").is_between("again", "last_freed", "right")).then("output").otherwise(0)
    )
    transients = calls.select(bytes=(rise - gone).clip(0), born=pl.col("again") - 1, died="again")
    # Its input, which is the last result before it, has to stay too.
    inputs = calls.select("last_freed", start=BORN - 1).join_asof(results, left_on="start", right_on="born")
    inputs = inputs.filter(pl.col("start") < DIED, pl.col("next_backward") >= DIED)
    inputs = inputs.select("bytes", born="died", died="last_freed")
    instead = pl.concat([transients.filter(ledger.end >= DIED), inputs])
    return ledger.saving(gaps, instead), dropped


def _reached(usage: Usage, calls: pl.DataFrame) -> pl.Series:
    """When the backward pass gets to each call's last node. It runs them by falling sequence number."""
    events = usage.ledger.events.select("phase", "seq", moment=pl.int_range(1, pl.len() + 1))
    events = events.filter(PHASE == "backward", pl.col("seq").is_not_null())
    starts = usage.passes.backward_starts
    events = events.with_columns(
        next_backward=starts[np.searchsorted(starts, events["moment"].to_numpy()) - 1]
    )
    firsts = events.select("next_backward", "moment", place=-pl.col("seq").cum_min().over("next_backward"))
    wanted = calls.select("next_backward", place=-pl.col("seq")).with_row_index().sort("place")
    found = wanted.join_asof(
        firsts, on="place", by="next_backward", strategy="forward", check_sortedness=False
    )
    return found.sort("index")["moment"]


def _node_starts(ledger: Ledger, moments: pl.Series) -> pl.Series:
    """When the node that runs at each moment began. What is never freed is never needed again."""
    node = pl.struct("node", "seq")
    begins = node.ne_missing(node.shift()) | pl.col("node").is_null()
    starts = ledger.events.select(begins.arg_true()).to_series().to_numpy().astype(np.int64) + 1
    found = starts[np.searchsorted(starts, moments.to_numpy(), "right") - 1]
    return pl.Series(np.where(moments.to_numpy() > ledger.end, ledger.end + 1, found))


def _pattern(paths: list[str]) -> str:
    """With `*` only for the numbers that differ."""
    parts = zip(*(path.split(".") for path in paths), strict=True)
    return ".".join(each[0] if len(set(each)) == 1 else _family_name("path", each[0]) for each in parts)


def _finding(usage: Usage, choice: _Choice) -> Finding:
    family, passes = choice.family, usage.passes
    at_peak = choice.dropped.filter(alive_at(usage.ledger.peak_moment))
    by_path = family.column == "path"
    name = _pattern(choice.dropped["member"].unique().to_list()) if by_path else family.name
    what = (
        f"what is called at {Place(line=name)}"
        if not by_path
        else "the model's layers"
        if name == "*"
        else name
    )
    remedy = "Call each through `torch.utils.checkpoint.checkpoint(module, x, use_reentrant=False)`."
    if choice.together > 1:
        remedy = (
            f"Checkpoint them {choice.together} at a time, with `torch.utils.checkpoint.checkpoint` on each "
            "slice and `use_reentrant=False`."
        )
    cost_ns = choice.cost_ns and choice.cost_ns // max(len(passes.backward_starts), 1)
    cost = " Their forward pass then runs twice"
    if choice.cost_ns and cost_ns:
        share = percent(choice.cost_ns / int(passes.work["duration"].sum()))
        cost += f", which adds up to {duration(cost_ns)} to each backward pass, or {share} of the work"
    return Finding(
        choice.saving,
        f"Checkpoint {what}",
        f"At the peak, {size(int(at_peak['bytes'].sum()))} is saved for the backward pass by "
        f"{counted(at_peak['call'].n_unique(), 'call' if choice.together == 1 else 'slice')}.",
        f"{remedy}{cost}.",
        "Replayed with what each call saves freed at its end, and made again for its backward pass.",
        Place(None if name == "*" else name, main_place(at_peak).line) if by_path else Place(line=name),
        cost_ns,
    )


FIX = MemoryFix("checkpoint", detect, patches=("checkpoint",))
