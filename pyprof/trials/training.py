"""Compares a trial's data and numbers with the baseline's, to tell whether a fix leaves the training as it was."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pyprof.model.trial_results import Numbers as Kind
from pyprof.trials.protocol import Fetch, Loading, Numbers, Report

# Rounding grows with each update, so only the first losses can be held to a tight limit.
_EARLY_LOSSES = 8
_MOST_ROUNDING = 0.1  # of the values' size; a deep model in bfloat16 is off by a few percent
# With other data or other dropout, the mean loss may move by this share of its size, beyond its own scatter.
_MOST_DRIFT = 0.5
_SCATTERS = 3
_REPEATS_BY_CHANCE = 0.25  # of the batches; two workers that copy each other repeat half of them
_MOST_UPDATE_FACTOR = 4  # Weights that move this many times more, or less, are not learning as they did.


class Evidence(NamedTuple):
    """Of one run."""

    reports: Sequence[Report]  # in the order of their ranks
    fetches: Sequence[Fetch] = ()


class Check(NamedTuple):
    numbers: Kind | None  # None if the data itself is wrong
    detail: str
    is_fault: bool = False


_MILDEST_FIRST = ("same", "within noise", "rounding", "unchecked", "random draws", "data order")


def check_training(trial: Evidence, baselines: Sequence[Evidence]) -> Check:
    """The baseline's runs show by their differences from each other what can be reproduced at all."""
    checks = []
    for place, report in enumerate(trial.reports):
        runs = [each for each in baselines if place < len(each.reports)]
        if not runs:
            return Check(None, "more processes make steps than without it", is_fault=True)
        usual = [each.reports[place] for each in runs]
        if repeat := _repeat(report, trial.fetches, usual[0], runs[0].fetches):
            return Check(None, repeat, is_fault=True)
        checks.append(_compared(report, usual))
    faults = [each for each in checks if each.is_fault]
    return faults[0] if faults else max(checks, key=lambda each: _MILDEST_FIRST.index(each.numbers))


# Repeated data


def _repeat(
    report: Report, fetches: Sequence[Fetch], usual: Report, usual_fetches: Sequence[Fetch]
) -> str | None:
    for loading, before in zip(report.loadings, usual.loadings, strict=False):
        if loading.workers <= before.workers or _is_same_data(loading, before):
            continue
        what = "IterableDataset" if loading.is_iterable else "data set"
        if _repeated_share(loading) > _repeated_share(before) + _REPEATS_BY_CHANCE:
            return f"it repeats data: the workers deliver the same batches of the {what}"
        own = [each for each in fetches if each.seed in loading.seeds]
        if loading.is_iterable and loading.workers > 1 and not all(each.knows_workers for each in own):
            return (
                "it may repeat data: each worker runs the whole IterableDataset, "
                "which does not call get_worker_info() to take its share"
            )
        shared_before = _shared_generators([each for each in usual_fetches if each.seed in before.seeds])
        if shared := sorted(_shared_generators(own) - shared_before):
            return f"it repeats data: every worker draws the same numbers from its copy of {shared[0]}"
    return None


def _repeated_share(loading: Loading) -> float:
    batches = [each for each in loading.fingerprints if each[1]]
    return 1 - len(set(batches)) / len(batches) if batches else 0


def _shared_generators(fetches: Sequence[Fetch]) -> set[str]:
    states = Counter(pair for fetch in fetches for pair in fetch.generators.items())
    return {name for (name, _), workers in states.items() if workers > 1}


def _is_same_data(one: Loading, other: Loading) -> bool:
    return all(ours == theirs for ours, theirs in zip(one.fingerprints, other.fingerprints, strict=False))


def _has_same_data(one: Report, other: Report) -> bool:
    return all(map(_is_same_data, one.loadings, other.loadings))


# Numbers


