"""`pyprof.predict`: a script's time, memory and cost on some GPUs, from its shapes."""

import os
import tempfile
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

import polars as pl

from pyprof.analysis.prediction.terms import Prices, Stated
from pyprof.analysis.request import Faster, Request, Scenario
from pyprof.api.loading import PathLike, Profile, checked_top, load, several
from pyprof.api.what_if import PredictionView
from pyprof.api.writing import write_script_page
from pyprof.model.errors import UsageError
from pyprof.model.messages import tell
from pyprof.model.output import printable
from pyprof.pipeline.pretending import Outlook, Question, files_of, look_ahead, save
from pyprof.pipeline.sweeps import Sweep
from pyprof.pretend.protocol import SECONDS, Extent
from pyprof.pretend.running import Script
from pyprof.prof.options import PricingOptions
from pyprof.report.sections.planning.settings import SettingsSection


class ScriptView(PredictionView):
    """What `pyprof predict` prints for a script."""

    def __init__(self, question: Question, outlook: Outlook, top: int | None) -> None:
        super().__init__(outlook.answers, top)
        self._question, self._outlook = question, outlook

    @property
    def settings(self) -> pl.DataFrame:
        """A row for each GPU, number of GPUs and swept value."""
        rows = SettingsSection(self._outlook.answers).record()["settings"]
        return pl.DataFrame([row | {"swept": row["swept"] or None} for row in rows], infer_schema_length=None)

    def save(self, path: PathLike) -> None:
        """Write the tables of the first setting, which every command reads as it reads a trace."""
        first = self._predictions[0].setting
        save(self._outlook.captures[first], os.fspath(path), files_of(self._question))

    def report(self, path: PathLike) -> None:
        """Write a page, as `pyprof predict -o page.html` does."""
        write_script_page(os.fspath(path), self._question, lambda: self._outlook)

    @cached_property
    def result(self) -> Profile:
        """What `pyprof.load` gives for the tables that `save` writes."""
        with tempfile.TemporaryDirectory(prefix="pyprof-") as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # `predict` has given them
            file = Path(folder, "predicted.parquet")
            self.save(file)
            return load(file, formulas=self._question.pricing.formulas)


def predict(
    script: PathLike,
    *arguments: object,
    on: PathLike | Iterable[PathLike],
    gpus: int | Iterable[int] = 1,
    gpus_per_node: int | None = None,
    network: float | None = None,
    sweep: Mapping[str, Iterable[object]] | str | Iterable[str] = (),
    price: Prices = None,
    samples: float | str | None = None,
    tokens: float | str | None = None,
    module: bool = False,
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
    """Run a script with shapes only, in another process. The options are those of `pyprof predict`.

    `sweep` is like `{"batch-size": [8, 16]}`, and `price` like `2.5` or `{"L4": 0.8}`. With `module`, `script` is
    a module's name.
    """
    top, counts = checked_top(top), list(gpus) if isinstance(gpus, Iterable) else [gpus]
    if not counts or not all(isinstance(each, int) for each in (*counts, gpus_per_node or 1)):
        raise UsageError("gpus and gpus_per_node take whole numbers, such as gpus=8 or gpus=[8, 64]")
    job = Script(
        os.fspath(script),
        tuple(map(str, arguments)),
        Extent(skip, steps, seconds),
        unprotected,
        module,
        gpus_per_node=gpus_per_node,
        network_gbit_per_s=network,
    )
    question = Question(
        job,
        tuple(map(os.fspath, several(on))),
        counts,
        _sweeps(sweep),
        Stated.of(price, samples, tokens),
        Request((by,), per_step=per_step),
        Scenario(tuple(map(Faster.parse, several(faster))), several(fix)),
        PricingOptions(formulas=tuple(map(os.fspath, several(formulas)))),
    )
    outlook = look_ahead(question, tell)
    of_captures = (text for capture in outlook.captures.values() for text in capture.warnings)
    for warning in dict.fromkeys([*of_captures, *outlook.warnings]):
        warnings.warn(printable(warning), stacklevel=2)
    return ScriptView(question, outlook, top)


def _sweeps(sweep: Mapping[str, Iterable[object]] | str | Iterable[str]) -> list[Sweep]:
    if not isinstance(sweep, Mapping):
        return list(map(Sweep.parse, several(sweep)))
    return [
        Sweep.of(
            name,
            values
            if isinstance(values, Iterable) and not isinstance(values, str)
            else str(values).split(","),
        )
        for name, values in sweep.items()
    ]
