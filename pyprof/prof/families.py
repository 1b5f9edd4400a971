"""Prices many patterns at once when they differ only in their sizes, as they do under dynamic shapes.

Such patterns are a *family* (`patterns.py` explains patterns). Its formulas run once, on integers that hold a
value for every member (see `lanes.py`). Formulas are written for ordinary integers, so the result is checked
against three members that are priced alone. If it differs, every member is priced alone.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pyprof.model.numberless import NUMBER
from pyprof.model.signature import Signature, Tensor, Value, decode_ops
from pyprof.model.tables import PRICES
from pyprof.prof.labels import Labels
from pyprof.prof.lanes import Batch, Diverged, Lanes, NeedsOneValue
from pyprof.prof.ownership import Launch
from pyprof.prof.patterns import OP_CELLS, Patterns

_COLUMN_TYPES = {**PRICES, "depth": pl.Int32, "assumed": pl.Boolean}
LABELS = {name: _COLUMN_TYPES[name] for name in Labels._fields}
SMALLEST_FAMILY = 50  # A smaller family is quicker to price member by member.
# A family splits in two wherever a formula's comparison holds for only some members. This bounds the retries.
_MOST_RUNS = 100

# Takes a pattern's launches, and returns the labels of each and the warnings for the user.
Pricer = Callable[[list[Launch]], tuple[list[Labels], list[str]]]


class Priced(NamedTuple):
    patterns: np.ndarray
    labels: pl.DataFrame  # with each row's `slot`
    complaints: list[str]  # the warnings, which apply to every one of the patterns


def price_families(patterns: Patterns, pricer: Pricer) -> Iterator[Priced]:
    """Yield the prices of the patterns that can be priced together. The caller prices the rest."""
    for members in patterns.families(SMALLEST_FAMILY):
        waiting, runs = [_Family.of(patterns, members)], 0
        while waiting and runs < _MOST_RUNS:
            family, runs = waiting.pop(), runs + 1
            try:
                priced = family.price(pricer)
            except Diverged as parting:
                halves = sorted((parting.where, ~parting.where), key=np.sum)
                waiting += [family.subset(half) for half in halves if half.sum() >= SMALLEST_FAMILY]
            except (NeedsOneValue, ArithmeticError, LookupError, ValueError):
                continue
            else:
                if family.agrees(priced, pricer):
                    yield priced


class _Family(NamedTuple):
    patterns: Patterns
    members: np.ndarray
    numbers: dict[str, np.ndarray]  # for each cell of ops in the pattern, a row of numbers for each member
    length: int

    @staticmethod
    def of(patterns: Patterns, members: np.ndarray) -> "_Family":
        starts = patterns.bounds[members]
        length = int(patterns.bounds[members[0] + 1] - starts[0])
        numbers = {}
        for place in range(length):
            for name in OP_CELLS:
                if patterns.cells[name][int(starts[0]) + place] is not None:
                    found = (
                        patterns.cells[name].gather(starts + place).cast(pl.String).str.extract_all(NUMBER)
                    )
                    found = found.explode(empty_as_null=False)
                    values = found.str.slice(1).cast(pl.Int64, strict=False)
                    if values.has_nulls():
                        values = values.fill_null(
                            found.str.split("_").list.last().cast(pl.Int64, strict=False)
                        )
                    numbers[f"{name}{place}"] = values.to_numpy().reshape(len(members), -1)
        return _Family(patterns, members, numbers, length)

    def subset(self, chosen: np.ndarray) -> "_Family":
        numbers = {key: rows[chosen] for key, rows in self.numbers.items()}
        return self._replace(members=self.members[chosen], numbers=numbers)

    def price(self, pricer: Pricer) -> Priced:
        batch, starts, launches = Batch(), self.patterns.bounds[self.members], []
        for place in range(self.length):
            cells = self.patterns.cells.row(int(starts[0]) + place, named=True)
            ops = {
                name: _with_lanes(cells[name], self.numbers[f"{name}{place}"], batch) if cells[name] else ()
                for name in OP_CELLS
            }
            weights = self.patterns.cells["weight"].gather(starts + place).to_numpy()
            launches.append(self.patterns.launch(cells | {"weight": batch.add(weights)}, ops))
        labels, complaints = pricer(launches)
        frames = (
            pl.DataFrame({"slot": starts + place}).with_columns(
                _column(value, batch).cast(dtype).alias(name)
                for (name, dtype), value in zip(LABELS.items(), label, strict=True)
            )
            for place, label in enumerate(labels)
        )
        return Priced(self.members, pl.concat(frames), complaints)

    def agrees(self, priced: Priced, pricer: Pricer) -> bool:
        count = len(self.members)
        for lane in (0, count // 2, count - 1):
            labels, complaints = pricer(self.patterns.launches(self.members[lane]))
            together = priced.labels[lane::count].drop("slot").rows()
            if (together, priced.complaints) != (labels, complaints):
                return False
        return True


def _with_lanes(cell: str, numbers: np.ndarray, batch: Batch) -> tuple[Signature, ...]:
    """The cell's ops, with lanes for the numbers that differ between the members."""
    columns = iter(numbers.T)

    def token(match: re.Match[str]) -> str:
        column = next(columns)
        if (column == column[0]).all():
            return match[0]
        return match[0].rstrip("0123456789") + str(batch.add(column)).removeprefix("-")

    def filled(value: Any) -> Any:
        if isinstance(value, Tensor):
            return Tensor(filled(value.shape), value.dtype, filled(value.strides))
        if isinstance(value, tuple):
            return tuple(map(filled, value))
        lanes = batch.lanes_for(value) if type(value) is int else None
        return value if lanes is None else lanes

    return tuple(
        replace(op, args=filled(op.args), kwargs=filled(op.kwargs), extra=filled(op.extra))
        for op in decode_ops(re.sub(NUMBER, token, cell))
    )


def _column(value: Value, batch: Batch) -> pl.Expr:
    if isinstance(value, Lanes):
        return pl.lit(value.series())
    return batch.texts(value) if isinstance(value, str) else pl.lit(value)
