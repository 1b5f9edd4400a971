"""From a script to a prediction for each GPU."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from pyprof.analysis.prediction.predicting import predict
from pyprof.analysis.prediction.script import ScriptPrediction
from pyprof.analysis.request import Request, Scenario
from pyprof.analysis.units import percent, share_of
from pyprof.model.device import Device
from pyprof.model.errors import PyprofError, UsageError
from pyprof.model.signature import decode_ops
from pyprof.model.tables import Capture
from pyprof.pipeline.digest import summarise
from pyprof.pretend.protocol import Run
from pyprof.pretend.running import Script, card_of, run_with_shapes
from pyprof.pretend.tables.allocations import allocations_table, counted_allocations
from pyprof.pretend.tables.growth import coverage_of
from pyprof.pretend.tables.launches import all_launches, counted_launches
from pyprof.pretend.tables.rows import priced_launches, product_category
from pyprof.pretend.tables.steps import choose, steps_of
from pyprof.pretend.tables.timeline import (
    LAUNCH_NS,
    LINK_GB_PER_S,
    on_a_timeline,
    timeline_of,
    with_durations,
)
from pyprof.prof import user_formulas
from pyprof.prof.hardware.accuracy import error_of_model
from pyprof.prof.hardware.devices import target_devices
from pyprof.prof.hardware.transfer import lacking_types
from pyprof.prof.options import PricingOptions
from pyprof.prof.ownership import PRODUCT_CATEGORIES

# A script that fails after so many steps, as an evaluation may on made-up values, is predicted up to there.
_STEPS_DESPITE_A_FAILURE = 3


def predict_script(
    script: Script, choices: Iterable[str], request: Request, scenario: Scenario, pricing: PricingOptions
) -> list[ScriptPrediction]:
    """`choices` are the values of `--on`. The script runs again only if it may act otherwise on the next GPU."""
    targets = target_devices(choices)
    if not targets:
        raise UsageError(f'{script.path}: a script needs a GPU to be predicted for, such as --on "H100 SXM"')
    user_formulas.load(pricing.formulas)  # a bad file is refused before the script runs
    runs: dict[bool, Run] = {}
    predictions = []
    for target in targets:
        is_recent = card_of(target).capability >= (8, 0)
        if is_recent not in runs or runs[is_recent].asks_about_gpu:
            runs[is_recent] = run_with_shapes(script, target)
        predictions.append(_prediction(runs[is_recent], script, target, request, scenario, pricing))
    return predictions


def _prediction(
    run: Run, script: Script, target: Device, request: Request, scenario: Scenario, pricing: PricingOptions
) -> ScriptPrediction:
    def timed(launches: pl.DataFrame) -> Capture:
        return with_durations(priced_launches(run, launches, script.path, target, pricing), target)

    if run.error and len(run.step_ends) < _STEPS_DESPITE_A_FAILURE:
        raise PyprofError(run.error)
    launches = counted_launches(run, script.path)
    distinct = launches.unique("call", keep="first", maintain_order=True)
    timeline = timeline_of(run, launches, distinct.select("call", timed(distinct).work["duration"]))
    steps, allocations = steps_of(run, launches), counted_allocations(run)
    choice = choose(run, timeline, steps, script.extent, script.path)
    first, end = steps.bounds[choice.shown.start], steps.bounds[choice.shown.stop]
    capture = timed(launches.filter(pl.col("place").is_between(first, end, "left")))
    capture = on_a_timeline(capture, timeline, steps, choice.shown)
    capture = replace(capture, allocations=allocations_table(run, allocations, timeline, first, end))
    unchanged = predicted = summarise(capture, request)
    if scenario.faster or scenario.fixes:
        predicted = predict(partial(summarise, capture), request, scenario).predicted
    is_narrow = ~pl.col("dtype").is_in(["float32", "float64"])
    mostly_narrow = capture.work.select((pl.col("flops") * (is_narrow - 0.5)).sum()).item() > 0
    error, notes = error_of_model(target, mostly_narrow), list(_notes(run, capture.work, target))
    return ScriptPrediction(
        *(target, scenario, unchanged, predicted, error, choice.words, choice.kinds),
        *(coverage_of(run, allocations, steps), notes, run.made_up, run.unwritten),
    )


def _notes(run: Run, work: pl.DataFrame, target: Device) -> Iterator[str]:
    copies = f", and copies to go at {LINK_GB_PER_S} GB/s" if (work["kind"] == "memcpy").any() else ""
    yield f"The host is assumed to launch an op every {LAUNCH_NS // 1000} us and never to wait for data{copies}."
    if not run.uses_gpu:
        yield "The script puts nothing on a GPU, so all of it is taken to run there."
    elif path := _module_on_the_host(run):
        yield f"Modules such as {path} multiply on the CPU. That work and its memory are left out."
    unpriced = work.filter(pl.col("basis") == "none")
    if len(unpriced):
        share = percent(share_of(int(unpriced["duration"].sum()), int(work["duration"].sum())))
        names = ", ".join(unpriced["op"].unique(maintain_order=True).drop_nulls().head(5))
        yield f"{share} of the work has no formula ({names}), and is timed only by the size of its operands."
    products = work.filter(pl.col("category").is_in(PRODUCT_CATEGORIES))["dtype"].unique().drop_nulls()
    yield from lacking_types(products.to_list(), target)
    yield from run.notes


def _module_on_the_host(run: Run) -> str | None:
    launches = all_launches(run).select("call", "site").unique(maintain_order=True).iter_rows()
    on_host = ((run.calls[call].op, site) for call, site in launches if not run.calls[call].on_gpu)
    paths = (run.sites[site].path for op, site in on_host if product_category(decode_ops(run.ops[op])[0].op))
    return next(filter(None, paths), None)
