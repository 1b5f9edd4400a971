"""Stage 3: each row's op, FLOPs, bytes and distance from the roofline."""

from bisect import bisect_right
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import polars as pl

from pyprof.model.errors import Warnings
from pyprof.model.large.windows import table_by_windows
from pyprof.model.tables import COPY_KINDS, PRICES, TEXT, Capture, conform
from pyprof.prof import user_formulas
from pyprof.prof.evaluation import Failure
from pyprof.prof.explanation import describe_row
from pyprof.prof.families import LABELS, price_families
from pyprof.prof.hardware.roofline import add_roofline
from pyprof.prof.labels import Labels, label
from pyprof.prof.model_config import load_config
from pyprof.prof.ops.binding import op_name
from pyprof.prof.options import PricingOptions
from pyprof.prof.ownership import Charge, Launch, charge
from pyprof.prof.patterns import find_patterns
from pyprof.prof.serving import Serving, serving_of
from pyprof.prof.user_formulas import UserFormulas

__all__ = ["PricingOptions", "explain", "price"]

_DEFAULTS = PricingOptions()
_CONVOLUTIONS = ("convolution", "convolution_backward")
_ROW_FACTS = ("kind", "copy_direction", "copy_bytes", "calls", "matched", "replayed", "launch_start", "dir")


def price(capture: Capture, options: PricingOptions = _DEFAULTS) -> Capture:
    """The capture with the PRICES columns added to its work, and any new warnings."""
    user = user_formulas.load(options.formulas)
    warnings = Warnings(capture.warnings)
    work = capture.work.drop(PRICES, strict=False)
    serving = serving_of(work, load_config(options.config))
    for doubt in serving.doubts:
        warnings.add(doubt)
    prices = _prices(work, capture.format, user, serving, warnings) if work.height else conform({}, PRICES)
    priced = add_roofline(work.hstack(prices), options.device, warnings)
    return replace(capture, work=priced.select(*work.columns, *PRICES), warnings=warnings)


def explain(priced: Capture, row: int, options: PricingOptions = _DEFAULTS) -> str:
    """A row's arguments, formula and assumptions, as text. `row` counts from 0."""
    user = user_formulas.load(options.formulas)
    patterns = find_patterns(priced.work, user, serving_of(priced.work, load_config(options.config)))
    slot = patterns.slots[row]
    number = bisect_right(patterns.bounds, slot) - 1
    launches, place = patterns.launches(number), slot - patterns.bounds[number]
    return describe_row(priced.work.row(row, named=True), launches[place], _charges(launches, user)[place])


def _charges(launches: list[Launch], user: UserFormulas) -> list[Charge] | list[None]:
    if launches[0].kind in COPY_KINDS or not launches[0].ops:
        return [None]
    if launches[0].kind == "graph" and not any(op_name(op) in user for op in launches[0].ops):
        return [None] * len(launches)
    return charge(launches, user)


def _prices(
    work: pl.DataFrame, recorder: str, user: UserFormulas, serving: Serving, warnings: Warnings
) -> pl.DataFrame:
    patterns = find_patterns(work, user, serving)
    repeats = np.bincount(patterns.slots.to_numpy())[patterns.bounds[:-1]]

    def pricer(launches: list[Launch]) -> tuple[list[Labels], list[str]]:
        charges = _charges(launches, user)
        return list(map(label, launches, charges)), _complaints(launches, charges)

    tables, alone = [], np.ones(len(repeats), bool)
    # Families are priced with stand-ins for integers, which a user's formulas should never have to meet.
    for family in () if user else price_families(patterns, pricer):
        alone[family.patterns] = False
        tables.append(family.labels)
        for message in family.complaints:
            warnings.add(message, repeats[family.patterns].sum())
    lengths = np.diff(patterns.bounds)
    slots = np.flatnonzero(np.repeat(alone, lengths))
    launches, labels = map(patterns.launch, patterns.cells[slots].iter_rows(named=True)), []
    for length, count in zip(lengths[alone].tolist(), repeats[alone].tolist(), strict=True):
        labelled, complaints = pricer(list(islice(launches, length)))
        labels += labelled
        for message in complaints:
            warnings.add(message, count)
    tables.append(pl.DataFrame(labels, LABELS, orient="row").insert_column(0, pl.Series("slot", slots)))
    cells = pl.concat(tables).sort("slot").drop("slot")

    def in_window(window: slice) -> pl.DataFrame:
        return conform(_by_row(cells[patterns.slots[window]], work[window], recorder), PRICES)

    return table_by_windows(len(work), in_window)


def _complaints(launches: list[Launch], charges: list[Charge] | list[None]) -> list[str]:
    """The warnings about these launches, each given once for each call."""
    calls = {
        id(c.outcome): (op_name(launch.ops[c.depth]), c.outcome)
        for launch, c in zip(launches, charges, strict=True)
        if c
    }
    messages = []
    for name, outcome in calls.values():
        if not isinstance(outcome, Failure):
            messages += outcome.call.doubts
        elif outcome.worth_a_warning:
            messages.append(f"{name} is not priced: {outcome.cause}")
    return messages


def _by_row(cells: pl.DataFrame, work: pl.DataFrame, recorder: str) -> pl.DataFrame:
    """Fill in what differs between rows of one pattern."""
    text = partial(pl.lit, dtype=TEXT)
    is_copy = pl.col("kind").is_in(COPY_KINDS)
    sizeless = is_copy & pl.col("copy_bytes").is_null()
    # A copy within one device's memory reads it and writes it.
    passes = pl.when(pl.col("copy_direction") == "DtoD").then(2).otherwise(1)
    unlaunched = (pl.col("unpriced") == "no-op") & pl.col("launch_start").is_null() & (recorder != "pyprof")
    # A convolution's kernel is named after its arithmetic, which a transposed one has in the other pass.
    is_named_convolution = pl.col("depth").is_null() & pl.col("op").is_in(_CONVOLUTIONS)
    convolution = (
        pl.when(pl.col("dir") == "bprop").then(text(_CONVOLUTIONS[1])).otherwise(text(_CONVOLUTIONS[0]))
    )
    rows = cells.hstack(work.select(_ROW_FACTS)).with_columns(
        op=pl.when(is_named_convolution).then(convolution).otherwise("op"),
        call=pl.col("calls").list.get(pl.col("depth"), null_on_oob=True),
        flops=pl.when(~sizeless).then("flops"),
        bytes=pl.when(is_copy).then(pl.col("copy_bytes") * passes).otherwise("bytes"),
        basis=pl.when(sizeless)
        .then(text("none"))
        # `matched` would suggest that only the op is borrowed, so an assumption keeps its row `inferred`.
        .when(pl.col("matched") & pl.col("unpriced").is_null() & ~pl.col("assumed"))
        .then(text("matched"))
        .otherwise("basis"),
        unpriced=pl.when(sizeless)
        .then(text("no-size"))
        .when(pl.col("replayed") & ~pl.col("matched") & pl.col("unpriced").is_in(["no-op", "no-formula"]))
        .then(text("graph"))
        .when(unlaunched)
        .then(text("no-launch"))
        .otherwise("unpriced"),
    )
    return rows.drop("depth", "assumed", *_ROW_FACTS)
