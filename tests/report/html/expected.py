"""What the page's tables and cards must say, by the commands' JSON.

A table is a list of rows, and a row gives each column's text. A set or a function stands for any text that it accepts.
"""

import re

from pyprof.analysis.units import amount, duration, number, percent
from pyprof.report.html.payload import clipped
from pyprof.report.sections.groups import shown_name, shown_shape

# The commands round each group's ideal time to a nanosecond before they add groups up, and the page does so after.
EFF_SLACK = 0.0006
FIGURE = re.compile(r"[<>]?\d[\d,.]*(?:%| (?:[num]?s|[kMGTPE]?(?:B/s|B|FLOP/s))\b)")
_SCALES = {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9, "%": 0.01, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}


def value_of(text):
    digits, unit = re.fullmatch(r"[<>]?([\d,.]+) ?(\S*)", text).groups()
    return float(digits.replace(",", "")) * _SCALES.get(unit, _SCALES.get(unit[:1], 1))


def worded(wording, value, *unit):
    """A value that lies on the edge between two texts may be rounded to either."""
    if value is None:
        return {"-"}
    return {wording(value * nudge, *unit) for nudge in (1 - 1e-9, 1, 1 + 1e-9)}


def size(count):
    return amount(count, "B")


def times(value, factor):
    return None if value is None else value * factor


def only(*figures):
    """Accepts a sentence whose figures are all among these."""
    known = set().union(*figures)
    return lambda text: set(FIGURE.findall(text)) <= known


def work_cells(commands, group, whole_ns):
    """Every column that a set of work can have."""
    each, partly = commands.of_one, group["priced_ns"] < 0.95 * group["time_ns"]

    def cost(value, unit):
        return {(">" if value and partly else "") + text for text in worded(amount, each(value), unit)}

    effs = (
        []
        if group["eff"] is None
        else [max(group["eff"] + side * EFF_SLACK, 0) for side in (-1, -0.5, 0, 0.5, 1)]
    )
    return {
        "time": worded(duration, each(group["time_ns"])),
        "share": worded(percent, group["time_ns"] / whole_ns if whole_ns else 0),
        "forward": worded(duration, each(group["time_ns"] - group["backward_ns"])),
        "backward": worded(duration, each(group["backward_ns"])),
        "calls": worded(number, each(group["calls"])),
        "FLOPs": cost(group["flops"], ""),
        "bytes": cost(group["bytes"], "B"),
        "FLOP/s": worded(amount, times(group["tflops"], 1e12)),
        "bytes/s": worded(size, times(group["gbps"], 1e9)),
        "bound": group["bound"] or "-",
        "eff": {("!" if eff > 1 else "") + percent(eff) for eff in effs} or "-",
        # In place of the costs and rates
        "instead": lambda text: (
            group["tflops"] is None and not group["flops"]
            if text.startswith("unpriced")
            else group["bytes"] == 0
        ),
    }


def name_cells(key, name):
    if key == "shape":
        return {"op": lambda text: name.startswith(text.removesuffix("…")), "input shapes": _shapes_in(name)}
    cells = {"module" if key == "path" else key: clipped(shown_name(name, key))}
    return cells | ({"op": bool} if key == "kernel" else {})


def _shapes_in(name):
    return lambda text: not text or text.removesuffix("…") in shown_shape(name)


def groups_table(commands, key, groups, total):
    """`total` has the figures of the last row."""
    whole_ns = commands.summary["time_ns"]
    rows = [name_cells(key, group["name"]) | work_cells(commands, group, whole_ns) for group in groups]
    if key in ("kernel", "category"):
        total = total | {"calls": total["count"]}
    names = dict.fromkeys(name_cells(key, ""), lambda text: text in ("", "total", "all that matches"))
    return [*rows, names | work_cells(commands, total, whole_ns)] if rows else []


def modules_table(commands, module, own):
    """`module` is a node of the JSON's tree, and `own` the group of the work that is in none of its children."""
    whole = commands.summary["time_ns"]
    parts = [*module["children"], *([own | {"name": "(its own ops)"}] if own else [])]
    rows = sorted(parts, key=lambda part: -part["time_ns"])
    return [
        {"module": each["name"]} | work_cells(commands, each, whole)
        for each in [*rows, module | {"name": "total"}]
    ]


