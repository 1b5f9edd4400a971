"""What to know of a script's prediction: for which GPU, how much of it ran, and whether its memory fits."""

import os
from collections.abc import Iterable, Iterator

import msgspec

from pyprof.analysis.measures.pretended_script import SURELY_FITS, Pretended, PretendedScript
from pyprof.analysis.units import amount, counted, duration, estimate
from pyprof.model.script_facts import Coverage, ScriptFacts
from pyprof.report.sections.blocks import Column, Fact, Row, Table
from pyprof.report.sections.section import Record, Section

_LISTED = 6  # lines or files; more would bury the rest of the output


class PretendedScriptSection(Section):
    """It has nothing to say of a recorded trace."""

    id, title = "script", "The script"
    subtitle = "what the prediction covers, and how far to trust it"

    def facts(self) -> Iterator[Fact]:
        is_told_elsewhere = self.page and self.page.predictions  # by the panel of the prediction
        if is_told_elsewhere or not (script := self.summary[PretendedScript]):
            return
        facts = script.facts
        made_up = _listed(each.line for each in facts.made_up)
        lines = [
            ("Predicted", f"for {_hardware(facts)}, with constants that are {facts.constants_origin}"),
            ("Links", facts.links),
            ("Of", facts.scope),
            ("Covered", _coverage_words(facts)),
            ("Memory", _memory_words(script)),
            ("Made up", made_up and f"the values read at {made_up}"),
            ("Unwritten", _listed(facts.unwritten)),
            *(("Note", note) for note in facts.notes),
        ]
        yield from (Fact(label, _without_working_folder(text)) for label, text in lines if text)

    def blocks(self) -> Iterator[Table]:
        script = self.summary[PretendedScript]
        if not script or len(script.facts.kinds) < 2:
            return
        rows = [
            Row(
                [
                    _without_working_folder(kind.name),
                    f"{kind.steps:,}",
                    "-" if kind.first_step is None else str(kind.first_step),
                    *map(duration, (kind.step_ns, kind.least_ns, kind.most_ns)),
                ]
            )
            for kind in script.facts.kinds
        ]
        figures = map(Column, ("steps", "first", "mean", "least", "most"))
        state = "patched" if script.facts.patches else "as written"
        yield Table([Column(f"{state}, on ~{script.facts.device}", kind="text"), *figures], rows)

    def record(self) -> Record:
        if not (script := self.summary[PretendedScript]):
            return {}
        facts = msgspec.to_builtins(script.facts)
        return {
            "peak_bytes": script.peak_bytes,
            "seen_peak_bytes": script.seen_peak_bytes,
            "total_bytes": script.total_bytes,
            "fits": script.fits,
            "verdict": script.fit,
            "covered": {"whole": script.facts.coverage.is_whole, **facts["coverage"]},
            "kinds_of_step": list(facts["kinds"]),
            **{key: facts[key] for key in ("device", "memory_bytes", "constants", "error", "scope", "links")},
            **{key: list(facts[key]) for key in ("notes", "made_up", "unwritten", "patches", "edits")},
        }


def fit_in_memory(peak_bytes: int, device: str, memory_bytes: int | None) -> str:
    if not memory_bytes:
        return f"the {device}'s memory is not known"
    share = peak_bytes / memory_bytes
    verdict = "fits" if share <= SURELY_FITS else "may just fit" if share <= 1 else "does not fit"
    return f"{verdict} {_memory_of(device, memory_bytes)}"


def _hardware(facts: ScriptFacts) -> str:
    return f"the {facts.device}" if facts.gpus == 1 else f"one of {facts.gpus:,} x {facts.device}"


def _memory_of(device: str, memory_bytes: int) -> str:
    return f"the {device}'s {round(memory_bytes / 2**30, 1):g} GiB"


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    others = f" and {len(distinct) - _LISTED} more" if len(distinct) > _LISTED else ""
    return ", ".join(distinct[:_LISTED]) + others


def _without_working_folder(text: str) -> str:
    folder = os.getcwd()
    return text if folder == os.sep else text.replace(folder + os.sep, "")


def _coverage_words(facts: ScriptFacts) -> str:
    coverage = facts.coverage
    steps = f"its first {counted(coverage.steps, 'step')}" if coverage.steps else "its beginning"
    if coverage.failure:
        return f"Only {steps}: then it failed, so whatever it does later was not seen."
    if coverage.stopped_after_seconds is None:
        if any(each.reading == "branch" for each in facts.made_up):
            return "The script to its end, along the branches that made-up values chose."
        return "The script to its end."
    return (
        f"Only {steps}: it was stopped after {coverage.stopped_after_seconds:.0f} s, so whatever it does later, "
        "such as an evaluation or a longer batch, was not seen. --seconds lets it run for longer."
    )


def _memory_words(script: Pretended) -> str | None:
    seen, total, facts = script.seen_peak_bytes, script.total_bytes, script.facts
    if seen is None or total is None:
        return None
    verdict = fit_in_memory(total, facts.device, facts.memory_bytes)
    words = f"Tensors {'peak at' if facts.coverage.is_whole else 'had reached'} {amount(seen, 'B')}"
    if growth := facts.coverage.growth:
        pace = f"by {amount(growth.bytes_per_step, 'B')} a step" if growth.bytes_per_step else "steadily"
        words += f", and were growing {pace}"
        if growth.final_bytes:
            final = amount(growth.final_bytes, "B")
            words += f", which makes {final} if the loop at {growth.loop} runs to its end"
    if facts.beside_tensors:
        others = "the context and NCCL's buffers" if facts.gpus > 1 else "the context"
        words += f". With {others} that is about {amount(total, 'B')} ({estimate(total / 2**30)} GiB)"
    if facts.coverage.is_whole or script.fits is False or not facts.memory_bytes:
        return f"{words}: {verdict}."
    if doubt := _doubt(facts.coverage, facts.memory_bytes - sum(facts.beside_tensors.values())):
        return f"{words}. We can't tell if {_memory_of(facts.device, facts.memory_bytes)} are enough, because {doubt}."
    return f"{words}. That much {verdict}; we can't tell if the rest of the script does."


def _doubt(coverage: Coverage, memory_bytes: int) -> str | None:
    growth = coverage.growth
    if coverage.awaits_optimizer:
        return "the script has an optimizer that had not stepped yet, whose state would come on top"
    if growth is None or growth.final_bytes:
        return None
    if not growth.bytes_per_step:
        return "the loop's length is not known"
    steps_left = (memory_bytes - growth.reached_bytes) // growth.bytes_per_step
    return f"the loop's length is not known; they would be full after {counted(steps_left, 'step')} more"
