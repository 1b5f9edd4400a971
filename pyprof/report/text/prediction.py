"""A prediction as text."""

from collections.abc import Iterable, Sequence

from pyprof.analysis.critical.measure import Critical
from pyprof.analysis.prediction.predicting import Answer, Prediction, made_among
from pyprof.report.sections.blocks import Block, Lines, Table
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.findings import FindingSection
from pyprof.report.sections.groups import GroupSection
from pyprof.report.sections.planning.memory import memory_advice
from pyprof.report.sections.planning.patches import edits_of
from pyprof.report.sections.planning.settings import SettingsSection
from pyprof.report.sections.prediction import as_lines, prediction_blocks, script_facts
from pyprof.report.sections.pretended_script import PretendedScriptSection
from pyprof.report.text.page import Page
from pyprof.report.text.settings import write_settings
from pyprof.report.text.summary import title, write_entries, write_sections
from pyprof.report.text.trials import write_code

LIMITS_SHOWN = 6


def render_predictions(answers: Sequence[Answer], page: Page, top: int | None = None) -> str:
    predictions = made_among(answers)
    first = predictions[0]
    page.heading(title(first.measured))
    if not first.script:
        _write_blocks(page, prediction_blocks(predictions, top))
        if first.predicted[Critical] and len(predictions) == 1:
            page.blank()
            page.heading("What limits it then")
            write_sections(page, [CriticalSection(first.predicted, top or LIMITS_SHOWN)])
    elif len(answers) == 1:
        _write_script(page, first, top, GroupSection(first.predicted, top).blocks())
    else:
        settings = SettingsSection(answers)
        page.blank()
        write_settings(page, settings)
        page.blank()
        _write_blocks(page, as_lines(settings.facts()))
        page.blank()
        page.heading(f"In full: {settings.featured.setting}")
        ops = settings.compared_ops(top) or GroupSection(settings.featured.predicted, top).blocks()
        _write_script(page, settings.featured, top, ops)
    return str(page)


def _write_script(page: Page, prediction: Prediction, top: int | None, ops: Iterable[Block]) -> None:
    """A trace has its ops and findings in its summary, which a script lacks."""
    kinds_of_step = PretendedScriptSection(prediction.measured).blocks()
    _write_blocks(
        page,
        [*as_lines(script_facts(prediction)), *kinds_of_step, *prediction_blocks([prediction], top), *ops],
    )
    if edits := edits_of(prediction):
        page.blank()
        page.heading("To make the same changes by hand")
        for code in edits:
            write_code(page, code)
    if advice := memory_advice(prediction):
        page.blank()
        write_entries(page, advice)
    write_sections(page, [FindingSection(prediction.predicted)])


def _is_below_the_first_lines(block: Block) -> bool:
    return not isinstance(block, Lines) or not block.label


def _write_blocks(page: Page, blocks: Iterable[Block]) -> None:
    for block in sorted(blocks, key=_is_below_the_first_lines):
        if isinstance(block, Table):
            page.blank()
            page.table(block)
        elif isinstance(block, Lines) and block.label:
            page.paragraphs(block.label, block.lines)
        elif isinstance(block, Lines):
            page.paragraph("", block.lines[0], 0)