def steps_table(steps):
    def row(step):
        return {
            "step": f"step {step['number']}",
            "time": duration(step["time_ns"]),
            "split": _bar(step["split"].values()),
            "work": duration(step["work_ns"]),
            "kind": step["kind"] or "-",
            "tokens": worded(number, step["tokens"]),
            "left out as": step["left_out"] or "",
        }

    return list(map(row, steps))


def _bar(parts):
    """A bar is read as the widths of its parts. One without any time is all idle."""
    parts = list(parts) if any(parts) else [0, 0, 0, 1]

    def fits(text):
        widths = list(map(float, text.split()))
        scale = sum(widths) / sum(parts)
        return all(abs(width - scale * part) < 0.03 for width, part in zip(widths, parts, strict=True))

    return fits


def counters_table(counters):
    def row(name, reading):
        measured = reading["dram_gbps"]
        return {
            "GPU counters": name,
            "SM active": percent(reading["sm_active"]),
            "kernels": percent(reading["kernels_running"]),
            "tensor": percent(reading["tensor_active"]),
            "modelled": percent(reading["modelled_tensor"]),
            "DRAM": percent(reading["dram_active"]) if measured is None else amount(measured * 1e9, "B/s"),
            "modelled again": amount(times(reading["modelled_gbps"], 1e9), "B/s"),
            "clock": amount(reading["clock_hz"], "Hz"),
        }

    if not (counters and counters["mean"]):
        return []
    return [*(row(f"step {each['step']}", each) for each in counters["steps"]), row("mean", counters["mean"])]


def critical_table(critical, most=100):
    labels = {
        "GPU": "work_ns",
        "ops": "work_ns",
        "host": "host_ns",
        "between ops": "host_ns",
        "latency": "latency_ns",
    }

    def row(group):
        return {
            **dict.fromkeys(("op on the path", "op on the path, per step"), clipped(group["name"])),
            "time": worded(duration, group["time_ns"]),
            "share": worded(percent, group["time_ns"] / critical["span_ns"]),
            **{label: worded(duration, group[name] or None) for label, name in labels.items()},
        }

    groups, rest = critical["groups"][:most], critical["groups"][most:]
    if rest:
        sums = {name: sum(each[name] for each in rest) for name in ("time_ns", *labels.values())}
        groups.append(sums | {"name": f"({len(rest):,} more)"})
    total = critical | {"name": "total", "time_ns": critical["span_ns"]}
    return list(map(row, [*groups, total])) if critical["span_ns"] else []


def stalls_table(critical):
    """Without those that take under a quarter of a percent of the path."""

    def row(stall):
        place = [stall["path"], stall["line"] and shown_name(stall["line"], "line")]
        if stall["line"] and stall["line_is_def"]:
            place[1] = f"the function at {place[1]}"
        return {
            "longest stalls": clipped(stall["name"]),
            "at": ", ".join(filter(None, place)),
            "this one took": duration(stall["time_ns"]),
            "before": clipped(stall["next_op"] or ""),
            "step": worded(number, stall["step"]),
            "rank": stall["rank"],
        }

    return [row(stall) for stall in critical["stalls"] if stall["time_ns"] >= 0.0025 * critical["span_ns"]]


def ranks_table(summary, findings):
    blamed = "".join(each["title"] + "," for each in findings if each["id"] == "straggler")

    def row(rank):
        split = rank["split"]
        figures = {
            "work": rank["time_ns"],
            "compute": split["compute_ns"],
            "exposed comm": split["communication_ns"],
            "hidden comm": rank["communication_ns"] - split["communication_ns"],
            "memcpy": split["copy_ns"],
            "idle": split["idle_ns"],
            "waiting": rank["waiting_ns"],
            "of it, began early": rank["late_start_ns"],
        }
        each = 1 / rank["steps"] if summary["scope_steps"] else 1
        return {
            **dict.fromkeys(("rank", "per step"), rank["name"]),
            "role": "straggler" if f"{rank['name']}," in blamed else "",
            "step": duration(rank["step_ns"]),
            "split": _bar(split.values()),
            **{label: worded(duration, times(ns, each)) for label, ns in figures.items()},
        }

    return list(map(row, summary["ranks"])) if len(summary["ranks"]) > 1 else []


