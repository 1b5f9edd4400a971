// One rank's lanes, from the whole capture down to one kernel.

const TIMELINE_HELP = "Drag, pinch, or turn the wheel with Ctrl; drag on the ruler for a range. Keys: the arrows choose a bar, Enter zooms to it, + and - zoom, A and D pan, 0 shows all.";

function zoomBy(factor) {
  const [from, to] = shownTimes();
  const bar = chosenBar();
  const middle = bar && (startOf(bar) + endOf(bar)) / 2;
  const anchor = middle >= from && middle <= to ? middle : (from + to) / 2;
  go(showingTimes(anchor - (anchor - from) * factor, anchor + (to - anchor) * factor));
}

function panBy(share) {
  const [from, to] = shownTimes();
  go(showingTimes(from + share * (to - from), to + share * (to - from)));
}

// Along the lane or across the lanes. The view follows the bar.
function moveChoice(along, across) {
  const [bar, [from, to], { lanes }] = [chosenBar(), shownTimes(), timeline()];
  let next = barNear(lanesOf("work")[0] ?? lanes[0], from);
  if (bar?.lane.kind === "stretch") next = barNear(lanesOf("path")[0] ?? lanes[0], startOf(bar));
  else if (bar && along) next = { lane: bar.lane, index: clamped(bar.index + along, 0, bar.lane.start.length - 1) };
  else if (bar) next = barNear(lanes[clamped(bar.lane.place + across, 0, lanes.length - 1)], clamped((startOf(bar) + endOf(bar)) / 2, from, to));
  const isHidden = endOf(next) <= from || startOf(next) >= to;
  const following = isHidden ? showingTimes(startOf(next) - (to - from) / 2, startOf(next) + (to - from) / 2) : {};
  go({ ...choosingBar(next), ...following }, { continues: Boolean(bar) });
}

const TIMELINE_KEYS = {
  ArrowLeft: () => moveChoice(-1, 0), ArrowRight: () => moveChoice(1, 0), ArrowUp: () => moveChoice(0, -1), ArrowDown: () => moveChoice(0, 1),
  Enter: () => chosenBar() && go(zoomingTo(chosenBar())), Escape: () => go({ bar: "" }),
  "+": () => zoomBy(0.5), "=": () => zoomBy(0.5), "-": () => zoomBy(2), a: () => panBy(-0.4), d: () => panBy(0.4), A: () => panBy(-0.4), D: () => panBy(0.4),
  0: () => go({ t: "" }),
};

function timelineLegend() {
  const present = (kinds) => new Set(lanesOf(...kinds).flatMap((lane) => [...new Set(lane.of)].map(styleOf)));
  const [categories, causes] = [present(["work"]), present(["idle"])];
  return [
    html("p", { class: "legend" }, html("b", {}, "Work"), [...categories].sort().map((name) => swatch(name, name))),
    causes.size > 0 && html("p", { class: "legend" }, html("b", {}, data.on_cpu ? "Between ops" : "Idle, by cause"), [...causes].map((cause) => swatch(cause, data.causes[cause].name))),
    lanesOf("path").length > 0 && html("p", { class: "legend" }, html("b", {}, "Host lanes and critical path"), swatch("host", "the host at work"), "and the colours above"),
  ];
}

// What the lanes lack, and why.
function timelineLimits() {
  const { has_unnamed_labels: hasUnnamed, memory, detailed, span } = timeline();
  const work = lanesOf("work");
  const [all, single] = [sum(work, (lane) => sum(lane.count)), sum(work, (lane) => sum(lane.count, (count) => Number(count === 1)))];
  const kept = asPercent(Math.min(sum(detailed, ([from, to]) => to - from) / span, 1));
  return [
    isThinned() && `${grouped(single)} of ${grouped(all)} pieces of work have a bar of their own: all in the ${kept} of the time that is underlined in green, and elsewhere the long ones. The rest are merged; pyprof timeline writes every one. `,
    hasUnnamed && "The briefest host work is under (other names). ",
    !lanesOf("idle").length && !lanesOf("path").length && "The filter hides the work in between, so idle time and the critical path are unknown. ",
    !lanesOf("launch", "host").length && !data.on_cpu && "The host was not recorded. ",
    !memory && "There is no memory lane, as no allocations were recorded with their times. ",
    data.ranks.length > 0 && "The path here is this rank's own chain; Critical path follows it across the ranks.",
  ];
}

