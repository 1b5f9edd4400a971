"""The one list of sections, from which the text, the JSON and the HTML report are all made.

To add a section, write a subclass of `Section` in a file of its own, and list it here. The list is in the
order in which the sections are shown.
"""

from pyprof.report.sections import (
    charts,
    counters,
    coverage,
    critical,
    findings,
    groups,
    headline,
    limit,
    memory_chart,
    peak_memory,
    predicted_times,
    pretended_script,
    ranks,
    step_table,
    steps,
    wall_time,
)
from pyprof.report.sections.section import Section
from pyprof.report.sections.trials.panel import TrialSection

SECTIONS: list[type[Section]] = [
    headline.Overview,
    pretended_script.PretendedScriptSection,
    steps.StepSection,
    limit.LimitSection,
    wall_time.WallTimeSection,
    headline.RateSection,
    coverage.PricedShareSection,
    peak_memory.MemorySection,
    TrialSection,
    findings.FindingSection,
    predicted_times.PredictedTimesSection,
    charts.TimelineSection,
    step_table.StepTableSection,
    counters.CounterSection,
    critical.CriticalSection,
    groups.GroupSection,
    charts.RooflineSection,
    charts.CategorySection,
    charts.ModuleSection,
    ranks.RankSection,
    ranks.CollectiveSection,
    memory_chart.MemoryChartSection,
    coverage.CoverageSection,
]
# The text begins with these, and then gives the findings and the table. The other sections follow as details.
ANSWER: list[type[Section]] = [
    headline.Overview,
    pretended_script.PretendedScriptSection,
    steps.StepSection,
    limit.LimitSection,
]


def summary_sections() -> list[type[Section]]:
    """The sections of `pyprof summary`, as text or as JSON."""
    return [section for section in SECTIONS if section.in_summary]
