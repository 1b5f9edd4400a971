"""The scopes that the reader of an HTML report can choose: a period, and one rank or all of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pyprof.analysis.explore.periods import CAPTURE, STEP
from pyprof.analysis.process import ProcessKey
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import counted

if TYPE_CHECKING:
    from pyprof.analysis.explore.measure import Explored
    from pyprof.analysis.prediction.predicting import Answer
    from pyprof.model.trial_results import TrialResults

ALL = ""  # in place of a rank: the mean of all ranks
ANY = "*"  # in place of a period or a rank: whichever the reader chose


class Scope(NamedTuple):
    period: str
    rank: str  # its index among the page's ranks
    summary: Summary
    period_words: str = ""
    rank_words: str = ""

    @property
    def key(self) -> str:
        return f"{self.period}/{self.rank}"

    @property
    def words(self) -> str:
        return ", ".join(filter(None, [self.period_words, self.rank_words]))


class PageContext(NamedTuple):
    """What a section may know about the report that it is built for."""

    scope: Scope
    explored: "Explored | None"  # None if the input has no work
    predictions: "Sequence[Answer]"
    rank_names: dict[ProcessKey | None, str]  # of the ranks that the reader can open
    trials: "TrialResults | None" = None


def rank_names(explored: "Explored") -> dict[ProcessKey | None, str]:
    """The page's address names a rank, so ranks with the same name are numbered."""
    seen, names = Counter[str](), {}
    for rank in explored.ranks:
        seen[rank.name] += 1
        names[rank.key] = rank.name if seen[rank.name] == 1 else f"{rank.name} ({seen[rank.name]})"
    return names


def periods(explored: "Explored", summary: Summary) -> list[str]:
    """The page opens on the first: a step, unless most of the work is outside the steps."""
    others = [period for period in explored.job.summaries if period != CAPTURE]
    return [*others, CAPTURE] if summary.scope_steps else [CAPTURE, *others]


def scopes(explored: "Explored", summary: Summary) -> Iterator[Scope]:
    names = rank_names(explored)
    for period in periods(explored, summary):
        job = explored.job.summaries[period]
        mean = f"mean of {counted(job.run.ranks, 'rank')}" if job.run.ranks > 1 else ""
        yield Scope(period, ALL, job, _period_words(period, job), mean)
        for index, rank in enumerate(explored.ranks):
            own = rank.summaries[period]
            yield Scope(period, str(index), own, _period_words(period, own), names[rank.key])


def _period_words(period: str, summary: Summary) -> str:
    if period == CAPTURE:
        return "the chosen steps together" if summary.request.selection.steps else "the whole capture"
    steps = round(summary.run.counted_steps / summary.run.ranks)
    noun = "step" if period == STEP else f"{period} step"
    return f"one {noun} (mean of {steps:,})" if steps > 1 else f"one {noun}"
