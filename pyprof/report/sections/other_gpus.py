"""What a trace's prediction for other GPUs adds: how far to trust it, and the time by group."""

from collections.abc import Iterator

from pyprof.analysis.measures.devices import Devices
from pyprof.analysis.measures.groups import Groups, costliest
from pyprof.analysis.measures.peaks import Memory
from pyprof.analysis.prediction.measure import Carrying
from pyprof.analysis.prediction.predicting import Prediction
from pyprof.analysis.prediction.script import SURELY_FITS
from pyprof.analysis.summary import Summary
from pyprof.analysis.units import amount, duration, percent
from pyprof.model.device import Device
from pyprof.prof.hardware.accuracy import constants_origin
from pyprof.report.sections.blocks import Column, Figure, Lines, Row, Table
from pyprof.report.sections.groups import TOP, name_cells, name_columns

WORTH_A_WORD, MUCH_UNPRICED = 0.001, 0.2


def column_name(prediction: Prediction) -> str:
    return f"~{prediction.scenario.on.name}" if prediction.scenario.on else "predicted"


def fit_in_memory(peak_bytes: int, device: Device) -> str:
    if not device.memory_bytes:
        return f"the {device.name}'s memory is not known"
    share = peak_bytes / device.memory_bytes
    verdict = "fits" if share <= SURELY_FITS else "may just fit" if share <= 1 else "does not fit"
    return f"{verdict} the {device.name}'s {device.memory_gb:g} GiB"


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
    errors: dict[str, list[str]] = {}
    for each, target in zip(predictions, targets, strict=True):
        errors.setdefault(f"Summed work was off by {each.error}. Nothing else was checked.", []).append(
            target.name
        )
    yield Lines(
        "Error", [f"{', '.join(names)}: " * (len(errors) > 1) + text for text, names in errors.items()]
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
        shares.append("The error above is of priced work, so expect more; recording shapes would help.")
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
            fit_in_memory(peak, each)
            if peak > (each.memory_bytes or 0)
            else f"we can't tell for the {each.name}"
            for each in targets
        )
        yield Lines("Memory", [f"The peak is {amount(peak, 'B')} or more, as {cause}: {verdicts}."])
    else:
        verdicts = "; ".join(fit_in_memory(peak, each) for each in targets)
        yield Lines("Memory", [f"What was recorded peaks at {amount(peak, 'B')}: {verdicts}."])


def compared_groups(predictions: list[Prediction], top: int | None) -> Table:
    """In the order of the first GPU's times."""
    summaries = [predictions[0].measured, *(each.predicted for each in predictions)]
    return groups_side_by_side(summaries, ["measured", *map(column_name, predictions)], summaries[1], top)


def groups_side_by_side(
    summaries: list[Summary], headings: list[str], leader: Summary, top: int | None
) -> Table:
    key = leader.request.keys[0]
    divisor = 1 if key == "step" else summaries[0].divisor
    times = [{group.label: group.totals.time_ns for group in each[Groups].by[key]} for each in summaries]
    groups = leader[Groups].by[key]
    shown = costliest(groups, top or TOP)

    def row(cells: list[str], labels: set[str]) -> Row:
        sums = (sum(own.get(label, 0) for label in labels) / divisor for own in times)
        return Row([*cells, *(Figure(ns, duration(ns)) for ns in sums)])

    everything, blank = {label for own in times for label in own}, [""] * (key == "shape")
    rest = everything - {group.label for group in shown}
    names = name_columns(key + ", per step" * (divisor > 1), key)
    return Table(
        [*names, *map(Column, headings)],
        [row(name_cells(group.name, group.shape, key), {group.label}) for group in shown],
        [*[row([f"({len(rest):,} more)", *blank], rest)] * bool(rest), row(["total", *blank], everything)],
    )
