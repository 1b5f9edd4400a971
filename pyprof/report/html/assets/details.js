// Any set of sites as a table's figures, and in words.

const SIGNS = "> at least: much of this time is unpriced. ! above the peak: the data came from a cache, or the kernel saves work. - unknown.";
const RATE_COLUMNS = ["FLOPs", "bytes", "FLOP/s", "bytes/s", "bound", "eff"];
const PARTS_LISTED = 3;
const DEF_LINES = "These lines are where each function starts, and not where it made the call.";

const columnsCalled = (labels) => labels.map((label) => rules.columns[label]);

function totalsCells(totals, labels) {
  const each = (value) => (value === null ? null : value / scope().divisor);
  const partly = totals.priced_ns < rules.priced_share * totals.time_ns;
  const cost = (value, unit) => figure(each(value), (own) => (own && partly ? ">" : "") + asAmount(own, unit));
  const cells = {
    time: () => figure(each(totals.time_ns), asDuration),
    share: () => figure(totals.share, asPercent),
    forward: () => figure(each(totals.forward_ns), asDuration),
    backward: () => figure(each(totals.backward_ns), asDuration),
    calls: () => figure(each(totals.calls), asNumber),
    FLOPs: () => cost(totals.flops, ""),
    bytes: () => cost(totals.bytes, "B"),
    "FLOP/s": () => figure(totals.flopRate, asAmount),
    "bytes/s": () => figure(totals.byteRate, asBytes),
    bound: () => totals.bound ?? "-",
    eff: () => figure(totals.eff, (eff) => (eff > 1 ? "!" : "") + asPercent(eff)),
  };
  return labels.map((label) => cells[label]());
}

function figureLines(totals) {
  const [time, share, calls] = totalsCells(totals, ["time", "share", "calls"]).map(cellText);
  return [
    `${time}, ${share} of the work, ${calls} ${calls === "1" ? "call" : "calls"}`,
    totals.flopRate !== null && `${asAmount(totals.flopRate, "FLOP/s")}, ${asAmount(totals.byteRate, "B/s")}`,
    totals.bound && `${totals.bound}-bound, at ${asPercent(totals.eff)} of its roof`,
  ].filter(Boolean);
}

// Why some of these sites have no cost, the costliest reason first.
function unpricedOf(sites) {
  const groups = groupsOf(sites, "unpriced").filter((group) => group.name);
  return groups.map(({ name, time }) => ({ time, why: data.reasons[name]?.[0] ?? name, advice: data.reasons[name]?.[1] }));
}

function labelFor(site, key) {
  return key === "shape" ? `${shownOf(site, "op")} ${shownOf(site, "shape")}`.trimEnd() : shownOf(site, key);
}

// What these sites are under another key: the costliest few, each leading to its row.
function partsList(sites, key) {
  const groups = groupsOf(sites, key);
  const whole = sum(groups, (group) => group.time);
  if (!groups.some((group) => isNamed(group.name))) return undefined;
  const part = ({ sites: [site], time }) => html(
    "div", {}, groups.length > 1 && html("span", { class: "soft" }, `${asPercent(shareOf(time, whole))} `),
    link(labelFor(site, key), toRow(site, key), { class: "clamped" }),
  );
  const rest = groups.length - PARTS_LISTED;
  return [groups.slice(0, PARTS_LISTED).map(part), rest > 0 && html("div", { class: "soft" }, `and ${grouped(rest)} more`)];
}

// `sites` are in order of time, the costliest first.
function workDetails(sites, here, ...ownLinks) {
  const totals = totalsOf(sites);
  const [site] = sites;
  const each = (ns) => asDuration(ns / scope().divisor);
  const unpriced = unpricedOf(sites).map(({ time, why, advice }) => html(
    "p", {}, `${time < totals.time_ns ? `${asPercent(shareOf(time, totals.time_ns))} of it, because` : "Because"} ${why}. `, advice && withCode(`Next time: ${advice}.`),
  ));
  const remarks = [
    totals.backward_ns > 0 && `${asPercent(totals.backward_ns / totals.time_ns)} of this time is backward.`,
    totals.host_ns > 0 && !data.on_cpu && areWholeCalls(sites) && `The calls took ${each(totals.host_ns)} on the host.`,
    totals.above_peak_count > 0 && `${asPercent(totals.above_peak_count / totals.count)} of the rows ran above the peak.`,
  ];
  const ofFirst = (column) => sites.length > 1 && new Set(sites.map((own) => data.sites[column].places[own])).size > 1 ? ", of the costliest" : "";
  const list = pairs([
    ["Op", partsList(sites, "shape"), "code"],
    !data.on_cpu && ["Kernel", partsList(sites, "kernel"), "code"],
    ["Module", partsList(sites, "path"), "code"],
    ["Line", partsList(sites, "line"), "code"],
    ["Unpriced", unpriced],
    [`Sizes${ofFirst("params")}`, valueOf(site, "params"), "code"],
    [`Called as${ofFirst("around")}`, [valueOf(site, "node"), valueOf(site, "around")].filter(Boolean).join(" > "), "code"],
    [`Call stack${ofFirst("trace")}`, stackOf(site).join("\n"), "code stack"],
    valueOf(site, "line_is_def") && ["", html("span", { class: "soft" }, DEF_LINES)],
    here !== "timeline" && ["Also", remarks.filter(Boolean).join(" ")],
  ]);
  return html("div", { class: "details" }, links(ownLinks, workLinks(sites, here)), list);
}

// What was chosen in a chart. `closing` is the change to the address that gives the choice up.
function chosenCard(closing, ...children) {
  return html("div", { class: "chosen-one" }, button("✕", () => go(closing), { class: "close", "aria-label": "Close" }), children);
}

// Where the limit on sites cost this key's names.
function cutNote(sites, key) {
  const columns = key === "shape" ? ["op", "shape"] : [key];
  const cut = sites.filter((site) => columns.some((column) => valueOf(site, column) === rules.cut));
  const share = asPercent(shareOf(sum(cut, (site) => sums().time_ns[site]), scopeTime()));
  return cut.length ? `The work is too varied to keep every name: the cheapest, ${share} of the time, is under ${rules.cut}. pyprof summary --by ${key} --csv lists it all. ` : "";
}
