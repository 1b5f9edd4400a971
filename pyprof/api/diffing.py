"""`pyprof.diff`: compare two runs."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from pyprof.analysis.comparison.diff import Diff, compare
from pyprof.analysis.comparison.gate import Limits
from pyprof.analysis.comparison.memory_diff import BY_KIND
from pyprof.analysis.request import Request
from pyprof.api.loading import Profile, opened, selection_of
from pyprof.model.errors import PyprofError
from pyprof.prof.pricing import PricingOptions
from pyprof.report.data.records import diff_record
from pyprof.report.text.diff import regression_texts, render_diff, unchecked_texts
from pyprof.report.text.page import Page


def diff(
    old: Any,
    new: Any,
    by: str = "op",
    *,
    step: int | Iterable[int] | None = None,
    phase: str | Iterable[str] | None = None,
    module: str | Iterable[str] | None = None,
    op: str | Iterable[str] | None = None,
    fail_over: float | None = None,
    fail_over_memory: float | None = None,
    fail_over_flops: float | None = None,
    fail_over_bytes: float | None = None,
    fail_over_kernels: float | None = None,
    fail_on_new_finding: bool = False,
) -> "DiffView":
    """Each side is what `load` takes or gives, a `profile` or a `benchmark`. Options are those of `pyprof diff`.

    A limit that can't be checked raises PyprofError, which also names the regressions that the others found.
    """
    results = (getattr(side, "result", side) for side in (old, new))
    sides = [each if isinstance(each, Profile) else opened(each, PricingOptions()) for each in results]
    request = Request((by,), selection_of(step, phase, module, None, op), noise=True, memory=BY_KIND)
    compared = compare(lambda side, per_step: sides[side]._remembered(replace(request, per_step=per_step)))
    limits = Limits(
        fail_over, fail_over_memory, fail_over_flops, fail_over_bytes, fail_over_kernels, fail_on_new_finding
    )
    view = DiffView(compared, limits)
    if unchecked := unchecked_texts(compared, limits):
        raise PyprofError("\n".join([*unchecked, *(f"regression: {text}" for text in view.regressions)]))
    return view


class DiffView:
    """What `pyprof diff` prints. `regressions` says which limits were exceeded; `to_dict()` is its JSON."""

    def __init__(self, compared: Diff, limits: Limits) -> None:
        self._diff, self._limits = compared, limits
        self.regressions = regression_texts(compared, limits)

    @property
    def groups(self) -> pl.DataFrame:
        return pl.DataFrame(self.to_dict()["groups"], infer_schema_length=None)

    def to_dict(self) -> dict[str, Any]:
        return diff_record(self._diff, self._limits)

    def __repr__(self) -> str:
        return render_diff(self._diff, Page())
