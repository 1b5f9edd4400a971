"""How much of a script was covered, and what can be said of its memory."""

from pyprof.analysis.prediction.script import Coverage, ScriptPrediction
from pyprof.analysis.units import amount, counted
from pyprof.report.sections.other_gpus import fit_in_memory


def coverage_words(prediction: ScriptPrediction) -> str:
    coverage = prediction.coverage
    steps = f"its first {counted(coverage.steps, 'step')}" if coverage.steps else "its beginning"
    if coverage.failure:
        return f"Only {steps}: then it failed, so whatever it does later was not seen."
    if coverage.stopped_after_seconds is None:
        if any(each.reading == "branch" for each in prediction.made_up):
            return "The script to its end, along the branches that made-up values chose."
        return "The script to its end."
    return (
        f"Only {steps}: it was stopped after {coverage.stopped_after_seconds:.0f} s, so whatever it does later, "
        "such as an evaluation or a longer batch, was not seen. --seconds lets it run for longer."
    )


def memory_words(prediction: ScriptPrediction) -> str | None:
    seen, peak, device = prediction.seen_peak_bytes, prediction.peak_bytes, prediction.device
    coverage, growth = prediction.coverage, prediction.coverage.growth
    if seen is None or peak is None:
        return None
    if coverage.is_whole:
        return f"Tensors peak at {amount(seen, 'B')}: {fit_in_memory(seen, device)}."
    facts = f"Tensors had reached {amount(seen, 'B')}"
    if growth:
        pace = f"by {amount(growth.bytes_per_step, 'B')} a step" if growth.bytes_per_step else "steadily"
        facts += f", and were growing {pace}"
        if growth.final_bytes:
            facts += f", which makes {amount(growth.final_bytes, 'B')} if the loop at {growth.loop} runs to its end"
    if prediction.fits is False or not device.memory_bytes:
        return f"{facts}: {fit_in_memory(peak, device)}."
    if doubt := _doubt(coverage, device.memory_bytes):
        return f"{facts}. We can't tell if the {device.name}'s {device.memory_gb:g} GiB are enough, because {doubt}."
    return f"{facts}. That much {fit_in_memory(peak, device)}; we can't tell if the rest of the script does."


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
