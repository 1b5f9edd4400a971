"""The work on one file, wherever it runs."""

from dataclasses import dataclass
from typing import NamedTuple

from pyprof.analysis.file_names import FileName
from pyprof.analysis.request import Request
from pyprof.model.errors import InputError
from pyprof.model.tables import Capture
from pyprof.parse.capture_files import has_unmatched_replays
from pyprof.parse.collection import Input
from pyprof.parse.reading import read
from pyprof.pipeline.digest import Digest
from pyprof.pipeline.relations import Mark, marks_of
from pyprof.pipeline.windows import joined
from pyprof.prof.pricing import PricingOptions, price


@dataclass(frozen=True)
class Task:
    file: str
    path: str  # where it is from here
    name: FileName
    request: Request
    pricing: PricingOptions
    later_windows: tuple[Input, ...] = ()  # further recordings of the same process


class Reduced(NamedTuple):
    digest: Digest
    marks: tuple[Mark, ...] = ()
    replays: bool = False
    lacks_a_capture: bool = False
    only_captures: bool = False  # it captured graphs and replayed none


def reduce_file(task: Task, kept: dict[str, Capture] | None = None) -> Reduced:
    """Reads, prices and measures one file. `kept` saves the capture for a later task, as a pipe is read only once."""
    kept = {} if kept is None else kept
    if task.file not in kept:
        try:
            kept[task.file] = read(task.path, task.file, task.pricing.captures)
            if later := [read(each.path, each.name, task.pricing.captures) for each in task.later_windows]:
                kept[task.file] = joined([kept[task.file], *later])
        except InputError as error:
            return failure(task, error.cause)
        if not task.request.only_memory:
            kept[task.file] = price(kept[task.file], task.pricing)
    capture = kept[task.file]
    digest = Digest.of(capture, task.request, task.pricing.device, task.name)
    if task.request.only_memory:
        return Reduced(digest, marks_of(capture))
    replays = bool(capture.work["replayed"].any())
    lacks_a_capture = replays and has_unmatched_replays(capture)
    return Reduced(
        digest, marks_of(capture), replays, lacks_a_capture, len(capture.captured) > 0 and not replays
    )


def failure(task: Task, cause: str) -> Reduced:
    return Reduced(Digest(failure=f"{task.file}: {cause}"))
