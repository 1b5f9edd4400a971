"""What the cards of a rank's timeline must say, worked out from `prof`'s rows and the host's calls.

A lane is a table of pieces, such as kernels or gaps. The page is asked only how many pieces each of its bars holds.
"""

import re
from collections import Counter
from functools import cached_property

import numpy as np
import polars as pl

from pyprof.analysis.keys import label_of, names_of
from pyprof.analysis.rows import END, SPELL_NAME
from pyprof.analysis.schedule.idle import idle_spans
from pyprof.analysis.schedule.spans import Spans
from pyprof.analysis.totals import Place
from pyprof.analysis.units import duration
from pyprof.report.html.payload import clipped
from pyprof.report.sections.groups import shown_name, shown_shape
from pyprof.report.sections.wall_time import idle_names
from tests.report.html.expected import FIGURE, value_of, worded

LISTED = 4  # names of what went on during a bar
_WHEN = re.compile(r"(.*) at ([\d,.]+(?: \w+)?)(?:, in step (-?\d+))? Zoom to it")
_WITHOUT_FIGURES = ("Cause", "Unpriced", "Called as", "Call stack", "")


def group_names(rows, key):
    """The name of each row's group."""
    names, places = names_of(rows, key, "")
    return pl.Series(list(map(label_of, names)), dtype=pl.String).gather(places)


def _with_places(calls, name):
    columns = ("path", "line", "line_is_def")
    places = calls.select(columns).unique()
    texts = [str(Place(None, line, bool(is_def))) for _, line, is_def in places.iter_rows()]
    places = places.with_columns(place=pl.Series(texts, dtype=pl.String))
    joined = calls.join(places, columns, "left", nulls_equal=True, maintain_order="left")
    return joined.select("start", "end", "place", "path", name=name.replace("", None).fill_null("(unnamed)"))


class Lane:
    def __init__(self, kind, pieces, counts):
        self.kind, self.pieces, self.counts = kind, pieces, np.array(counts)
        self.firsts = np.cumsum(self.counts) - self.counts
        start, end = pieces["start"].to_numpy(), pieces["end"].to_numpy()
        self.start, self.end = start[self.firsts], np.maximum.reduceat(end, self.firsts)
        self.busy = np.add.reduceat(end - start, self.firsts)
        self.prefix = "Launch of " if kind == "launch" else ""

    @cached_property
    def names(self):
        """Of each bar's first piece, in full and with its place."""
        firsts = self.pieces[self.firsts].select("name", "place", "is_work").iter_rows()
        return [
            ", ".join(filter(None, [(self.prefix if is_work else "") + clipped(name), place]))
            for name, place, is_work in firsts
        ]


