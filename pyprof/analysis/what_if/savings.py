"""The replay that gives every saving. The summary, the plan and `predict --fix` all read their figures from here.

Each rank replays its own trials where its file is read. `Replays` then joins the ranks at their collectives.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import mul
from typing import NamedTuple

from pyprof.analysis.measures.collective_matching import Sequences
from pyprof.analysis.process import Process, ProcessKey
from pyprof.analysis.shelf import Shelved
from pyprof.analysis.what_if.change import Change
from pyprof.analysis.what_if.outline import Meetings, Outline, Ports
from pyprof.analysis.what_if.overhead import overhead_of
from pyprof.analysis.what_if.window import Stopwatch, Window

# A rank has a few dozen trials, so of a longer capture only a sample is replayed, and the result is scaled up.
MOST_ROWS = 12_000
PLAN_LENGTH = 4  # every subset of the plan's fixes is replayed, so each further fix would double the work
WIDEST_RANGE = 2  # nobody can act on a saving that is known less well than to this factor
NOTABLE_RANGE = 0.1  # of the saving; the estimate of a fix's effect is no better than that
MINOR_SHARE = 0.03  # of the step; a saving that is surely smaller needs no narrow range
ONLY_AT_STAKE = (
    "On a CPU, only a measurement tells what this saves. "
    "At most it saves the time at stake, which is all that these ops and their calls take."
)


class Trial(NamedTuple):
    fixes: frozenset[str]
    unrecorded: bool  # whether the recording's overhead is taken off the host


@dataclass(frozen=True)
class Trials:
    """One rank's replays."""

    ports: Mapping[ProcessKey, Ports]  # its own
    outlines: Mapping[Trial, Outline]
    stopwatch: Stopwatch
    scope_ns: int
    true_ns: float | None  # what the scope takes with no recording, if that was timed
    pair: frozenset[str]  # see `_pair_of`

    def nearest(self, trial: Trial) -> Outline:
        """A rank that lacks some of the fixes, or their combination, makes those that it can."""
        fitting = [each for each in self.outlines if each.fixes <= trial.fixes]
        return self.outlines[
            max(fitting, key=lambda each: (each.unrecorded == trial.unrecorded, len(each.fixes)))
        ]


def try_out(rank: Process, scope_ns: int, changes: Mapping[str, Change], asked: Collection[str]) -> Trials:
    """Replays each fix alone, the combinations that a plan may need, and the `asked` fixes together."""
    window, overhead = Window.of(rank, MOST_ROWS), overhead_of(rank)
    changes = {name: change.only_for(window.graph) for name, change in changes.items()}
    is_timed = bool(overhead.true_share)
    bases = {} if is_timed else {False: Change()}
    if is_timed or overhead.host_slowdown > 1:
        bases[True] = overhead.removed(window)
    pacing = {name for name, change in changes.items() if change.sets_pace}

    best = list(changes)
    if len(best) > PLAN_LENGTH:
        # The others gain nothing before the fixes that set the pace, so they are compared after those.
        paced = reduce(mul, (changes[name] for name in sorted(pacing)), bases[is_timed])
        best.sort(key=lambda name: 0 if name in pacing else window.length_alone(paced * changes[name]))
    pair = _pair_of(window, changes, bases[True]) if len(bases) > 1 and not pacing else ()
    with_a_range = [(), *((name,) for name in changes), pair, tuple(changes.keys() & set(asked))]
    trials = [Trial(frozenset(fixes), unrecorded) for unrecorded in bases for fixes in with_a_range]
    trials += [Trial(frozenset(fixes), is_timed) for fixes in _subsets(best[:PLAN_LENGTH])]

    unchanged = window.outline(bases[is_timed])

    def outline(trial: Trial) -> Outline:
        # While something else sets the pace, such as a loader's workers, waiting takes up all that a fix gains.
        if not pacing <= trial.fixes or trial == (frozenset(), is_timed):
            return unchanged
        made = (change for name, change in changes.items() if name in trial.fixes)
        return window.outline(reduce(mul, made, bases[trial.unrecorded]))

    outlines = {trial: outline(trial) for trial in dict.fromkeys(trials)}
    true_ns = overhead.true_share and overhead.true_share * scope_ns
    ports = Shelved({rank.key: window.ports})
    return Trials(ports, Shelved(outlines), window.stopwatch, scope_ns, true_ns, frozenset(pair))


