// What a bar of the timeline was, and where it leads.

const UNTOLD = " This trace has no op, range or Python function there; pyprof run, or with_stack=True, records more.";
const MEANWHILE_LISTED = 4;

function barLines(bar) {
  const step = bar.lane.kind !== "step" && stepAt(startOf(bar));
  const when = `at ${asMoment(Math.round(startOf(bar)), 10 ** Math.floor(Math.log10(Math.max(lengthOf(bar) / 10, 1))))}${step ? `, in step ${step.number}` : ""}`;
  const prefix = { idle: "Idle: ", path: "On the critical path: ", launch: siteOf(bar) === undefined ? "" : "Launch of " }[bar.lane.kind] ?? "";
  if (countOf(bar) === 1) return [prefix + barName(bar), `${asDuration(lengthOf(bar))} ${when}`];
  const busy = asDuration(lengthOf(bar) - bar.lane.vacant[bar.index]);
  return [`${grouped(countOf(bar))} merged bars; the costliest kind is ${barName(bar)}`, `${busy} within ${asDuration(lengthOf(bar))} ${when}`];
}

// What some lanes held during this bar, by name, the most time first.
function meanwhile(bar, lanes) {
  const byName = new Map();
  for (const other of lanes.flatMap((lane) => barsBetween(lane, startOf(bar), endOf(bar))).filter((each) => countOf(each) === 1)) {
    const name = [barName(other), labelOf(other)?.place].filter(Boolean).join(", ");
    const overlap = Math.min(endOf(bar), endOf(other)) - Math.max(startOf(bar), startOf(other));
    const known = byName.get(name) ?? { time: 0, longest: other };
    if (overlap > 0) byName.set(name, { time: known.time + overlap, longest: largest([known.longest, other], lengthOf) });
  }
  const listed = [...byName].sort(([, a], [, b]) => b.time - a.time).slice(0, MEANWHILE_LISTED);
  return listed.map(([name, { time, longest }]) => html("div", {}, html("span", { class: "soft" }, `${asDuration(time)} `), link(name, toBar(longest), { class: "clamped" })));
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

function gapDetails(bar) {
  const cause = labelOf(bar).style;
  const onHost = meanwhile(bar, lanesOf("host"));
  const following = lanesOf("work").map((lane) => ({ lane, index: countBelow(lane.start, endOf(bar)) })).filter((next) => next.index < next.lane.start.length);
  const next = largest(following, (each) => -startOf(each));
  return [
    links(data.causes[cause].findings.map((id) => link(`Finding: ${id}`, toFinding(id))), next && link(`The next work: ${barName(next).slice(0, 40)}`, toBar(next))),
    pairs([["Cause", data.causes[cause].meaning + (cause === "host_ns" && !onHost.length ? UNTOLD : "")], ["The host was in", onHost, "code"]]),
  ];
}

function labelDetails(bar) {
  const label = labelOf(bar);
  return [
    links(link("Its op's row", toNamed("op", label.name)), placeLinks(label), bar.lane.kind === "path" && link("The whole path", { at: "critical" })),
    pairs([["Module", label.path, "code"], ["Line", label.place, "code"], bar.lane.kind === "path" && ["The host was in", meanwhile(bar, lanesOf("host")), "code"]]),
  ];
}

function barCard(bar) {
  const [title, when] = barLines(bar);
  const details = {
    step: () => [links(link("Among the steps", { at: "steps" })), pairs([["Most time in", meanwhile(bar, lanesOf("work", "idle")), "code"]])],
    work: workOfBar, launch: workOfBar, idle: gapDetails, host: labelDetails, path: labelDetails,
  }[bar.lane.kind](bar);
  const zoom = button("Zoom to it", () => go(zoomingTo(bar)), { class: "link" });
  return html("div", { class: "chosen-one" }, html("div", { role: "status" }, html("h3", {}, title), html("p", {}, `${when} `, zoom)), details);
}
