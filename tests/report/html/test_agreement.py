"""Every figure in the page's tables and cards, against the commands' JSON.

Each capture is read once. Its page is then visited in every scope and for every rank, under every grouping; and, for
a step and the whole capture, under every grouping with every kind of filter. Each rank's timeline gives a sample of
its cards.
A table, a column or a card that `expected.py` does not know is a failure.
"""

import json
import re
import zlib
from collections import Counter
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlencode

import polars as pl
import pytest

from pyprof.analysis.explore import measure
from pyprof.analysis.measures.collective_matching import collective_name
from pyprof.analysis.memory.history import SAMPLES, highest_moments
from pyprof.analysis.request import Request, Selection
from pyprof.analysis.units import amount, duration, percent
from pyprof.pipeline import tasks
from tests.conftest import CORPUS
from tests.report.html import by_hand, expected
from tests.report.html.browsing import browser_tab
from tests.report.html.commands import KEYS, Commands
from tests.report.html.timelines import Timeline, group_names

VISITING, READ_PAGE, READ_TIMELINE = (
    Path(__file__).with_name(f"{name}.js").read_text() for name in ("visiting", "read_page", "read_timeline")
)
TABLES = (".csv", ".tsv")  # of published figures; everything else in the corpus's folders is a capture
CAPTURES = sorted(
    path.relative_to(CORPUS).as_posix()
    for path in CORPUS.glob("*/*")
    if set(path.suffixes).isdisjoint(TABLES)
)
RESNET = "kineto/resnet18-train-mi300.json.gz"
FILTERED = [
    (RESNET, ["--phase", "backward"], Selection(phases=("backward",))),
    (RESNET, ["--module", "*.Sequential_1"], Selection(modules=("*.Sequential_1",))),
    (RESNET, ["--op", "*conv*"], Selection(ops=("*conv*",))),
    ("fixes/mnist-2-pinned.sqlite.xz", ["--step", "4-10"], Selection(steps=((4, 10),))),
    ("nsys/fsdp-two-processes.sqlite", ["--gpu", "1"], Selection(devices=(1,))),
]
CASES = [*((name, [], Selection()) for name in CAPTURES), *FILTERED]
MODULES_VISITED = 4
MOMENTS_VISITED = 4  # of memory, besides the peak
CARDS_OF_A_SORT = 50  # in a lane: of single bars, of merged ones, and of collectives
MOST_DETAIL = 2_000  # with the real limit, hardly any capture in the corpus would have a merged bar
# The panels that are checked in each scope. Any other is checked once, and may have only the tables that are known.
FOLLOWING = "#summary, #steps, #critical, #ops, #categories, #modules, #ranks, #collectives, #coverage"


@pytest.fixture(scope="module")
def show(launched, chromium):
    """One tab serves all captures, as a new one costs as much as reading a page."""
    with browser_tab(launched("chromium", chromium), script=VISITING) as open_file:
        yield open_file


@pytest.fixture
def findings_of_rows(monkeypatch):
    """No command says which rows belong to a finding, so that is noted while the page is made."""
    noted, sites_of = {}, measure.sites_of

    def noting(process, *others):
        sites, places = sites_of(process, *others)
        noted[process.key] = sites.table["findings"].gather(places).str.split(" ")
        return sites, places

    monkeypatch.setattr(measure, "sites_of", noting)
    return noted


@pytest.fixture
def read_once(monkeypatch):
    priced, price = {}, tasks.price
    monkeypatch.setattr(tasks, "read", cache(tasks.read))
    monkeypatch.setattr(
        tasks,
        "price",
        lambda own, pricing: priced.get(own.file) or priced.setdefault(own.file, price(own, pricing)),
    )


def accepts(wanted, text):
    return wanted(text) if callable(wanted) else text in wanted if isinstance(wanted, set) else text == wanted


def table_faults(name, shown, wanted):
    if len(shown) != len(wanted):
        yield f"{name} has {len(shown)} rows, and the JSON {len(wanted)}"
    for place, (row, cells) in enumerate(zip(shown, wanted, strict=False)):
        for label, text in row.items():
            if label not in cells:
                yield f"{name}: nothing checks the column {label!r}"
            elif not accepts(cells[label], text):
                yield f"{name}, row {place}: {label} is {text!r}, and not {cells[label]!r}"


