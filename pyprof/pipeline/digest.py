"""The small result that each file is reduced to: every measure's sums."""

import pkgutil
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

from pyprof.analysis import measures
from pyprof.analysis.file_names import FileName
from pyprof.analysis.findings.measure import Advice
from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.measures.pretended_script import PretendedScript
from pyprof.analysis.prediction.retiming import retimed
from pyprof.analysis.process import File
from pyprof.analysis.request import Request
from pyprof.analysis.summary import Measure, Run, Summary
from pyprof.fixes.catalogue import CATALOGUE
from pyprof.model.tables import Capture
from pyprof.model.threads import map_side_by_side

# A measure needs no entry anywhere: it is a subclass of Measure in one of these modules.
for _package in ("findings", "critical", "prediction", "explore"):
    import_module(f"pyprof.analysis.{_package}.measure")
import_module("pyprof.analysis.prediction.step_work")
for _module in pkgutil.iter_modules(measures.__path__, f"{measures.__name__}."):
    import_module(_module.name)
MEASURES: list[Any] = sorted(Measure.__subclasses__(), key=lambda kind: (kind is not Run, kind.__name__))


class Digest:
    """Every measure's sums. Its size follows the distinct ops and steps, plus one short row for each rank."""

    def __init__(self, failure: str | None = None) -> None:
        self.run = Run(failures=[failure] if failure else [])
        self.measures: dict[type, Measure[Any]] = {kind: kind() for kind in MEASURES} | {Run: self.run}

    @staticmethod
    def of(priced: Capture, request: Request, device: str | None, name: FileName | None = None) -> "Digest":
        digest, file = Digest(), File(priced, request, device, name, CATALOGUE)
        if request.scenario and request.scenario.shifts is not None:
            file = File(retimed(file, request.scenario), request, device, name, CATALOGUE)
        digest._add(file, Run)  # first, as it works out what most of the others share
        if request.only_memory:
            digest._add(file, Memory, PretendedScript)
        else:
            others = [kind for kind in MEASURES if kind not in (Run, Advice)]
            map_side_by_side(lambda kind: digest._add(file, kind), [Advice, *others])
        return digest

    def _add(self, file: File, *kinds: type) -> None:
        for measure in map(self.measures.__getitem__, kinds):
            for part in measure.reduce(file):
                measure.merge(part)

    def absorb(self, later: "Digest") -> None:
        """Adds another digest. Ties go to the earlier one, so absorb them in the order that the files were given."""
        for kind, measure in self.measures.items():
            measure.merge(later.measures[kind])


def summarise(priced: Capture, request: Request, device: str | None = None) -> Summary:
    return summarise_with(lambda request: Digest.of(priced, request, device), request)


def summarise_with(reduce: Callable[[Request], Digest], request: Request) -> Summary:
    digest = reduce(request)
    if not (request.per_step and digest.run.scope_steps and digest.run.ranks_without_steps):
        return Summary(request, digest.measures)
    request = replace(request, per_step=False)
    summary = Summary(request, reduce(request).measures)
    summary.notes.append("some ranks have no whole step, so the figures are totals")
    return summary
