// What a bar of the timeline was, and where it leads.

const UNTOLD = " This trace has no op, range or Python function there; pyprof run, or with_stack=True, records more.";
const MEANWHILE_LISTED = 4;

const fullName = (bar) => (bar.lane.kind === "launch" && siteOf(bar) !== undefined ? "Launch of " : "") + barName(bar);

function barLines(bar) {
  const step = bar.lane.kind !== "step" && stepAt(startOf(bar));
  const when = `at ${asMoment(Math.round(startOf(bar)), 10 ** Math.floor(Math.log10(Math.max(lengthOf(bar) / 10, 1))))}${step ? `, in step ${step.number}` : ""}`;
  const prefix = { idle: "Idle: ", path: "On the critical path: ", stretch: "On the critical path: " }[bar.lane.kind] ?? "";
  if (countOf(bar) === 1) return [prefix + fullName(bar), `${asDuration(lengthOf(bar))} ${when}`];
  const busy = asDuration(lengthOf(bar) - bar.lane.vacant[bar.index]);
  return [`${grouped(countOf(bar))} merged bars; the costliest kind is ${barName(bar)}`, `${busy} within ${asDuration(lengthOf(bar))} ${when}`];
}

const timedLine = (time, what) => html("div", {}, html("span", { class: "soft" }, `${time} `), what);

// What some lanes held during this bar, by name, the most time first.
function meanwhile(bar, lanes) {
  const overlap = (other) => Math.min(endOf(bar), endOf(other)) - Math.max(startOf(bar), startOf(other));
  const others = lanes.flatMap((lane) => barsBetween(lane, startOf(bar), endOf(bar))).filter((other) => overlap(other) > 0);
  const byName = new Map();
  for (const other of others.filter((each) => countOf(each) === 1)) {
    const name = [fullName(other), labelOf(other)?.place].filter(Boolean).join(", ");
    const known = byName.get(name) ?? { time: 0, longest: other };
    byName.set(name, { time: known.time + overlap(other), longest: largest([known.longest, other], lengthOf) });
  }
  const listed = [...byName].sort(([, a], [, b]) => b.time - a.time).slice(0, MEANWHILE_LISTED);
  const merged = sum(others.filter((each) => countOf(each) > 1), (each) => overlap(each) * (1 - each.lane.vacant[each.index] / lengthOf(each)));
  return [
    ...listed.map(([name, { time, longest }]) => timedLine(asDuration(time), link(name, toBar(longest), { class: "clamped" }))),
    ...(merged ? [timedLine(`about ${asDuration(merged)}`, "merged bars, which may hold more of these")] : []),
  ];
}

// Brief work between two launches has no name, and can still be most of a short gap.
function onTheHost(bar) {
  const lanes = lanesOf("host", "launch");
  const others = lanes.flatMap((lane) => barsBetween(lane, startOf(bar), endOf(bar))).sort((a, b) => startOf(a) - startOf(b));
  let [unnamed, reached] = [0, startOf(bar)];
  for (const other of others) [unnamed, reached] = [unnamed + Math.max(startOf(other) - reached, 0), Math.max(reached, endOf(other))];
  unnamed += Math.max(endOf(bar) - reached, 0);
  const named = meanwhile(bar, lanes);
  return named.length && unnamed ? [...named, timedLine(asDuration(unnamed), "between those, with no name")] : named;
}

function barStartingAt(lanes, time) {
  return lanes.flatMap((lane) => barsBetween(lane, time, time)).find((bar) => startOf(bar) === time && countOf(bar) === 1);
}

function workOfBar(bar) {
  const [site, queued] = [siteOf(bar), bar.lane.queued[bar.index]];
  const isLaunch = bar.lane.kind === "launch";
  const partner = queued !== null && barStartingAt(lanesOf(isLaunch ? "work" : "launch"), startOf(bar) + (isLaunch ? queued : -queued));
  const label = isLaunch ? `Its work, ${asDuration(queued)} later` : `Its launch, ${asDuration(queued)} earlier`;
  const ownLinks = [partner && link(label, toBar(partner))];
  if (site === undefined) return links(ownLinks);
  return workDetails([site], "timeline", link("Its row", toRow(site, "shape")), ownLinks);
}

// Of a collective that was matched with the other ranks'.
function arrivalWords(bar) {
  const [last, transfer] = (bar.lane.kind === "work" && timeline().arrivals[`${startOf(bar)}-${endOf(bar)}`]) || [];
  if (!last) return undefined;
  const waiting = lengthOf(bar) - transfer;
  if (!waiting) return `The last to arrive was this one, ${last}, so all of this is transfer.`;
  return `The last to arrive was ${last}: this rank waited ${asDuration(waiting)}, and the transfer took ${asDuration(transfer)}.`;
}

function gapDetails(bar) {
  const cause = labelOf(bar).style;
  // Between merged gaps the device was at work, so what the host did then is not what they were for.
  const onHost = countOf(bar) === 1 ? onTheHost(bar) : undefined;
  const following = lanesOf("work").map((lane) => ({ lane, index: countBelow(lane.start, endOf(bar)) })).filter((next) => next.index < next.lane.start.length);
  const next = largest(following, (each) => -startOf(each));
  return [
    links(data.causes[cause].findings.map((id) => link(`Finding: ${id}`, toFinding(id))), next && link(`The next work: ${barName(next).slice(0, 40)}`, toBar(next))),
    pairs([["Cause", data.causes[cause].meaning + (cause === "host_ns" && onHost?.length === 0 ? UNTOLD : "")], ["The host was in", onHost, "code"]]),
  ];
}

function labelDetails(bar) {
  const label = labelOf(bar);
  return [
    links(link("Its op's row", toNamed("op", label.name)), placeLinks(label), bar.lane.kind === "path" && link("The whole path", { at: "critical" })),
    pairs([["Module", label.path, "code"], ["Line", label.place, "code"], bar.lane.kind === "path" && ["The host was in", onTheHost(bar), "code"]]),
  ];
}

function stretchDetails(bar) {
  return [
    links(link("Its op's row", toNamed("op", barName(bar))), link("The whole path", { at: "critical" })),
    pairs([["The host was in", onTheHost(bar), "code"], [data.on_cpu ? "The ops" : "The GPU ran", meanwhile(bar, lanesOf("work")), "code"]]),
  ];
}

function barCard(bar) {
  const [title, when] = barLines(bar);
  const details = {
    step: () => [links(link("Among the steps", { at: "steps" })), pairs([["Most time in", meanwhile(bar, lanesOf("work", "idle")), "code"]])],
    work: workOfBar, launch: workOfBar, idle: gapDetails, host: labelDetails, path: labelDetails, stretch: stretchDetails,
  }[bar.lane.kind](bar);
  const zoom = button("Zoom to it", () => go(zoomingTo(bar)), { class: "link" });
  const arrival = arrivalWords(bar);
  const heading = html("div", { role: "status" }, html("h3", {}, title), html("p", {}, `${when} `, zoom), arrival && html("p", {}, arrival));
  return chosenCard({ bar: "" }, heading, details);
}
