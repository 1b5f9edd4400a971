"""Each section of a summary, built once, as data. Text, HTML and JSON show every section listed here."""

from pyprof.report.sections import coverage, findings, groups, headline, peak_memory, ranks, steps, wall_time

SECTIONS = (
    headline.Overview,
    steps.StepSection,
    wall_time.WallTimeSection,
    headline.RateSection,
    peak_memory.MemorySection,
    groups.GroupSection,
    ranks.RankSection,
    ranks.CollectiveSection,
    coverage.CoverageSection,
    findings.FindingSection,
)
