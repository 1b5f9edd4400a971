"""The tables and thresholds with which the page's script adds work up and words it.

The reader's search decides which work is summed, so those sums can't be made beforehand. The script has
no copy of these values, and `tests/report/html/test_rules.py` holds its results against Python's.
"""

from pyprof.analysis import units
from pyprof.analysis.explore.sites import CUT
from pyprof.analysis.keys import keying
from pyprof.analysis.measures.groups import counts_rows
from pyprof.analysis.measures.modules import DEEPEST_MODULE
from pyprof.analysis.request import PHASES
from pyprof.analysis.totals import RATED_SHARE
from pyprof.report.sections.section import Record
from pyprof.report.sections.totals import COLUMNS, PRICED_SHARE

_KEY_LABELS = {
    "shape": "Op and shape",
    "op": "Op",
    "kernel": "Kernel",
    "line": "Line",
    "path": "Module",
    "class": "Class",
    "layer": "Layer",
    "category": "Category",
    "phase": "Phase",
    "dtype": "Dtype",
}
_KEYS_THAT_CAN_BE_UNKNOWN = ("op", "kernel", "line", "path", "layer", "dtype")


def rules() -> Record:
    outside_modules = dict.fromkeys(_name("path", None, phase) for phase in PHASES)
    return {
        "units": {
            "times": units.TIME_UNITS,
            "prefixes": units.PREFIXES,
            "decimals": units.DECIMALS,
            "rounds_up": units.ROUNDS_UP,
            "rounds_to_zero": units.ROUNDS_TO_ZERO,
            "whole_counts_from": units.WHOLE_COUNTS_FROM,
        },
        "keys": _KEY_LABELS,
        "keys_that_count_rows": [key for key in _KEY_LABELS if counts_rows(key)],
        "columns": {column.label: column for column in COLUMNS},
        "priced_share": PRICED_SHARE,
        "rated_share": RATED_SHARE,
        "deepest_module": DEEPEST_MODULE,
        "cut": CUT,
        "unknown_names": {key: _name(key) for key in _KEYS_THAT_CAN_BE_UNKNOWN},
        "outside_modules": list(outside_modules),
    }


def place_names(path: str | None, line: str | None) -> Record:
    """The names that a place can have in the table of ops, where a function's first line is marked."""
    return {"path": path, "lines": [_name("line", line, is_def) for is_def in (False, True)] if line else []}


def _name(key: str, *values: object) -> str:
    """The name of the group of rows that have these values. Without values, it is that of unknown ones."""
    columns, name = keying(key, "")
    return name(values or (None,) * len(columns))[0]
