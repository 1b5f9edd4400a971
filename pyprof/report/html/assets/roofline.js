// FLOP/s against FLOPs per byte, both logarithmic. The chosen point is shown under its own roof.

const MOST_POINTS = 400;
const MOST_ROOFS = 4;
const TALLEST_ROOFLINE = 420;
const LARGEST_RADIUS = 20;
const SAME_SPOT = 1.5; // pixels: a pointer can't tell closer centres apart
const NEARBY = 10;

// The ways in which a group can lack a place on the chart, each with its words.
const UNPLOTTED = {
  "is communication": (totals, site) => valueOf(site, "category") === "communication",
  "took no time": (totals) => !totals.time_ns,
  "is unpriced, or mostly so": (totals) => totals.flopRate === null,
  "does no arithmetic, as a copy or a fill": (totals) => !totals.flopRate,
  "moves no bytes that we count": (totals) => !totals.bytes,
};

const whyUnplotted = (totals, [site]) => Object.keys(UNPLOTTED).find((why) => UNPLOTTED[why](totals, site));

// A group by shape as a point; or, if it has no rate, with `why`.
function plotted(group) {
  const totals = totalsOf(group.sites);
  const [[site], why] = [group.sites, whyUnplotted(totals, group.sites)];
  if (why) return { ...group, why };
  const worker = largest(group.sites, (own) => sums().known_flops[own]);
  const [flops, bandwidth, label] = valueOf(worker, "roof");
  return {
    ...group, totals, roof: { flops, bandwidth, label }, title: labelFor(site, "shape"), category: valueOf(worker, "category"),
    intensity: totals.known_flops / totals.known_bytes, rate: totals.flopRate,
  };
}

const allPlotted = remembered(workReads, () => groupsOf(shownSites(), "shape").map(plotted));

// Such as `12.0% is communication`, for the work that has no point.
function unplottedWords() {
  const times = new Map();
  for (const { why, time } of allPlotted().filter((each) => each.why)) times.set(why, (times.get(why) ?? 0) + time);
  const whole = sum(allPlotted(), (each) => each.time);
  const share = (time) => (time === whole ? "all of it" : asPercent(time / whole));
  return [...times].sort(([, a], [, b]) => b - a).map(([why, time]) => `${share(time)} ${why}`).join("; ");
}

// From one labelled power of ten to another, so that every value lies between two of at most `room` labels.
function logScale(values, from, to, room) {
  const low = Math.floor(Math.log10(Math.min(...values) / 1.1));
  const decades = Math.max(Math.ceil(Math.log10(Math.max(...values) * 1.1)) - low, 2);
  const stride = Math.ceil(decades / Math.max(Math.floor(room) - 1, 1));
  const powers = Array.from({ length: Math.ceil(decades / stride) + 1 }, (_, place) => 10 ** (low + place * stride));
  const [min, max] = [powers[0], powers.at(-1)];
  return Object.assign((value) => from + (Math.log(value / min) / Math.log(max / min)) * (to - from), { min, max, powers });
}

// Those that most of the time runs under.
function mainRoofs(points) {
  const byLabel = new Map();
  for (const { roof, time } of points.filter((point) => point.roof.flops || point.roof.bandwidth)) {
    const key = `${roof.label} ${roof.bandwidth}`;
    byLabel.set(key, { ...roof, time: time + (byLabel.get(key)?.time ?? 0) });
  }
  return [...byLabel.values()].sort((a, b) => b.time - a.time).slice(0, MOST_ROOFS);
}

const roofAt = ({ flops, bandwidth }, intensity) => Math.min(flops ?? Infinity, bandwidth ? bandwidth * intensity : Infinity);

function roofLine(roof, x, y, style) {
  const from = roof.bandwidth ? Math.max(x.min, y.min / roof.bandwidth) : x.min;
  const to = roof.flops ? x.max : Math.min(x.max, y.max / roof.bandwidth);
  const corners = [from, roof.flops && roof.bandwidth ? clamped(roof.flops / roof.bandwidth, from, to) : from, to];
  return svg("polyline", { class: style, points: corners.map((intensity) => `${x(intensity)},${y(roofAt(roof, intensity))}`).join(" ") });
}

