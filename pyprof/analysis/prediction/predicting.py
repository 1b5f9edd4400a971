"""Measures a run, replays it under a scenario, and measures that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyprof.analysis.findings.measure import Advice, Findings
from pyprof.analysis.findings.scope import Finding
from pyprof.analysis.measures.groups import Groups
from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.measures.pretended_script import Pretended, PretendedScript
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.prediction.measure import Carrying, Survey
from pyprof.analysis.prediction.settings import Failure, Setting
from pyprof.analysis.prediction.step_work import StepWork
from pyprof.analysis.prediction.terms import Stated, Terms
from pyprof.analysis.process import ProcessKey
from pyprof.analysis.request import MemoryRequest, Request, Scenario
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import share_of
from pyprof.analysis.what_if.savings import Saving
from pyprof.model.device import Device
from pyprof.model.errors import PyprofError, UsageError
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.hardware.ranges import BETWEEN_NODES, HOST, IN_A_NODE, OVERLAP, TimeRange, range_of

# An error offers a few names in place of a wrong one, each cut so that the message stays readable.
NAMES_OFFERED, LONGEST_NAME = 5, 60


class Prediction(NamedTuple):
    scenario: Scenario
    measured: Summary  # the run before any change; for a script, even that is predicted
    predicted: Summary  # of the capture with its replayed times; it has the groups and the critical path
    # Where the true step was timed: the run with only the overhead taken out
    unchanged: Summary | None = None
    unrecorded_share: float | None = None  # as in `Surveyed`
    terms: Terms = Terms()
    # Only for a script:
    setting: Setting = Setting("")
    target: Device | None = None
    unpatched: "Prediction | None" = None  # the script as it is written, if it was patched

    @property
    def before(self) -> Summary:
        """What the prediction is compared with."""
        return self.unpatched.measured if self.unpatched else self.unchanged or self.measured

    @property
    def script(self) -> Pretended | None:
        return self.measured[PretendedScript]

    @property
    def device(self) -> str | None:
        """The GPU that it is for, unless that is the recorded one."""
        if self.script:
            return self.script.facts.device
        return self.scenario.on.name if self.scenario.on else None

    @property
    def saving(self) -> Saving | None:
        """What the summary and the plan say of these fixes. None if the scenario has other changes too."""
        replays, scenario = self.measured[Advice].replays, self.scenario
        if not (replays and scenario.fixes) or scenario.faster or scenario.on or self.unpatched:
            return None
        return replays.saving(scenario.fixes)

    @property
    def time_range(self) -> tuple[float, TimeRange] | None:
        """A modelled step's time and its range. It is None where the times are still those that were recorded."""
        work, script = self.predicted[StepWork], self.script
        if not (script or self.scenario.on):
            return None
        kinds = dict(work.kinds)
        if script:  # A trace keeps its recorded host and communication.
            exposed = work.split.communication_ns
            kinds[BETWEEN_NODES if script.facts.nodes > 1 else IN_A_NODE] = exposed
            kinds |= {HOST: work.split.idle_ns, OVERLAP: work.communication_ns - exposed}
        time_ns = work.of_one(work.split.total_ns)
        # The tables of a script don't keep its device file, so that GPU counts as one that was never timed.
        device = self.scenario.on or self.target or work.device or Device(str(self.device), gb_per_s=1)
        kinds = {kind: work.of_one(ns) for kind, ns in kinds.items()}
        is_carried = not (script or self.measured[Carrying].is_model_alone)
        return (time_ns, range_of(time_ns, kinds, device, is_carried)) if time_ns else None

    @property
    def peak_bytes(self) -> int | None:
        """The recorded peak, as tensors take the same room anywhere. A fix may change it."""
        memory = self.measured[Memory]
        if not memory or self.scenario.fixes or (memory.peaks[0].device is None) != self.measured.on_cpu:
            return None
        return memory.peaks[0].peak_bytes


Answer = Prediction | Failure


def made_among(answers: Sequence[Answer]) -> list[Prediction]:
    return [each for each in answers if isinstance(each, Prediction)]


