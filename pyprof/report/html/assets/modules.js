// The module tree as an icicle that zooms, with a table of what is inside the chosen module.

const LEVEL_HEIGHT = 26;
const LEVELS_SHOWN = 10;
const THINNEST = 0.0012;
const CHARACTER_WIDTH = 7.5;
const EVERY_MODULE = "(all)";
const MODULE_COLUMNS = ["time", "share", "forward", "backward", "FLOPs", "bytes", "FLOP/s", "bound", "eff"];

// Each module by its path. `sites` includes those of the modules inside, and `own` does not.
const moduleTree = remembered(workReads, () => {
  const made = (name, path, parent) => ({ name, path, parent, children: [], sites: [], own: [], time: 0, backward: 0 });
  const root = made("all", EVERY_MODULE);
  const byPath = new Map([[root.path, root]]);
  for (const { name: path, sites, time } of groupsOf(shownSites(), "path")) {
    const parts = path.split(".");
    const chain = [root];
    for (const part of [...parts.splice(0, rules.deepest_module), ...(parts.length ? [parts.join(".")] : [])]) {
      const parent = chain.at(-1);
      const own = parent === root ? part : `${parent.path}.${part}`;
      if (!byPath.has(own)) parent.children.push(byPath.set(own, made(part, own, parent)).get(own));
      chain.push(byPath.get(own));
    }
    chain.at(-1).own = sites;
    const backward = sum(sites, (site) => sums().backward_ns[site]);
    for (const node of chain) {
      for (const site of sites) node.sites.push(site);
      node.time += time;
      node.backward += backward;
    }
  }
  for (const node of byPath.values()) node.children.sort((a, b) => b.time - a.time || (a.name < b.name ? -1 : 1));
  return byPath;
});

const ancestry = (node) => (node.parent ? [...ancestry(node.parent), node] : [node]);

// Without a choice, past the wrappers that hold all the time and so have nothing to compare.
function chosenModule() {
  let node = moduleTree().get(EVERY_MODULE);
  const whole = node.time;
  while (node.children[0]?.time > 0.99 * whole && node.children[0].children.length) node = node.children[0];
  return moduleTree().get(seen("module")) ?? node;
}

// Siblings mostly differ in a trailing number, so a label is shortened in its middle.
function fitted(node, room) {
  const timed = `${node.name} · ${asDuration(node.time / scope().divisor)}`;
  if (node.name.length <= room) return timed.length <= room ? timed : node.name;
  const number = node.name.match(/\d*$/)[0];
  const kept = room - number.length - 1;
  return kept > 0 ? `${node.name.slice(0, kept)}…${number}` : room >= number.length && number;
}

function icicle(focus, width) {
  const boxes = [];
  let levels = 0;
  function lay(node, start, level) {
    const share = focus.time ? node.time / focus.time : Number(level === 0);
    if (share < THINNEST || level >= LEVELS_SHOWN) return;
    const edge = `${100 * (1 - shareOf(node.backward, node.time))}%`;
    const background = `linear-gradient(90deg, var(--forward) ${edge}, var(--backward) ${edge})`;
    const style = `left:${100 * start}%;width:${100 * share}%;top:${level * LEVEL_HEIGHT}px;background:${background}`;
    const lines = () => [node.path, ...figureLines(totalsOf(node.sites)), level === 0 && node.parent && "Click to zoom out"];
    const click = () => go({ module: (level === 0 ? (node.parent ?? node) : node).path });
    // The table below does the same by keyboard, without a stop for every box.
    boxes.push(button(fitted(node, Math.floor((share * width - 8) / CHARACTER_WIDTH)), click, { style, "aria-label": node.path, tabindex: -1, ...tooltip(lines) }));
    levels = Math.max(levels, level + 1);
    for (const child of node.children) {
      lay(child, start, level + 1);
      start += child.time / focus.time;
    }
  }
  lay(focus, 0, 0);
  return html("div", { class: "icicle", style: `height:${levels * LEVEL_HEIGHT}px` }, boxes);
}

function drawModules(container) {
  watch(container, () => [workReads(), seen("module"), tableReads("modules"), container.clientWidth], () => {
    setAbout(container, workAbout());
    if (!shownSites().length) return fill(container, nothingMatches());
    if (moduleTree().get(EVERY_MODULE).children.every((node) => !isModule(node.name))) {
      const anywhere = data.sites.path.values.some(isModule);
      return fill(container, missing(anywhere ? "None of this work ran in a module." : "No modules were recorded. Record with pyprof run, or with with_stack=True."));
    }
    const focus = chosenModule();
    const crumb = (node) => button(node.name, () => go({ module: node.path }), { "data-key": `crumb ${node.path}`, "data-current": node === focus ? "" : undefined });
    const cells = (name, sites) => [name, ...totalsCells(totalsOf(sites), MODULE_COLUMNS)];
    const rows = focus.children.map((node) => ({ name: node.path, cells: cells(node.name, node.sites), to: () => ({ module: node.path }) }));
    if (focus.own.length) rows.push({ cells: cells("(its own ops)", focus.own), to: () => ({ "only.path": focus.path, by: "", open: "", at: "ops" }) });
    const columns = [{ label: "module", kind: "place" }, ...columnsCalled(MODULE_COLUMNS)];
    const sites = [...focus.sites].sort((a, b) => sums().time_ns[b] - sums().time_ns[a]);
    refill(container,
      html("p", { class: "legend" }, html("span", { class: "crumbs" }, ancestry(focus).map(crumb)), swatch("forward", "forward, and all that is not backward"), swatch("backward", "backward")),
      icicle(focus, container.clientWidth),
      focus.parent && links(link("Its ops", { "only.module": focus.path, by: "", open: "", at: "ops" }), workLinks(sites, "modules")),
      table("modules", { columns, rows, footer: [{ cells: cells("total", sites) }], sorted: 1, page: 10, note: cutNote(shownSites(), "path") }),
      html("p", { class: "note signs" }, SIGNS),
    );
  });
}