def pair_faults(shown, wanted):
    for label, texts in shown.items():
        if label not in wanted:
            yield f"nothing checks {label!r}"
        elif not all(map(accepts, wanted[label], texts)):
            yield f"{label} is {texts}, and not {wanted[label]}"


def tables_are(wanted):
    """A check of a view. A table may be given as a function of the one that is shown."""

    def faults(view):
        for name in {*view["tables"], *wanted}:
            shown, rows = view["tables"].get(name, []), wanted.get(name, [])
            yield from table_faults(name, shown, rows(shown) if callable(rows) else rows)

    return faults


class Scope:
    """One choice at the top of the page, with the commands that give its figures."""

    def __init__(self, address, commands):
        self.address, self.commands = address, commands

    def visit(self, selector, *checks, **address):
        return urlencode(self.address | address), selector, checks

    def groups(self, key, grouping=None):
        grouping = grouping or self.commands.grouping
        return expected.groups_table(self.commands, key, grouping.by(key)["groups"], grouping.total)

    def of_work(self, memory):
        """The panels that follow both the period and the rank."""
        wall = self.commands.whole
        tables = {key: self.groups(key)[:-1] for key in ("category", "phase")}
        tables["coverage"] = expected.coverage_table(self.commands)

        def headline(view):
            yield from pair_faults(view["cards"], expected.cards(wall, memory))
            yield from pair_faults(view["shares"], shares := expected.shares(wall))
            yield from (f"no bar shows {name}" for name in shares.keys() - view["shares"].keys())

        yield self.visit("#summary, #categories, #coverage", headline, tables_are(tables))
        for key in KEYS:
            yield self.visit("#ops", tables_are({"ops": self.groups(key)}), by=key)
        yield from self._modules()
        yield from self._point()

    def _modules(self):
        paths = self.commands.by("path")
        own = {group["name"]: group for group in paths["groups"]}
        modules = [each for each in paths["modules"] if not each["name"].startswith("(")]
        for module in modules:
            modules += module["children"]
        for module in sorted(modules, key=lambda each: -len(each["children"]))[:MODULES_VISITED]:
            table = expected.modules_table(self.commands, module, own.get(module["path"]))
            yield self.visit("#modules", tables_are({"modules": table}), module=module["path"])
        if modules:
            total = self.commands.grouping.total
            table = expected.modules_table(self.commands, total | {"children": paths["modules"]}, None)
            yield self.visit("#modules", tables_are({"modules": table}), module="(all)")

    def _point(self):
        groups = self.commands.by("shape")["groups"]
        if point := next((each for each in groups if each["tflops"] and each["eff"]), None):
            cells = expected.work_cells(self.commands, point, self.commands.summary["time_ns"])
            rates = {amount(point["tflops"] * 1e12, "FLOP/s"), amount(point["gbps"] * 1e9, "B/s")}
            fits = expected.only(
                cells["time"], cells["share"], rates, {eff.lstrip("!") for eff in cells["eff"]}
            )
            yield self.visit("#roofline", texts_are("chosen", [fits]), point=point["name"])

    def _named(self, key):
        """The second costliest group, so that the filter leaves out both more and less costly work."""
        return self.commands.by(key)["groups"][:2][-1]

    def _filters(self, findings_of_rows):
        """Each filter's key and name, and a function that tells which rows of a process pass it."""
        summary = self.commands.summary
        for key in KEYS:
            name = self._named(key)["name"]
            yield key, name, lambda own, key=key, name=name: group_names(own.shown, key) == name
        for module in self.commands.by("path").get("modules", ())[:1]:
            yield "module", module["path"], partial(inside_module, module["path"])
        for reason in (each["reason"] for each in summary["unpriced"]):
            yield "unpriced", reason, lambda own, reason=reason: reasons_of(own) == reason
        if summary["unpriced"]:
            yield "unpriced", "all", lambda own: reasons_of(own).is_not_null()
        for kind in summary["collectives"][:1]:
            yield "collective", kind["name"], partial(of_collective, kind["name"])
        marked = {
            name for names in findings_of_rows.values() for name in names.explode().drop_nulls().unique()
        }
        for name in sorted(marked - {""})[:1]:
            yield "finding", name, lambda own, name=name: findings_of_rows[own.key].list.contains(name)

    def filtered(self, findings_of_rows):
        """Under a filter, each grouping is what the commands make of the rows that pass."""
        times = {("unpriced", each["reason"]): each["time_ns"] for each in self.commands.summary["unpriced"]}
        times |= {
            ("module", each["path"]): each["time_ns"] for each in self.commands.by("path").get("modules", ())
        }
        times |= {(key, self._named(key)["name"]): self._named(key)["time_ns"] for key in KEYS}
        for key, name, passes in self._filters(findings_of_rows):
            grouping = self.commands.narrowed(passes)
            assert grouping.total["count"], (key, name)
            assert grouping.total["time_ns"] == times.get((key, name), grouping.total["time_ns"]), (key, name)
            only = {f"only.{key}": name}
            for by in KEYS:
                yield self.visit("#ops", tables_are({"ops": self.groups(by, grouping)}), by=by, **only)
            brief = {by: self.groups(by, grouping)[:-1] for by in ("category", "phase")}
            yield self.visit("#categories", tables_are(brief), **only)

    def under_two_keys(self, pairs):
        """The manual says that a filter and a grouping give what `--by KEY,KEY` does."""
        for first, second in (pair.split(",") for pair in pairs):
            total, groups = self._named(first), self.commands.by(f"{first},{second}")["groups"]
            groups = [group | {"name": group[second]} for group in groups if group[first] == total["name"]]
            table = expected.groups_table(self.commands, second, groups, total)
            if first in ("kernel", "category") and second not in ("kernel", "category"):
                # The commands then count kernels, and the page calls. `filtered` checks those.
                table = [row | {"calls": bool} for row in table]
            yield self.visit(
                "#ops", tables_are({"ops": table}), by=second, **{f"only.{first}": total["name"]}
            )


