"""The results of `pyprof try`. The report has them as a panel, and the command prints the same blocks."""

from collections.abc import Iterator, Sequence
from string import ascii_uppercase
from typing import get_args

from pyprof.analysis.units import amount, counted, duration
from pyprof.model.patch_outcomes import Status
from pyprof.model.trial_results import Trial, TrialResults, Variant
from pyprof.report.sections.blocks import Block, Column, Fact, Figure, Lines, Row, Table, figure
from pyprof.report.sections.section import Section
from pyprof.report.sections.trials.edits import edit_code

_MOST_EXPLAINED_SKIPS = 6
_NUMBERS = {
    "same": "kept",
    "rounding": "rounding",
    "random draws": "random draws",
    "data order": "data order",
    "within noise": "within noise",
    "unchecked": "unchecked",
    "diverges": "diverge",
}
_NUMBERS_IN_FULL = {
    "same": "It keeps the numbers",
    "rounding": "It changes the rounding",
    "random draws": "It changes the random draws",
    "data order": "It changes the data's order",
    "within noise": "It changes the numbers as another run would",
    "unchecked": "The numbers could not be checked",
}


class TrialSection(Section):
    id, title = "trials", "Trials"
    in_summary = False
    subtitle = "measured with no profiler, and the same in every scope"

    def facts(self) -> Iterator[Fact]:
        if self.page and self.page.trials:
            yield from trial_facts(self.page.trials)

    def blocks(self) -> Iterator[Block]:
        if self.page and self.page.trials:
            yield from trial_blocks(self.page.trials)
            yield from edit_blocks(self.page.trials)


def trial_facts(results: TrialResults) -> Iterator[Fact]:
    baseline, best = results.baseline, results.best
    where = results.device + (f", with {results.ranks} ranks" if results.ranks > 1 else "")
    yield Fact("Baseline", f"{_step(baseline)} on the {where}. {results.step}")
    if best.fixes and best.speedup and best.speedup_range:
        low, high = best.speedup_range
        proof = "Fresh runs confirmed it." if best.confirmed else "No fresh runs have confirmed it."
        times = f"{best.speedup:.3g} times as fast ({low:.3g} to {high:.3g})"
        yield Fact("Best", f"{_step(best)}, {times}, with {_label(best, best.fixes)}. {proof}")
        if best.numbers:
            yield Fact("Numbers", f"{_NUMBERS_IN_FULL[best.numbers]}: {best.numbers_detail}.")
        if best.peak_bytes and baseline.peak_bytes:
            whose = "All its processes peak" if best.peak_bytes == best.peak_host_bytes else "A GPU peaks"
            sizes = (
                f"{amount(best.peak_bytes, 'B')}, against the baseline's {amount(baseline.peak_bytes, 'B')}"
            )
            yield Fact("Memory", f"{whose} at {sizes}.")
        if best.one_off_ns:
            yield Fact("One-off", f"{_one_off(best)}.")
    else:
        yield Fact(
            "Best", "No fix has shown a gain so far." if results.interrupted else "No fix showed a gain."
        )
    if results.interrupted:
        yield Fact("Note", "The search was interrupted, and these are its results so far.")
    yield from (Fact("Note", note) for note in results.notes)


def trial_blocks(results: TrialResults, is_brief: bool = False) -> Iterator[Table | Lines]:
    tried = [each for each in results.trials if each.verdict != "skipped"]
    if tried:
        columns = [
            Column("trial", "the fixes that were applied together", "name"),
            Column("step", "the mean step at the steady rate"),
            Column("range", "holds the true mean 19 times in 20"),
            Column("speed-up", "over the baseline, or for a trial that names another, over that one"),
            Column("memory", "the peak of one GPU, or on a CPU of all processes"),
            Column("numbers", "what it does to the loss or the outputs", "text"),
            Column("verdict", kind="text"),
        ]
        rows = [_row("baseline", results.baseline, "")]
        rows += [_row(_row_name(place, tried), each, each.verdict) for place, each in enumerate(tried)]
        note = '"A + x" is trial A with x added. Its speed-up and its verdict are against A.'
        yield Table(columns, rows, note=note if any(each.against for each in tried) else "")
        if remarks := list(_remarks(tried)):
            yield Lines("Why", remarks)
    if skipped := list(_skips([each for each in results.trials if each.verdict == "skipped"], is_brief)):
        yield Lines("Skipped", skipped)


