"""Reduces files on a Dask cluster whose workers see the same storage."""

import asyncio
import json
import logging
import os
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyprof import __version__
from pyprof.model.errors import PyprofError
from pyprof.pipeline.tasks import Reduced, Task, failure, reduce_file
from pyprof.pipeline.workers import QUEUED_PER_JOB

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 4  # a scheduler that is up answers at once, so a wrong address fails soon
NO_WORKER_SECONDS = 120  # a batch system may be restarting them
POLL_SECONDS = 2  # how often to check that the cluster still has workers


def on_cluster(tasks: list[Task], address: str) -> Iterator[Reduced]:
    """Runs the tasks on a Dask cluster. Dask reruns what a dead worker held, until one file has killed several."""
    with _connected(address) as client:
        from distributed import KilledWorker

        running: deque[Future] = deque()
        width, counted_at = 0, -float("inf")
        for index, task in enumerate(tasks):
            try:
                if time.monotonic() - counted_at > POLL_SECONDS:
                    width, counted_at = QUEUED_PER_JOB * max(_threads(client), 2), time.monotonic()
                for later in tasks[index + len(running) : index + width]:
                    running.append(client.submit(_reduce_there, _absolute(later), __version__, pure=False))
                yield _result(client, running.popleft(), address)
            except KilledWorker:
                yield failure(task, "every worker that read it died; is memory short?")
            except CancelledError as error:
                raise PyprofError(f"lost the connection to the Dask scheduler at {address}") from error
            except (OSError, RuntimeError) as error:
                raise PyprofError(f"the Dask cluster at {address} failed: {_first_line(error)}") from error
            except ImportError as error:
                raise PyprofError(f"the workers at {address} need pyprof installed: {error}") from error


@contextmanager
def _connected(address: str) -> Iterator["Client"]:
    if not find_spec("distributed"):
        raise PyprofError("--scheduler needs Dask: install pyprof with its `cluster` extra")
    import_module("distributed")  # it sets its log level when it loads
    # It logs, with tracebacks, the errors that it also raises.
    levels = {
        logger: logger.level for logger in map(logging.getLogger, ("distributed", "distributed.client"))
    }
    for logger in levels:
        logger.setLevel(logging.CRITICAL)
    try:
        with _connect(address) as client:
            yield client
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


def _connect(address: str) -> "Client":
    """Connects to a scheduler. `address` can also be the file that `dask scheduler --scheduler-file` wrote."""
    from distributed import Client, Security, rpc

    async def greet(found: str) -> None:
        # A client would wait for ever on a port that accepts and never answers.
        async with rpc(found, connection_args=Security().get_connection_args("client")) as scheduler:
            await asyncio.wait_for(scheduler.identity(), CONNECT_SECONDS)

    try:
        found = json.loads(Path(address).read_text())["address"] if os.path.isfile(address) else address
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs an event loop
            thread.submit(asyncio.run, greet(found)).result()
        return Client(found, timeout=CONNECT_SECONDS, set_as_default=False)
    except asyncio.TimeoutError:
        cause = f"no answer in {CONNECT_SECONDS} seconds"
    except Exception as error:  # another kind of server can answer anything
        cause = _first_line(error)
    raise PyprofError(f"cannot reach a Dask scheduler at {address}: {cause}")


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _threads(client: "Client") -> int:
    return sum(client.nthreads().values())


def _result(client: "Client", future: "Future", address: str) -> Any:
    last_seen = time.monotonic()
    while True:
        try:
            return future.result(timeout=POLL_SECONDS)
        except (TimeoutError, asyncio.TimeoutError):
            if _threads(client):
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > NO_WORKER_SECONDS:
                raise PyprofError(f"the Dask scheduler at {address} has no workers") from None


def _absolute(task: Task) -> Task:
    """Makes a task's paths absolute. Workers have another working directory, and don't see what was unpacked here."""
    device = task.pricing.device
    pricing = replace(
        task.pricing,
        formulas=tuple(map(os.path.abspath, task.pricing.formulas)),
        captures=tuple(map(os.path.abspath, task.pricing.captures)),
        device=os.path.abspath(device) if device and os.path.isfile(device) else device,
        config=task.pricing.config and os.path.abspath(task.pricing.config),
    )
    later = tuple(each._replace(path=os.path.abspath(each.name)) for each in task.later_windows)
    return replace(task, path=os.path.abspath(task.file), pricing=pricing, later_windows=later)


def _reduce_there(task: Task, version: str) -> Reduced:
    if version != __version__:
        raise PyprofError(
            f"a worker has pyprof {__version__}, and this is {version}; install the same on all"
        )
    return reduce_file(task)
