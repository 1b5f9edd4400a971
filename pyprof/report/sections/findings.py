"""What to fix first."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import pairwise

from pyprof.analysis.findings.blind_spots import blind_spots
from pyprof.analysis.findings.measure import Advice, Findings, plan_times
from pyprof.analysis.findings.scope import Finding
from pyprof.analysis.measures.pretended_script import PretendedScript
from pyprof.analysis.measures.steps import Steps
from pyprof.analysis.totals import Hotspot, Place
from pyprof.analysis.units import duration, percent, share_of
from pyprof.analysis.what_if.savings import NOTABLE_RANGE, Saving
from pyprof.report.sections.blocks import Block, Chart, Entries, Entry, Lines
from pyprof.report.sections.section import Record, Section

MINOR_MODULE = 0.1  # a module with less of its line's time is only one of many that call it
NEARLY_ALL = 0.95  # a place with this share of a finding's time is named without the share
# A saving counts as none if it is under this share both of the time that it concerns and of a sizeable part of the run.
NEXT_TO_NOTHING = 0.05
SIZEABLE_SHARE = 0.05
LIMITED = ", as something else limits the step"
_BY_HAND = "Make the change, and compare the runs with `pyprof diff`."
_WHY_TOGETHER = (
    "The recording slowed the host, so the trace can't tell which of the two limits the true step, nor what each "
    "saves alone. `pyprof run --skip 5 --steps 3` times the true step."
)
_RELATED_PANELS = {
    "straggler": ("timeline", "ranks", "collectives"),
    "late-by-turns": ("ranks", "collectives"),
    "exposed-communication": ("collectives",),
    "pipeline-bubble": ("collectives",),
}


def related_panels(finding: str) -> tuple[str, ...]:
    """The panels of the report to which a finding leads, besides those that show its work."""
    return _RELATED_PANELS.get(finding, ())


class FindingSection(Section):
    id, title = "findings", "Findings"

    @property
    def needs_work(self) -> bool:
        return not self.summary[Findings]

    @property
    def subtitle(self) -> str:
        return "; ".join(filter(None, [self._order, "the same in every scope"]))

    @property
    def _order(self) -> str:
        findings = self.summary[Findings]
        by = "time at stake" if any(each.is_only_at_stake for each in findings) else "estimated saving"
        if len(findings) > 1:
            return f"by {by} (they overlap, so don't add them)"
        return f"by {by}" if findings else ""

    def blocks(self) -> Iterator[Block]:
        spots = [spot.text for spot in blind_spots(self.summary)]
        if len(self.summary[Advice].plan) > 1 and not self.page:
            yield Lines("Plan", [self._plan()])
        if spots:
            yield Lines("Unjudged", [f"The rules could not judge {'; nor '.join(spots)}."])
        if findings := self.summary[Findings]:
            yield Entries(f"{self.title}, {self._order}", list(map(self._entry, findings)))
        elif self.summary.has_work:
            yield Lines(
                self.title, ["Nothing was found in the rest." if spots else "None of the rules applies."]
            )
        if self.summary[Advice].plan and self.page:
            yield self._plan_chart()

    def record(self) -> Record:
        steps = self.summary.scope_steps
        return {
            "findings": list(map(self._record, self.summary[Findings])),
            "unjudged": [spot._asdict() for spot in blind_spots(self.summary)],
            "plan": [
                {"id": fix, "span_ns": self.each(ns), "step_ns": ns / steps if steps else None}
                for fix, ns in self.summary[Advice].plan
            ],
        }

    def record_keys(self) -> list[str]:
        return list(self._record(Finding("", "", "", "", 0, 0)))

    def _entry(self, finding: Finding) -> Entry:
        gain = self._gain(finding)
        if not finding.partner and (later := self._later_ns(finding)):
            gain = f"{gain.removesuffix(LIMITED)}, but {self._bare_time(later)} later in the plan"
        notes = {
            "Where": _where(finding.where),
            "Fix": finding.remedy,
            "Try": self._command(finding.patches or ()),
        }
        if finding.partner:
            notes |= {"Basis": finding.basis, "Why": _WHY_TOGETHER}
        elif finding.is_only_at_stake:
            notes["Why"] = finding.doubt if finding.patches else f"{finding.doubt} {_BY_HAND}"
        elif finding.doubt:
            notes["Why"] = finding.doubt
        elif gain:
            notes["Basis"] = self._basis(finding)
        return Entry(
            finding.id, finding.title, gain, finding.evidence, [note for note in notes.items() if note[1]]
        )

    def _command(self, patches: Sequence[str]) -> str:
        """The command that applies a fix to the script. Someone who predicts a script may have no GPU to try it on."""
        if not patches:
            return ""
        if script := self.summary[PretendedScript]:
            gpus = [f"--gpus {script.facts.gpus}"] if script.facts.gpus > 1 else []
            words = ["predict", "--on", shlex.quote(script.facts.device), *gpus, "--fix", patches[0]]
        else:
            words = ["try", *(f"--fix {patch}" for patch in patches)]
        return " ".join(["pyprof", *words, "SCRIPT"])

    @property
    def _whole_ns(self) -> int:
        return self.summary[Advice].time_ns or self.summary.run.scope_ns

    def _bare_time(self, ns: int) -> str:
        return duration(ns / (self.summary.scope_steps or self.summary.run.scope_devices or 1))

    def _plan(self) -> str:
        (first, after), *rest = self.summary[Advice].plan
        later = "".join(f", then {fix} {self._bare_time(ns)}" for fix, ns in rest)
        recorded = " as recorded" if self._has_ranges else ""
        start = self.scope_time(self._whole_ns)
        return f"From {start}{recorded}, fixing {first} leaves {self._bare_time(after)}{later}."

    def _plan_chart(self) -> Chart:
        """The reader can switch each fix on and off, so this holds a time for every subset of them."""
        summary = self.summary
        fixes, times = [fix for fix, _ in summary[Advice].plan], plan_times(summary)
        subsets = [
            frozenset(fix for index, fix in enumerate(fixes) if bits >> index & 1)
            for bits in range(2 ** len(fixes))
        ]
        what = "a step" if summary.scope_steps else "the capture"
        data = {
            "fixes": fixes,
            "times": [times[subset] for subset in subsets],
            "what": f"As recorded, {what}" if self._has_ranges else what.capitalize(),
        }
        note = "Predicted by replaying the run with the fixes that are on, so these savings don't overlap."
        if len(fixes) < len(summary[Findings]):
            note += " The other findings add less once these are fixed, or have no replayed figure."
        if self._has_ranges:
            note += " The recording's overhead was not timed, and may be part of what is saved: "
            note += "see each finding's range."
        elif summary[Steps].unrecorded:
            note += " The times are without the recording's overhead."
        return Chart("plan", data, note, "Plan")

    @property
    def _has_ranges(self) -> bool:
        return any(map(self._is_range, self.summary[Findings]))

    def _later_ns(self, finding: Finding) -> int:
        """What it saves in the plan, if the fixes before it make that clearly more than it saves alone."""
        gains = {fix: before - after for (_, before), (fix, after) in pairwise(self.summary[Advice].plan)}
        gain, most = gains.get(finding.id, 0), (finding.replayed_ns or (0, 0))[1]
        return gain if gain > (1 + NOTABLE_RANGE) * most else 0

    def _is_range(self, finding: Finding) -> bool:
        whole = self._whole_ns
        saving = Saving(whole, whole - finding.saving_ns, finding.replayed_ns or (0, 0))
        return saving.has_a_range and not finding.is_only_at_stake

    def _gain(self, finding: Finding) -> str:
        saving, whole = finding.saving_ns, self._whole_ns
        if finding.partner:
            other, together = finding.partner
            share = _shares(together.ns, together.range_ns if together.has_a_range else None, whole)
            return f"with {other}, saves about {self.scope_time(together.ns)} ({share})"
        if finding.doubt:
            return self._stake(finding)
        if finding.replayed_ns and saving < NEXT_TO_NOTHING * min(
            finding.concerns_ns, SIZEABLE_SHARE * whole
        ):
            return f"saves nothing yet{LIMITED}"
        how = "about" if finding.replayed_ns else "at most"  # without a replay, the step may not wait for it
        share = _shares(saving, finding.replayed_ns if self._is_range(finding) else None, whole)
        return f"saves {how} {self.scope_time(saving)} ({share})" if saving else ""

    def _stake(self, finding: Finding) -> str:
        stake, whole = finding.at_stake_ns, self._whole_ns
        if finding.is_only_at_stake and stake < NEXT_TO_NOTHING * finding.concerns_ns:
            return f"nothing is at stake yet{LIMITED}"
        words = f"{self.scope_time(stake)} is at stake ({_shares(stake, None, whole)})"
        return words if finding.is_only_at_stake else f"{words}, but we can't tell what it saves"

    def _basis(self, finding: Finding) -> str:
        if self._is_range(finding):
            return f"{finding.basis} The range is for the recording's overhead, which was not timed."
        if finding.replayed_ns:
            return finding.basis
        return f"{finding.basis} Without a timeline to replay, all of that is counted."

    def _record(self, finding: Finding) -> Record:
        least, most = finding.replayed_ns or (finding.saving_ns,) * 2
        steps = self.summary.scope_steps
        figures = {
            "saving_ns": self.each(finding.saving_ns),
            "least_saving_ns": self.each(least),
            "most_saving_ns": self.each(most),
            "saving_per_step_ns": finding.saving_ns / steps if steps else None,
            "saving_share": share_of(finding.saving_ns, self._whole_ns),
        }
        return {
            "id": finding.id,
            **(dict.fromkeys(figures) if finding.doubt else figures),
            "doubt": finding.doubt or None,
            "possible_saving_ns": finding.replayed_ns and list(map(self.each, finding.replayed_ns)),
            "concerns_ns": self.each(finding.concerns_ns),
            "at_stake_ns": self.each(finding.at_stake_ns),
            "partner": finding.partner and finding.partner[0],
            "saving_with_partner_ns": finding.partner and self.each(finding.partner[1].ns),
            "patches": list(finding.patches or ()),
            **{name: getattr(finding, name) for name in ("title", "evidence", "remedy", "basis")},
            **asdict(finding.where.place),
            "place_share": finding.where.share,
        }


def _shares(ns: int, range_ns: tuple[int, int] | None, whole_ns: int) -> str:
    share, *ends = (percent(share_of(each, whole_ns)) for each in (ns, *(range_ns or ())))
    return f"{share}; from {' to '.join(ends)}" if ends else share


def _where(spot: Hotspot) -> str:
    if spot.share and spot.line_share and spot.share < MINOR_MODULE * spot.line_share:
        spot = spot._replace(place=replace(spot.place, path=None), share=spot.line_share)
    place = f"{spot.place}, through {Place(line=spot.library_line)}" if spot.library_line else str(spot.place)
    if spot.share is None or spot.line_share is None or spot.share >= NEARLY_ALL or not place:
        return place
    in_all_modules = (
        f"; that line in all modules, {percent(spot.line_share)}" if spot.line_share > spot.share else ""
    )
    return f"{place} ({percent(spot.share)} of this time{in_all_modules})"