class Timeline:
    """`arrivals` has the Call of each collective that was matched with other ranks', by its start and end."""

    def __init__(self, rank, commands, arrivals):
        self.rank, self.commands, self.arrivals = rank, commands, arrivals
        self.steps = rank.steps.drop_nulls("start")
        rows = rank.shown.with_columns(end=END)
        self.origin = pl.concat([rows["start"], rows["launch_start"], self.steps["start"]]).min()
        self.end = pl.concat([rows["end"], self.steps["end"]]).max()
        named = {f"by_{key}": group_names(rows, key) for key in ("op", "kernel", "path", "line")}
        self.rows = rows.with_columns(**named).with_columns(
            name=pl.col("by_op").str.strip_prefix("(no op) "), queued=pl.col("start") - pl.col("launch_start")
        )

    def _streams(self):
        rows = self.rows.with_columns(is_work=True)
        lane = pl.coalesce(
            pl.format("stream {}", "stream"),
            pl.when(pl.col("device").is_null()).then(pl.format("thread {}", "tid")),
            pl.lit("work"),
        )
        if rows["device"].n_unique() > 1:
            lane = pl.concat_str(pl.format("GPU {} ", "device"), lane, ignore_nulls=True)
        return rows.with_columns(lane=lane)

    def _launches(self):
        rows = self.rows.drop_nulls(["launch_start", "launch_end", "device"])
        rows = rows.unique(["tid", "launch_start"], keep="first", maintain_order=True)
        is_work = ~pl.col("replayed").fill_null(False)
        return rows.with_columns(
            start="launch_start",
            end="launch_end",
            is_work=is_work,
            name=pl.when(is_work).then("name").otherwise(pl.lit("a graph's launch")),
            lane=pl.format("host thread {}", "tid")
            if rows["tid"].n_unique() > 1
            else pl.lit("host launches"),
        )

    def _host(self):
        calls = self.rank.host_calls.filter(pl.col("end") >= pl.col("start"))
        name = pl.concat_str(pl.col("name", "op").cast(pl.String), separator=" in ", ignore_nulls=True)
        waits = _with_places(calls, name).with_columns(lane=pl.lit("host waits"))
        work = _with_places(self.rank.spells, SPELL_NAME).with_columns(lane=pl.lit("host work"))
        return pl.concat([waits, work])

    @cached_property
    def gaps(self):
        """No command lists the gaps with their causes. `idle_faults` holds these against what the commands do give."""
        rank, names = self.rank, idle_names(self.commands.measured)
        window = Spans.covering([self.origin], [self.end])
        if rank.request.selection.steps and self.steps.height:
            window = Spans.covering(self.steps["start"].to_numpy(), self.steps["end"].to_numpy())
        lane = "between ops" if rank.on_cpu else "GPU {} idle" if len(rank.activities) > 1 else "idle"
        return pl.concat(
            pl.DataFrame({"start": spans.start, "end": spans.end}).with_columns(
                lane=pl.lit(lane.format(each.device)),
                device=pl.lit(each.device, pl.Int64),
                cause=pl.lit(cause),
                name=pl.lit(names[cause]),
            )
            for each in rank.activities
            for cause, spans in idle_spans(each, window, rank.host_calls, rank.spells).items()
        ).filter(pl.col("end") > pl.col("start"))

    def idle_by_cause(self):
        """From each device's first work to its last, or in the chosen steps, as the commands count it."""
        sums = Counter()
        for (device,), gaps in self.gaps.group_by("device"):
            rows = self.rows.filter(pl.col("device").eq_missing(device))
            if not self.rank.request.selection.steps:
                gaps = gaps.with_columns(pl.col("start", "end").clip(rows["start"].min(), rows["end"].max()))
            sums.update(dict(gaps.group_by("cause").agg((pl.col("end") - pl.col("start")).sum()).iter_rows()))
        return sums

    def _pieces(self):
        yield "step", self.steps.with_columns(lane=pl.lit("steps"), name=pl.format("step {}", "step"))
        yield "host", self._host()
        yield "work", self._streams()
        if not self.rank.on_cpu:
            yield "launch", self._launches()
        if self.rank.request.selection.keeps_timeline:
            yield "idle", self.gaps

    def faults(self, shown):
        """`shown` has each lane's name, kind and counts, and some of its cards."""
        self.lanes = {}
        for kind, pieces in self._pieces():
            counts = {lane["name"]: lane["counts"] for lane in shown if lane["kind"] == kind}
            overlaid = next((name for name in counts if " more" in name), "(no lane)")
            defaults = {"place": pl.lit(""), "is_work": pl.lit(False)}
            pieces = (
                pieces.with_columns(**{name: value for name, value in defaults.items() if name not in pieces})
                .filter(pl.col("end") >= self.origin, pl.col("start") <= self.end)
                .with_columns(
                    pl.col("start", "end").clip(self.origin, self.end),
                    lane=pl.when(pl.col("lane").is_in(list(counts))).then("lane").otherwise(pl.lit(overlaid)),
                )
                .sort("start", maintain_order=True)
            )
            parts = {name: part for (name,), part in pieces.group_by("lane")}
            held, wanted = (
                {name: sum(own) for name, own in counts.items()},
                {name: part.height for name, part in parts.items()},
            )
            if held != wanted:
                yield f"the lanes hold {held}, and not {wanted}"
                return
            self.lanes |= {name: Lane(kind, part, counts[name]) for name, part in parts.items()}
        for lane in shown:
            for card in lane["cards"]:
                for part, text, wanted in self._compared(self.lanes[lane["name"]], card):
                    if text not in wanted:
                        yield f"bar {card['index']} of {lane['name']}: {part} is {text!r}, and not {wanted}"

    def _compared(self, lane, card):
        """Each part of a card: its name, its text, and the texts that it may have."""
        index, details = card["index"], dict(card["details"])
        start, end, count = (int(values[index]) for values in (lane.start, lane.end, lane.counts))
        pieces = lane.pieces.slice(lane.firsts[index], count)
        piece = pieces.row(0, named=True)
        length, moment, step = _WHEN.fullmatch(card["when"]).groups()
        yield "the start", moment, [moment if _rounds(moment, start - self.origin) else start - self.origin]
        during = [str(own) for own, begin, stop in self._step_spans if begin <= start < stop]
        yield "the step", step, (lane.kind != "step" and during) or [None]
        if count > 1:
            yield "the length", length, [f"{duration(lane.busy[index])} within {duration(end - start)}"]
            titles = (f"{count:,} merged bars; the costliest kind is {name}" for name in _costliest(pieces))
            yield "the title", card["title"], list(titles)
            yield "the arrival", card["arrival"], [None]
            return
        yield "the length", length, [duration(end - start)]
        prefix = "Idle: " if lane.kind == "idle" else lane.prefix if piece["is_work"] else ""
        title = " ".join(card["title"].split()[:2]) if lane.kind == "step" else card["title"]
        yield "the title", title, [prefix + clipped(piece["name"])]
        call = self.arrivals.get((start, end)) if lane.kind == "work" else None
        yield "the arrival", card["arrival"], [call and _arrival(call)]
        for link in card["links"]:
            if link.startswith(("Its launch, ", "Its work, ")):
                yield (
                    "the time in the queue",
                    FIGURE.findall(link),
                    [FIGURE.findall(duration(piece["queued"]))],
                )

        wanted = (
            _work_details(piece)
            if piece["is_work"]
            else {"Module": piece.get("path"), "Line": piece["place"]}
        )
        if lane.kind == "idle":
            yield "the work during the gap", self._work_during(piece), [0]
            yield from self._meanwhile(details.pop("The host was in", []), start, end, ("host", "launch"))
        elif lane.kind == "step":
            yield from self._meanwhile(details.pop("Most time in", []), start, end, ("work", "idle"))
        for label in details.keys() - _WITHOUT_FIGURES:
            yield label, "".join(details[label]), [clipped(wanted.get(label) or "(nothing checks it)")]

    @cached_property
    def _step_spans(self):
        return self.steps.select("step", "start", "end").rows()

    @cached_property
    def _work_times(self):
        by_device = self.rank.rows.select("device", "start", end=END).group_by("device")
        return {device: (own["start"].to_numpy(), own["end"].to_numpy()) for (device,), own in by_device}

    def _work_during(self, gap):
        start, end = self._work_times[gap["device"]]
        return int((np.minimum(end, gap["end"]) - np.maximum(start, gap["start"])).clip(0).sum())

    def _meanwhile(self, lines, start, end, kinds):
        """The lines that tell what those lanes held: the names with most time, merged bars, and the time between."""
        named, merged, covered = Counter(), 0.0, []
        for lane in (lane for lane in self.lanes.values() if lane.kind in kinds):
            first, last = np.maximum(lane.start, start), np.minimum(lane.end, end)
            for bar in np.flatnonzero(last > first):
                covered.append((int(first[bar]), int(last[bar])))
                if lane.counts[bar] == 1:
                    named[lane.names[bar]] += int(last[bar] - first[bar])
                else:
                    merged += (last[bar] - first[bar]) * lane.busy[bar] / (lane.end[bar] - lane.start[bar])
        wanted = [
            {f"{duration(time)} {name}" for name, own in named.items() if own == time}
            for _, time in named.most_common(LISTED)
        ]
        if merged:
            rest = "merged bars, which may hold more of these"
            wanted.append({f"about {text} {rest}" for text in worded(duration, merged)})
        if wanted and "host" in kinds and (between := end - start - _union(covered)):
            wanted.append({f"{duration(between)} between those, with no name"})
        yield "the number of lines", len(lines), [len(wanted)]
        yield from (("a line", line, texts) for line, texts in zip(lines, wanted, strict=False))


