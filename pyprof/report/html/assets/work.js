// Questions about the work. A site is rows that nothing tells apart, so a search or a filter takes it whole
// or not at all, and every grouping of what is left adds up to the same.

const ANY_REASON = "all"; // as the name of the filter `unpriced`

const isKey = (key) => Object.hasOwn(rules.keys, key);
const filterLabels = () => ({ ...rules.keys, module: "Inside", collective: "Collective", finding: "Finding", unpriced: "Unpriced" });
const searchedColumns = () => [...Object.keys(rules.keys), "params", "trace", "node", "around", "collective"];

const valueOf = (site, column) => data.sites[column].values[data.sites[column].places[site]];
const shownOf = (site, column) => (data.sites[column].shown ?? data.sites[column].values)[data.sites[column].places[site]];
const nameOf = (site, key) => (key === "shape" ? `${valueOf(site, "op")} ${valueOf(site, "shape")}`.trimEnd() : valueOf(site, key));
const findingsOf = (site) => valueOf(site, "findings").split(" ").filter(Boolean);
// Whole words that the search finds a site by, besides its names.
const tagsOf = (site) => [...findingsOf(site), ...(valueOf(site, "unpriced") ? ["unpriced"] : [])];
const stackOf = (site) => valueOf(site, "trace").map((frame) => data.shown_frames[frame]);
const isNamed = (name) => Boolean(name) && !Object.values(rules.unknown_names).includes(name);
const isModule = (path) => path !== rules.cut && !rules.outside_modules.includes(path);
// Work without an op is named by a mark and its kernel.
const lacksOp = (name) => name.startsWith(rules.unknown_names.op);

const filters = () => Object.keys(filterLabels()).filter((key) => view.has(`only.${key}`)).map((key) => [key, seen(`only.${key}`)]);
const isNarrowed = () => words().length > 0 || filters().length > 0;
const unnarrowed = () => Object.fromEntries(["q", ...Object.keys(filterLabels()).map((key) => `only.${key}`)].map((name) => [name, ""]));
const narrowing = () => [seen("q"), filters()];
const workReads = () => [scope().key, narrowing()];

// Spaces don't count, so that `64,784` finds the shape `[64, 784]`.
const squeezed = (text) => text.toLowerCase().replace(/\s/g, "");

// A test for each word. In quotes it must be a whole name, and a line's or a module's number is always whole.
function words() {
  return (seen("q").replace(/,\s+/g, ",").match(/"[^"]+"|[^\s"]+/g) ?? []).map((typed) => {
    const word = squeezed(typed.replaceAll('"', ""));
    const escaped = word.replace(/[^\w]/g, "\\$&");
    const pattern = new RegExp(typed[0] === '"' ? `(^|\\n)${escaped}($|\\n)` : escaped + (/[:._]\d+$/.test(word) ? "(?!\\d)" : ""));
    return { word, pattern };
  });
}

// An op is also found under the name that torch gives it.
const opTexts = (name) => [name, `aten::${name}`];

const searchTexts = remembered(() => 0, () => searchedColumns().map((column) => {
  const { values, shown, places } = data.sites[column];
  const forms = {
    op: opTexts,
    trace: (stack) => stack.flatMap((frame) => [data.frames[frame], data.shown_frames[frame]]),
    path: (path) => [path, ...path.split(".")],
    collective: (name) => [name.split(",")[0], name],
    around: (names) => names.split(" > "),
  }[column] ?? ((value, place) => [value, shown?.[place] ?? ""]);
  return { places, texts: values.map((value, place) => forms(value, place).map(squeezed).join("\n")) };
}));

function passes(site, key, name) {
  if (key === "finding") return findingsOf(site).includes(name);
  if (key === "unpriced" && name === ANY_REASON) return valueOf(site, key) !== "";
  if (key === "collective") return `${valueOf(site, key)},`.startsWith(`${name},`);
  if (key === "module") return `${valueOf(site, "path")}.`.startsWith(`${name}.`);
  return nameOf(site, key) === name;
}