def inside_module(path, process):
    return (group_names(process.shown, "path") + ".").str.starts_with(f"{path}.")


def reasons_of(process):
    reason, has_basis = pl.col("unpriced").cast(pl.String), pl.col("basis").fill_null("none") != "none"
    return process.shown.select(reason.fill_null(pl.when(~has_basis).then(pl.lit("no-op")))).to_series()


def of_collective(kind, process):
    rows = process.shown.select("category", "ops", "kernel").iter_rows()
    return pl.Series(
        [category == "communication" and collective_name(*row) == kind for category, *row in rows]
    )


def texts_are(part, wanted):
    def faults(view):
        if len(view[part]) != len(wanted) or not all(map(accepts, wanted, view[part])):
            yield f"{part} is {view[part]}, and not {wanted}"

    return faults


def request_for(label, labels, plain):
    """The options that stand for a button of the scope switch."""
    request = plain.request
    if label in ("Whole capture", "Step"):
        return replace(request, per_step=label == "Step")
    kinds = plain.summary["step_kinds"]
    named = [kind for kind in kinds if kind["name"] == label.lower()]
    (kind,) = named or [kinds[labels.index(label) - 1]]  # both go from the fastest to the slowest
    steps = tuple((number, number) for number in kind["steps"])
    return replace(request, per_step=True, selection=replace(request.selection, steps=steps))


def alone(rank, place, job):
    """The commands for one rank: those of its own file, or of its own GPU."""
    if len(job.summary["files"]) > 1:
        return Commands(rank["file"], job.request, with_path=False)
    selection = replace(job.request.selection, devices=(place,))
    return Commands(job.path, replace(job.request, selection=selection), with_path=False)