function memoryAt(time) {
  const { times, bytes } = timeline().memory;
  return bytes[Math.max(countBelow(times, time + 1) - 1, 0)];
}

function timelineSurface() {
  const { lanes, memory } = timeline();
  const row = (name, kind, paint, lane) => ({ name, kind, paint, lane, canvas: html("canvas") });
  const rows = [
    row("", "ruler", paintRuler),
    ...lanes.map((lane) => row(lane.name, lane.kind, (brush) => (lane.kind === "step" ? paintSteps : paintBars)(brush, lane), lane)),
    ...(memory ? [row(`${memory.name}, up to ${asBytes(Math.max(...memory.bytes))}`, "levels", (brush) => paintMemory(brush, memory))] : []),
  ];
  const rowOf = (event) => rows.find(({ canvas }) => canvas === event.target);

  function paint(times, marked) {
    const bar = chosenBar();
    const band = marked ?? (bar?.lane.kind === "stretch" && [startOf(bar), endOf(bar)]);
    for (const { canvas, paint: paintRow, lane } of rows) {
      const brush = new Brush(canvas, times);
      paintRow(brush);
      if (band) brush.box("marked", brush.x(band[0]), Math.max(brush.x(band[1]) - brush.x(band[0]), 1));
      if (bar && bar.lane === lane) brush.outline(startOf(bar), endOf(bar));
    }
  }

  function lines(event) {
    const [own, [from, to]] = [rowOf(event), shownTimes()];
    if (!own || event.buttons) return undefined;
    const perPixel = (to - from) / own.canvas.clientWidth;
    const time = from + (event.clientX - own.canvas.getBoundingClientRect().left) * perPixel;
    if (own.kind === "levels") return [`${asBytes(memoryAt(time))} allocated`];
    const bar = own.lane && barAt(own.lane, time, 4 * perPixel);
    return bar && barLines(bar);
  }

  function tap(event, time, slack) {
    const { lane, kind } = rowOf(event);
    if (lane) go(choosingBar(barAt(lane, time, slack)));
    else if (kind === "levels") go(toMoment(time) ?? {});
  }

  const about = { class: "lanes", role: "application", tabindex: 0, "data-key": "lanes", "data-current": "", "aria-label": `Timeline. ${TIMELINE_HELP}` };
  const listeners = { keydown: keys(TIMELINE_KEYS), dblclick: TIMELINE_KEYS.Enter, ...tooltip(lines) };
  const surface = html("div", { ...about, ...listeners }, rows.map(({ name, kind, canvas }) => html("div", { class: `lane ${kind}` }, html("span", { title: name }, name), canvas)));
  gestures(surface, paint, tap);
  return { surface, paint, canvasOf: (lane) => rows.find((each) => each.lane === lane)?.canvas };
}

function drawTimeline(container) {
  watch(container, () => scope().rank, () => {
    const rank = data.ranks[scope().timeline];
    setAbout(container, !rank ? "" : rankLabel(scope().timeline) + (scope().rank ? "" : "; choose another above"));
    if (!timeline()) return fill(container, missing("This rank has no start times."));
    const { surface, paint, canvasOf } = timelineSurface();
    const [range, card] = [html("span", { class: "range soft" }), html("div", { class: "pinned" })];
    const actions = [["−", "Zoom out", "-"], ["+", "Zoom in", "+"], ["‹", "Earlier", "a"], ["›", "Later", "d"], ["All", "Whole capture", "0"]];
    const buttons = actions.map(([sign, label, key]) => button(sign, TIMELINE_KEYS[key], { "aria-label": label, title: label }));
    fill(container, html("div", { class: "toolbar" }, html("div", { class: "choices" }, buttons), range), html("div", {}, surface, card), timelineLegend(), note(timelineLimits()), note(TIMELINE_HELP));
    watch(surface, () => [seen("t"), seen("bar"), narrowing(), surface.clientWidth, colourOf("ink")], () => {
      const [from, to] = shownTimes();
      range.textContent = to - from < timeline().span ? `${asDuration(to - from)} of ${asDuration(timeline().span)}` : `all ${asDuration(to)}`;
      paint([from, to]);
    });
    watch(card, () => [seen("bar"), workReads()], () => {
      const bar = chosenBar();
      fill(card, bar && barCard(bar));
      if (bar && canvasOf(bar.lane)) afterDrawing.push(() => uncover(canvasOf(bar.lane), card));
    });
  });
}
