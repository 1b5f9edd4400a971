"""Runs either half of the self-test, or both, and prints a line for each program."""

import shlex
from collections import Counter
from collections.abc import Callable

from pyprof.machine.self_test.claims import Index, Outcome
from pyprof.machine.self_test.recording import record
from pyprof.model.output import printable

_MOST_CHARACTERS = 300  # A longer reason would flood the table, and the log has all of it.


def record_and_check(archive: str) -> int:
    index = record(archive)
    try:
        code = check(archive)
    except ImportError as error:
        code = _show(index, None)
        print(f"Nothing is checked yet, since {error.name} is not installed. Where all of pyprof is, run:")
        print(f"  pyprof doctor --self-test {printable(shlex.quote(archive))}")
    print(f"The traces and the log are in {printable(archive)}, for a bug report.")
    return code


def check(archive: str) -> int:
    from pyprof.machine.self_test.checking import faults_of, read_index

    index = read_index(archive)
    return _show(index, lambda outcome: faults_of(archive, outcome, index.has_gpu))


def _show(index: Index, faults_of: Callable[[Outcome], list[str]] | None) -> int:
    for name, text in index.machine.items():
        _line(name, text)
    print()
    verdicts: Counter[str] = Counter()
    for outcome in index.outcomes:
        verdict, details = str(outcome.status), [outcome.reason]
        if verdict == "recorded" and faults_of:
            faults = faults_of(outcome)
            verdict, details = ("failed", faults) if faults else ("passed", [])
        verdicts[verdict] += 1
        first, *others = details or [""]
        _line(outcome.name, f"{verdict.upper() if verdict == 'failed' else verdict:<8} {first}")
        for detail in others:
            _line("", f"{'':<8} {detail}")
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()) or "Nothing ran"
    print(f"\n{counts}, on {'a GPU' if index.has_gpu else 'the CPU'}.")
    return int(bool(verdicts["failed"]) or not (verdicts["passed"] or verdicts["recorded"]))


def _line(name: str, text: str) -> None:
    print(f"{printable(name):<24} {printable(text[:_MOST_CHARACTERS])}".rstrip(), flush=True)
