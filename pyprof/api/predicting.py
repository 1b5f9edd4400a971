"""`pyprof.predict`: a script's time and memory on a GPU, from its shapes."""

import os
import tempfile
import warnings
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.api.loading import PathLike, Profile, checked_top, load, several
from pyprof.api.what_if import PredictionView
from pyprof.model.output import printable
from pyprof.model.tables import Capture
from pyprof.pipeline.pretending import predictions_of, pretend, save
from pyprof.pretend.protocol import SECONDS, Extent
from pyprof.pretend.running import Script
from pyprof.prof.options import PricingOptions


class ScriptView(PredictionView):
    """What `pyprof predict` prints for a script."""

    def __init__(
        self, predictions: list[Prediction], top: int | None, capture: Capture, pricing: PricingOptions
    ) -> None:
        super().__init__(predictions, top)
        self._capture, self._pricing = capture, pricing

    def save(self, path: PathLike) -> None:
        """Write the script's tables on the first GPU, which every command reads as it reads a trace."""
        save(self._capture, os.fspath(path))

    @cached_property
    def result(self) -> Profile:
        """What `pyprof.load` gives for those tables."""
        with tempfile.TemporaryDirectory(prefix="pyprof-") as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # `predict` has given them
            file = Path(folder, "predicted.parquet")
            self.save(file)
            return load(file, formulas=self._pricing.formulas)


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
    top, request = checked_top(top), Request((by,), per_step=per_step)
    scenario = Scenario(tuple(map(Faster.parse, several(faster))), several(fix))
    pricing = PricingOptions(formulas=tuple(map(os.fspath, several(formulas))))
    job = Script(os.fspath(script), tuple(map(str, arguments)), Extent(skip, steps, seconds), unprotected)
    captures = pretend(job, map(os.fspath, several(on)), pricing)
    for warning in dict.fromkeys(text for capture in captures for text in capture.warnings):
        warnings.warn(printable(warning), stacklevel=2)
    return ScriptView(predictions_of(captures, request, scenario), top, captures[0], pricing)
