"""Adds up the files of one run, and leaves out those that turn out to be no ranks."""

from collections.abc import Iterator, Sequence

from pyprof.analysis.request import Request
from pyprof.analysis.units import counted
from pyprof.parse.collection import Input, are_numbered_apart
from pyprof.parse.formats import RECORDS
from pyprof.pipeline import relations
from pyprof.pipeline.digest import Digest
from pyprof.pipeline.inputs import Inputs, is_stream
from pyprof.pipeline.relations import Mark
from pyprof.pipeline.tasks import Reduced


def joins_windows(request: Request) -> bool:
    """A diff takes windows for repeated runs, which show the noise. Each window has a peak of memory of its own."""
    return not (request.noise or request.only_memory)


class Job:
    """One pass over the files. What a file is can depend on later ones, so doubtful files are summed apart."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._ranks, self._hosts = Digest(), Digest()  # the second has no GPU work and no rank
        self._capturing: dict[Input, Digest] = {}
        self._marks: dict[Input, tuple[Mark, ...]] = {}
        self._first_with: dict[tuple[object, ...], Input] = {}
        self._copies: dict[Input, Input] = {}
        self._later_windows: list[Input] = []
        self._replays = self._lacks_a_capture = self._has_gpu_work = False

    def add(self, windows: Sequence[Input], reduced: Reduced) -> None:
        file, marks = windows[0], reduced.marks
        self._replays |= reduced.replays
        self._lacks_a_capture |= reduced.lacks_a_capture
        if reduced.only_captures:
            self._capturing[file] = reduced.digest
            return
        if original := self._original_of(file, marks):
            self._copies[file] = original
            return
        for mark in marks:
            self._first_with.setdefault(mark, file)
            self._first_with.setdefault(mark.in_records, file)
        self._marks[file] = marks
        self._later_windows += windows[1:]
        self._has_gpu_work |= not all(mark.on_cpu for mark in marks)
        is_host = reduced.digest.run.ranks and all(mark.on_cpu and mark.rank is None for mark in marks)
        (self._hosts if is_host and relations.rank_in_name(file) is None else self._ranks).absorb(
            reduced.digest
        )

    def _original_of(self, file: Input, marks: Sequence[Mark]) -> Input | None:
        """The earlier file that this one repeats. Made-up ranks can be all alike, so a trace needs a rank for that."""
        is_records = file.format in RECORDS
        if not is_records and (self._request.noise or any(mark.rank is None for mark in marks)):
            return None
        earlier = [self._first_with.get(mark.in_records if is_records else mark) for mark in marks]
        if not earlier or None in earlier:
            return None
        original = min(filter(None, earlier), key=lambda each: each.name)
        return None if are_numbered_apart(file.name, original.name) else original

    def revises(self, inputs: Inputs, on_a_cluster: bool) -> bool:
        """Tell `inputs` what this pass found out about its files. If that is anything, they must be read again."""
        if self._replays and self._capturing and self._lacks_a_capture and not inputs.captures:
            inputs.captures += [file.name if on_a_cluster else file.path for file in self._capturing]
            inputs.capture_files += self._capturing
            return True
        if repeats := relations.merged_repeats(self._marks):
            inputs.repeats |= repeats
            return True
        if not joins_windows(self._request) or inputs.windows:
            return False
        stored = {file: marks for file, marks in self._marks.items() if not is_stream(file.path)}
        inputs.windows += relations.windows(stored)
        return bool(inputs.windows)

    def digest(self) -> Digest:
        """The sums of the ranks. Call it once."""
        if self._hosts.run.files and not self._has_gpu_work:
            self._ranks.absorb(self._hosts)
        for digest in () if self._replays else self._capturing.values():
            self._ranks.absorb(digest)
        self._ranks.run.files += [file.name for file in self._later_windows]
        return self._ranks

    def notes(self, inputs: Inputs) -> Iterator[str]:
        if repeats := self._copies | inputs.repeats:
            repeat, original = next(iter(repeats.items()))
            others = f", and {counted(len(repeats) - 1, 'other file')} like it" if len(repeats) > 1 else ""
            yield f"passed over {repeat.name}, which holds the same work as {original.name}{others}"
        if captures := [*inputs.capture_files, *(self._capturing if self._replays else ())]:
            yield f"took {_some([file.name for file in captures])} for the capture of graphs, not for a rank"
        if self._has_gpu_work and (hosts := self._hosts.run.files):
            yield f"passed over {_some(hosts)}: with no rank and no GPU work, it is a helper of the ranks"
        if self._later_windows:
            later = _some([file.name for file in self._later_windows])
            yield f"joined {later} to the same rank's earlier recording, without the time between them"


def _some(names: Sequence[str]) -> str:
    return f"{names[0]} and {counted(len(names) - 1, 'other file')}" if len(names) > 1 else names[0]