const roofName = ({ label, bandwidth }) => [label, bandwidth && `memory ${asAmount(bandwidth, "B/s")}`].filter(Boolean).join(", ");

// Roofs can lie as close as they like, so their names stand beside the chart, where they can't collide.
function roofLegend(roofs) {
  const sample = (style) => svg("svg", { width: 26, height: 10 }, svg("line", { class: style, x1: 0, x2: 26, y1: 5, y2: 5 }));
  return html("p", { class: "legend roofs" }, roofs.map(([roof, style]) => html("span", {}, sample(style), roofName(roof))));
}

// The nearest centre; of those in one spot the costliest, or the one after `chosen`.
function pointAt(placed, left, top, chosen) {
  const distance = ({ cx, cy }) => Math.hypot(cx - left, cy - top);
  const nearest = largest(placed.filter((point) => distance(point) <= Math.max(point.r, 2 * NEARBY)), (point) => -distance(point));
  const together = placed.filter((point) => nearest && distance(point) <= Math.max(distance(nearest), SAME_SPOT));
  return together[(together.findIndex((point) => point.name === chosen?.name) + 1) % together.length];
}

function roofWords({ roof, intensity }) {
  if (!roof.flops && !roof.bandwidth) return "unknown, as the device's peaks are";
  return `${asAmount(roofAt(roof, intensity), "FLOP/s")} at ${Number(intensity.toPrecision(3))} FLOPs per byte (${roofName(roof)})`;
}

function rooflineChart(points, chosen, width) {
  const height = Math.min(width, TALLEST_ROOFLINE);
  const [left, right, top, bottom] = [58, width - LARGEST_RADIUS, LARGEST_RADIUS, height - 42];
  const roofs = mainRoofs(points);
  const everyRoof = points.map((point) => point.roof).filter((roof) => roof.flops);
  const ridges = roofs.filter((roof) => roof.flops && roof.bandwidth).flatMap((roof) => [0.1, 4].map((side) => (side * roof.flops) / roof.bandwidth));
  const x = logScale([...points.map((point) => point.intensity), ...ridges], left, right, (right - left) / 34);
  const ceilings = everyRoof.length ? everyRoof.map((roof) => roof.flops) : roofs.map((roof) => roof.bandwidth * x.min * 10);
  const y = logScale([...points.map((point) => point.rate), ...ceilings], bottom, top, (bottom - top) / 20);
  const placed = points.map((point) => ({ ...point, cx: x(point.intensity), cy: y(point.rate), r: 3 + (LARGEST_RADIUS - 3) * Math.sqrt(point.totals.share) }));
  const own = placed.find((point) => point.name === chosen?.name);
  const hasRoof = own && (own.roof.flops || own.roof.bandwidth);
  const styled = [...roofs].sort((a, b) => (b.flops ?? 0) - (a.flops ?? 0)).map((roof, place) => [roof, `roof dashes-${place}${hasRoof ? " faint" : ""}`]);
  if (hasRoof) styled.push([own.roof, "roof own"]);
  const tick = (value) => (value < 0.001 ? value.toExponential(0) : value < 1 ? String(Number(value.toPrecision(1))) : withoutZeros(asAmount(value)));
  const under = (event, after) => {
    const box = event.currentTarget.getBoundingClientRect();
    return pointAt(placed, event.clientX - box.left, event.clientY - box.top, after);
  };
  const lines = (event) => under(event) && [under(event).title, ...figureLines(under(event).totals), `Its roof: ${roofWords(under(event))}`];
  const step = (by) => () => {
    const place = points.findIndex((point) => point.name === chosen?.name);
    go({ point: points[clamped(place + by, 0, points.length - 1)].name }, { continues: place >= 0 });
  };
  const listeners = {
    click: (event) => go({ point: under(event, chosen)?.name }),
    keydown: keys({ ArrowRight: step(1), ArrowLeft: step(-1), Escape: () => go({ point: "" }), Enter: () => own && go(toRow(own.sites[0], "shape")) }),
    ...tooltip(lines),
  };
  const about = { role: "application", tabindex: 0, "data-key": "chart", "data-current": own ? "" : undefined, "aria-label": "Roofline. The left and right arrows choose a point." };
  const chart = svg("svg", { width, height, ...about, ...listeners },
    x.powers.map((value) => [
      svg("line", { class: "grid", x1: x(value), x2: x(value), y1: top, y2: bottom }),
      svg("text", { x: x(value), y: bottom + 20, "text-anchor": "middle" }, tick(value)),
    ]),
    y.powers.map((value) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 2, "text-anchor": "end" }, tick(value)),
    ]),
    svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, "FLOPs per byte"),
    svg("text", { transform: `translate(11 ${bottom / 2}) rotate(-90)`, "text-anchor": "middle" }, "FLOP/s"),
    placed.map(({ cx, cy, r, category, name }) => svg("circle", { cx, cy, r, fill: colourOf(category), "data-name": name })),
    styled.map(([roof, style]) => roofLine(roof, x, y, style)),
    hasRoof && svg("line", { class: "boundary", x1: own.cx, x2: own.cx, y1: own.cy, y2: y(roofAt(own.roof, own.intensity)) }),
    own && svg("circle", { class: "chosen", cx: own.cx, cy: own.cy, r: own.r + 2 }),
  );
  return { chart, legend: roofLegend(hasRoof ? styled.slice(-1) : styled), nearby: placed.filter((point) => own && point !== own && Math.hypot(point.cx - own.cx, point.cy - own.cy) <= NEARBY) };
}

