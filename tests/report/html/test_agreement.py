"""Every figure in the page's tables and cards, against the commands' JSON.

Each capture is read once. Its page is then visited in every scope, under every grouping and filter, and for
the first, the middle and the last rank.
A table, a column or a card that `expected.py` does not know is a failure.
"""

import json
import re
import zlib
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from urllib.parse import urlencode

import pytest

from pyprof.analysis.request import Request, Selection
from pyprof.analysis.units import amount, duration, percent
from pyprof.pipeline import tasks
from tests.conftest import CORPUS
from tests.report.html import expected
from tests.report.html.commands import KEYS, Commands

READ_PAGE = Path(__file__).with_name("read_page.js").read_text()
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
# The panels that are checked in each scope. Any other is checked once, and may have only the tables that are known.
FOLLOWING = "#summary, #steps, #critical, #ops, #categories, #modules, #ranks, #collectives, #coverage"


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

    @cached_property
    def wall(self):
        """Where steps hold most of the work, no option gives the whole capture's wall time. A request can."""
        commands = self.commands
        if commands.summary["per_step"] or not commands.summary["scope_steps"]:
            return commands
        return Commands(commands.path, replace(commands.request, whole=True), with_path=False)

    def total(self):
        """The one group that holds all the work, if there is such a group."""
        groups = self.commands.by("rank")["groups"]
        return groups[0] if len(groups) == 1 else None

    def groups(self, key):
        groups = self.commands.by(key)["groups"]
        return expected.groups_table(
            self.commands, key, groups, self.commands.summary["time_ns"], self.total()
        )

    def of_work(self, memory):
        """The panels that follow both the period and the rank."""
        wall = self.wall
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
        if modules and (total := self.total()):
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

    def filtered(self, pairs):
        """A filter on the page gives what the commands give under two keys."""
        commands = self.commands
        for first, second in (pair.split(",") for pair in pairs):
            name = commands.by(first)["groups"][:2][-1]["name"]
            groups = [
                group | {"name": group[second]}
                for group in commands.by(f"{first},{second}")["groups"]
                if group[first] == name
            ]
            total = next(group for group in commands.by(first)["groups"] if group["name"] == name)
            table = expected.groups_table(commands, second, groups, commands.summary["time_ns"], total)
            if first in ("kernel", "category") and second not in ("kernel", "category"):
                # The commands then count kernels, of which a call has one or more.
                for row, group in zip(table, [*groups, total], strict=True):
                    row["calls"] = expected.between(0, commands.of_one(group["calls"]))
            yield self.visit("#ops", tables_are({"ops": table}), by=second, **{f"only.{first}": name})
        for reason in commands.summary["unpriced"]:
            time = expected.worded(duration, commands.of_one(reason["time_ns"]))
            yield self.visit("#ops", total_time_is(time), **{"only.unpriced": reason["reason"]})
        for module in commands.by("path")["modules"][:1]:
            time = expected.worded(duration, commands.of_one(module["time_ns"]))
            yield self.visit("#ops", total_time_is(time), **{"only.module": module["path"]})


def texts_are(part, wanted):
    def faults(view):
        if len(view[part]) != len(wanted) or not all(map(accepts, wanted, view[part])):
            yield f"{part} is {view[part]}, and not {wanted}"

    return faults


def total_time_is(wanted):
    def faults(view):
        if (shown := view["tables"]["ops"][-1]["time"]) not in wanted:
            yield f"the total is {shown}, and not {wanted}"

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


