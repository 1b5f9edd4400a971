"""The results of `pyprof try` as text. They end with the edits."""

from pyprof.model.output import printable
from pyprof.model.trial_results import TrialResults
from pyprof.report.sections.blocks import Table
from pyprof.report.sections.trials.edits import Code
from pyprof.report.sections.trials.panel import edit_blocks, trial_blocks, trial_facts
from pyprof.report.text.page import Page


def render_trials(results: TrialResults, page: Page) -> str:
    page.heading(f"{results.command}: tried in {results.seconds:.0f} s")
    for block in trial_blocks(results, is_brief=True):
        page.blank()
        if isinstance(block, Table):
            page.table(block)
        else:
            page.paragraphs(block.label, block.lines)
    page.blank()
    for fact in trial_facts(results):
        page.paragraph(fact.label, fact.text)
    for block in edit_blocks(results):
        page.blank()
        if isinstance(block, Code):
            write_code(page, block)
        else:
            page.paragraphs(block.label, block.lines)
    return str(page)


def write_code(page: Page, code: Code) -> None:
    """It is never wrapped, and keeps its tabs, so that it can be pasted."""
    page.heading(code.label)
    page.lines += ["\t".join(map(printable, line.split("\t"))) for line in code.lines]
