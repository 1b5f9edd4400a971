"""Adds up the findings of all ranks, gives each its replayed saving, and ranks them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pyprof.analysis.findings.fix import Fix, findings_of
from pyprof.analysis.findings.scope import Finding
from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.process import File, ProcessKey
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.what_if.overhead import work_share_unrecorded
from pyprof.analysis.what_if.savings import MINOR_SHARE, Replays, Saving, Trials, try_out

# A plan ends when the next fix gains less than this share of the time that is left, which is about a step's noise.
LEAST_PLANNED_SHARE = 0.02
NOTABLE_EXCESS = 0.02  # a saving that exceeds its evidence by less may not even look larger in three digits
_WHY_MORE = (
    " It saves more than the time above, as the host also gets ahead, and the device idles less elsewhere."
)
_WHY_MORE_AT_STAKE = "More is at stake than the time above, as the fix also lets the host get ahead."
_WHY_MORE_ON_RANKS = (
    " It saves more than the time above, as hosts also get ahead, and ranks wait less for each other."
)


@dataclass(frozen=True)
class _Sums:
    """One fix's findings on several ranks."""

    finding: Finding  # the worst rank's words, with the times of all
    worst_rank: str
    worst_saving_ns: int

    def __add__(self, other: "_Sums") -> "_Sums":
        worst = other if other.worst_saving_ns > self.worst_saving_ns else self
        total = replace(
            worst.finding,
            saving_ns=self.finding.saving_ns + other.finding.saving_ns,
            concerns_ns=self.finding.concerns_ns + other.finding.concerns_ns,
            ranks=self.finding.ranks + other.finding.ranks,
        )
        return replace(worst, finding=total)

    def among(self, ranks: int) -> Finding:
        if ranks <= 1:
            return self.finding
        where = f"That is on {self.worst_rank}; {self.finding.ranks:,} of {ranks:,} ranks have this."
        return replace(self.finding, evidence=f"{self.finding.evidence} {where}")


class Replayed(NamedTuple):
    findings: list[Finding]  # the most important first
    time_ns: int | None  # of the scope before any fix; without the recording's overhead if that was timed
    plan: list[tuple[str, int]]  # fixes, each with the scope's time after it and those before it
    replays: Replays | None  # None if some rank has no timeline to replay
    explained_idle: set[str]  # the fields of `Idle` that some finding accounts for


@dataclass
class Advice(Measure[Replayed]):
    by_id: dict[str, _Sums] = field(default_factory=dict)
    fixable: list[str] = field(default_factory=list)  # the findings that have an effect to replay
    trials: list[tuple[ProcessKey, Trials]] = field(default_factory=list)
    fixes: list[Fix] | None = None

    @staticmethod
    def reduce(file: File) -> Iterator["Advice"]:
        yield Advice(fixes=[fix for fix in file.catalogue if isinstance(fix, Fix)])
        if not file.request.findings:
            return
        asked = file.request.scenario.fixes if file.request.scenario else ()
        # A run that hung can have no work at all.
        for rank in file.ranks if file.work.height else file.processes:
            found = findings_of(rank)
            # An engine's server is no script that `pyprof try` could patch.
            findings = [replace(each, patches=()) if rank.in_engine else each for each, _ in found]
            changes = {finding.id: change for finding, change in found if change}
            if not rank.gaps and (kept := work_share_unrecorded(rank)) < 1:
                findings = [replace(each, saving_ns=int(each.saving_ns * kept)) for each in findings]
            yield Advice({each.id: _Sums(each, rank.name, each.saving_ns) for each in findings})
            if rank.gaps and (changes or rank.has_peers):
                trials = try_out(rank, rank.gaps.split.total_ns, changes, asked)
                yield Advice({}, list(changes), [(rank.key, trials)])

    def finish(self, summary: Summary) -> Replayed:
        fixes = {fix.id: fix for fix in self.fixes or ()}
        findings = self._of_the_job(summary)
        time, plan, replays = None, [], None
        if self.trials and len(self.trials) == summary.run.ranks:
            late = {name: each.late_ranks.keys() for name, each in findings.items() if each.late_ranks}
            by_turns = [name for name in late if findings[name].by_turns]
            replays = Replays(dict(self.trials), summary[Collectives].sequences, late, by_turns)
            replayable = [name for name in findings if name in self.fixable or name in late]
            pair = _paired(findings, replays)
            findings |= {name: _with_saving(findings[name], replays.saving([name])) for name in replayable}
            findings |= {name: replace(findings[name], partner=partner) for name, partner in pair.items()}
            told = [name for name in replayable if not findings[name].doubt]
            time, plan = replays.time_ns(), replays.plan(told, LEAST_PLANNED_SHARE)
        minor_ns = int(MINOR_SHARE * (time or summary.run.scope_ns))

        def importance(finding: Finding) -> tuple[bool, int, int, str]:
            return (
                not fixes[finding.id].comes_first,
                -_merit_ns(finding, minor_ns),
                -finding.concerns_ns,
                finding.id,
            )

        explained = {cause for name in findings for cause in fixes[name].explains_idle}
        return Replayed(sorted(findings.values(), key=importance), time, plan, replays, explained)

    def _of_the_job(self, summary: Summary) -> dict[str, Finding]:
        findings = {name: sums.among(summary.run.ranks) for name, sums in self.by_id.items()}
        for fix in self.fixes or ():
            if fix.judge_job and (judged := fix.judge_job(summary, findings.pop(fix.id, None))):
                findings[fix.id] = replace(judged, id=fix.id)
            if fix.id in findings and findings[fix.id].patches is None:
                findings[fix.id] = replace(findings[fix.id], patches=fix.patches)
        return findings


