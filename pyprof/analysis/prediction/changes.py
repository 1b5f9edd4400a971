"""What a scenario changes in one rank."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pyprof.analysis.findings.fix import findings_of
from pyprof.analysis.keys import names_of
from pyprof.analysis.process import Process
from pyprof.analysis.request import Faster, Scenario
from pyprof.analysis.rows import IS_COMMUNICATION, SPELL_NAME
from pyprof.analysis.what_if.change import Change
from pyprof.analysis.what_if.pace import WITH_WORKERS, waits_that_keep_pace
from pyprof.analysis.what_if.savings import overhead_removed
from pyprof.model.tables import map_distinct

_ACTIVITIES = {"loading data": "data", "data": "data", "synchronising": "sync", "allocating": "alloc"}
_SPELL_COLUMNS = {"op": SPELL_NAME, "path": pl.col("path"), "line": pl.col("line"), "phase": pl.col("phase")}


class Changed(NamedTuple):
    change: Change
    applied: set[Faster | str]  # the parts of the scenario that found something to change
    is_paced: bool  # a loader's workers hold the rank to its recorded pace


def change_of(rank: Process, scenario: Scenario) -> Changed:
    parts: dict[Faster | str, Change | None] = {each: _faster(rank, each) for each in scenario.faster}
    has_workers = rank.host_calls["name"].unique().cast(pl.String).str.contains(WITH_WORKERS).any()
    found = findings_of(rank) if scenario.fixes or has_workers else []
    parts |= {each.id: change for each, change in found if each.id in scenario.fixes}
    change = Change(rank.on(scenario.on).rows["share"].to_numpy()) if scenario.on else Change()
    for part in [*map(parts.get, scenario.faster), *map(parts.get, dict.fromkeys(scenario.fixes))]:
        change *= part or Change()
    waits = None
    if any(effect and effect.sets_pace for _, effect in found) and not change.sets_pace:
        waits = waits_that_keep_pace(rank, change)
        change *= waits or Change()
    if (pace := scenario.paces.get(rank.key)) is not None:
        own = ~rank.rows.select(IS_COMMUNICATION).to_series().to_numpy()
        activities = tuple((activity, pace) for activity in ("data", "alloc"))
        change *= Change(np.where(own, pace, 1.0), host=pace, activities=activities)
    return Changed(change, {name for name, part in parts.items() if part}, waits is not None)


def as_unrecorded(rank: Process, scenario: Scenario) -> Change:
    """Takes out the recording's overhead, if that was timed. Work on another GPU has its times from the model."""
    removed = overhead_removed(rank)
    return replace(removed, work=1.0) if scenario.on else removed


def _faster(rank: Process, faster: Faster) -> Change | None:
    """The change for one `--faster`. Its name selects work, or the host's time if no work has that name."""
    key, name, share = faster.key, faster.name, 1 / faster.factor
    fits = _matcher(key, name)
    names, numbers = names_of(rank.rows, key, rank.name)
    chosen = np.array([fits(own) or fits(f"{own} {shape}") for own, shape in names])[numbers.to_numpy()]
    if key == "kernel":
        chosen |= map_distinct(rank.rows["short_name"], fits, pl.Boolean).to_numpy()
    waits = ((_ACTIVITIES[name], share),) if key in ("category", "phase") and name in _ACTIVITIES else ()
    if chosen.any() or waits:
        return Change(np.where(chosen, share, 1.0), activities=waits)
    if (key, name) == ("category", "host"):
        return Change(host=share)
    if key in _SPELL_COLUMNS:
        spells = map_distinct(
            rank.spells.select(_SPELL_COLUMNS[key]).to_series(), fits, pl.Boolean
        ).to_numpy()
        if spells.any():
            return Change(spells=np.where(spells, share, 1.0))
    return None


def _matcher(key: str, name: str) -> Callable[[str | None], bool]:
    pattern = re.escape(name.removeprefix("aten::" if key == "op" else "")).replace(r"\*", ".*")
    around = {
        "path": r"{}(\..*)?",
        "line": r"(.*/)?{}( \(def\))?",
        "layer": r"(.*/)?{}(/.*)?",
        "rank": "(rank )?{}",
    }
    whole = re.compile(around.get(key, "{}").format(f"(?:{pattern})"), re.DOTALL)
    return lambda text: text is not None and bool(whole.fullmatch(text))
