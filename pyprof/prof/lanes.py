"""An integer that holds many values, so that one run of a formula prices every size of a dynamic shape.

Each value is a *lane*, as in SIMD. Arithmetic acts on all lanes. A comparison must have the same outcome in every
lane, or else it raises `Diverged`, and the caller tries again with each group of lanes.
"""

import operator
import re
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import polars as pl
from numpy.typing import NDArray

# Formulas also put sizes into text. There, lanes show as a token: an 18-digit number that no real size reaches.
_FIRST_TOKEN = 9 * 10**17
_TOKEN = re.compile(r"-?(9\d{17})")


class Diverged(Exception):
    """A comparison holds in some lanes only. `where` says in which."""

    def __init__(self, where: NDArray[np.bool_]) -> None:
        self.where = where


class NeedsOneValue(Exception):
    """The code does something that lanes cannot, such as hashing a size."""


class Batch:
    """The lanes of one run. Each prints as a token, which `texts` replaces by its values."""

    def __init__(self) -> None:
        self._lanes: dict[int, Lanes] = {}

    def add(self, values: NDArray[Any]) -> "Lanes":
        token = _FIRST_TOKEN + len(self._lanes)
        # The underlying integer is negative, so that `range()` over it is empty and not endless.
        lanes = self._lanes[token] = Lanes(-token)
        lanes.batch = self
        lanes.values = values.astype(object, copy=False)  # Python's integers don't overflow.
        return lanes

    def lanes_for(self, token: int) -> "Lanes | None":
        return self._lanes.get(token)

    def texts(self, text: str) -> pl.Expr:
        pieces = _TOKEN.split(text)
        pieces[1::2] = [self._lanes[int(token)].series() for token in pieces[1::2]]
        return pl.concat_str(map(pl.lit, pieces))


def _arithmetic(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: "Lanes", other: object) -> "Lanes":
        if not isinstance(other, int):
            raise NeedsOneValue
        operands = (self.values, other.values if isinstance(other, Lanes) else other)
        return self.batch.add(function(*(operands[::-1] if reflected else operands)))

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Any:
    def method(self: "Lanes", other: object) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        holds = function(self.values, other.values if isinstance(other, Lanes) else other)
        if holds.any() != holds.all():
            raise Diverged(holds)
        return bool(holds[0])

    return method


def _refuse(*_: object) -> NoReturn:
    raise NeedsOneValue


class Lanes(int):
    batch: Batch
    values: NDArray[Any]

    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, True)
    __lt__, __le__, __eq__ = map(_comparison, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_comparison, (operator.gt, operator.ge, operator.ne))
    __hash__ = __int__ = __index__ = __float__ = bit_length = _refuse
    __truediv__ = __rtruediv__ = __divmod__ = __rdivmod__ = __pow__ = __rpow__ = _refuse
    __and__ = __rand__ = __or__ = __ror__ = __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _refuse

    def __bool__(self) -> bool:
        return bool(self != 0)

    def _itself(self) -> "Lanes":
        return self

    __round__ = __ceil__ = __floor__ = __pos__ = _itself  # type: ignore[assignment]

    def __neg__(self) -> "Lanes":
        return self.batch.add(-self.values)

    def __abs__(self) -> "Lanes":
        return self.batch.add(abs(self.values))

    def series(self) -> pl.Series:
        return pl.Series(self.values.astype(np.int64))
