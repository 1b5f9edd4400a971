"""From a script to a prediction for each of its settings, by the same path as from a trace."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from pyprof.analysis.findings.fix import Fix
from pyprof.analysis.prediction.predicting import Answer, Prediction, made_among, predict
from pyprof.analysis.prediction.settings import Failure, Setting
from pyprof.analysis.prediction.terms import Stated, Terms
from pyprof.analysis.request import MemoryRequest, Request, Scenario
from pyprof.fixes.catalogue import CATALOGUE, patches_for
from pyprof.fixes.patches.listing import PATCHES
from pyprof.model.device import Device
from pyprof.model.errors import PyprofError, UsageError
from pyprof.model.patch_outcomes import Choice
from pyprof.model.tables import PRICES, Capture
from pyprof.parse.records import writing
from pyprof.pipeline.digest import summarise
from pyprof.pipeline.files_read import files_read
from pyprof.pipeline.sweeps import Sweep, check_distinct
from pyprof.pretend.protocol import Run
from pyprof.pretend.running import Script, card_of, run_with_shapes
from pyprof.pretend.tables.linking import linked
from pyprof.prof import user_formulas
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.options import PricingOptions

_INTERRUPTED = "It was interrupted before this was predicted."


class Question(NamedTuple):
    """All that `pyprof predict SCRIPT` is asked. Each combination of `on`, `gpus` and the sweeps is one setting."""

    script: Script
    on: Sequence[str]
    gpus: Sequence[int] = (1,)
    sweeps: Sequence[Sweep] = ()
    stated: Stated = Stated()
    request: Request = Request()
    scenario: Scenario = Scenario()
    pricing: PricingOptions = PricingOptions()


class Case(NamedTuple):
    """One setting, ready to be run."""

    setting: Setting
    script: Script
    target: Device
    terms: Terms


@dataclass
class Outlook:
    """An answer for each setting, of which at least one is a prediction."""

    answers: list[Answer] = field(default_factory=list)
    captures: dict[Setting, Capture] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # about the question; each capture has its own too
    is_interrupted: bool = False


def cases_of(question: Question) -> list[Case]:
    """The settings in the table's order. Whatever is wrong with the question is refused here, before anything runs."""
    script, sweeps, targets = question.script, question.sweeps, target_devices(question.on)
    if not targets:
        raise UsageError(f'{script.path}: a script needs a GPU to be predicted for, such as --on "H100 SXM"')
    script.check_exists()
    check_distinct(sweeps)
    user_formulas.load(question.pricing.formulas)
    patches, cases = _patches(question.scenario.fixes), []
    for target, gpus, values in product(
        targets, dict.fromkeys(question.gpus), product(*(sweep.values for sweep in sweeps))
    ):
        arguments = list(script.arguments)
        for sweep, value in zip(sweeps, values, strict=True):
            arguments = sweep.applied(arguments, value, None if script.is_module else script.path)
        swept = tuple(zip((sweep.name for sweep in sweeps), values, strict=True))
        own = script._replace(arguments=tuple(arguments), gpus=gpus, patches=patches)
        own.world_on(target)
        terms = question.stated.terms(targets, target, {"gpus": gpus, **dict(swept)})
        cases.append(Case(Setting(_label(target, targets), gpus, swept), own, target, terms))
    return cases


def _label(target: Device, targets: Sequence[Device]) -> str:
    """GPUs of one name are told apart by their memory, or else by their order."""
    alike = [each for each in targets if each.name == target.name]
    if len(alike) == 1:
        return target.name
    if target.memory_gb and len({each.memory_gb for each in alike}) == len(alike):
        return f"{target.name} {target.memory_gb:g}GB"
    return f"{target.name} ({alike.index(target) + 1})"


def _patches(fixes: Sequence[str]) -> tuple[Choice, ...]:
    """A fix that has a patch is made, and any other is simulated."""
    ids = [fix.id for fix in CATALOGUE if isinstance(fix, Fix)]
    for name in fixes:
        if not patches_for(name) and name not in ids:
            raise UsageError(
                f"--fix {name}: name a finding of the script's time, or one of {', '.join(PATCHES)}"
            )
    return tuple(map(Choice, dict.fromkeys(patch for name in fixes for patch in patches_for(name)[:1])))


