"""The cost of each op, a module per family. A formula's docstring is what `--explain` prints."""

from functools import lru_cache

from pyprof.prof.formulas import (  # noqa: F401 (importing a family registers its formulas)
    attention,
    collectives,
    compiled,
    convolution,
    copies,
    engines,
    indexing,
    linalg,
    losses,
    matrix,
    norms,
    optimizers,
    pointwise,
    pooling,
    random,
    recurrent,
    reductions,
    resampling,
    sorting,
    transformer_engine,
    views,
)
from pyprof.prof.formulas.registry import BY_NAME, BY_RULE, Formula


@lru_cache(maxsize=16384)
def formula_for(name: str) -> Formula | None:
    """The op's own formula, else that of its out-of-place form, else the first rule that covers it."""
    names = (name,) if name.endswith("__") else (name, name.removesuffix("_"))
    named = (BY_NAME[name] for name in names if name in BY_NAME)
    ruled = (formula for covers, formula in BY_RULE if any(map(covers, names)))
    return next(named, None) or next(ruled, None)
