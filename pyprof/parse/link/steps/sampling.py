"""Finds the steps of a model that generates text from its kernels alone: each ends by picking a token."""

import re

import numpy as np
import polars as pl

from pyprof.model.kernel_signs import Sign, attends_or_scans, sign_of
from pyprof.model.tables import map_distinct
from pyprof.parse.arrays import Flags, Ints
from pyprof.parse.link.steps.serving import NamedStep

# A classifier also attends and takes an argmax, but keeps no cache and runs in no engine.
_SERVES = re.compile(
    r"vllm::|flashinfer|sglang|sgl_kernel|tensorrt_llm|kv_?cache|paged|(reshape|concat)_and_cache|unified_attention"
    r"|_fwd_(grouped_)?kernel_stage|(scan|state|conv1d)_update"
)
_PICKS_A_TOKEN = re.compile(r"argmax|(?<!up)(?<!down)sampling|_sample_kernel|multinomial")
_DECODES = re.compile(r"decode|paged_attention|forgen|_fwd_(grouped_)?kernel_stage|(scan|state)_update")
_FEWEST_LAYERS = 2  # between two picks; with fewer, the picks are a router's, in each layer
_LEAST_OF_A_PASS = 0.5  # of the usual count of layers; a pass with fewer is a draft model's
# Passes through the model before one pick. A step with a split attention kernel can look like two
_SET_UP_PASSES = 3
_SET_UP_UPLOADS = 100  # copies to the GPU; a step's own inputs are a few dozen at most
_PREFILL_WORK = 2  # times a decode step's; a longer context or a larger batch seldom adds that much
_FEWEST_DECODES = 4  # for each longer step, where only their lengths tell the two apart


def sampled_steps(rows: pl.DataFrame) -> list[NamedStep]:
    """One step for each pass through the model. The rows must be in order of launch."""
    names = [name.lower() for name in rows["kernel"].unique().drop_nulls()]
    if not any(map(_SERVES.search, names)) or (rows["dir"] == "bprop").any():
        return []
    mixes = map_distinct(rows["kernel"], attends_or_scans, pl.Boolean).to_numpy()
    graphs = (rows["kind"] == "graph").to_numpy()  # recorded whole, so that their layers can't be seen
    firsts = _first_rows(rows, _named(rows, _PICKS_A_TOKEN), mixes, graphs)
    if len(firsts) < 2:
        return []
    # Only a decode step has its attention in a graph; a prefill's graphs are the pieces around it.
    decoding = _named(rows, _DECODES) | rows["replayed"].fill_null(False).to_numpy()
    layers, decoding_layers, work = (
        np.add.reduceat(each.astype(np.int64), firsts)
        for each in (mixes, mixes & decoding, rows["duration"].to_numpy())
    )
    kinds = _kinds(np.where(layers, decoding_layers / layers.clip(min=1), 1), work)
    moments, stops = rows["moment"].to_numpy(), [*firsts[1:], len(rows)]
    # Before anything but a decode step, the server may have been idle.
    goes_on = [*(kind in ("decode", "mixed") for kind in kinds[1:]), False]
    return [
        NamedStep(int(moments[first]), int(moments[stop if continues else stop - 1]), kind, None, None)
        for first, stop, continues, kind in zip(firsts, stops, goes_on, kinds, strict=True)
    ]


def _named(rows: pl.DataFrame, pattern: re.Pattern[str]) -> Flags:
    return map_distinct(
        rows["kernel"], lambda name: bool(pattern.search((name or "").lower())), pl.Boolean
    ).to_numpy()


def _first_rows(rows: pl.DataFrame, picks: Flags, mixes: Flags, graphs: Flags) -> list[int]:
    """A step begins after the host's longest pause between a pick and the model's next layer."""
    places = np.flatnonzero(picks)
    layers, replays = (
        np.diff(np.cumsum(each)[places], prepend=0, append=each.sum()) for each in (mixes, graphs)
    )
    usual = np.median(layers[layers > 0]) if layers.any() else np.inf
    if not len(places) or usual < _FEWEST_LAYERS:
        return []
    begins_a_pass = (layers >= _LEAST_OF_A_PASS * usual) | (replays > 0)
    multiplies = map_distinct(rows["kernel"], lambda name: sign_of(name) == Sign.LAYER, pl.Boolean)
    in_model, pauses = (
        np.flatnonzero(mixes | graphs | multiplies.to_numpy()),
        np.diff(rows["moment"].to_numpy()),
    )
    # Before the first pick, a server may also have loaded its weights and warmed up.
    uploads = rows["copy_direction"][: int(places[0])].eq_missing("HtoD").sum()
    holds_set_up = layers[0] >= _SET_UP_PASSES * usual or uploads >= _SET_UP_UPLOADS
    firsts = [0] if begins_a_pass[0] and not holds_set_up else []
    for pick in places[begins_a_pass[1:]].tolist():
        layer = in_model[np.searchsorted(in_model, pick, "right")]
        firsts.append(pick + 1 + int(np.argmax(pauses[pick:layer])))
    return firsts


def _kinds(decoding_share: np.ndarray, work: Ints) -> list[str | None]:
    """Decode, prefill or mixed for each step, or None where neither its kernels nor its length tell."""
    decodes = decoding_share == 1
    if decodes.any():
        is_long = work >= _PREFILL_WORK * np.median(work[decodes])
    else:
        is_long = work >= _PREFILL_WORK * np.median(work)
        decodes = ~is_long & (0 < _FEWEST_DECODES * is_long.sum() <= (~is_long).sum())
    if not decodes.any():
        return [None] * len(work)
    return [
        "decode" if decode else "mixed" if share else "prefill" if long else None
        for decode, share, long in zip(decodes, decoding_share * is_long, is_long, strict=True)
    ]
