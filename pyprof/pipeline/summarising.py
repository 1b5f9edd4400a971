"""From files to a summary: here, in local processes or on a cluster."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pyprof.analysis.file_names import file_names
from pyprof.analysis.request import Request
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import counted
from pyprof.model.errors import PyprofError, UsageError
from pyprof.model.progress import progress
from pyprof.model.tables import Capture
from pyprof.parse.archives import split_name
from pyprof.parse.collection import Input, are_numbered_apart
from pyprof.parse.formats import RECORDS
from pyprof.pipeline.digest import Digest, summarise_with
from pyprof.pipeline.inputs import Inputs, is_stream
from pyprof.pipeline.tasks import Reduced, Task, failure, reduce_file
from pyprof.pipeline.workers import default_jobs, in_processes
from pyprof.prof.options import PricingOptions

_DIED = "the process that read it died, also when run alone; is memory short?"


def summarise_files(
    inputs: Inputs,
    request: Request,
    pricing: PricingOptions,
    jobs: int | None = None,
    scheduler: str | None = None,
    kept: dict[str, Capture] | None = None,
) -> Summary:
    """Summarises the files as one job. An unreadable file is listed in `failures`; if all are, that is an error."""
    # Records come after the traces that they may repeat, and Parquet first, as it has the copies.
    files = sorted(inputs.files, key=lambda file: (file.format in RECORDS) + (file.format in RECORDS[1:]))
    names = file_names([file.name for file in files])
    for name, alone in file_names([file.name for file in files if file.format not in RECORDS]).items():
        names[name] = names[name]._replace(rank=alone.rank)
    repeats: dict[str, str] = {}
    captures: list[str] = []

    def reduce(request: Request) -> Digest:
        merged, first_with = Digest(), dict[Any, str]()
        options = replace(pricing, captures=(*pricing.captures, *inputs.captures))
        tasks = [Task(file.name, file.path, names[file.name], _for(file, request), options) for file in files]
        capturing, replays, lacks_a_capture = dict[Input, Digest](), False, False
        with progress("reading", len(files), "file", shown=len(files) > 1) as advance:
            for file, reduced in zip(files, _reduced(tasks, jobs, scheduler, kept), strict=True):
                digest, processes = reduced[:2]
                replays |= reduced.replays
                lacks_a_capture |= reduced.lacks_a_capture
                if reduced.only_captures:
                    capturing[file] = digest
                elif original := _repeated_by(file, [first_with.get(process) for process in processes]):
                    repeats[file.name] = original
                else:
                    merged.absorb(digest)
                    first_with |= dict.fromkeys(processes - first_with.keys(), file.name)
                advance(1)
        if replays and capturing:  # they are no ranks
            files[:] = [file for file in files if file not in capturing]
            captures.extend(file.name for file in capturing)
            if lacks_a_capture and not inputs.captures:
                inputs.captures += [file.path if scheduler is None else file.name for file in capturing]
                return reduce(request)
        for digest in () if replays else capturing.values():
            merged.absorb(digest)
        if not merged.run.files:
            others = f" (and {counted(len(files) - 1, 'other file')} can't be read)" if len(files) > 1 else ""
            raise PyprofError(merged.run.failures[0] + others)
        return merged

    summary = summarise_with(reduce, replace(request, several_files=len(files) > 1))
    if captures:
        others = f" and {counted(len(captures) - 1, 'other file')}" if len(captures) > 1 else ""
        summary.notes.insert(0, f"took {captures[0]}{others} for the capture of graphs, not for a rank")
    if repeats:
        repeat, original = next(iter(repeats.items()))
        others = f", and {counted(len(repeats) - 1, 'other file')} like it" if len(repeats) > 1 else ""
        summary.notes.insert(0, f"passed over {repeat}, which holds the same work as {original}{others}")
    return summary


def _for(file: Input, request: Request) -> Request:
    return replace(request, scenario=request.scenario and request.scenario.for_file(file.name))


def _repeated_by(file: Input, earlier: list[str | None]) -> str | None:
    """The file that this one repeats, if any. `earlier` names the file that first had each of its processes."""
    if file.format not in RECORDS or not earlier or None in earlier:
        return None
    original = min(filter(None, earlier))
    return None if are_numbered_apart(file.name, original) else original


def _reduced(
    tasks: list[Task], jobs: int | None, scheduler: str | None, kept: dict[str, Capture] | None
) -> Iterator[Reduced]:
    """Runs the tasks here, in local processes or on a cluster, and yields their results in order."""
    streams = [task.file for task in tasks if is_stream(task.path)]
    if scheduler is None:
        stored = {(split_name(task.path) or (task.path,))[0] for task in tasks}
        jobs = 1 if streams else min(jobs or default_jobs(stored), len(tasks))
        here = (
            reduce_file(task, kept if len(tasks) == 1 or task.file in streams else None) for task in tasks
        )
        results = here if jobs == 1 else in_processes(reduce_file, tasks, jobs)
        return (result or failure(task, _DIED) for task, result in zip(tasks, results, strict=True))
    if not scheduler.strip():
        raise UsageError("--scheduler needs an address")
    if streams:
        raise UsageError(f"{streams[0]}: a cluster can only read files")
    from pyprof.pipeline.cluster import on_cluster

    return on_cluster(tasks, scheduler)