@dataclass
class Findings(Measure[list[Finding]]):
    """Just the ranked findings of `Advice`."""

    @staticmethod
    def reduce(file: File) -> Iterator["Findings"]:
        return iter(())

    def finish(self, summary: Summary) -> list[Finding]:
        return summary[Advice].findings


def plan_times(summary: Summary) -> dict[frozenset[str], float]:
    """For each subset of the plan's fixes, one device's step; or its span, if the scope has no steps."""
    advice, periods = summary[Advice], summary.scope_steps or summary.run.scope_devices or 1
    if not (advice.replays and advice.plan):
        return {}
    times = advice.replays.with_each_subset([fix for fix, _ in advice.plan])
    return {fixes: ns / periods for fixes, ns in times.items()}


def _merit_ns(finding: Finding, minor_ns: int) -> int:
    """What a finding is ranked by. Of two with the same merit, the one that concerns more time comes first."""
    if finding.partner:
        return finding.partner[1].range_ns[0]
    if finding.doubt and not finding.is_only_at_stake:
        # It goes ahead only of minor savings, and of those that it is sure to beat.
        return max((finding.replayed_ns or (0, 0))[0], minor_ns)
    return finding.saving_ns


def _paired(findings: dict[str, Finding], replays: Replays) -> dict[str, tuple[str, Saving]]:
    """The `partner` of two findings. One that is in doubt for a reason of its own stays so beside another."""
    pair = [name for name in replays.pair if name in findings and not findings[name].doubt]
    if len(pair) < 2 or (saving := replays.saving(pair)).doubt:
        return {}
    one, other = pair
    return {one: (other, saving), other: (one, saving)}


def _with_saving(finding: Finding, saving: Saving) -> Finding:
    """A fix can also spare the host its launches, and other ranks their waiting. Then it concerns that time too."""
    if finding.is_only_at_stake:
        saving = saving.only_at_stake()
    basis, doubt = finding.basis, finding.doubt or saving.doubt
    if saving.ns > (1 + NOTABLE_EXCESS) * finding.concerns_ns and not finding.late_ranks:
        if not doubt:
            basis += _WHY_MORE_ON_RANKS if finding.ranks > 1 else _WHY_MORE
        elif not finding.is_only_at_stake:
            doubt = f"{_WHY_MORE_AT_STAKE} {doubt}"
    return replace(
        finding,
        basis=basis,
        saving_ns=saving.ns,
        replayed_ns=saving.range_ns,
        doubt=doubt,
        concerns_ns=max(finding.concerns_ns, saving.ns),
    )
