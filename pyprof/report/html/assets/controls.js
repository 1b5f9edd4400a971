// The one switch of scope, the search, and the filters that links have set.

const rankLabel = (place) => [data.ranks[place], data.rank_roles[place]].filter(Boolean).join(", ");

function scopeSwitch() {
  const periods = html("div");
  watch(periods, () => scope().period, () => {
    fill(periods, choices("Scope", Object.entries(data.period_labels), scope().period, (period) => go({ scope: period })));
  });
  if (!data.ranks.length) return [periods];
  const option = (name, place) => html("option", { value: name }, rankLabel(place));
  const ranks = html("select", { id: "rank", "aria-label": "Rank", change: () => go(toRank(ranks.value)) }, html("option", { value: "" }, "Mean of all ranks"), data.ranks.map(option));
  watch(ranks, () => scope().rank, () => (ranks.value = data.ranks[scope().rank] ?? ""));
  return [periods, ranks];
}

function searchBox() {
  let isTyping = false;
  const input = () => {
    go({ q: box.value }, { continues: isTyping });
    isTyping = true;
  };
  const stop = () => (isTyping = false);
  const about = { type: "search", id: "search", placeholder: "Search ops, kernels, shapes, modules, lines", "aria-label": "Search" };
  const box = html("input", { ...about, autocomplete: "off", spellcheck: "false", input, blur: stop, keydown: keys({ Enter: () => go({ at: "ops" }) }) });
  addEventListener("popstate", stop);
  watch(box, () => seen("q"), () => box.value === seen("q") || (box.value = seen("q")));
  return box;
}

// Names that the page prints which are not, or not in this scope, any work's.
function foundElsewhere() {
  const tests = words();
  if (!tests.length) return [];
  const isFound = (name) => labelMatches({ name }, tests);
  const onHost = longestLabelled(["host", "idle"], (label) => labelMatches(label, tests))
    ?? (shownSites().length ? undefined : longestLabelled(["path"], (label) => labelMatches(label, tests)));
  const memory = data.blocks.find((block) => block.samples);
  return [
    !shownSites().length && matches().includes(true) && link(data.ranks.length ? "Found in the whole capture of all ranks" : "Found in the whole capture", { scope: "capture", ...(seen("rank") ? toRank("") : {}), at: "ops" }),
    onHost && link(`In the timeline: ${barName(onHost).slice(-60)}`, toBar(onHost)),
    Object.keys(data.findings).filter(isFound).map((id) => link(`Finding: ${id}`, toFinding(id))),
    !shownSites().length && memory && [...memory.sites.flat(), ...Object.keys(data.memory_findings)].some(isFound) && link("Under Memory", { at: "memory" }),
  ].flat();
}

function narrowingStatus() {
  const status = html("div", { id: "matching", role: "status" });
  watch(status, workReads, () => {
    if (!isNarrowed()) return fill(status);
    const time = sum(shownSites(), (site) => sums().time_ns[site]);
    const chip = ([key, name]) => button(`${filterLabels()[key]}: ${name.length > 50 ? `…${name.slice(-50)}` : name} ✕`, () => go({ [`only.${key}`]: "" }), { class: "chip", title: "Remove this filter" });
    const found = `${asPercent(shareOf(time, scopeTime()))} of the work matches, ${asDuration(time / scope().divisor)}`;
    const isCut = words().length > 0 && searchedColumns().some((column) => data.sites[column].values.includes(rules.cut));
    fill(status,
      filters().map(chip), shownSites().length ? link(found, { at: "ops" }) : html("span", {}, "No work matches"),
      isCut && html("span", { class: "soft" }, `names under ${rules.cut} can't be searched`),
      foundElsewhere(), button("Clear", () => go(unnarrowed()), { class: "link" }),
    );
  });
  return status;
}

function drawControls(container) {
  fill(container, scopeSwitch(), searchBox(), narrowingStatus());
}