def _compared(report: Report, usual: Sequence[Report]) -> Check:
    reference = max(usual, key=lambda each: len(each.ends_ns))
    ours, theirs = report.numbers or Numbers(), reference.numbers or Numbers()
    what = "loss" if theirs.losses else "output"
    values, expected = _comparable(ours, theirs)
    if not all(map(math.isfinite, expected)):
        return Check("unchecked", f"the baseline's own {what} is not finite")
    if any(map(math.isnan, _all_values(ours))) or not all(map(math.isfinite, [*values, *ours.losses])):
        return Check("diverges", f"the {what} becomes NaN or infinite", is_fault=True)
    if not values:
        return Check("unchecked", "no loss and no output was seen")
    others = [each for each in usual if each is not reference]
    if (fault := _drift(report, reference)) and not any(_drift(each, reference) for each in others):
        return Check("diverges", fault, is_fault=True)
    is_data_repeatable = all(_has_same_data(each, reference) for each in others)
    if is_data_repeatable and not _has_same_data(report, reference):
        return Check("data order", "the batches differ, by their order or their random augmentation")
    if values == expected and any(
        a.inputs != b.inputs for a, b in zip(ours.outputs, theirs.outputs, strict=False)
    ):
        return Check(
            "unchecked", "the first outputs are equal, but later calls of the model get other inputs"
        )
    if values == expected:
        return Check("same", f"every {what} that was compared is equal")
    early = _EARLY_LOSSES if theirs.losses else len(values)
    difference = _difference(values[:early], expected[:early])
    own = [_comparable(each.numbers or Numbers(), theirs) for each in others]
    noise = max((_difference(one[:early], other[:early]) for one, other in own), default=0)
    words = f"the {what} differs by {_share(difference or _difference(values, expected))}"
    if noise and (difference <= _SCATTERS * noise or noise > _MOST_ROUNDING / 10 or not is_data_repeatable):
        return Check("within noise", f"{words}, and two runs of the baseline by {_share(noise)}")
    if None not in (states := {ours.random_state, theirs.random_state}) and len(states) > 1:
        return Check("random draws", f"{words}, since other random numbers are drawn, as for dropout")
    if difference > _MOST_ROUNDING:
        return Check("diverges", f"{words} on the same data", is_fault=True)
    return Check("rounding", words)


def _all_values(numbers: Numbers) -> list[float]:
    return numbers.losses or [value for output in numbers.outputs for value in output.values]


def _comparable(ours: Numbers, theirs: Numbers) -> tuple[list[float], list[float]]:
    pairs = list(zip(ours.losses, theirs.losses, strict=False))
    if not theirs.losses:
        for output, expected in zip(ours.outputs, theirs.outputs, strict=False):
            # Once rounding has changed a generated token, all that follows differs.
            if output.inputs != expected.inputs or len(output.values) != len(expected.values):
                break
            # An output may mask some of its values with an infinity.
            both = zip(output.values, expected.values, strict=True)
            pairs += [(one, other) for one, other in both if not math.isinf(other)]
    return [one for one, _ in pairs], [other for _, other in pairs]


def _difference(values: Sequence[float], expected: Sequence[float]) -> float:
    """As a share of the expected values' size."""
    size = math.hypot(*expected)
    return math.dist(values, expected) / size if size else float(any(values))


def _drift(report: Report, reference: Report) -> str | None:
    """A change that is too large for any order of the data."""
    ours, theirs = report.numbers or Numbers(), reference.numbers or Numbers()
    if ours.update is not None and theirs.update:
        factor = ours.update / theirs.update
        is_alike = 1 / _MOST_UPDATE_FACTOR < factor < _MOST_UPDATE_FACTOR
        if not factor or (not is_alike and _has_same_data(report, reference)):  # Gradients vary by the batch.
            return f"the weights move {factor:.2g} times as far as without it"
    count = min(len(ours.losses), len(theirs.losses))
    if count < 2:
        return None
    late, expected = ours.losses[count // 2 : count], theirs.losses[count // 2 : count]
    mean, usual = statistics.fmean(late), statistics.fmean(expected)
    size = statistics.fmean(map(abs, theirs.losses[:count]))
    if abs(mean - usual) > _MOST_DRIFT * size + _SCATTERS * statistics.pstdev(expected):
        return f"the loss is {mean:.3g} where the baseline's is {usual:.3g}"
    return None


def _share(share: float) -> str:
    return f"{share:.2%}" if share >= 1e-4 else "less than 0.01%"
