"""A summary as one HTML file that needs no network."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from pyprof import __version__
from pyprof.analysis.prediction.predicting import Answer
from pyprof.analysis.request import MEMORY_KEYS, MemoryRequest, Request
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import percent
from pyprof.model.trial_results import TrialResults
from pyprof.report.html.panels import Layout
from pyprof.report.html.payload import clipped, packs, plain

_ASSETS = Path(__file__).with_name("assets")
# They are joined into one script. Only the last one runs anything.
_SCRIPTS = [
    *("elements", "units", "place", "view", "work", "lanes", "links", "table", "details", "ops", "roofline"),
    *("modules", "painting", "gestures", "bar", "timeline", "memory", "findings", "controls", "main"),
]


def for_a_page(request: Request) -> Request:
    return replace(request, memory=MemoryRequest(MEMORY_KEYS, history=True), explore=True)


def render_html(
    summary: Summary, predictions: Sequence[Answer] = (), trials: TrialResults | None = None
) -> str:
    """The request that gave `summary` must have gone through `for_a_page`."""
    layout = Layout(summary, predictions, trials)
    blocks: dict[str, int] = {}

    def for_script(block: object) -> int:
        """A block that several scopes share is stored once."""
        return blocks.setdefault(json.dumps(plain(block)), len(blocks))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "text": clipped,
        "prose": _with_code,
        "percent": percent,
        "for_script": for_script,
    }
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html").render(
        summary=summary,
        title=_title(summary.run.files),
        is_predicted=layout.is_predicted,
        overview=layout.header(),
        panels=layout.panels(),
        # The template calls this last, when the panels have listed their blocks.
        packs=lambda: packs(summary, layout.explored, layout.scopes, list(map(json.loads, blocks))),
        version=__version__,
        style=(_ASSETS / "report.css").read_text(encoding="utf-8"),
        script="\n".join((_ASSETS / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS),
    )


def _with_code(text: str) -> Markup:
    """Escapes the text, and marks what stands in backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(clipped(text)))))


def _title(files: list[str]) -> str:
    folders = {os.path.basename(os.path.dirname(os.path.abspath(file))) for file in files}
    if len(files) == 1:
        return os.path.basename(files[0])
    return f"{folders.pop()} ({len(files):,} files)" if len(folders) == 1 else f"{len(files):,} files"