def collectives_table(summary):
    each = 1 / (summary["scope_steps"] or len(summary["ranks"]) or 1)

    def row(kind):
        transfer = None if kind["waiting_ns"] is None else kind["time_ns"] - kind["waiting_ns"]
        figures = {"time": kind["time_ns"], "waiting": kind["waiting_ns"], "transfer": transfer}
        return {
            **dict.fromkeys(("collective", "collective, per step", "collective, per rank"), kind["name"]),
            "size": size(kind["bytes"]),
            "ranks": worded(number, kind["group_size"]),
            "calls": worded(number, kind["calls"] * each),
            **{label: worded(duration, times(ns, each)) for label, ns in figures.items()},
            "last": (kind["last_rank"] or "-").removeprefix("rank "),
            **{
                name: worded(amount, times(kind[f"{name}_gbps"], 1e9), "B/s") for name in ("algorithm", "bus")
            },
        }

    return list(map(row, summary["collectives"]))


def coverage_table(commands):
    reasons, whole = commands.summary["unpriced"], commands.summary["time_ns"]
    total = {
        "explanation": "all unpriced work",
        "advice": "",
        "time_ns": sum(each["time_ns"] for each in reasons),
    }
    return [
        {
            "unpriced, because": each["explanation"].replace("`", ""),
            "time": worded(duration, commands.of_one(each["time_ns"])),
            "share": worded(percent, each["time_ns"] / whole),
            "next time": each["advice"].replace("`", ""),
        }
        for each in ([*reasons, total] if reasons else [])
    ]


def memory_table(memory, most=100):
    def row(name, groups):
        count = sum(each["bytes"] for each in groups)
        return {
            **dict.fromkeys((memory["by"], "kind (inferred)"), lambda text: text.startswith(name)),
            "alive at the peak": size(count),
            "share": percent(count / memory["peak_bytes"]),
            "blocks": worded(number, sum(each["count"] for each in groups) or None),
        }

    groups, rest = memory["groups"][:most], memory["groups"][most:]
    rows = [row(shown_name(each["name"], memory["by"]), [each]) for each in groups]
    return [*rows, *([row(f"({len(rest):,} more)", rest)] if rest else []), row("total", memory["groups"])]


def largest_table(alive, shown, most=12):
    """`alive` has the bytes and blocks of each line, op and kind. Those of one size may come in any order."""
    total = sum(count for count, _ in alive.values())

    def row(line, op, kind, count, blocks=0):
        figures = {
            "alive": size(count),
            "share": percent(count / (total or 1)),
            "blocks": number(blocks) if blocks else "-",
        }
        return {
            "line": clipped(shown_name(line, "line")),
            "op": op.removeprefix("aten::"),
            "kind": kind,
        } | figures

    left = [(count, row(*site, count, blocks)) for site, (count, blocks) in alive.items() if count > 0]
    left.sort(key=lambda each: -each[0])
    largest, rows = [count for count, _ in left[:most]], []
    for place, count in enumerate(largest):
        tied = [each for each in left if each[0] == count]
        left.remove(chosen := next((each for each in tied if [each[1]] == shown[place : place + 1]), tied[0]))
        rows.append(chosen[1])
    if total > sum(largest):
        rows.append(row("(the rest)", "", "", total - sum(largest)))
    return [*rows, row("total", "", "", total)]