def _pair_of(window: Window, changes: Mapping[str, Change], unrecorded: Change) -> tuple[str, ...]:
    """The best fix and the best one after it, if the first may only be removing the recording's overhead.

    Either the host or the device limits the true step. With both sped up, it no longer matters much which one did.
    """
    if len(changes) < 2:
        return ()
    lengths = {name: window.length_alone(change) for name, change in changes.items()}
    first = min(lengths, key=lengths.__getitem__)
    share_left = window.length_alone(unrecorded * changes[first]) / max(window.length_alone(unrecorded), 1)
    if not Saving.between(window.length_ns, lengths[first], share_left).doubt:
        return ()
    after = {name: window.length_alone(changes[first] * changes[name]) for name in changes if name != first}
    second = min(after, key=after.__getitem__)
    return (first, second) if lengths[first] - after[second] >= MINOR_SHARE * window.length_ns else ()


def overhead_removed(rank: Process) -> Change:
    """What turns the recorded steps into the true ones. Nothing changes if those were not timed."""
    overhead = overhead_of(rank)
    return overhead.removed(Window.of(rank, MOST_ROWS)) if overhead.true_share else Change()


def _subsets(names: Collection[str]) -> Iterator[tuple[str, ...]]:
    for size in range(len(names) + 1):
        yield from combinations(names, size)


class Saving(NamedTuple):
    """What some fixes save together. Times are of the scope, summed over ranks.

    The one figure is `before_ns - after_ns`. It is of the true steps if those were timed, and of the run as recorded
    if not. Then the run is also replayed without the recording's assumed overhead, where the fixes save another share
    of the time. The range lies between the two shares, and both are taken of `before_ns`.
    """

    before_ns: int
    after_ns: int
    range_ns: tuple[int, int]  # the least and the most saving
    is_only_at_stake: bool = False  # the replay was of ops that take no time at all

    @staticmethod
    def between(before_ns: int, after_ns: int, other_share_left: float) -> "Saving":
        least, most = sorted((before_ns - after_ns, before_ns - round(before_ns * other_share_left)))
        return Saving(before_ns, after_ns, (least, most))

    def only_at_stake(self) -> "Saving":
        return Saving(self.before_ns, self.after_ns, (0, self.ns), is_only_at_stake=True)

    @property
    def ns(self) -> int:
        return self.before_ns - self.after_ns

    @property
    def has_a_range(self) -> bool:
        """Whether the range is worth showing beside the figure."""
        least, most = self.range_ns
        return most >= MINOR_SHARE * self.before_ns and most - least > NOTABLE_RANGE * most

    @property
    def doubt(self) -> str:
        """Why no figure can be given, if the range is too wide for one."""
        if self.is_only_at_stake:
            return ONLY_AT_STAKE
        least, most = self.range_ns
        if most <= WIDEST_RANGE * least or most < MINOR_SHARE * self.before_ns:
            return ""
        why = (
            "The host limits the recorded step, but may not once the recording no longer slows it."
            if self.ns == least
            else "Much of this may be the recording's own overhead on the host."
        )
        return (
            f"{why} Record with `pyprof run --skip 5 --steps 3`, which times the true step, or try the fix."
        )