// For each site, whether the search and the filters leave it.
const matches = remembered(narrowing, () => {
  const chosen = filters();
  const tests = words().map(({ word, pattern }) => {
    const columns = searchTexts().map(({ places, texts }) => ({ places, found: texts.map((text) => pattern.test(text)) }));
    return (site) => columns.some(({ places, found }) => found[places[site]]) || tagsOf(site).includes(word);
  });
  return data.sites.op.places.map((_, site) => tests.every((test) => test(site)) && chosen.every((each) => passes(site, ...each)));
});

// Each sum for each site, over the scope's steps and ranks.
const sums = remembered(() => scope().key, () => {
  const { site, period: periods, sums: figures } = packs.get(`figures${scope().rank}`);
  const holds = new Set(scope().holds);
  return Object.fromEntries(Object.entries(figures).map(([name, values]) => {
    const column = new Float64Array(data.sites.op.places.length);
    values.forEach((value, row) => holds.has(periods[row]) && (column[site[row]] += value));
    return [name, column];
  }));
});

const scopeSites = remembered(() => scope().key, () => [...sums().count.keys()].filter((site) => sums().count[site]));
const shownSites = remembered(workReads, () => {
  const matching = matches();
  return scopeSites().filter((site) => matching[site]);
});
const scopeTime = remembered(() => scope().key, () => sum(sums().time_ns));

// A call can have kernels in several sites. Calls that have the same ones come together, as `{ sites, count }`.
const callsBySite = remembered(() => scope().key, () => {
  const { site, period: periods, calls } = packs.get(`figures${scope().rank}`);
  const [holds, bySite] = [new Set(scope().holds), data.sites.op.places.map(() => [])];
  calls.places.forEach((rows, place) => {
    const alike = { sites: rows.filter((row) => holds.has(periods[row])).map((row) => site[row]), count: calls.calls[place] };
    for (const each of alike.sites) bySite[each].push(alike);
  });
  return bySite;
});

function callsIn(sites) {
  const bySite = callsBySite();
  return [...new Set(sites.flatMap((site) => bySite[site]))];
}

function areWholeCalls(sites) {
  const present = new Set(sites);
  return callsIn(sites).every((alike) => alike.sites.every((site) => present.has(site)));
}

// As `Totals` in Python: rates are over the time that was priced, if that is most of it.
function totalsOf(sites, countsRows = false) {
  const columns = sums();
  const own = Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, sum(sites, (site) => column[site])]));
  const isMost = (ns) => ns > rules.rated_share * own.time_ns;
  const zero = own.priced_count === own.count ? 0 : null;
  const isBound = isMost(own.rated_ns) && own.compute_bound_ns + own.memory_bound_ns > 0;
  const rate = (amount) => (isMost(own.priced_ns) ? (amount / own.priced_ns) * 1e9 : null);
  return {
    ...own,
    get calls() {
      return countsRows ? own.count : sum(callsIn(sites), (alike) => alike.count);
    },
    forward_ns: own.time_ns - own.backward_ns,
    share: shareOf(own.time_ns, scopeTime()),
    flops: own.known_flops || zero,
    bytes: own.known_bytes || zero,
    flopRate: rate(own.known_flops),
    byteRate: rate(own.known_bytes),
    bound: isBound ? (own.compute_bound_ns > own.memory_bound_ns ? "compute" : "memory") : null,
    eff: isBound ? Math.round(own.ideal_ns) / own.rated_ns : null,
  };
}

// The costliest first; within a group, too.
function groupsOf(sites, key, name = (site) => nameOf(site, key)) {
  const times = sums().time_ns;
  const groups = new Map();
  for (const site of [...sites].sort((a, b) => times[b] - times[a])) {
    const own = name(site);
    if (!groups.has(own)) groups.set(own, { name: own, sites: [], time: 0 });
    groups.get(own).sites.push(site);
    groups.get(own).time += times[site];
  }
  return [...groups.values()].sort((a, b) => b.time - a.time || (a.name < b.name ? -1 : 1));
}

function workAbout() {
  return scope().words + (isNarrowed() ? "; matching work only" : "");
}
