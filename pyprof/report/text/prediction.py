"""A prediction as text."""

from pyprof.analysis.critical.measure import Critical
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.report.sections.blocks import Lines, Table
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.findings import FindingSection
from pyprof.report.sections.groups import GroupSection
from pyprof.report.sections.prediction import prediction_blocks, script_blocks
from pyprof.report.text.page import Page
from pyprof.report.text.summary import title, write_sections

LIMITS_SHOWN = 6


def _is_below_the_first_lines(block: Lines | Table) -> bool:
    return isinstance(block, Table) or not block.label


def render_predictions(predictions: list[Prediction], page: Page, top: int | None = None) -> str:
    predicted = predictions[0].predicted
    page.heading(title(predictions[0].measured))
    blocks = [*script_blocks(predictions), *prediction_blocks(predictions, top)]
    for block in sorted(blocks, key=_is_below_the_first_lines):
        if isinstance(block, Table):
            page.blank()
            page.table(block)
        elif block.label:
            page.paragraphs(block.label, block.lines)
        else:
            page.paragraph("", block.lines[0], 0)
    if predictions[0].script:  # A trace has these in its summary, which a script lacks.
        if len(predictions) == 1:
            write_sections(page, [GroupSection(predicted, top)])
        else:
            page.blank()
            page.heading(f"On the {predictions[0].device}")
        write_sections(page, [FindingSection(predicted)])
    elif predicted[Critical] and len(predictions) == 1:
        page.blank()
        page.heading("What limits it then")
        write_sections(page, [CriticalSection(predicted, top or LIMITS_SHOWN)])
    return str(page)
