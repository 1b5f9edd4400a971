"""Turns what the search has measured into its results."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pyprof.analysis.units import percent
from pyprof.fixes.patches.listing import PATCHES
from pyprof.model.patch_outcomes import Choice
from pyprof.model.trial_results import Advised, Best, Trial, Variant, Verdict
from pyprof.trials.bench import label_of
from pyprof.trials.comparing import LEAST_GAIN, Estimate, step_time
from pyprof.trials.ledger import Entry
from pyprof.trials.running import Run
from pyprof.trials.search import Search

_TAIL = 0.025  # Intervals hold the truth 19 times in 20.
_WIDE = math.log(1.15)  # An interval that leaves room for such a gain does not show that there is none.
_SURELY_SLOWER = math.log(1.25)
# Starts vary too, so a one-off cost counts only above these: nanoseconds, and a share of the baseline's start.
_LEAST_ONE_OFF_NS, _LEAST_ONE_OFF_SHARE = 5e8, 0.25


class Verdicts:
    """`survey` is the run that came before all others, and so with empty caches."""

    def __init__(self, search: Search, survey: Run) -> None:
        self._search, self._ledger, self._survey = search, search.ledger, survey

    def baseline(self) -> Variant:
        return Variant(**self._figures(self._ledger.baseline, None))

    def best(self) -> Best:
        search, entry = self._search, self._advised()
        if entry is self._ledger.baseline:
            return Best(**self._figures(entry, None))
        edits = max((report.edits for report in entry.runs[-1].reports), key=len)
        return Best(
            **self._figures(entry, self._ledger.baseline),
            confirmed=search.is_confirmed,
            changes=[Advised(name, PATCHES[name].change) for name in entry.names],
            edits=edits,
        )

    def _advised(self) -> Entry:
        """A search that was interrupted has proved nothing, so its best must stand out from the noise by itself."""
        search, entry = self._search, self._search.best
        while not search.is_confirmed and entry is not self._ledger.baseline:
            old = entry.against or self._ledger.baseline
            if entry.is_sound and old.is_sound and self._ledger.gain(old, entry).is_gain(self._ledger.risk):
                break
            entry = old
        return entry

    def trials(self, skipped: Mapping[str, str]) -> Iterator[Trial]:
        search, advised = self._search, self._advised()
        listed = [
            entry
            for entry in self._ledger.entries
            if entry.choices
            and (entry.against or entry is advised or entry.rejection)
            and (entry.runs or entry.rejection or entry.skip)
        ]
        listed.sort(key=lambda entry: bool(entry.skip))
        for entry in listed:
            old = (
                entry.against if entry.against in listed and not entry.against.skip else self._ledger.baseline
            )
            verdict, reason = self._verdict(entry, old, advised)
            place = listed.index(old) if old.choices else None
            yield Trial(**self._figures(entry, old), verdict=verdict, reason=reason, against_trial=place)
        tried = {name for entry in listed for name in entry.names}
        for name, reason in {**search.left_out, **skipped}.items():
            if name not in tried:
                yield Trial(fixes=[name], verdict="skipped", reason=reason)

    def _verdict(self, entry: Entry, old: Entry, advised: Entry) -> tuple[Verdict, str]:
        if entry.rejection:
            return "rejected", entry.rejection
        if entry.skip:
            return "skipped", entry.skip
        estimate = self._ledger.gain(old, entry)
        added = set(entry.choices) - set(old.choices)
        is_advised = any(each.name in advised.names and each.name not in old.names for each in added)
        is_advised |= any(each in advised.choices for each in added)
        # The proof of an advised fix vouches for the trial in which it gained most, and not for the others.
        is_proved = estimate.value >= LEAST_GAIN and not self._gained_more_elsewhere(added, estimate)
        if is_advised and (is_proved or estimate.is_gain(self._ledger.risk)):
            return "faster", ""
        # A lone run may have met a busy moment, which the scatter of the others does not show.
        if estimate.is_loss(self._ledger.risk) and (len(entry.runs) > 1 or estimate.value < -_SURELY_SLOWER):
            return "slower", ""
        if estimate.is_gain(self._ledger.risk):
            if advised is self._ledger.baseline or len(entry.runs) < 2:
                return "no gain", "further runs did not bear its gain out"
            return "faster", f"it adds nothing to {label_of(advised.choices)}"
        if estimate.most(_TAIL) > _WIDE:
            most = percent(1 - math.exp(-estimate.most(_TAIL)))
            return "no gain", f"the runs vary so much that a gain of up to {most} could be hidden"
        return "no gain", ""

    def _gained_more_elsewhere(self, added: set[Choice], estimate: Estimate) -> bool:
        return any(
            self._ledger.gain(each.against, each).value > estimate.value
            for each in self._ledger.entries
            if each.is_sound and each.against and added <= set(each.choices) - set(each.against.choices)
        )

    def _figures(self, entry: Entry, old: Entry | None) -> dict[str, Any]:
        figures: dict[str, Any] = {
            "fixes": entry.names,
            "settings": {each.name: each.setting for each in entry.choices if each.setting is not None},
            "runs": len(entry.runs),
            "against": old.names if old else [],
        }
        if entry.check:
            figures |= {"numbers": entry.check.numbers, "numbers_detail": entry.check.detail}
        if not entry.is_sound:  # The time of a broken training would only mislead.
            return figures
        reports = entry.runs[-1].reports
        figures["settings"] |= {
            each.name: each.setting for each in reports[0].outcomes if each.setting is not None
        }
        time = step_time(entry.timings, self._ledger.noise)
        host = max(sum(each.host_bytes or 0 for each in run.reports) for run in entry.runs) or None
        gpu = max((each.gpu_bytes or 0 for run in entry.runs for each in run.reports), default=0)
        figures |= {
            "step_ns": round(math.exp(time.value)),
            "step_range_ns": tuple(map(round, _interval(time))),
            "peak_bytes": gpu or host,
            "peak_host_bytes": host,
        }
        if old and old.runs:
            estimate = self._ledger.gain(old, entry)
            cold, cached = self._one_off_ns(entry, old)
            saved_ns = math.exp(time.value) * math.expm1(estimate.value)
            figures |= {
                "speedup": round(math.exp(estimate.value), 4),
                "speedup_range": tuple(round(each, 4) for each in _interval(estimate)),
                "one_off_ns": cold,
                "cached_one_off_ns": cached,
                "payback_steps": math.ceil(cold / saved_ns) if estimate.value >= LEAST_GAIN else None,
            }
        return figures

    def _one_off_ns(self, entry: Entry, old: Entry) -> tuple[int, int | None]:
        """With empty compilers' caches, and with filled ones if a run had those. Like is compared with like."""
        usual = min(timing.start_ns for timing in old.timings)

        def beyond(start_ns: float, usual_ns: float) -> int:
            extra = start_ns - usual_ns
            return round(extra) if extra > max(_LEAST_ONE_OFF_NS, _LEAST_ONE_OFF_SHARE * usual_ns) else 0

        least = beyond(min(timing.start_ns for timing in entry.timings), usual)
        if not _compiles(entry):
            return least, least
        usual_cold = self._cold_start_ns(old) if _compiles(old) else usual
        return beyond(self._cold_start_ns(entry), usual_cold), least if len(entry.runs) > 1 else None

    def _cold_start_ns(self, entry: Entry) -> float:
        """An earlier run with some of these fixes may have filled the caches for it."""
        parts = [each for each in self._ledger.entries if each.runs and {*each.names} <= {*entry.names}]
        firsts = [each.timings[0] for each in parts if _compiles(each)]
        if _compiles(self._ledger.baseline) and self._survey.timing:
            firsts.append(self._survey.timing)
        return max(timing.start_ns for timing in firsts)


def _compiles(entry: Entry) -> bool:
    return any(report.compiling_steps for run in entry.runs for report in run.reports)


def _interval(estimate: Estimate) -> tuple[float, float]:
    return math.exp(estimate.least(_TAIL)), math.exp(estimate.most(_TAIL))