def edit_blocks(results: TrialResults) -> Iterator[Lines]:
    best = results.best
    if best.fixes:
        yield Lines("Apply", [f"{each.name} {each.change}." for each in best.changes])
    yield from map(edit_code, best.edits)


def _step(variant: Variant) -> str:
    return f"{duration(variant.step_ns)} a step ({_range(variant)})"


def _range(variant: Variant) -> str:
    if not variant.step_range_ns:
        return "-"
    low, high = map(duration, variant.step_range_ns)
    return f"{low.removesuffix(' ' + high.partition(' ')[2])} to {high}"


def _label(variant: Variant, names: Sequence[str]) -> str:
    return " + ".join(
        f"{name}={variant.settings[name]}" if name in variant.settings else name for name in names
    )


def _row_name(place: int, trials: Sequence[Trial]) -> str:
    """A trial that adds to another names that one by its letter, which keeps the names short."""
    trial = trials[place]
    if trial.against_trial is None:
        return f"{_letter(place)}  {_label(trial, trial.fixes)}"
    old = trials[trial.against_trial]
    kept = [name for name in old.fixes if old.settings.get(name) == trial.settings.get(name)]
    changed = [name for name in trial.fixes if name not in kept]
    joint = "with" if set(changed) <= set(old.fixes) else "+"  # Another setting replaces the old one.
    return f"{_letter(place)}  {_letter(trial.against_trial)} {joint} {_label(trial, changed)}"


def _letter(place: int) -> str:
    rounds, letter = divmod(place, len(ascii_uppercase))
    return ascii_uppercase[letter] + (str(rounds + 1) if rounds else "")


def _row(name: str, variant: Variant, verdict: str) -> Row:
    return Row(
        [
            name,
            figure(variant.step_ns, duration),
            Figure(variant.step_ns, _range(variant)),
            figure(variant.speedup, "{:.2f}x".format),
            figure(variant.peak_bytes, lambda size: amount(size, "B")),
            _NUMBERS.get(variant.numbers or "", "-"),
            verdict,
        ]
    )


def _remarks(trials: Sequence[Trial]) -> Iterator[str]:
    for place, trial in enumerate(trials):
        for remark in filter(None, [trial.reason, _one_off(trial) if trial.one_off_ns else None]):
            yield f"{_letter(place)}: {remark[0].upper()}{remark[1:].rstrip('.')}."


def _one_off(variant: Variant) -> str:
    words = f"It takes {duration(variant.one_off_ns)} longer to get going"
    if variant.cached_one_off_ns != variant.one_off_ns:
        words += " with empty compilers' caches"
        if variant.cached_one_off_ns is not None:
            words += f" ({duration(variant.cached_one_off_ns)} with filled ones)"
    if variant.payback_steps:
        words += f", which is paid back after {counted(variant.payback_steps, 'step')}"
    return words


def _skips(trials: Sequence[Trial], is_brief: bool) -> Iterator[str]:
    """Most fixes don't concern a given script. In brief, many of those are only named."""
    is_cut = is_brief and len(trials) > _MOST_EXPLAINED_SKIPS
    by_reason: dict[str, list[str]] = {}
    for trial in trials:
        added = [name for name in trial.fixes if name not in trial.against]
        status = trial.reason.partition(":")[0]
        reason = status if is_cut and status in get_args(Status) else trial.reason
        by_reason.setdefault(reason, []).extend(added or trial.fixes)
    for reason, names in by_reason.items():
        yield f"{', '.join(names)}: {reason}{' (--json says why)' if reason in get_args(Status) else ''}"
