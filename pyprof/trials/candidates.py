"""Which fixes are worth a trial, and in what order."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from pyprof.fixes.catalogue import patches_for
from pyprof.fixes.patches.listing import PATCHES
from pyprof.launch.plan import Program
from pyprof.model.errors import UsageError
from pyprof.model.patch_outcomes import Choice, Outcome, Setting

WORKERS = "workers"
NOTABLE_WAIT = (
    0.03  # Workers can save no more than the loader's share of the step, and less than this is no gain.
)


class Candidate(NamedTuple):
    name: str
    settings: tuple[Setting, ...] = (None,)  # the likeliest first
    is_slow_to_start: bool = False
    command: str = ""  # that tries it alone, with no limit on the time


class Selection(NamedTuple):
    candidates: list[Candidate]
    skipped: dict[str, str]  # each with the reason


def command_of(program: Program) -> str:
    return shlex.join([*(["-m"] if program.is_module else []), program.target, *program.arguments])


def try_command(program: Program, names: Iterable[str]) -> str:
    launcher = [f"torchrun --nproc-per-node {program.ranks} -m"] if program.ranks else []
    return " ".join([*launcher, "pyprof try", *(f"--fix {name}" for name in names), command_of(program)])


def named_patches(names: Iterable[str]) -> list[str]:
    """What the values of `--fix` stand for. Each is a patch's name, or the id of a finding that has patches."""
    chosen: list[str] = []
    for name in names:
        if not (patches := patches_for(name)):
            close = get_close_matches(name, PATCHES, 1)
            hint = f"did you mean {close[0]}?" if close else f"those are {', '.join(PATCHES)}"
            raise UsageError(f"--fix {name}: not a fix that can be tried; {hint}")
        chosen += patches
    return list(dict.fromkeys(chosen))


def choices_to_look_at(names: Sequence[str], ranks: int) -> tuple[Choice, ...]:
    """A script that has workers may still gain from more, so the look is with the most that would be tried."""
    most_workers = max(int(each or 0) for each in PATCHES[WORKERS].settings(ranks))
    return tuple(Choice(name, most_workers if name == WORKERS else None) for name in names or PATCHES)


def best_outcomes(outcomes: Iterable[Outcome]) -> dict[str, Outcome]:
    """A patch counts as applied if it was in any rank."""
    ordered = sorted(outcomes, key=lambda outcome: outcome.status == "applied")
    return {outcome.name: outcome for outcome in ordered}


def why_skipped(outcome: Outcome) -> str:
    return f"{outcome.status}: {outcome.reason}"


def select(
    names: Sequence[str],
    program: Program,
    looks: Mapping[str, Outcome],
    stakes: Mapping[str, int],
    ranks: int,
    own_workers: int,
) -> Selection:
    """`names` are the user's, if any. `stakes` has the time that the findings put on each patch."""
    candidates, skipped = [], {}
    for name in names or PATCHES:
        patch, settings = PATCHES[name], PATCHES[name].settings(ranks)
        command = try_command(program, [name])
        if name == WORKERS:
            # One worker would hide that several repeat each other's data, and is seldom the best number.
            # With no more workers to add, the patch can still keep them alive between epochs.
            more = [each for each in settings if int(each or 0) > own_workers]
            settings = tuple(sorted(more, key=lambda each: each == 1)) or (own_workers,)
        if looks[name].status != "applied":
            skipped[name] = why_skipped(looks[name])
        elif not names and patch.aim == "memory":
            skipped[name] = f"it trades time for memory; `{command}` measures both"
        elif not names and patch.is_slow_to_start and name not in stakes:
            skipped[name] = f"no finding suggests it, and it is slow to start; `{command}` tries it"
        else:
            candidates.append(Candidate(name, settings, patch.is_slow_to_start, command))

    def promise(candidate: Candidate) -> tuple[bool, bool, int]:
        """A fault such as anomaly detection has no finding, and hides the other gains while it lasts."""
        name = candidate.name
        return (
            candidate.is_slow_to_start,
            not (name in stakes or PATCHES[name].suggests_itself),
            -stakes.get(name, 0),
        )

    return Selection(sorted(candidates, key=promise), skipped)
