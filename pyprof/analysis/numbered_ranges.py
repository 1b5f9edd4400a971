"""Folds ranges that count the turns of a loop, such as `step 17`, into one name, `step N`.

The number in `layer 3` tells which part of the model it is, and comes back in every step, so it stays.
"""

import json
import re
from collections import defaultdict

import polars as pl

from pyprof.model.tables import TEXT, decode_list, map_distinct

_NAMED_COUNTER = re.compile(
    r"((?<![a-z])(?:(?:micro|mini|global|train|time)?(?:step|batch)|iter(?:ation)?|epoch|req(?:uest)?)"
    r"(?:[ _]?(?:id|idx|index|number))?[ _#:=\[(-]*)\d+",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(?<![A-Za-z\d.])\d+(?![A-Za-z\d.])")
_MOST_STEPS_A_TURN = 2  # One turn can straddle the end of a step, where we found the steps ourselves.
_FEWEST_TURNS = 3  # Fewer names, or fewer steps, show no loop.


def _folded_ranges(rows: pl.Series) -> pl.Series:
    """The `ranges` column, with N for each number that its word or its one step shows to be a counter."""
    steps_of: dict[str, set[int]] = defaultdict(set)
    pairs = rows.struct.unnest().drop_nulls().unique()
    for cell, numbers in pairs.group_by("ranges").agg("step").iter_rows():
        for name in decode_list(cell):
            steps_of[name].update(numbers)
    families: dict[str, list[set[int]]] = defaultdict(list)
    for name, its_steps in steps_of.items():
        families[_NUMBER.sub("N", name)].append(its_steps)
    counting = {
        family
        for family, turns in families.items()
        if min(len(turns), len(set().union(*turns))) >= _FEWEST_TURNS
        and max(map(len, turns)) <= _MOST_STEPS_A_TURN
    }

    def folded(name: str) -> str:
        family = _NUMBER.sub("N", name)
        return family if family in counting else _NAMED_COUNTER.sub(r"\1N", name)

    return map_distinct(
        rows.struct["ranges"], lambda cell: cell and json.dumps(list(map(folded, decode_list(cell))))
    )


FOLDED_RANGES = pl.struct("ranges", "step").map_batches(_folded_ranges, TEXT)
