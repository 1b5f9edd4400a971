"""One short row for each rank."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace

from pyprof.analysis.measures.collectives import Collectives
from pyprof.analysis.measures.runs import Runs
from pyprof.analysis.process import File, ProcessKey
from pyprof.analysis.summary import Measure, Summary
from pyprof.analysis.totals import Split


@dataclass(frozen=True, slots=True)
class Rank:
    """One rank's figures. Its times cover the scope: the counted steps, or else the whole capture."""

    key: ProcessKey
    name: str  # `rank 3`; else its process or file
    file: str
    time_ns: int
    step_ns: float | None  # mean
    steps: int  # times its devices
    split: Split | None
    communication_ns: int  # overlap counted once; what `split` does not list is hidden behind compute
    waiting_ns: int | None = None  # in collectives, for a later rank; None if none could be matched
    late_start_ns: int | None = None  # of that, what is only due to recordings that began at different times
    last_arrivals: int | None = None  # the collectives at which it was the last
    circle: ProcessKey | None = None  # the same for all ranks that wait for each other


@dataclass
class Ranks(Measure[list[Rank]]):
    listed: list[tuple[int | None, ProcessKey, Rank]] = field(default_factory=list)  # each with its number
    world_size: int | None = None

    @staticmethod
    def reduce(file: File) -> Iterator["Ranks"]:
        yield Ranks(world_size=file.capture.facts.world_size)
        for each in file.ranks:
            rank = Rank(
                key=each.key,
                name=each.name,
                file=file.capture.file,
                time_ns=each.scope_work_ns,
                step_ns=each.step_ns,
                steps=each.scope_steps,
                split=each.gaps.split if each.gaps else None,
                communication_ns=each.gaps.communication_ns if each.gaps else 0,
            )
            yield Ranks([(each.number, each.key, rank)])

    def finish(self, summary: Summary) -> list[Rank]:
        _, waits, circles, _ = summary[Collectives]
        ordered = sorted(self.listed, key=lambda entry: (entry[0] is None, entry[0] or 0))
        return [
            replace(rank, **asdict(waits[key]), circle=circles[key]) if key in waits else rank
            for _, key, rank in ordered
        ]

    def notes(self, summary: Summary) -> Iterator[str]:
        if summary[Runs]:
            return
        numbers = Counter(number for number, _, _ in self.listed if number is not None)
        if repeated := [number for number, count in numbers.items() if count > 1]:
            yield f"warning: rank {min(repeated)} occurs more than once; are these files all from one run?"
        if self.world_size and 1 < len(numbers) < self.world_size:
            yield f"warning: only {len(numbers):,} of {self.world_size:,} ranks are here"
