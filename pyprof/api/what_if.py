"""What `Profile.critical` and `Profile.predict` give."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from pyprof.analysis.prediction.predicting import Answer, made_among
from pyprof.analysis.summary import Summary
from pyprof.report.data.prediction import critical_record, predictions_record
from pyprof.report.sections.critical import CriticalSection
from pyprof.report.sections.groups import GroupSection
from pyprof.report.text.page import Page
from pyprof.report.text.prediction import render_predictions
from pyprof.report.text.summary import render_critical


def groups_table(section: CriticalSection | GroupSection) -> pl.DataFrame:
    return pl.DataFrame(section.record()["groups"], section.record_keys(), infer_schema_length=None)


class CriticalView:
    """What `pyprof critical` prints. `groups` is a table; `to_dict()` is its JSON."""

    def __init__(self, summary: Summary, top: int | None) -> None:
        self._summary, self._top = summary, top

    @property
    def groups(self) -> pl.DataFrame:
        return groups_table(CriticalSection(self._summary, self._top))

    def to_dict(self) -> dict[str, Any]:
        return critical_record(self._summary, self._top)

    def __repr__(self) -> str:
        return render_critical(self._summary, Page(), self._top)


class PredictionView:
    """What `pyprof predict` prints. `groups` is a table, with a `device` if `on` was given; `to_dict()` is its JSON."""

    def __init__(self, answers: Sequence[Answer], top: int | None) -> None:
        self._answers, self._predictions, self._top = answers, made_among(answers), top

    @property
    def groups(self) -> pl.DataFrame:
        tables = []
        for each in self._predictions:
            groups, target = groups_table(GroupSection(each.predicted, self._top)), each.device
            groups = groups.with_columns(device=pl.lit(target)) if target else groups
            if any(other.setting.gpus > 1 for other in self._predictions):
                groups = groups.with_columns(gpus=each.setting.gpus)
            if swept := each.setting.swept:
                groups = groups.with_columns(
                    swept=pl.struct(pl.lit(value).alias(name) for name, value in swept)
                )
            tables.append(groups)
        return pl.concat(tables, how="vertical_relaxed")

    def to_dict(self) -> dict[str, Any]:
        return predictions_record(self._answers, self._top)

    def __repr__(self) -> str:
        return render_predictions(self._answers, Page(), self._top)
