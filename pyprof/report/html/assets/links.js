// Where things lead. Each `to…` gives changes to the address, or nothing if the page has no such place.

function follow(event, changes) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  event.stopPropagation();
  go(changes);
}

function link(label, changes, attributes = {}) {
  if (!changes) return undefined;
  const click = (event) => follow(event, changes);
  // The rest of the address can change after the link was made.
  const refresh = (event) => event.currentTarget.setAttribute("href", `#${addressWith(changes)}`);
  const listeners = { click, focus: refresh, pointerenter: refresh };
  return html("a", { href: `#${addressWith(changes)}`, "data-key": `link ${label}`, ...listeners, ...attributes }, label);
}

function links(...list) {
  const present = list.flat().filter(Boolean);
  return present.length > 0 && html("p", { class: "links" }, present);
}

// The least widening of the scope and the search under which this site is shown.
function widenedFor(site) {
  return { ...(matches()[site] ? {} : unnarrowed()), ...(sums().count[site] ? {} : { scope: "capture" }) };
}

const toRow = (site, key) => ({ ...widenedFor(site), by: key === "shape" ? "" : key, open: nameOf(site, key), at: "ops" });
const toOnly = (key, name, by = "") => ({ ...unnarrowed(), [`only.${key}`]: name, by, open: "", at: "ops" });
const toBar = (bar) => bar && { ...zoomingTo(bar), at: "timeline" };
const toFinding = (id) => id in data.findings && { finding: id, at: "findings" };
const toCause = (cause) => toBar(longestLabelled(["idle"], (label) => label.style === cause));
const toRank = (rank) => ({ rank, t: "", bar: "" });

function toModule(site) {
  const path = valueOf(site, "path");
  return isModule(path) && { ...widenedFor(site), module: path, at: "modules" };
}

function toPoint(sites) {
  const name = groupsOf(sites, "shape").find((group) => !plotted(group).why)?.name;
  return name !== undefined && { ...widenedFor(sites.find((site) => nameOf(site, "shape") === name)), point: name, at: "roofline" };
}

// By a name as it is recorded or as it is shown.
function toNamed(key, name) {
  const site = data.sites && isNamed(name) ? scopeSites().find((each) => [valueOf(each, key), shownOf(each, key)].includes(name)) : undefined;
  return site !== undefined && { ...toRow(site, key), ...unnarrowed() };
}

function placeLinks({ lines = [], path }) {
  const ofLine = lines.map((line) => toNamed("line", line)).find(Boolean);
  const inside = data.sites && path && scopeSites().some((site) => passes(site, "module", path));
  return [link("Its line", ofLine), link("Its module", inside && { ...unnarrowed(), module: path, at: "modules" })];
}

// Where ranks send unequal sizes, a row's calls are not those of one size, so it leads to all of its kind.
function toCollective(kind, sized, time) {
  const ofSize = sum(scopeSites().filter((site) => passes(site, "collective", sized)), (site) => sums().time_ns[site]);
  return toOnly("collective", ofSize === time ? sized : kind, "kernel");
}

// A piece of the critical path, which may be on another rank than the one that is shown.
function toStretch({ rank, name, start, end }) {
  const margin = (end - start) / 4;
  const t = [Math.max(start - margin, 0), end + margin].map(Math.round).join("-");
  return { ...toRank(data.ranks[scope().timeline] === rank ? seen("rank") : rank), t, bar: `@${start}-${end} ${name}`, at: "timeline" };
}

// The `link` of a row that Python made.
function toLinked({ collective, name, step, stretch, unpriced, rank }) {
  if (collective) return toCollective(...collective);
  if (stretch) return toStretch(stretch);
  if (name) return toNamed("op", name);
  if (unpriced !== undefined) return toOnly("unpriced", unpriced ?? ANY_REASON);
  if (step === undefined) return { ...toRank(rank), at: "summary" };
  const index = timeline()?.steps.findIndex((each) => each.number === step);
  return index >= 0 && toBar({ lane: timeline().lanes[0], index });
}

// Under all ranks, the timeline is still of one.
const longestLabel = () => `Longest in the timeline${data.ranks.length && !scope().rank ? ` of ${data.ranks[0]}` : ""}`;

// Everywhere else that this work shows. `here` is the section that asks.
function workLinks(sites, here) {
  const distinct = (of) => [...new Set(sites.flatMap(of))].filter(Boolean);
  const named = sites.find((site) => isModule(valueOf(site, "path")));
  return [
    here !== "timeline" && link(longestLabel(), toBar(longestOfSites(sites))),
    here !== "roofline" && link("On the roofline", toPoint(sites)),
    here !== "modules" && named !== undefined && link("Among the modules", toModule(named)),
    distinct((site) => valueOf(site, "collective")).length > 0 && link("Among the collectives", { at: "collectives" }),
    distinct(findingsOf).map((id) => link(`Finding: ${id}`, toFinding(id))),
  ].flat();
}