class Replays:
    """All ranks' trials. Times are of the scope, summed over ranks.

    `late` names the ranks that a fix makes catch up. With that fix they hold nobody up, and gain as the others do.
    With a fix in `by_turns`, each of its ranks runs as if alone, and all take as long as the slowest then does.
    """

    def __init__(
        self,
        trials: Mapping[ProcessKey, Trials],
        sequences: Sequences,
        late: Mapping[str, Collection[ProcessKey]],
        by_turns: Collection[str] = (),
    ) -> None:
        self._trials, self._late, self._by_turns = trials, late, frozenset(by_turns)
        ports = ((rank, each.ports[rank]) for rank, each in trials.items())
        self._meetings = Meetings(ports, sequences, begun_together=True)
        self._known: dict[Trial, dict[ProcessKey, int]] = {}
        self.is_timed = all(each.true_ns for each in trials.values())
        if self.is_timed:
            self._whole_ns = round(sum(each.true_ns or 0 for each in trials.values()))
        else:
            self._whole_ns = sum(self._times(Trial(frozenset(), False)).values())

    @property
    def pair(self) -> frozenset[str]:
        """Two fixes that were tried together because the trace can't tell what the first saves alone, or none."""
        pairs = {each.pair for each in self._trials.values()}
        return pairs.pop() if len(pairs) == 1 else frozenset()

    def share_left(self, fixes: Collection[str], unrecorded: bool) -> float:
        before, after = (
            sum(self._times(Trial(frozenset(made), unrecorded)).values()) for made in ((), fixes)
        )
        return after / before if before else 1.0

    def time_ns(self, fixes: Collection[str] = ()) -> int:
        # A fix slows nothing, though it can move time from an uncounted step.
        return round(self._whole_ns * min(self.share_left(fixes, self.is_timed), 1))

    def saving(self, fixes: Collection[str]) -> Saving:
        return Saving.between(self._whole_ns, self.time_ns(fixes), min(self.share_left(fixes, True), 1))

    def plan(self, fixes: Collection[str], least_share: float) -> list[tuple[str, int]]:
        """The fixes in the order that gains most soonest, each with the time after it."""
        made: dict[str, int] = {}
        time = self.time_ns()
        while left := [fix for fix in fixes if fix not in made]:
            best = min(left, key=lambda fix: self.time_ns([*made, fix]))
            if time - self.time_ns([*made, best]) <= least_share * time:
                break
            made[best] = time = self.time_ns([*made, best])
            if len(made.keys() - self._late.keys()) == PLAN_LENGTH:
                fixes = [fix for fix in fixes if fix in self._late]  # these need no trial of their own
        return list(made.items())

    def with_each_subset(self, fixes: Collection[str]) -> dict[frozenset[str], int]:
        return {frozenset(ids): self.time_ns(ids) for ids in _subsets(fixes)}

    def _times(self, trial: Trial) -> dict[ProcessKey, int]:
        if trial not in self._known:
            self._known[trial] = self._replayed(trial)
        return self._known[trial]

    def _replayed(self, trial: Trial) -> dict[ProcessKey, int]:
        late = {rank for fix in trial.fixes - self._by_turns for rank in self._late.get(fix, ())}
        times = self._together(trial, [rank for rank in self._trials if rank not in late])
        for fix in trial.fixes & self._by_turns:
            circle = [rank for rank in self._late[fix] if rank not in late]
            gain = min((times[rank] - self._together(trial, [rank])[rank] for rank in circle), default=0)
            times |= {rank: times[rank] - gain for rank in circle}
        if late:
            before = self._times(trial._replace(fixes=trial.fixes.difference(self._late)))
            gain = max((before[rank] - time for rank, time in times.items()), default=0)
            times |= {rank: max(before[rank] - gain, 0) for rank in late}
        return times

    def _together(self, trial: Trial, ranks: Collection[ProcessKey]) -> dict[ProcessKey, int]:
        """The times of some ranks that wait only for each other."""
        times = {}
        for rank, _, shifts in self._meetings.shifts(ranks, lambda rank: self._trials[rank].nearest(trial)):
            own = self._trials[rank]
            recorded, replayed = own.stopwatch.length_ns(), own.stopwatch.length_ns(shifts)
            times[rank] = own.scope_ns * replayed // recorded if recorded else own.scope_ns
        return times
