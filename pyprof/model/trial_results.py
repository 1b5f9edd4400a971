"""What `pyprof try` found. This is also its JSON, so a new field needs a default."""

from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from pyprof.model.errors import InputError
from pyprof.model.patch_outcomes import Edit, Setting

VERSION = 1

Verdict = Literal["faster", "no gain", "slower", "rejected", "skipped"]
Numbers = Literal["same", "rounding", "random draws", "data order", "within noise", "unchecked", "diverges"]


class Variant(Struct, kw_only=True):
    """The script with some fixes, or with none. A figure is None if it was not measured."""

    fixes: list[str] = []
    settings: dict[str, Setting] = {}
    runs: int = 0
    step_ns: int | None = None
    step_range_ns: tuple[int, int] | None = None
    peak_bytes: int | None = None  # of one GPU, or else the same as `peak_host_bytes`
    peak_host_bytes: int | None = None  # of all its processes
    against: list[str] = []  # the fixes of the variant that it is compared with
    speedup: float | None = None
    speedup_range: tuple[float, float] | None = None
    one_off_ns: int | None = None  # how much longer it takes to get going, with empty compilers' caches
    cached_one_off_ns: int | None = None  # the same once they are filled
    payback_steps: int | None = None
    numbers: Numbers | None = None
    numbers_detail: str = ""


class Trial(Variant, kw_only=True):
    verdict: Verdict
    reason: str = ""
    against_trial: int | None = None  # the place of that variant among the trials; None for the baseline


class Advised(Struct):
    name: str
    change: str


class Best(Variant, kw_only=True):
    confirmed: bool = False  # by runs that had no part in choosing it
    changes: list[Advised] = []
    edits: list[Edit] = []


class TrialResults(Struct, kw_only=True):
    version: int
    command: str  # the script and its arguments
    device: str
    ranks: int
    step: str  # what a step is, and which were timed
    seconds: float  # that the search took
    interrupted: bool
    baseline: Variant
    trials: list[Trial]  # the skipped ones come last
    best: Best
    notes: list[str] = []


class _Versioned(Struct):
    version: int


def encode_results(results: TrialResults) -> str:
    return msgspec.json.format(msgspec.json.encode(results), indent=1).decode()


def read_results(path: str | Path) -> TrialResults:
    text = Path(path).read_bytes()
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) > VERSION:
            raise InputError(path, f"holds trials of version {version}; a newer pyprof reads it")
        return msgspec.json.decode(text, type=TrialResults)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InputError(path, f"is not the JSON of `pyprof try`: {error}") from error
