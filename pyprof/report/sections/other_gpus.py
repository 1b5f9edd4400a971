"""What a trace's prediction for other GPUs adds: how far to trust it, and the time by group."""

from collections.abc import Iterator

from pyprof.analysis.measures.devices import Devices
from pyprof.analysis.measures.groups import Groups, costliest
from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.prediction.measure import Carrying
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.units import amount, duration, percent
from pyprof.prof.hardware.constants import constants_origin
from pyprof.report.sections.blocks import Column, Figure, Lines, Row, Table
from pyprof.report.sections.groups import TOP, name_cells, name_columns
from pyprof.report.sections.pretended_script import fit_in_memory

WORTH_A_WORD = 0.001  # of the work; a smaller share would be printed as nothing
MUCH_UNPRICED = 0.2  # of the work; beyond this, it is worth recording again


def column_name(prediction: Prediction) -> str:
    return f"~{prediction.device}" if prediction.device else "predicted"


def basis_lines(predictions: list[Prediction]) -> Iterator[Lines]:
    measured, targets = (
        predictions[0].measured,
        [each.scenario.on for each in predictions if each.scenario.on],
    )
    carried = [each.measured[Carrying] for each in predictions]
    yield Lines("Measured", ["on " + ", ".join(measured[Devices].counts)])
    yield Lines(
        "Predicted",
        [f"for {each.name} (~), with constants that are {constants_origin(each)}" for each in targets],
    )
    rules = {
        "scaled": "is unpriced, and goes as "
        + ("the priced work does" if carried[0].is_model_alone else "its category's attainable rate does"),
        "kept": "is communication or host copies, and keeps its time",
    }
    shares = [
        f"{' / '.join(percent(each.shares[rule]) for each in carried)} of the predicted work {words}."
        for rule, words in rules.items()
        if rule == "scaled" or any(each.shares[rule] > WORTH_A_WORD for each in carried)
    ]
    if any(each.shares["scaled"] > MUCH_UNPRICED for each in carried):
        shares.append("Recording shapes would price more of it.")
    yield Lines("Basis", [" ".join([*shares, "The host's time stays as recorded."])])
    yield Lines("Note", list(dict.fromkeys(remark for each in carried for remark in each.remarks)))


def memory_lines(predictions: list[Prediction]) -> Iterator[Lines]:
    targets = [each.scenario.on for each in predictions if each.scenario.on]
    peak, memory = predictions[0].peak_bytes, predictions[0].measured[Memory]
    if not (peak and memory):
        return
    if memory.peaks[0].at_least or memory.failures:
        cause = (
            "the run had too little memory" if memory.failures else "the recording shows only a part of it"
        )
        verdicts = "; ".join(
            fit_in_memory(peak, each.name, each.memory_bytes)
            if peak > (each.memory_bytes or 0)
            else f"we can't tell for the {each.name}"
            for each in targets
        )
        yield Lines("Memory", [f"The peak is {amount(peak, 'B')} or more, as {cause}: {verdicts}."])
    else:
        verdicts = "; ".join(fit_in_memory(peak, each.name, each.memory_bytes) for each in targets)
        yield Lines("Memory", [f"What was recorded peaks at {amount(peak, 'B')}: {verdicts}."])


def compared_groups(predictions: list[Prediction], top: int | None) -> Table:
    """The time of each group on each GPU, in the order of the first GPU's times."""
    summaries, headings = [each.predicted for each in predictions], list(map(column_name, predictions))
    leader = summaries[0]
    if not predictions[0].script:
        summaries, headings = [predictions[0].before, *summaries], ["measured", *headings]
    key = leader.request.keys[0]
    divisor = 1 if key == "step" else summaries[0].divisor
    times = [{group.label: group.totals.time_ns for group in each[Groups].by[key]} for each in summaries]
    groups = leader[Groups].by[key]
    shown = costliest(groups, top or TOP)

    def row(cells: list[str], labels: set[str]) -> Row:
        sums = (sum(own.get(label, 0) for label in labels) / divisor for own in times)
        return Row([*cells, *(Figure(ns, duration(ns)) for ns in sums)])

    everything, blank = {label for own in times for label in own}, [""] if key == "shape" else []
    rest = everything - {group.label for group in shown}
    names = name_columns(f"{key}, per step" if divisor > 1 else key, key)
    others = [row([f"({len(rest):,} more)", *blank], rest)] if rest else []
    return Table(
        [*names, *map(Column, headings)],
        [row(name_cells(group.name, group.shape, key), {group.label}) for group in shown],
        [*others, row(["total", *blank], everything)],
    )
