// Paints one lane of the timeline. Bars too thin to see are stacked in their pixel, as high as they fill it.

const THINNEST_BAR = 3;
const LABELLED_BAR = 34;
const PALE = "pale";

const styleOf = (of) => (of >= 0 ? valueOf(of, "category") : timeline().labels[-1 - of].style);

function barName(bar) {
  if (bar.lane.kind === "step") return timeline().steps[bar.index].name;
  if (bar.lane.kind === "stretch") return bar.lane.name;
  if (siteOf(bar) === undefined) return labelOf(bar).name;
  const op = valueOf(siteOf(bar), "op");
  return (lacksOp(op) && op.slice(rules.unknown_names.op.length).trim()) || op;
}

// For each `of`, at its place plus the number of labels: its style, or PALE where the search leaves it out.
const barStyles = remembered(() => [scope().timeline, narrowing()], () => {
  const tests = words();
  const labels = timeline().labels.map((label) => (labelMatches(label, tests) || label.name === data.causes[label.style]?.name ? label.style : PALE));
  return [...labels.reverse(), ...matches().map((matching, site) => (matching ? styleOf(site) : PALE))];
});

class Brush {
  constructor(canvas, [from, to]) {
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    Object.assign(canvas, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
    Object.assign(this, { width, height, from, to, context: canvas.getContext("2d"), colours: new Map() });
    this.context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(this.context, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
  }

  x(time) {
    return clamped(((time - this.from) / (this.to - this.from)) * this.width, -2, this.width + 2);
  }

  colour(style) {
    if (!this.colours.has(style)) this.colours.set(style, colourOf(style));
    return this.colours.get(style);
  }

  box(style, left, width, top = 0, height = this.height) {
    this.context.fillStyle = this.colour(style);
    this.context.fillRect(left, top, width, height);
  }

  text(style, text, left, room) {
    const letters = Math.floor((room - 6) / 6.2);
    this.context.fillStyle = this.colour(style);
    this.context.fillText(text.length > letters ? `${text.slice(0, letters - 1)}…` : text, left + 4, this.height / 2 + 1, room - 6);
  }

  outline(from, to) {
    const [left, width] = [this.x(from), Math.max(this.x(to) - this.x(from), 2)];
    if (to < this.from || from > this.to) return;
    Object.assign(this.context, { strokeStyle: this.colour("ink"), lineWidth: 2 });
    this.context.strokeRect(left, 1, width, this.height - 2);
  }
}

function paintBars(brush, lane) {
  const [styles, offset] = [barStyles(), timeline().labels.length];
  const filling = new Map();
  const [first, last] = indicesBetween(lane, brush.from, brush.to);
  for (let index = first; index < last; index++) {
    const left = brush.x(lane.start[index]);
    const right = brush.x(lane.end[index]);
    const style = styles[lane.of[index] + offset];
    if (right - left >= THINNEST_BAR && lane.count[index] === 1) {
      brush.box(style, left, right - left - 0.5);
      if (right - left >= LABELLED_BAR) brush.text(style === PALE ? "soft" : "on-bar", barName({ lane, index }), Math.max(left, 0), right - Math.max(left, 0));
      continue;
    }
    if (!filling.has(style)) filling.set(style, new Float32Array(brush.width + 1));
    const pixels = filling.get(style);
    const busy = 1 - shareOf(lane.vacant[index], lane.length[index]);
    for (let pixel = Math.max(Math.floor(left), 0); pixel <= Math.min(right, brush.width); pixel++) {
      pixels[pixel] += Math.max(busy * (Math.min(right, pixel + 1) - Math.max(left, pixel)), 1e-6);
    }
  }
  const tops = new Float32Array(brush.width + 1).fill(brush.height);
  for (const [style, pixels] of [...filling].sort(([a], [b]) => (a === PALE) - (b === PALE) || a.localeCompare(b))) {
    pixels.forEach((share, pixel) => {
      const height = Math.min(Math.max(share * brush.height, tops[pixel] === brush.height ? 2 : 0), tops[pixel]);
      if (share) brush.box(style, pixel, 1, (tops[pixel] -= height), height);
    });
  }
}

function paintSteps(brush, lane) {
  const [first, last] = indicesBetween(lane, brush.from, brush.to);
  for (let index = first; index < last; index++) {
    const [left, right] = [Math.max(brush.x(lane.start[index]), 0), brush.x(lane.end[index])];
    const step = timeline().steps[index];
    brush.box(step.period === null ? PALE : index % 2 ? "step" : "forward", left, Math.max(right - left - 1, 1));
    const time = asDuration(step.end - step.start);
    const texts = [`${barName({ lane, index })}: ${time}`, `${step.number}: ${time}`, String(step.number)];
    const text = texts.find((each) => 6.2 * each.length + 7 <= right - left);
    if (text) brush.text("ink", text, left, right - left);
  }
}

function paintMemory(brush, { times, bytes }) {
  const peak = Math.max(...bytes, 1);
  times.forEach((time, place) => {
    const [left, right] = [brush.x(time), brush.x(times[place + 1] ?? Math.max(timeline().span, time))];
    const height = (bytes[place] / peak) * brush.height;
    if (right >= 0 && left <= brush.width) brush.box("memory", Math.floor(left), Math.ceil(right - left) + 0.5, brush.height - height, height);
  });
}

// With as many digits as tell the ticks apart.
function asMoment(time, step) {
  const [scale, unit] = rules.units.times.find(([size]) => time >= size) ?? [1, "ns"];
  return time ? `${grouped(time / scale, Math.max(Math.ceil(Math.log10(scale / step) - 1e-9), 0))} ${unit}` : "0";
}

function paintRuler(brush) {
  const times = ticks(brush.from, brush.to, Math.max(brush.width / 130, 2));
  for (const time of times) {
    const text = asMoment(time, times[1] - times[0] || 1);
    brush.box("soft", brush.x(time), 1, 4);
    if (brush.x(time) + 6.2 * text.length + 7 <= brush.width) brush.text("soft", text, brush.x(time), brush.width);
  }
  if (isThinned()) for (const [from, to] of timeline().detailed) brush.box("good", brush.x(from), brush.x(to) - brush.x(from) + 1, brush.height - 3);
}

const isThinned = () => sum(timeline().detailed, ([from, to]) => to - from) < timeline().span;