def of_memory(plain, scope):
    """The commands' tables, and the largest things alive at the peak and at some other moments."""
    for key, record in plain.memory.items():
        yield scope.visit("#memory", tables_are({"memory": expected.memory_table(record)}), alive=key)
    moments = highest_moments(plain.usage, SAMPLES)[0]
    for place in range(0, len(moments), len(moments) // MOMENTS_VISITED + 1):
        table = partial(expected.largest_table, by_hand.alive(plain.usage, int(moments[place])))
        yield scope.visit("#memory", tables_are({"memory": table}), moment=place)


def alive_at_the_peak(plain):
    """No command groups by line, op and kind at once. By line or by kind, it must be what they give."""
    alive = by_hand.alive(plain.usage, plain.usage.ledger.peak_moment)
    for place, key in ((0, "line"), (2, "kind")):
        sums = Counter()
        for site, (size, _) in alive.items():
            sums[site[place]] += size
        assert sums == Counter({group["name"]: group["bytes"] for group in plain.memory[key]["groups"]})
    return alive


def of_any_scope(plain):
    """The findings, the plan, the counters and memory."""
    summary, memory = plain.summary, plain.memory.get("line")
    periods = summary["scope_steps"] or plain.measured.run.scope_devices or 1
    scope = Scope({}, plain)

    def gains(view):
        wanted = {}
        for each in summary["findings"]:
            time = each["saving_with_partner_ns"] or each["saving_ns"] or each["at_stake_ns"]
            wanted[each["id"]] = duration(time / periods)
            if each["saving_ns"] and not each["partner"]:
                wanted[each["id"]] += f"( a \\w+)? \\({percent(each['saving_share'])}"
        wanted |= {
            each["id"]: amount(each["saving_bytes"], "B") for each in (memory or {}).get("findings", ())
        }
        if list(view["gains"]) != list(wanted):
            yield f"the findings are {list(view['gains'])}, and not {list(wanted)}"
        for name, text in view["gains"].items():
            if text and "nothing" not in text and not re.search(wanted.get(name, ""), text):
                yield f"{name} {text}, and not {wanted[name]}"

    plan = [duration(each["span_ns"] / periods) for each in summary["plan"]]
    tables = {"counters": expected.counters_table(summary["counters"])}
    checks = [
        gains,
        texts_are("plan", [lambda text, time=time: text.startswith(f"{time},") for time in plan]),
    ]
    if memory:
        tables["memory"] = partial(expected.largest_table, alive_at_the_peak(plain))
        at = f": {duration(memory['at']['time_ns'])} in" if memory["at"]["time_ns"] else ": "
        peak = f"The peak, {amount(memory['peak_bytes'], 'B')}{at}"
        checks.append(texts_are("peak", [lambda text: text.startswith(peak)]))
    panels = f"section:not({FOLLOWING})" if summary["count"] else "section"
    checks.append(lambda view: pair_faults(view["cards"], expected.cards(plain, summary["memory"])))
    yield scope.visit(panels, tables_are(tables), *checks)
    if memory:
        yield from of_memory(plain, scope)


def of_a_period(label, commands, plain):
    job = Scope({"scope": "capture" if label == "Whole capture" else label.lower()}, commands)
    memory, wall = plain.summary["memory"], commands.whole.summary
    steps = (plain if label == "Step" else commands).summary["steps"]
    tables = {
        "critical": expected.critical_table(commands.critical),
        "critical1": expected.stalls_table(commands.critical),
        "ranks": expected.ranks_table(wall, plain.summary["findings"]),
    }
    own = {"steps": expected.steps_table(steps), "collectives": expected.collectives_table(wall)}
    yield job.visit("#critical, #ranks, #steps, #collectives", tables_are(tables | own))
    yield from job.of_work(memory)
    calls = list(by_hand.collective_calls(commands.whole)) if len(wall["ranks"]) > 1 else []
    for place, rank in enumerate(wall["ranks"]) if len(wall["ranks"]) > 1 else ():
        scope = Scope(job.address | {"rank": rank["name"]}, alone(rank, place, commands))
        collectives = {"collectives": by_hand.collectives_of(rank["name"], calls, wall["collectives"])}
        own = {
            "steps": expected.steps_table(scope.commands.summary["steps"]),
            "collectives": expected.collectives_table(scope.commands.whole.summary | collectives),
        }
        if label == "Step" and any(step["left_out"] for step in steps):  # `--per-step` has none of their work
            own["steps"] = expected.steps_table(alone(rank, place, plain).summary["steps"])
        yield scope.visit("#critical, #ranks, #steps, #collectives", tables_are(tables | own))
        yield from scope.of_work(memory)


def timeline_faults(page, plain, of_steps):
    """`of_steps` are the commands for a step, if the capture has one."""
    timelines, calls, whole = [], [], plain.whole
    if len(plain.ranks) > 1:  # where a collective is in a step, it is matched within that step
        calls = [
            call for each in (whole, of_steps) if each for call in by_hand.collective_calls(each) if call.last
        ]
    for rank in (rank for rank in plain.ranks if rank.activities):
        arrivals = {(call.start, call.start + call.time_ns): call for call in calls if call.rank == rank.name}
        timelines.append(timeline := Timeline(rank, plain, arrivals))
        address = urlencode({"rank": rank.name})
        shown = json.loads(page.evaluate(READ_TIMELINE, [address, CARDS_OF_A_SORT]))
        yield from (f"#{address}: {fault}" for fault in timeline.faults(shown))
    if idle := whole.summary["idle"]:
        drawn = sum((timeline.idle_by_cause() for timeline in timelines), Counter())
        if drawn != (
            given := +Counter({cause: round(ns * whole.measured.divisor) for cause, ns in idle.items()})
        ):
            yield f"the gaps add up to {drawn}, and not {given}"


@pytest.mark.parametrize(
    ("name", "options", "selection"), CASES, ids=[" ".join([name, *options]) for name, options, _ in CASES]
)
def test_the_page_agrees_with_the_commands(
    read_once, findings_of_rows, monkeypatch, report, corpus, name, options, selection
):
    monkeypatch.setattr(measure, "MOST_DETAIL", MOST_DETAIL)
    user = report(corpus / name, *options, "--jobs", "1")
    # `--by KEY,KEY` is asked once for each first key, with a second one that depends on the capture.
    turn = 1 + zlib.crc32(name.encode()) % (len(KEYS) - 1)
    pairs = [f"{key},{KEYS[(place + turn) % len(KEYS)]}" for place, key in enumerate(KEYS)]
    plain = Commands(corpus / name, Request(selection=selection), pairs, with_findings=True)
    labels = user["#controls .choices button"].all_text_contents()
    assert bool(labels) == bool(plain.summary["count"])

    visits, periods = list(of_any_scope(plain)), {}
    for label in labels:
        request = request_for(label, labels, plain)
        periods[label] = plain if request == plain.request else Commands(plain.path, request)
        visits += of_a_period(label, periods[label], plain)
    if labels:
        capture = Scope({"scope": "capture"}, plain)
        visits += [*capture.filtered(findings_of_rows), *capture.under_two_keys(pairs)]
    if "Step" in periods:  # The findings' rows were noted for the whole capture only.
        visits += Scope({"scope": "step"}, periods["Step"]).filtered({})
    views = json.loads(user.page.evaluate(READ_PAGE, [visit[:2] for visit in visits]))
    faults = [
        f"#{address}: {fault}"
        for (address, _, checks), view in zip(visits, views, strict=True)
        for check in checks
        for fault in check(view)
    ]
    if labels:
        faults += timeline_faults(user.page, plain, periods.get("Step"))
    if faults:
        pytest.fail("\n".join(faults[:20]), pytrace=False)


def test_a_prediction_agrees_with_its_command(read_once, report, cli, corpus):
    path, options = corpus / "pairs/vit-h100.json.gz", ("--on", "L4")
    predicted = json.loads(cli("predict", path, *options, "--per-step", "--json").stdout)
    measured = json.loads(cli("summary", path, "--per-step", "--json").stdout)
    (view,) = json.loads(report(path, *options).page.evaluate(READ_PAGE, [["", "#prediction"]]))
    tables = {
        "prediction": expected.predicted_times_table(predicted),
        "prediction1": expected.predicted_ops_table(predicted, measured),
    }
    assert [*tables_are(tables)(view), *view["cards"]] == []
