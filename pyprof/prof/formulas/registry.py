"""The registry of formulas: by op name, or by a rule that covers many ops."""

from collections.abc import Callable
from dataclasses import dataclass

from pyprof.prof.cost import Cost
from pyprof.prof.ops.call import Call

Function = Callable[[Call], Cost]


@dataclass(frozen=True, slots=True)
class Formula:
    function: Function
    category: str

    @property
    def rule(self) -> str:
        return " ".join((self.function.__doc__ or "").split())


BY_NAME: dict[str, Formula] = {}
BY_RULE: list[tuple[Callable[[str], bool], Formula]] = []


def prices(
    category: str, names: str = "", covers: Callable[[str], bool] | None = None
) -> Callable[[Function], Function]:
    """Register a formula for the space-separated op names, and for any other op that `covers` accepts."""

    def register(function: Function) -> Function:
        formula = Formula(function, category)
        for name in names.split():
            if BY_NAME.setdefault(name, formula) is not formula:
                raise ValueError(f"{name} has two formulas")
        if covers:
            BY_RULE.append((covers, formula))
        return function

    return register


def each(pattern: str, *words: object) -> str:
    """`each("avg_pool{}d", 1, 2)` is `avg_pool1d avg_pool2d`, ready to be joined to more names."""
    return "".join(f" {pattern.replace('{}', str(word))} " for word in words)