def cards(commands, memory):
    """For each label that a card may have, its value and the sentence below."""
    summary, found = commands.summary, {}
    work = (worded(duration, commands.of_one(summary["time_ns"])), only())
    found |= {"GPU time": work, "Op time": work}
    found["Priced"] = (worded(percent, 1 - summary["coverage"]["none"]), only())
    if split := summary["split"]:
        wall, idle = sum(split.values()), split["idle_ns"]
        busy = (worded(percent, (wall - idle) / wall), only(worded(duration, commands.of_a_device(idle))))
        found |= {"GPU busy": busy, "In ops": busy}
        if not summary["per_step"]:
            steps = summary["scope_steps"] / commands.measured.run.scope_devices or 1
            found["Wall time"] = (worded(duration, commands.of_a_device(wall) * steps), only())
    if rate := summary["rate"]:
        peak, sign = rate["peak_flops"], ">" if rate["priced_share"] < 0.95 else ""
        against = [worded(percent, rate["busy_flops"] / peak), {amount(peak, "FLOP/s")}] if peak else []
        found["Achieved while busy"] = (sign + amount(rate["busy_flops"], "FLOP/s"), only(*against))
    if memory:
        sign = ">" if memory["at_least"] else ""
        found["Peak memory"] = (
            sign + size(memory["peak_bytes"]),
            only({size(memory["peak_reserved_bytes"])}),
        )
    return found | _step_cards(summary)


def _step_cards(summary):
    def figures(timing):
        return {duration(timing[name]) for name in ("mean_ns", "deviation_ns", "median_ns")}

    timings = {
        "Step": "step_time",
        "Recorded": "step_time",
        "True step": "unrecorded_step_time",
        "Benchmark": "benchmark",
    }
    found = {
        label: (duration(summary[key]["mean_ns"]), only(figures(summary[key])))
        for label, key in timings.items()
        if summary[key]
    }
    kinds = summary["step_kinds"]
    for kind in (kind for kind in kinds if kind["name"]):
        floor = kind["floor_ns"]
        served = {duration(kind["time_per_token_ns"]), duration(floor), percent(kind["unpriced_share"])}
        served |= {
            size(kind["weight_bytes"]),
            size(kind["cache_bytes"]),
            percent(times(floor, 1 / kind["time"]["mean_ns"])),
        }
        found[kind["name"].capitalize()] = (
            duration(kind["time"]["mean_ns"]),
            only(figures(kind["time"]), served),
        )
    if kinds and not kinds[0]["name"]:
        extras = {duration(each["extra_ns"]) for each in summary["step_differences"]}
        means = " or ".join(duration(kind["time"]["mean_ns"]) for kind in kinds)
        found["Step"] = (means, only(extras, *(figures(kind["time"]) for kind in kinds)))
    return found


def shares(commands):
    """The parts of the bars of wall time, idle time and coverage, by the name of their colour."""
    summary = commands.summary
    found = {basis: (worded(percent, share), only()) for basis, share in summary["coverage"].items() if share}
    if summary["split"]:
        wall = sum(summary["split"].values())
        for name, ns in (summary["split"] | summary["idle"]).items():
            if ns:
                found[name] = (worded(percent, ns / wall), only(worded(duration, commands.of_a_device(ns))))
    return found


def predicted_times_table(predicted):
    def row(label, key, news, shows_old=True):
        old = predicted["measured"][key]
        changes = (
            ("+" if new > old else "-" if new < old else "") + percent(abs(new / old - 1)) for new in news
        )
        return {
            "time": lambda text: text.strip().startswith(label),
            "measured": duration(old) if shows_old else "",
            "predicted": " to ".join(map(duration, news)),
            "change": " to ".join(changes),
        }

    return [
        row("step", "step_ns", [predicted["step_ns"]]),
        row("range", "step_ns", predicted["step_range_ns"], shows_old=False),
        row("first work to last", "span_ns", [predicted["span_ns"]]),
        row("summed work", "time_ns", [predicted["time_ns"]]),
    ]


def predicted_ops_table(predicted, measured):
    before = {
        group["name"]: group["time_ns"] for group in [*measured["groups"], measured | {"name": "total"}]
    }
    return [
        {
            **dict.fromkeys(("op", "op, per step"), group["name"]),
            "measured": duration(before[group["name"]]),
            f"~{predicted['device']}": duration(group["time_ns"]),
        }
        for group in [*predicted["groups"], predicted | {"name": "total"}]
    ]
