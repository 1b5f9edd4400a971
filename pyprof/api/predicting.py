"""`pyprof.predict`: a script's time and memory on a GPU, from its shapes."""

import os
import warnings
from collections.abc import Iterable
from typing import Any

import polars as pl

from pyprof.analysis.prediction.script import ScriptPrediction
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.api.loading import PathLike, checked_top, several
from pyprof.api.what_if import groups_table
from pyprof.model.output import printable
from pyprof.pipeline.script_prediction import predict_script
from pyprof.pretend.protocol import SECONDS, Extent
from pyprof.pretend.running import Script
from pyprof.prof.options import PricingOptions
from pyprof.report.data.script_prediction import script_record
from pyprof.report.sections.groups import GroupSection
from pyprof.report.text.page import Page
from pyprof.report.text.script_prediction import render_script


class ScriptView:
    """What `pyprof predict` prints for a script. `groups` is a table; `to_dict()` is its JSON."""

    def __init__(self, predictions: list[ScriptPrediction], top: int | None) -> None:
        self._predictions, self._top = predictions, top

    @property
    def groups(self) -> pl.DataFrame:
        tables = (
            groups_table(GroupSection(each.predicted, self._top)).with_columns(
                device=pl.lit(each.device.name)
            )
            for each in self._predictions
        )
        return pl.concat(tables, how="vertical_relaxed")

    def to_dict(self) -> dict[str, Any]:
        return script_record(self._predictions, self._top)

    def __repr__(self) -> str:
        return render_script(self._predictions, Page(), self._top)


def predict(
    script: PathLike,
    *arguments: object,
    on: PathLike | Iterable[PathLike],
    by: str = "op",
    top: int | None = None,
    per_step: bool = False,
    faster: str | Iterable[str] = (),
    fix: str | Iterable[str] = (),
    formulas: PathLike | Iterable[PathLike] = (),
    skip: int | None = None,
    steps: int | None = None,
    seconds: float = SECONDS,
    unprotected: bool = False,
) -> ScriptView:
    """Run a script with shapes only, in another process. The options are those of `pyprof predict`."""
    top = checked_top(top)
    predictions = predict_script(
        Script(os.fspath(script), tuple(map(str, arguments)), Extent(skip, steps, seconds), unprotected),
        map(os.fspath, several(on)),
        Request((by,), per_step=per_step),
        Scenario(tuple(map(Faster.parse, several(faster))), several(fix)),
        PricingOptions(formulas=tuple(map(os.fspath, several(formulas)))),
    )
    for warning in dict.fromkeys(text for each in predictions for text in each.warnings):
        warnings.warn(printable(warning), stacklevel=2)
    return ScriptView(predictions, top)
