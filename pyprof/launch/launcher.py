"""The one way to start a user's script, wait for it, and clean up after it."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TypeVar

from pyprof.launch import tool_helpers
from pyprof.launch.plan import Plan, Program, Task
from pyprof.launch.protection.output import output_to_stderr
from pyprof.launch.protection.running import Protection
from pyprof.launch.protection.scratch import Scratch
from pyprof.launch.relay import Job, Relay
from pyprof.model.messages import tell

_PLAN_FILE = "plan"
_Self = TypeVar("_Self", bound="Launcher")


class Launcher:
    """Runs a script as the user's own job, with the user's terminal, files and interpreter options.

    Inside the `with` block, signals go to the script and cannot harm this process, so the caller has time to
    collect what the script left in `folder`. The folder is deleted when the block ends.
    """

    def __init__(self) -> None:
        self.relay = Relay()
        self._cleanup = ExitStack()

    def __enter__(self: _Self) -> _Self:
        with ExitStack() as cleanup:
            cleanup.enter_context(self.relay)
            folder = tempfile.TemporaryDirectory(prefix="pyprof-", ignore_cleanup_errors=True)
            self.folder = Path(cleanup.enter_context(folder))
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._cleanup.close()

    def run(self, program: Program, task: Task, tool: Sequence[str] = ()) -> int:
        """Run the program to its end, and give its exit code as a shell would.

        `tool` is the start of a command line, such as nsys's, that runs the rest of it.
        """
        with _descriptors_past(tool) as descriptors:
            plan = Plan(program, task, self.folder, self.relay.ignored_signals, bool(tool), descriptors)
            plan_file = self.folder / _PLAN_FILE
            plan_file.write_bytes(pickle.dumps(plan))
            child = ["-m", "pyprof.launch.child", str(plan_file), program.target, *program.arguments]
            return self.run_python(child, tool)

    def run_python(self, arguments: Sequence[str], tool: Sequence[str] = ()) -> int:
        options = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        if getattr(sys.__stdout__, "write_through", False):
            options.append("-u")
        command = [*tool, sys.executable, *options, *arguments]
        sys.stdout.flush()
        if not tool:
            return self.relay.run(command, Job.FOREGROUND, self.folder, close_fds=False)
        code = self._run_under_tool(command)
        if code and self.relay.has_tool_failed_to_start and not self.relay.is_asked_to_stop:
            # nsys does this about once in a thousand starts, with a race among its own processes.
            tell(f"{Path(tool[0]).name} ended before it started the script, and is tried once more")
            code = self._run_under_tool(command)
        return code

    def _run_under_tool(self, command: list[str]) -> int:
        environment = {**os.environ, tool_helpers.MARK: str(self.folder)}
        with self.tool_log.open("wb") as log:
            stdout = log if os.name == "posix" else None
            code = self.relay.run(
                command, Job.UNDER_TOOL, self.folder, close_fds=False, stdout=stdout, env=environment
            )
        if self.relay.has_tool_failed_to_start:
            tool_helpers.end_helpers(self.folder)
        return code

    @property
    def tool_log(self) -> Path:
        """The tool's own progress messages, which are worth showing only if it fails."""
        return self.folder / "tool.log"

    def has_lost_its_files(self) -> bool:
        """A run can last so long that the system cleans old files out of the temporary folder."""
        return not (self.folder / _PLAN_FILE).exists()


class ProtectedLauncher(Launcher):
    """Runs a script for pyprof's own ends: it can change nothing outside `folder`, and it prints to stderr.

    The processes that the script starts end with it. A signal that asks to stop, such as Ctrl-C, reaches the
    script first, and takes effect in this process once the `with` block has cleaned up.

    With `unprotected`, Python's writes are still redirected, but the operating system stops no others.
    """

    def __init__(self, environment: Mapping[str, str], unprotected: bool = False) -> None:
        super().__init__()
        self._environment, self._unprotected = environment, unprotected
        self.unwritten: list[str] = []  # the files that the script meant to change, as it named them
        self._oversight: tuple[Path, Callable[[], bool]] | None = None

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self.relay.obey_request_to_stop()

    def forget_changes(self) -> None:
        """The next run starts from the user's own files again. Only the compilers' caches are kept."""
        Scratch(str(self.folder)).forget_changes()

    @contextmanager
    def unattended(self, log: Path, should_end: Callable[[], bool]) -> Iterator[None]:
        """Runs in this block get no input, print to `log`, and are killed as soon as `should_end` says so."""
        self._oversight = log, should_end
        try:
            yield
        finally:
            self._oversight = None

    def run_python(self, arguments: Sequence[str], tool: Sequence[str] = ()) -> int:
        protection = Protection(str(self.folder), self._unprotected)
        # Python gets none of our own options, since -E, -I and -S would switch the redirection off.
        command = [*protection.guard, *tool, sys.executable, *arguments]
        environment = protection.environment({**os.environ, **self._environment})
        log, should_end = self._oversight or (None, None)
        with log.open("wb") if log else output_to_stderr() as output:
            streams = {"stdin": subprocess.DEVNULL if log else None, "stdout": output, "stderr": output}
            code = self.relay.run(command, Job.OURS, self.folder, should_end, env=environment, **streams)
        protection.check_was_enforced()
        self.unwritten = protection.unwritten()
        return code


@contextmanager
def _descriptors_past(tool: Sequence[str]) -> Iterator[tuple[int, ...]]:
    """A tool gives the script pipes as stdout and stderr, so the real ones go under other numbers."""
    descriptors = (os.dup(1), os.dup(2)) if tool and os.name == "posix" else ()
    try:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        yield descriptors
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
