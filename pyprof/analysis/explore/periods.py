"""The periods that a page can show: the whole capture, a mean step, or a mean step of one kind."""

from pyprof.analysis.measures.serving import KINDS
from pyprof.analysis.measures.step_kinds import bands
from pyprof.analysis.process import File

CAPTURE, STEP = "capture", "step"
_BANDS = {2: ("fast", "slow"), 3: ("fast", "medium", "slow"), 4: ("fastest", "fast", "slow", "slowest")}
STEP_KINDS = (*KINDS, "fastest", "fast", "medium", "slow", "slowest")


def includes(period: str, own: str | None) -> bool:
    """Whether work of the period `own` counts in `period`. Work outside the counted steps has None."""
    return period in (CAPTURE, own) or (period == STEP and own is not None)


def step_kinds(file: File) -> dict[int, str]:
    """The kind of each counted step, by its number, in the first rank that has any.

    An inference engine names the kinds. Otherwise they are told apart by their times.
    """
    counted = next((rank.counted for rank in file.ranks if rank.counted.height), None)
    if counted is None:
        return {}
    if named := dict(counted.drop_nulls("kind").select("step", "kind").iter_rows()):
        return named if len(set(named.values())) > 1 else {}
    found = bands(dict(counted.select("step", "time").iter_rows()))
    names = _BANDS.get(len(found), ())
    return {number: name for name, numbers in zip(names, found, strict=False) for number in numbers}
