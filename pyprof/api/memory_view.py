"""What `Profile.memory` gives."""

from typing import Any

import polars as pl

from pyprof.analysis.summary import Summary
from pyprof.report.data.memory_record import FINDING_KEYS, GROUP_KEYS, memory_record
from pyprof.report.text.memory_explanation import render_memory
from pyprof.report.text.page import NOTEBOOK_WIDTH, Page


class MemoryView:
    """What `pyprof memory` prints. `groups` and `findings` are tables; `to_dict()` is its JSON."""

    def __init__(self, summary: Summary, key: str, top: int | None) -> None:
        self._summary, self._key, self._top = summary, key, top
        record = self.to_dict()
        self.peak_bytes: int = record["peak_bytes"]
        self.peak_reserved_bytes: int | None = record["peak_reserved_bytes"]
        self.groups = pl.DataFrame(record["groups"], GROUP_KEYS)
        self.findings = pl.DataFrame(record["findings"], FINDING_KEYS)

    def to_dict(self) -> dict[str, Any]:
        return memory_record(self._summary, self._key, self._top)

    def __repr__(self) -> str:
        return render_memory(self._summary, Page(), self._key, self._top)

    def _repr_html_(self) -> str:
        page = Page(NOTEBOOK_WIDTH, styled=True)
        render_memory(self._summary, page, self._key, self._top)
        return page.as_html()
