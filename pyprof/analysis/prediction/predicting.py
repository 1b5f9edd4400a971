"""Measures a run, replays it under a scenario, and measures that."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from pyprof.analysis.findings.measure import Findings
from pyprof.analysis.findings.straggler import straggling
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.measures.ranks import Ranks
from pyprof.analysis.prediction.measure import Carrying, Survey
from pyprof.analysis.request import Request, Scenario
from pyprof.analysis.summary import Summary
from pyprof.model.errors import PyprofError, UsageError
from pyprof.prof.hardware.accuracy import KnownError, error_of_model, error_of_transfer
from pyprof.prof.hardware.devices import target_devices

NAMES_OFFERED = 5


class Prediction(NamedTuple):
    scenario: Scenario
    measured: Summary
    predicted: Summary

    @property
    def error(self) -> KnownError | None:
        """What was measured for predictions like this one, if it is for another GPU."""
        if self.scenario.on is None:
            return None
        carried = self.measured[Carrying]
        if carried.is_model_alone:
            return error_of_model(self.scenario.on, carried.on_matrix_cores)
        return error_of_transfer()

    @property
    def peak_bytes(self) -> int | None:
        """The recorded peak, as tensors take the same room anywhere. A fix may change it."""
        memory = self.measured[Memory]
        if not memory or self.scenario.fixes or (memory.peaks[0].device is None) != self.measured.on_cpu:
            return None
        return memory.peaks[0].peak_bytes


def check_timed(summary: Summary) -> None:
    if summary.run.untimed_files:
        raise PyprofError(f"{summary.run.files[0]}: has no start times, so what waited for what is unknown")


def predict_on(
    summarise: Callable[[Request], Summary], request: Request, scenario: Scenario, choices: Iterable[str]
) -> list[Prediction]:
    """One for each GPU that the values of `--on` name; without any, one for the run's own."""
    scenarios = [replace(scenario, on=target) for target in target_devices(choices)]
    return [predict(summarise, request, each) for each in scenarios or [scenario]]


def predict(summarise: Callable[[Request], Summary], request: Request, scenario: Scenario) -> Prediction:
    keys = tuple(dict.fromkeys([*request.keys, *(each.key for each in scenario.faster)]))
    measured = surveyed = summarise(replace(request, keys=keys, scenario=scenario))
    check_timed(measured)
    applied = measured[Survey].applied
    if "straggler" in scenario.fixes and (late := straggling(measured[Ranks])):
        applied, scenario = {*applied, "straggler"}, replace(scenario, paces=late.paces)
        surveyed = summarise(replace(request, scenario=scenario))
    for faster in (each for each in scenario.faster if each not in applied):
        names = ", ".join(group.label[:60] for group in measured[Groups].by[faster.key][:NAMES_OFFERED])
        raise UsageError(
            f"{faster}: nothing has that {faster.key}" + f"; there are such as {names}" * bool(names)
        )
    for fix in (each for each in scenario.fixes if each not in applied):
        found = ", ".join(finding.id for finding in measured[Findings] if finding.concerns_ns)
        raise UsageError(f"this run has no finding {fix!r} to fix" + f"; it has {found}" * bool(found))
    solved = replace(scenario, shifts=surveyed[Survey].shifts)
    return Prediction(scenario, measured, summarise(replace(request, scenario=solved, critical=True)))
