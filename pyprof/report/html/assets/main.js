// Puts each section's text for the scope on the page, and draws what that leaves to the script.

const DRAW = {
  table: drawTable, cause: drawCause, finding: drawFinding, plan: drawPlan, timeline: drawTimeline, ops: drawOps,
  roofline: drawRoofline, categories: drawCategories, modules: drawModules, memory: drawMemory,
};

function followScope(section) {
  const texts = new Map([[section.dataset.scope, html("div", {}, [...section.childNodes].map((node) => node.cloneNode(true)))]]);
  for (const template of document.querySelectorAll(`template[data-panel=${section.id}]`)) texts.set(template.dataset.scope, template.content);
  const fitting = () => [scope().key, `${scope().period}/*`, `*/${scope().rank}`, "*/*"].find((key) => texts.has(key));
  watch(section, fitting, () => {
    fill(section, [...texts.get(fitting()).cloneNode(true).childNodes]);
    for (const each of section.querySelectorAll("[data-draw]")) DRAW[each.dataset.draw](each, data.blocks[each.dataset.block]);
  });
}

async function start() {
  await unpack("main");
  data = packs.get("main");
  rules = data.rules;
  history.scrollRestoration = "manual";
  if (data.sites) drawControls(document.getElementById("controls"));
  document.querySelectorAll("section[data-scope]").forEach(followScope);
  for (const anchor of document.querySelectorAll("nav a")) {
    anchor.addEventListener("click", (event) => follow(event, Object.fromEntries(new URLSearchParams(anchor.hash.slice(1)))));
  }
  // Safari gives a clicked link or button no focus, and the address takes its section from the focus.
  addEventListener("click", (event) => event.target.closest("a, button, summary")?.focus({ preventScroll: true }), true);
  addEventListener("popstate", followAddress);
  addEventListener("resize", () => render());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => render());
  addEventListener("scroll", hideTooltip);
  addEventListener("scroll", afterAPause(recordPlace));
  await followAddress();
  document.body.dataset.ready = "";
}

start();