def look_ahead(question: Question, announce: Callable[[str], None] = lambda text: None) -> Outlook:
    """Predicts every setting. After Ctrl-C it gives those that were done, if there are any."""
    cases, outlook, runner = cases_of(question), Outlook(), _Runner()
    errors: list[PyprofError] = []
    scripts = list(dict.fromkeys(case.script for case in cases))
    numbers = sorted(range(len(cases)), key=lambda number: scripts.index(cases[number].script))
    done: dict[int, Answer] = {}
    try:
        for number in numbers:
            case = cases[number]
            if len(cases) > 1:
                announce(f"predicting {len(done) + 1} of {len(cases)}: {case.setting}")
            try:
                capture, prediction = _predicted(case, question, runner)
                if case.script.patches and len(cases) == 1:
                    announce("predicting it without the patches too")
                    prediction = prediction._replace(unpatched=_unpatched(case, question, runner))
                done[number], outlook.captures[case.setting] = prediction, capture
            except PyprofError as error:
                errors.append(error)
                done[number] = Failure(case.setting, str(error))
    except KeyboardInterrupt:
        if not outlook.captures:
            raise
        outlook.is_interrupted = True
    outlook.answers = [
        done.get(number, Failure(case.setting, _INTERRUPTED)) for number, case in enumerate(cases)
    ]
    if not outlook.captures:
        raise errors[0] if len(set(map(str, errors))) == 1 else PyprofError(_all_reasons(outlook.answers))
    outlook.warnings = list(_idle_sweeps(question, made_among(outlook.answers)))
    if outlook.is_interrupted:
        outlook.warnings.append(f"interrupted after {len(done)} of {len(cases)} settings")
    return outlook


class _Runner:
    """Runs a script again only if it may act otherwise on the next GPU. It keeps the runs of one script at a time."""

    def __init__(self) -> None:
        self._script: Script | None = None
        self._runs: dict[Any, Run] = {}

    def run(self, script: Script, target: Device) -> Run:
        if script != self._script:
            self._script, self._runs = script, {}
        has_flash_attention = card_of(target).capability >= (8, 0)
        key = has_flash_attention, script.world_on(target)
        if key not in self._runs or self._runs[key].asks_about_gpu:
            self._runs[key] = run_with_shapes(script, target)
        return self._runs[key]


def _predicted(case: Case, question: Question, runner: _Runner) -> tuple[Capture, Prediction]:
    run = runner.run(case.script, case.target)
    capture = linked(run, case.script, case.target, question.pricing)
    # Where a finding's patch can't be applied, its saving can still be simulated.
    applied = {outcome.name for outcome in run.patches if outcome.status == "applied"}
    simulated = tuple(
        name
        for name in question.scenario.fixes
        if name not in PATCHES and not applied.intersection(patches_for(name)[:1])
    )
    request = replace(question.request, memory=MemoryRequest(("kind",)))
    prediction = predict(partial(summarise, capture), request, replace(question.scenario, fixes=simulated))
    return capture, prediction._replace(setting=case.setting, target=case.target, terms=case.terms)


def _unpatched(case: Case, question: Question, runner: _Runner) -> Prediction | None:
    """None if the script runs only with its patches."""
    as_written = case._replace(script=case.script._replace(patches=()))
    try:
        return _predicted(as_written, question._replace(scenario=Scenario()), runner)[1]
    except PyprofError:
        return None


def _all_reasons(answers: Sequence[Answer]) -> str:
    settings: dict[str, list[str]] = defaultdict(list)
    for each in answers:
        if isinstance(each, Failure):
            settings[each.reason].append(str(each.setting))
    reasons = (f"For {'; '.join(own)}: {reason.rstrip('.')}." for reason, own in settings.items())
    return " ".join(["no setting could be predicted.", *reasons])


def _idle_sweeps(question: Question, predictions: Sequence[Prediction]) -> Iterator[str]:
    """A warning for each swept argument whose values all gave the same work."""
    for place, sweep in enumerate(question.sweeps):
        results: dict[Setting, list[Any]] = defaultdict(list)
        for each in predictions:
            rest = each.setting.swept[:place] + each.setting.swept[place + 1 :]
            seen = each.script and (
                each.script.facts.workload,
                each.measured.run.kinds,
                each.measured.run.work_ns,
            )
            results[each.setting._replace(swept=rest)].append(seen)
        compared = [own for own in results.values() if len(own) > 1]
        if compared and all(own.count(own[0]) == len(own) for own in compared):
            yield (
                f"--sweep {sweep.name} changed nothing in the step. Check that the script takes that argument; "
                f"for a positional one, write {{{sweep.name}}} in its place"
            )


def files_of(question: Question) -> list[str]:
    """The files that an output must not replace."""
    return [question.script.path, *question.script.arguments, *files_read([], question.pricing, question.on)]


def save(capture: Capture, path: str, inputs: Sequence[str] = ()) -> None:
    """Write it as records. Commands that list rows have no headline, so a warning tells them what it is."""
    warnings = capture.warnings.copy()
    warnings.add("its times are predicted, and none was measured")
    unpriced = replace(capture, work=capture.work.drop(PRICES), warnings=warnings)
    writing.write(unpriced, path, inputs=inputs)
