"""Whether several files are repeated runs of one program rather than the ranks of one job, and each run's times."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyprof.analysis.measures.true_step import true_steps
from pyprof.analysis.process import File
from pyprof.analysis.rows import IS_COMMUNICATION
from pyprof.analysis.summary import Measure, Summary

Times = dict[str, float]  # by the diff's measure; of one step where there are steps


def _of_repeats(measure: str, times: Sequence[int]) -> Times:
    return {
        measure: statistics.median(times),
        f"fastest {measure}": min(times),
        f"count of {measure}": len(times),
    }


class _Process(NamedTuple):
    file: str
    number: int | None
    is_part_of_a_job: bool
    times: Times


@dataclass
class Runs(Measure[list[Times]]):
    """The figures of repeated runs of one program. The result is empty unless there are several."""

    processes: list[_Process] = field(default_factory=list)

    @staticmethod
    def reduce(file: File) -> Iterator["Runs"]:
        if not file.request.noise:
            return
        facts = file.capture.facts
        for rank in file.ranks:
            steps = rank.counted.height if file.request.per_step else 0
            times: Times = {"work": int(rank.shown["duration"].sum()) / (steps or 1)}
            if facts.benchmark:
                times |= _of_repeats("benchmark", facts.benchmark.times_ns)
            if true := true_steps(rank):
                times |= _of_repeats("true steps", true)
            if rank.counted.height:
                times |= _of_repeats("steps", rank.counted["time"].to_list())
            if rank.activities:
                times["span"] = max(activity.extent.total for activity in rank.activities)
            in_a_job = (facts.world_size or 1) > 1 or rank.rows.select(IS_COMMUNICATION.any()).item()
            yield Runs([_Process(file.capture.file, rank.number, in_a_job, times)])

    def finish(self, summary: Summary) -> list[Times]:
        numbers = [each.number for each in self.processes if each.number is not None]
        is_job = any(each.is_part_of_a_job for each in self.processes) or len(set(numbers)) > 1
        runs: dict[object, list[Times]] = {}
        seen = Counter[int]()
        for each in self.processes:
            run: object = None if is_job else each.file
            if is_job and each.number is not None:  # a rank that comes again is another run's
                run = seen[each.number] = seen[each.number] + 1
            runs.setdefault(run, []).append(each.times)
        if len(runs) < 2:
            return []
        return [
            {
                name: statistics.fmean(times[name] for times in ranks)
                for name in set.intersection(*map(set, ranks))
            }
            for ranks in runs.values()
        ]
