"""Lays the sections out as the panels of a page, each built once for every scope that it follows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyprof.analysis.explore.measure import Exploration
from pyprof.analysis.explore.periods import CAPTURE
from pyprof.analysis.measures.pretended_script import PretendedScript
from pyprof.analysis.prediction.predicting import Answer
from pyprof.analysis.summary import Summary
from pyprof.model.trial_results import TrialResults
from pyprof.report.sections import SECTIONS
from pyprof.report.sections.blocks import Block, Fact
from pyprof.report.sections.predicted_times import PredictedTimesSection
from pyprof.report.sections.scopes import ALL, ANY, PageContext, Scope, rank_names, scopes
from pyprof.report.sections.section import Section


class Content(NamedTuple):
    """What a panel holds in one scope."""

    subtitle: str
    facts: Sequence[Fact]
    blocks: Sequence[Block]
    why_empty: str = ""


class Panel(NamedTuple):
    id: str
    title: str
    contents: dict[str, Content]  # by `period/rank`, of which either can be ANY; the page opens on the first

    @property
    def is_empty(self) -> bool:
        return not any(each.facts or each.blocks for each in self.contents.values())


class Layout:
    def __init__(self, summary: Summary, predictions: Sequence[Answer], trials: TrialResults | None) -> None:
        self.explored = explored = summary[Exploration]
        self.scopes = list(scopes(explored, summary)) if explored else []
        self._by_choice = {(scope.period, scope.rank): scope for scope in self.scopes}
        self._any = Scope(ANY, ANY, summary)
        self._context = PageContext(
            self._any, explored, predictions, rank_names(explored) if explored else {}, trials
        )
        self.is_predicted = summary[PretendedScript] is not None
        self._shown = [kind for kind in SECTIONS if explored or not kind(summary).needs_work]

    def header(self) -> list[Fact]:
        """The facts under the page's title, which are about the whole capture."""
        sections = (self._section(kind, CAPTURE, ALL) for kind in SECTIONS if kind.in_page_header)
        return [fact for section in sections for fact in section.facts() if fact.text]

    def panels(self) -> list[Panel]:
        """The empty ones come last, if they say what to record. That advice is of no use for a prediction."""
        panels = list(self._every_panel())
        filled = [panel for panel in panels if not panel.is_empty]
        if self.is_predicted:
            return sorted(filled, key=lambda panel: panel.id != PredictedTimesSection.id)
        empty = (panel for panel in panels if panel.is_empty)
        return [
            *filled,
            *(panel for panel in empty if any(each.why_empty for each in panel.contents.values())),
        ]

    def _every_panel(self) -> Iterator[Panel]:
        contents = {scope.key: self._headline(scope) for scope in self.scopes or [self._any]}
        yield Panel("summary", "Summary" if self.explored else "", contents)
        for kind in self._shown:
            if kind.title:
                yield Panel(kind.id, kind.title, dict(self._contents(kind)))

    def _headline(self, scope: Scope) -> Content:
        kinds = [kind for kind in self._shown if not (kind.title or kind.in_page_header)]
        sections = [self._section(kind, scope.period, scope.rank) for kind in kinds]
        facts = [fact for section in sections for fact in section.facts()]
        return Content(scope.words, facts, [block for section in sections for block in section.blocks()])

    def _contents(self, kind: type[Section]) -> Iterator[tuple[str, Content]]:
        choices = dict.fromkeys(
            (scope.period if kind.follows_period else ANY, scope.rank if kind.follows_rank else ANY)
            for scope in self.scopes or [self._any]
        )
        for period, rank in choices:
            section = self._section(kind, period, rank)
            facts, blocks = list(section.facts()), list(section.blocks())
            yield (
                f"{period}/{rank}",
                Content(section.subtitle if blocks else "", facts, blocks, section.why_empty),
            )

    def _section(self, kind: type[Section], period: str, rank: str) -> Section:
        """A section that follows only one of the two choices sees the whole capture, or all ranks."""
        scope = self._any
        if self.explored and (kind.follows_period or kind.follows_rank):
            scope = self._by_choice[
                period if kind.follows_period else CAPTURE, rank if kind.follows_rank else ALL
            ]
        return kind(scope.summary, page=self._context._replace(scope=scope))