def collectives_of_one(own, job):
    """Its own file can't tell a rank's waiting. But the transfers take the same time on all ranks."""
    rows = expected.collectives_table(own)
    each = job["scope_steps"] or len(job["ranks"])
    transfer = sum(kind["time_ns"] - (kind["waiting_ns"] or 0) for kind in job["collectives"]) / each
    if all(kind["waiting_ns"] is None for kind in job["collectives"]):
        return rows

    def table(shown):
        total = sum(expected.value_of(row["transfer"]) for row in shown)
        for row, cells in zip(rows, shown, strict=False):
            time, moving = (expected.value_of(cells[label]) for label in ("time", "transfer"))
            sent = cells["size"] != "-" and expected.value_of(cells["size"]) * expected.value_of(
                cells["calls"]
            )
            rate = 1e9 * sent / moving
            row |= {
                "ranks": {str(kind["group_size"] or "-") for kind in job["collectives"]},
                "transfer": lambda _: total == pytest.approx(transfer, rel=0.01),
                "waiting": expected.between(time - moving - time / 100, time - moving + time / 100),
                "last": {"-", *(rank["name"].removeprefix("rank ") for rank in job["ranks"])},
                "algorithm": expected.between(0.99 * rate, 1.01 * rate) if sent else "-",
                "bus": expected.between(0.49 * rate, 2 * rate) if sent else "-",
            }
        return rows

    return table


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
        tables["memory"] = lambda shown: expected.largest_table(memory, shown)
        at = f": {duration(memory['at']['time_ns'])} in" if memory["at"]["time_ns"] else ": "
        peak = f"The peak, {amount(memory['peak_bytes'], 'B')}{at}"
        checks.append(texts_are("peak", [lambda text: text.startswith(peak)]))
    panels = f"section:not({FOLLOWING})" if summary["count"] else "section"
    checks.append(lambda view: pair_faults(view["cards"], expected.cards(plain, summary["memory"])))
    yield scope.visit(panels, tables_are(tables), *checks)
    for key, record in plain.memory.items():
        yield scope.visit("#memory", tables_are({"memory": expected.memory_table(record)}), alive=key)


def of_a_period(label, commands, plain):
    job = Scope({"scope": "capture" if label == "Whole capture" else label.lower()}, commands)
    memory, wall = plain.summary["memory"], job.wall.summary
    steps = (plain if label == "Step" else commands).summary["steps"]
    tables = {
        "critical": expected.critical_table(commands.critical),
        "critical1": expected.stalls_table(commands.critical),
        "ranks": expected.ranks_table(wall, plain.summary["findings"]),
    }
    own = {"steps": expected.steps_table(steps), "collectives": expected.collectives_table(wall)}
    yield job.visit("#critical, #ranks, #steps, #collectives", tables_are(tables | own))
    yield from job.of_work(memory)
    count = len(wall["ranks"])
    for place in sorted({0, count // 2, count - 1}) if count > 1 else ():
        rank = wall["ranks"][place]
        scope = Scope(job.address | {"rank": rank["name"]}, alone(rank, place, commands))
        own = {
            "steps": expected.steps_table(scope.commands.summary["steps"]),
            "collectives": collectives_of_one(scope.wall.summary, wall),
        }
        if label == "Step" and any(step["left_out"] for step in steps):  # `--per-step` has none of their work
            own["steps"] = expected.steps_table(alone(rank, place, plain).summary["steps"])
        yield scope.visit("#critical, #ranks, #steps, #collectives", tables_are(tables | own))
        yield from scope.of_work(memory)


@pytest.mark.parametrize(
    ("name", "options", "selection"), CASES, ids=[" ".join([name, *options]) for name, options, _ in CASES]
)
def test_the_page_agrees_with_the_commands(read_once, report, corpus, name, options, selection):
    user = report(corpus / name, *options, "--jobs", "1")
    # Each capture has every filter, each under one grouping. Together they have all the pairs.
    turn = 1 + zlib.crc32(name.encode()) % (len(KEYS) - 1)
    pairs = [f"{key},{KEYS[(place + turn) % len(KEYS)]}" for place, key in enumerate(KEYS)]
    plain = Commands(corpus / name, Request(selection=selection), pairs, with_findings=True)
    labels = user["#controls .choices button"].all_text_contents()
    assert bool(labels) == bool(plain.summary["count"])

    visits = list(of_any_scope(plain))
    for label in labels:
        request = request_for(label, labels, plain)
        commands = plain if request == plain.request else Commands(plain.path, request)
        visits += of_a_period(label, commands, plain)
    if labels:
        visits += Scope({"scope": "capture"}, plain).filtered(pairs)
    views = json.loads(user.page.evaluate(READ_PAGE, [visit[:2] for visit in visits]))
    faults = [
        f"#{address}: {fault}"
        for (address, _, checks), view in zip(visits, views, strict=True)
        for check in checks
        for fault in check(view)
    ]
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
