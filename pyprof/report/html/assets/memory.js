// Memory over time, stacked by kind, and what was alive at the chosen moment.

// The timeline's rank may not be the one whose memory is explained.
function explainedMemory() {
  const memory = data.blocks.find((block) => block.samples);
  return memory?.span_ns && (data.ranks[scope().timeline] ?? memory.rank) === memory.rank && timeline()?.memory ? memory : undefined;
}

// The timeline counts from its own start. Memory counts from the first allocation, as `pyprof memory` does.
function toMoment(inTimeline) {
  const memory = explainedMemory();
  if (!memory) return undefined;
  const time = clamped(Math.round(inTimeline - timeline().memory.first_event), 0, memory.span_ns);
  return { ...choosingTime(memory.samples, time), at: "memory" };
}

// The moment that holds at this time. The time itself is kept if nothing was allocated or freed in between.
function choosingTime(samples, time) {
  const moment = Math.max(samples.findLastIndex((sample) => sample.time_ns <= time), 0);
  return { moment, "moment.time": time < (samples[moment].until_ns ?? Infinity) ? time : "" };
}

const choosingMoment = (moment) => ({ moment, "moment.time": "" });

function drawMemory(container, { kinds, samples, peak, sites, span_ns: spanNs, peak_tables: peakTables }) {
  const [height, top, bottom, left] = [230, 10, 210, 62];
  const bytesOf = (sample, kind) => sample.bytes[kinds.indexOf(kind)];
  const shown = kinds.filter((kind) => samples.some((sample) => bytesOf(sample, kind)));
  const totals = samples.map((sample) => sum(sample.bytes));
  const highest = Math.max(totals[peak], ...samples.map((sample) => sample.reserved ?? 0), 1);
  const hasReserved = samples.some((sample) => sample.reserved);
  const y = (count) => bottom - (count / highest) * (bottom - top);
  const chosen = () => (seen("moment") && samples[seen("moment")]?.bytes ? Number(seen("moment")) : peak);
  // A later time than the chosen moment's own, at which its state still held.
  function laterTime() {
    const [time, { time_ns: since, until_ns: until }] = [Number(seen("moment.time")), samples[chosen()]];
    return time > since && time < (until ?? spanNs + 1) ? time : undefined;
  }
  const kindLines = (sample) => shown.filter((kind) => bytesOf(sample, kind)).map((kind) => `${kind} ${asBytes(bytesOf(sample, kind))}`);
  const toWork = (key, name) => toNamed(key, name) || undefined;

  function largestTable(place) {
    const figures = (count, blocks) => [figure(count, asBytes), figure(shareOf(count, totals[place]), asPercent), figure(blocks || null, asNumber)];
    const { largest: alive } = samples[place];
    const rest = totals[place] - sum(alive, ([, count]) => count);
    const summed = (name, count) => ({ cells: [name, "", "", ...figures(count)] });
    const column = (label, kind = "number") => ({ label, kind });
    return {
      columns: [column("line", "place"), column("op", "text"), column("kind", "text"), column("alive"), column("share", "share"), column("blocks")],
      rows: alive.map(([site, count, blocks]) => ({
        name: site, cells: [...sites[site], ...figures(count, blocks)], to: () => toWork("line", sites[site][0]) ?? toWork("op", sites[site][1]),
      })),
      footer: [...(rest > 0 ? [summed("(the rest)", rest)] : []), summed("total", totals[place])],
      sorted: 3,
    };
  }

  function peakTable(key) {
    const { columns: [name, ...others], rows, ...rest } = peakTables[key];
    const columns = [{ ...name, kind: key === "line" || key === "path" ? "place" : "name" }, ...others];
    return { ...rest, columns, rows: rows.map((row) => ({ ...row, to: () => isKey(key) && toWork(key, row.cells[0]) })) };
  }

  function plot(width) {
    const x = (position) => left + position * (width - left - 4);
    // A level holds until the next sample.
    const outline = (level) => samples.flatMap((sample, place) =>
      [sample.x, samples[place + 1]?.x ?? 1].map((position) => `${x(position).toFixed(1)},${y(level(sample)).toFixed(1)}`));
    const area = (kind, layer) => {
      const level = (sample) => sum(shown.slice(0, layer + 1), (each) => bytesOf(sample, each));
      return svg("polygon", { points: [`${x(0)},${bottom}`, ...outline(level), `${x(1)},${bottom}`].join(" "), fill: colourOf(`kind-${kind}`) });
    };
    const positionOf = (event) => clamped((event.clientX - boxOf(event.currentTarget).left - left) / (width - left - 4), 0, 1);
    const under = (event) => Math.max(samples.findLastIndex((sample) => sample.x <= positionOf(event)), 0);
    const click = (event) => go(spanNs ? choosingTime(samples, Math.round(positionOf(event) * spanNs)) : choosingMoment(under(event)));
    const lines = (event) => [`${asBytes(totals[under(event)])}: ${samples[under(event)].when}`, ...kindLines(samples[under(event)])];
    const step = (by) => () => go(choosingMoment(clamped(chosen() + by, 0, samples.length - 1)), { continues: view.has("moment") });
    const listeners = { click, keydown: keys({ ArrowLeft: step(-1), ArrowRight: step(1) }), ...tooltip(lines) };
    const about = { role: "application", tabindex: 0, "data-key": "chart", "aria-label": "Memory over time. The left and right arrows choose a moment." };
    const times = spanNs ? ticks(0, spanNs, (width - left) / 110).filter((ns) => x(ns / spanNs) < width - 24) : [];
    const at = x(laterTime() ? laterTime() / spanNs : samples[chosen()].x);
    return svg("svg", { width, height, ...about, ...listeners },
      ticks(0, highest, 4).map((count) => [
        svg("line", { class: "grid", x1: left, x2: width, y1: y(count), y2: y(count) }),
        svg("text", { x: left - 6, y: y(count) + 4, "text-anchor": "end" }, withoutZeros(asBytes(count))),
      ]),
      shown.map(area).reverse(),
      hasReserved && svg("polyline", { class: "boundary", points: outline((sample) => sample.reserved ?? 0).join(" ") }),
      times.map((ns) => svg("text", { x: x(ns / spanNs), y: bottom + 15, "text-anchor": "middle" }, withoutZeros(asDuration(ns)))),
      svg("line", { class: "roof", x1: at, x2: at, y1: top, y2: bottom }),
    );
  }

  function toTimeline() {
    if (!explainedMemory()) return undefined;
    const time = timeline().memory.first_event + (laterTime() ?? samples[chosen()].time_ns);
    // The timeline may be of some steps only, and memory is of the whole capture.
    return time >= 0 && time <= timeline().span && { ...showingTimes(time - spanNs / 100, time + spanNs / 100), bar: "", at: "timeline" };
  }

  watch(container, () => [chosen(), laterTime(), seen("alive"), tableReads("memory"), workReads(), container.clientWidth], () => {
    const isPeak = chosen() === peak;
    const key = isPeak && Object.hasOwn(peakTables, seen("alive")) ? seen("alive") : "";
    const options = [["", "Largest"], ...Object.entries(peakTables).map(([own, { label }]) => [own, label])];
    const later = laterTime() ? `${asDuration(laterTime())} in, unchanged since ` : "";
    refill(container,
      html("p", { class: "legend" }, shown.map((kind) => swatch(`kind-${kind}`, kind)), hasReserved && html("span", {}, "┄ reserved")),
      plot(Math.max(container.clientWidth, 240)),
      html("h3", { role: "status" }, `${isPeak ? "The peak, " : ""}${asBytes(totals[chosen()])}: ${later}${samples[chosen()].when}`),
      note(kindLines(samples[chosen()]).join(", ")),
      links(!isPeak && link("Go to the peak", choosingMoment("")), link("This moment in the timeline", toTimeline())),
      isPeak && choices("Group by", options, key, (alive) => go({ alive })),
      table("memory", { ...(key ? peakTable(key) : largestTable(chosen())), page: 12 }),
    );
  });
}