def _union(spans):
    total, reached = 0, min(spans)[0]
    for start, end in sorted(spans):
        total += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return total


def _rounds(text, ns):
    """Whether the text is that time, to as many digits as it has."""
    last_digit = value_of(re.sub(r"\d(?=\D*$)", "1", re.sub(r"\d", "0", text)))
    return abs(value_of(text) - ns) <= 0.5001 * last_digit


def _costliest(pieces):
    times = Counter()
    for name, start, end in zip(pieces["name"], pieces["start"], pieces["end"], strict=True):
        times[name] += end - start
    most = max(times.values())
    return [clipped(name) for name, time in times.items() if time == most]


def _arrival(call):
    if waiting := call.time_ns - call.transfer_ns:
        times = f"this rank waited {duration(waiting)}, and the transfer took {duration(call.transfer_ns)}"
        return f"The last to arrive was {call.last}: {times}."
    return f"The last to arrive was this one, {call.rank}, so all of this is transfer."


def _work_details(row):
    return {
        "Op": f"{row['by_op']} {shown_shape(row['shape'] or '')}".rstrip(),
        "Kernel": shown_name(row["by_kernel"], "kernel"),
        "Module": row["by_path"],
        "Line": shown_name(row["by_line"], "line"),
        "Sizes": row["params"],
    }