def check_timed(summary: Summary) -> None:
    if summary.run.untimed_files:
        raise PyprofError(f"{summary.run.files[0]}: has no start times, so what waited for what is unknown")


def predict_on(
    summarise: Callable[[Request], Summary],
    request: Request,
    scenario: Scenario,
    choices: Iterable[str],
    stated: Stated | None = None,
) -> list[Prediction]:
    """Makes a prediction for each GPU that `--on` names, or for the run's own GPU if it names none."""
    targets, stated, predictions = target_devices(choices), stated or Stated(), []
    stated.terms(targets, None, {"gpus": 1})  # Bad ones are refused before a trace is read.
    for each in [replace(scenario, on=target) for target in targets] or [scenario]:
        prediction = predict(summarise, request, each)
        terms = stated.terms(targets, each.on, {"gpus": prediction.predicted[StepWork].gpus})
        predictions.append(prediction._replace(terms=terms))
    return predictions


def predict(summarise: Callable[[Request], Summary], request: Request, scenario: Scenario) -> Prediction:
    keys = tuple(dict.fromkeys([*request.keys, *(each.key for each in scenario.faster)]))
    # The findings that are shown are those of the predicted run.
    measured = surveyed = summarise(
        replace(request, keys=keys, scenario=scenario, findings=bool(scenario.fixes))
    )
    check_timed(measured)
    if scenario.on and measured[PretendedScript]:
        raise PyprofError(
            f"{measured.run.files[0]}: is a prediction itself; for another GPU, predict its script"
        )
    if measured[PretendedScript] and request.memory is None:  # A script's peak is given by kind.
        return predict(summarise, replace(request, memory=MemoryRequest(("kind",))), scenario)
    applied, findings = measured[Survey].applied, measured[Findings]
    catching_up = [each for each in findings if each.id in scenario.fixes and each.late_ranks]
    if catching_up:  # which ranks are late is known only now that all were read
        paces = _paces(catching_up, measured)
        applied, scenario = applied | {each.id for each in catching_up}, replace(scenario, paces=paces)
        surveyed = summarise(replace(request, scenario=scenario))
    for faster in (each for each in scenario.faster if each not in applied):
        names = ", ".join(
            group.label[:LONGEST_NAME] for group in measured[Groups].by[faster.key][:NAMES_OFFERED]
        )
        offer = f"; there are such as {names}" if names else ""
        raise UsageError(f"{faster}: nothing has that {faster.key}{offer}")
    reported = [finding.id for finding in findings if finding.concerns_ns]
    for fix in (each for each in scenario.fixes if each not in applied or each not in reported):
        if fix in reported:
            raise UsageError(
                f"the fix of {fix!r} can't be replayed; make it, record again and use `pyprof diff`"
            )
        offer = f"; it has {', '.join(reported)}" if reported else ""
        raise UsageError(f"this run has no finding {fix!r} to fix{offer}")
    solved = replace(scenario, shifts=surveyed[Survey].shifts)
    predicted = summarise(replace(request, scenario=solved, critical=True))
    is_timed = measured[Steps].unrecorded or measured[Steps].benchmark
    unchanged = _unchanged(summarise, request, measured) if is_timed else None
    return Prediction(scenario, measured, predicted, unchanged, surveyed[Survey].unrecorded_share)


def _unchanged(summarise: Callable[[Request], Summary], request: Request, measured: Summary) -> Summary:
    request = replace(request, findings=False)
    shifts = summarise(replace(request, scenario=Scenario()))[Survey].shifts if measured.run.ranks > 1 else {}
    return summarise(replace(request, scenario=Scenario(shifts=shifts)))


def _paces(findings: list[Finding], measured: Summary) -> dict[ProcessKey, float]:
    """Ranks that are late by turns all gain the same share, which is known only from the summary's replay."""
    paces: dict[ProcessKey, float] = {}
    for finding in findings:
        left = 1 - share_of(finding.saving_ns, measured[Advice].time_ns or measured.run.scope_ns)
        for rank, pace in finding.late_ranks.items():
            paces[rank] = paces.get(rank, 1.0) * (left if finding.by_turns else pace)
    return paces
