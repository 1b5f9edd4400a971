"""How long a step truly takes, by the steps that ran before the recording, and whether those can be trusted."""

import statistics

from pyprof.analysis.measures.step_kinds import bands
from pyprof.analysis.process import Process
from pyprof.analysis.units import counted

FEWEST_SETTLED = 2  # one alone may be warm-up, and nothing would show it
CLEARLY_SLOWER = 1.25  # settled steps differ from each other by less than this factor


def true_steps(rank: Process) -> tuple[int, ...]:
    """The times whose mean is the true step, wherever that is shown or used. It is empty if that is unknown."""
    times = rank.capture.facts.unrecorded_step_ns
    if not times or doubt_about_true_step(rank):
        return ()
    if bands(dict(rank.counted.select("step", "time").iter_rows())):  # slow steps are part of this program
        return tuple(times)
    usual = statistics.median(times)
    return tuple(time for time in times if time <= CLEARLY_SLOWER * usual)


def doubt_about_true_step(rank: Process) -> str | None:
    """Why its unrecorded steps can't be trusted, if it has any."""
    times, recorded = rank.capture.facts.unrecorded_step_ns, rank.counted["time"].to_list()
    if not times:
        return None
    usual, steps = statistics.median(times), counted(len(times), "step")
    # Recording never makes a step faster. Steps of several kinds have their mean and median apart.
    if any(recorded) and usual > CLEARLY_SLOWER * max(
        statistics.fmean(recorded), statistics.median(recorded)
    ):
        factor = usual / statistics.fmean(recorded)
        return (
            f"the {steps} with no recording took {factor:.1f} times as long as a recorded one, so the run was "
            "still warming up or was disturbed"
        )
    if len(times) < FEWEST_SETTLED:
        return f"only {steps} was timed with no recording, and it may be warm-up"
    if sum(time <= CLEARLY_SLOWER * usual for time in times) < FEWEST_SETTLED:
        return f"the {steps} with no recording had not settled"
    return None
