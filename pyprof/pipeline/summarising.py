"""From files to a summary: here, in local processes or on a cluster."""

from collections.abc import Iterator
from dataclasses import replace

from pyprof.analysis.file_names import file_names
from pyprof.analysis.request import Request
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import counted
from pyprof.model.errors import PyprofError, UsageError
from pyprof.model.progress import progress
from pyprof.model.tables import Capture
from pyprof.parse.archives import split_name
from pyprof.parse.collection import Input
from pyprof.parse.formats import RECORDS
from pyprof.pipeline.digest import Digest, summarise_with
from pyprof.pipeline.inputs import Inputs, is_stream
from pyprof.pipeline.job import Job, joins_windows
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
    notes: list[str] = []

    def reduce(request: Request) -> Digest:
        while True:
            files = inputs.to_read(joins_windows(request))
            tasks = _tasks(files, request, replace(pricing, captures=(*pricing.captures, *inputs.captures)))
            job = Job(request)
            with progress("reading", len(files), "file", shown=len(files) > 1) as advance:
                for windows, reduced in zip(files, _reduced(tasks, jobs, scheduler, kept), strict=True):
                    job.add(windows, reduced)
                    advance(1)
            if not job.revises(inputs, on_a_cluster=scheduler is not None):
                break
        digest = job.digest()
        if not digest.run.files:
            others = f" (and {counted(len(files) - 1, 'other file')} can't be read)" if len(files) > 1 else ""
            raise PyprofError(digest.run.failures[0] + others)
        notes[:] = job.notes(inputs)
        return digest

    summary = summarise_with(reduce, request)
    summary.notes[:0] = notes
    return summary


def _tasks(files: list[list[Input]], request: Request, pricing: PricingOptions) -> list[Task]:
    request = replace(request, several_files=len(files) > 1)
    firsts = [windows[0] for windows in files]
    names = file_names([file.name for file in firsts])
    for name, alone in file_names([file.name for file in firsts if file.format not in RECORDS]).items():
        names[name] = names[name]._replace(rank=alone.rank)
    return [
        Task(first.name, first.path, names[first.name], _for(first, request), pricing, tuple(later))
        for first, *later in files
    ]


def _for(file: Input, request: Request) -> Request:
    return replace(request, scenario=request.scenario and request.scenario.for_file(file.name))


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
