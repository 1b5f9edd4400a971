"""From a run with shapes only to the capture that a trace of it would give."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from pyprof.model.device import Device
from pyprof.model.errors import InputError, PyprofError, Warnings
from pyprof.model.facts import Facts
from pyprof.model.script_facts import ScriptFacts
from pyprof.model.signature import decode_ops
from pyprof.model.tables import Capture
from pyprof.pretend.protocol import Run
from pyprof.pretend.running import Script, card_of
from pyprof.pretend.tables.allocations import allocations_table, counted_allocations
from pyprof.pretend.tables.beside_tensors import beside_tensors
from pyprof.pretend.tables.durations import LAUNCH_NS, LINK_GB_PER_S, durations_of
from pyprof.pretend.tables.growth import coverage_of
from pyprof.pretend.tables.kinds import with_kinds
from pyprof.pretend.tables.launches import all_launches, counted_launches
from pyprof.pretend.tables.pools import with_pools
from pyprof.pretend.tables.rows import priced_launches, product_category
from pyprof.pretend.tables.steps import choose, steps_of, times_between
from pyprof.pretend.tables.timeline import on_a_timeline, shown_timeline, timeline_of
from pyprof.pretend.tables.workload import generation_of, workload_of
from pyprof.prof.hardware.cluster import links_in_words
from pyprof.prof.hardware.constants import constants_for, constants_origin
from pyprof.prof.hardware.transfer import lacking_types
from pyprof.prof.options import PricingOptions
from pyprof.prof.ownership import PRODUCT_CATEGORIES

# A script that fails after so many steps, as an evaluation may on made-up values, is predicted up to there.
_STEPS_DESPITE_A_FAILURE = 3
_JOINS_NO_GROUP = (
    "never joins a process group, so on {} GPUs it would not scale: each process would do all of the work; "
    "call init_process_group and wrap the model in DDP or FSDP, or predict it for one GPU"
)
_DOUBTS = {
    "branch": "a branch here depends on a made-up value, so a real run may go the other way",
    "count": "a whole number read here is made up, so any shape or loop that depends on it is wrong",
}


def linked(run: Run, script: Script, target: Device, pricing: PricingOptions) -> Capture:
    """The rows come priced, since their times follow from their prices."""

    def priced(launches: pl.DataFrame) -> Capture:
        return priced_launches(run, launches, script.path, target, pricing)

    if run.error and len(run.step_ends) < _STEPS_DESPITE_A_FAILURE:
        raise PyprofError(run.error)
    if script.gpus > 1 and not run.has_joined_a_group:
        raise InputError(script.path, _JOINS_NO_GROUP.format(script.gpus))
    launches = counted_launches(run, script.path)
    distinct = launches.unique("call", keep="first", maintain_order=True)
    durations = durations_of(run, distinct["call"], priced(distinct), target, script.cluster_on(target))
    timeline = timeline_of(run, launches, durations)
    steps, allocations = steps_of(run, launches), counted_allocations(run)
    choice = choose(run, timeline, steps, script.extent, script.path)
    first, end = steps.bounds[choice.shown.start], steps.bounds[choice.shown.stop]
    rows = shown_timeline(timeline, first, end)
    if rows.is_empty():
        raise InputError(script.path, f"launched nothing on the GPU in {choice.words}")
    began = timeline.filter(pl.col("place") < first)["end"].to_numpy().max(initial=0)
    capture = on_a_timeline(run, priced(rows), rows, steps, choice.shown, began, target)
    cluster = script.cluster_on(target)
    table = allocations_table(run, with_pools(run, allocations, timeline), rows, began, target.memory_bytes)
    table, among_temporaries = with_kinds(run, allocations, table)
    facts = ScriptFacts(
        target.name,
        target.memory_bytes,
        constants_for(target).level,
        constants_origin(target),
        None,
        choice.words,
        tuple(choice.kinds),
        coverage_of(run, allocations, steps),
        tuple(_notes(run, script, capture.work, target)),
        tuple(run.made_up),
        tuple(run.unwritten),
        gpus=script.gpus,
        nodes=cluster.nodes_of(range(script.gpus)),
        links=links_in_words(target, cluster) if script.gpus > 1 else "",
        replicas=run.replicas,
        workload=workload_of(run, steps, choice.shown),
        generation=generation_of(run, partial(times_between, timeline)),
        beside_tensors=beside_tensors(card_of(target), script.gpus, run.replicas),
        among_temporaries=among_temporaries,
        patches=tuple(run.patches),
        edits=tuple(run.edits),
    )
    return replace(
        capture,
        allocations=table,
        facts=Facts(script=facts),
        warnings=Warnings(_doubts(run)),
    )


def _doubts(run: Run) -> Iterator[str]:
    """What may have sent the script down another path than a real run takes, or kept it from its end."""
    for each in run.made_up:
        if each.reading in _DOUBTS:
            yield f"{each.line}: {_DOUBTS[each.reading]}"
    if run.error:
        yield f"only the steps before this are predicted: {run.error}"


def _notes(run: Run, script: Script, work: pl.DataFrame, target: Device) -> Iterator[str]:
    copies = f", and copies to go at {LINK_GB_PER_S} GB/s" if (work["kind"] == "memcpy").any() else ""
    yield f"The host is assumed to launch an op every {LAUNCH_NS // 1000} us and never to wait for data{copies}."
    if not run.uses_gpu:
        yield "The script puts nothing on a GPU, so all of it is taken to run there."
    elif path := _module_on_the_host(run):
        yield f"Modules such as {path} multiply on the CPU. That work and its memory are left out."
    unpriced = work.filter(pl.col("basis") == "none")
    if len(unpriced):
        share = int(unpriced["duration"].sum()) / int(work["duration"].sum())
        names = ", ".join(unpriced["op"].unique(maintain_order=True).drop_nulls().head(5))
        yield f"{share:.1%} of the work has no formula ({names}), and is timed only by the size of its operands."
    products = work.filter(pl.col("category").is_in(PRODUCT_CATEGORIES))["dtype"].unique().drop_nulls()
    yield from lacking_types(products.to_list(), target)
    if script.gpus > 1 and "communication" not in work["category"]:
        yield "The ranks exchange nothing in these steps, so each works alone, and no gradients are averaged."
    yield from run.notes


def _module_on_the_host(run: Run) -> str | None:
    launches = all_launches(run).select("call", "site").unique(maintain_order=True).iter_rows()
    on_host = ((run.calls[call].op, site) for call, site in launches if not run.calls[call].on_gpu)
    paths = (run.sites[site].path for op, site in on_host if product_category(decode_ops(run.ops[op])[0].op))
    return next(filter(None, paths), None)
