// Questions about the timeline of the rank that is shown. A bar is `{ lane, index }`.

const timeline = remembered(() => scope().timeline, () => {
  const pack = packs.get(`lanes${scope().timeline}`);
  if (!pack) return null;
  const steps = {
    name: "steps", kind: "step", start: pack.steps.map((step) => step.start), end: pack.steps.map((step) => step.end),
  };
  const lanes = pack.lanes.map((lane) => {
    const [start, end] = [new Float64Array(lane.after.length), new Float64Array(lane.after.length)];
    for (let index = 0, time = 0; index < start.length; index++) {
      start[index] = time += lane.after[index];
      end[index] = time + lane.length[index];
    }
    return { ...lane, start, end };
  });
  const all = pack.steps.length ? [steps, ...lanes] : lanes;
  for (const [place, lane] of all.entries()) {
    const reach = Float64Array.from(lane.end); // the latest end so far, as bars can overlap
    for (let index = 1; index < reach.length; index++) reach[index] = Math.max(reach[index], reach[index - 1]);
    Object.assign(lane, { place, reach });
  }
  return { ...pack, span: Math.max(pack.span, 1), lanes: all };
});

const startOf = ({ lane, index }) => lane.start[index];
const endOf = ({ lane, index }) => lane.end[index];
const lengthOf = (bar) => endOf(bar) - startOf(bar);
const siteOf = ({ lane, index }) => (lane.of?.[index] >= 0 ? lane.of[index] : undefined);
const labelOf = ({ lane, index }) => (lane.of?.[index] < 0 ? timeline().labels[-1 - lane.of[index]] : undefined);
const countOf = ({ lane, index }) => lane.count?.[index] ?? 1;
const lanesOf = (...kinds) => timeline()?.lanes.filter((lane) => kinds.includes(lane.kind)) ?? [];
const stepAt = (time) => timeline().steps.find((step) => step.start <= time && time < step.end);

// The first and the last index, exclusive, of the bars that may touch these times.
function indicesBetween(lane, from, to) {
  return [countBelow(lane.reach, from), countBelow(lane.start, to + 0.5)];
}

function barsBetween(lane, from, to) {
  const [first, last] = indicesBetween(lane, from, to);
  const bars = Array.from({ length: Math.max(last - first, 0) }, (_, offset) => ({ lane, index: first + offset }));
  return bars.filter((bar) => endOf(bar) >= from);
}

// The shortest bar under this time; else the nearest within `slack`.
function barAt(lane, time, slack) {
  const distance = (bar) => Math.max(startOf(bar) - time, time - endOf(bar), 0);
  return largest(barsBetween(lane, time - slack, time + slack), (bar) => (distance(bar) ? -distance(bar) : 1 / (1 + lengthOf(bar))));
}

function barNear(lane, time) {
  return barAt(lane, time, 0) ?? { lane, index: Math.min(countBelow(lane.start, time), lane.start.length - 1) };
}

// Of those whose `of` passes. One in the scope's steps is preferred, and then a single one to merged ones.
function longestBar(lanes, test) {
  if (!lanes.length) return undefined;
  const [{ holds }, { span }] = [scope(), timeline()];
  const steps = holds.includes(null) ? [] : timeline().steps.filter((step) => holds.includes(step.period));
  const ends = steps.map((step) => step.end);
  let [best, most] = [undefined, -1];
  for (const lane of lanes) {
    for (let index = 0; index < lane.of.length; index++) {
      if (!test(lane.of[index])) continue;
      const counts = steps[countBelow(ends, lane.start[index] + 1)]?.start <= lane.start[index];
      const merit = 2 * counts + (lane.count[index] === 1) + lane.length[index] / (span + 1);
      if (merit > most) [best, most] = [{ lane, index }, merit];
    }
  }
  return best;
}

function longestOfSites(sites) {
  const wanted = new Set(sites);
  return longestBar(lanesOf("work"), (of) => wanted.has(of));
}

function longestLabelled(kinds, test) {
  const wanted = timeline()?.labels.map(test);
  return longestBar(lanesOf(...kinds), (of) => of < 0 && wanted[-1 - of]);
}

const labelMatches = (label, tests) => {
  const text = [...opTexts(label.name), label.path ?? "", label.line ?? ""].map(squeezed).join("\n");
  return tests.every(({ pattern }) => pattern.test(text));
};

const SHORTEST_VIEW_NS = 50;

// These times, moved and cut to lie in the capture.
function withinSpan(from, to) {
  const { span } = timeline();
  const length = clamped(Math.round(to - from), Math.min(SHORTEST_VIEW_NS, span), span);
  const start = clamped(Math.round((from + to - length) / 2), 0, span - length);
  return [start, start + length];
}

function shownTimes() {
  const [from, to] = seen("t").split("-").map(Number);
  return Number.isFinite(to) && to > from ? withinSpan(from, to) : [0, timeline().span];
}

// `lane-index`; or `@start-end name` for a stretch of the critical path, which is a bar in a lane of its own.
function chosenBar() {
  const [address, start, end, name] = seen("bar").match(/^@(\d+)-(\d+) (.*)$/s) ?? [];
  if (address) return { lane: { kind: "stretch", address, name, start: [Number(start)], end: [Number(end)] }, index: 0 };
  const [place, index] = seen("bar").split("-").map(Number);
  const lane = timeline().lanes[place];
  return Number.isInteger(index) && index < lane?.start.length ? { lane, index } : undefined;
}

// Changes to the address.
const showingTimes = (from, to) => ({ t: to - from >= timeline().span ? "" : withinSpan(from, to).join("-") });
const choosingBar = (bar) => ({ bar: bar && (bar.lane.address ?? `${bar.lane.place}-${bar.index}`) });

function zoomingTo(bar) {
  const margin = lengthOf(bar) * (bar.lane.kind === "step" ? 0.02 : 1);
  return { ...choosingBar(bar), ...showingTimes(startOf(bar) - margin, endOf(bar) + margin) };
}