function pointCard(point, nearby) {
  const other = (each) => html("div", {}, link(`${each.title} (${asPercent(each.totals.share)})`, { point: each.name }, { class: "clamped" }));
  return chosenCard({ point: "" },
    html("h3", { class: "code", role: "status" }, point.title),
    pairs([["Work", figureLines(point.totals).join("; ")], ["Its roof", roofWords(point)], ["Also here", nearby.map(other), "code listed"]]),
    workDetails(point.sites, "roofline", link("Its row", toRow(point.sites[0], "shape"))),
  );
}

function drawRoofline(container) {
  watch(container, () => [workReads(), seen("point"), container.clientWidth], () => {
    setAbout(container, workAbout());
    if (!shownSites().length) return fill(container, nothingMatches());
    const all = allPlotted().filter((each) => !each.why);
    const chosen = all.find((point) => point.name === seen("point"));
    const points = all.filter((point, place) => place < MOST_POINTS || point === chosen);
    const unpriced = shownSites().some((site) => passes(site, "unpriced", ANY_REASON))
      && link("List the unpriced work", { "only.unpriced": ANY_REASON, by: "", open: "", at: "ops" });
    if (!points.length) return fill(container, missing(`None of this work can be plotted: ${unplottedWords()}.`), links(unpriced));
    const { chart, legend, nearby } = rooflineChart(points, chosen, Math.max(container.clientWidth, 240));
    const remark = note(
      "A point is an op and shape, sized by time; choose one for its own roof.",
      all.length > MOST_POINTS && ` The points are cut to the costliest ${MOST_POINTS} of ${grouped(all.length)}.`,
      unplottedWords() && [` Not plotted, by share of this work's time: ${unplottedWords()}. `, unpriced],
      !mainRoofs(points).length && " This device's peaks are not known, so there is no roof: pass --device.",
    );
    const card = html("div", { class: "pinned" }, chosen && pointCard(chosen, nearby));
    fill(container, html("div", {}, chart, legend, card), remark);
    if (chosen) afterDrawing.push(() => uncover(chart.querySelector(".chosen"), card));
  });
}
