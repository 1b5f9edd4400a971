from dataclasses import replace

import polars as pl

from pyprof.analysis.request import Request
from pyprof.model.tables import STEPS, conform
from pyprof.pipeline.digest import summarise
from pyprof.report.html.page import for_a_page, render_html
from tests.analysis.made import US


def write_page(folder, priced, steps=()):
    """The report of a priced capture. The steps' times are in microseconds."""
    if steps:
        table = pl.DataFrame(steps).with_columns(pl.col("start", "end") * US, partial=False, pid=1)
        priced = replace(priced, steps=conform(table, STEPS))
    path = folder / "made.html"
    path.write_text(render_html(summarise(priced, for_a_page(Request()))), encoding="utf-8")
    return path
