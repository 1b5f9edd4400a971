// What is shown lives in the address. A control only ever changes that; the parts that read it then redraw.

let data;
let rules; // Python's tables and thresholds; see rules.py
let view = new URLSearchParams(location.hash.slice(1));
let watchers = [];
let renders = 0;
const packs = new Map();

const seen = (name) => view.get(name) ?? "";

async function unpack(name) {
  const text = document.getElementById(`pack-${name}`)?.textContent;
  if (!text || packs.has(name)) return;
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let place = 0; place < bytes.length; place++) bytes[place] = letters.charCodeAt(place);
  packs.set(name, await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json());
}

// `rank` is a place in `data.ranks`, or "" for all. The timeline of all ranks is that of the first.
function scope() {
  const period = data.periods.includes(seen("scope")) ? seen("scope") : data.periods[0];
  const rank = data.ranks.includes(seen("rank")) ? String(data.ranks.indexOf(seen("rank"))) : "";
  const key = `${period}/${rank}`;
  return { period, rank, key, timeline: rank || (data.ranks.length ? "0" : ""), ...data.scopes?.[key] };
}

// The address after these changes. An empty value leaves it.
function addressWith(changes) {
  const next = new URLSearchParams(view);
  for (const [name, value] of Object.entries(changes)) {
    if (value === "" || value === undefined) next.delete(name);
    else next.set(name, value);
  }
  return next;
}

// `at` among the changes moves there. Each change is a step for Back, unless it `continues` the last one.
function go(changes, { continues = false } = {}) {
  const here = document.activeElement.closest("section")?.id ?? seen("at");
  const next = addressWith({ at: here, ...changes });
  const isSame = `#${next}` === location.hash;
  view = next;
  try {
    if (!continues) history.replaceState({ y: scrollY, section: document.activeElement.closest("section")?.id, key: document.activeElement.dataset.key }, "");
    history[continues || isSame ? "replaceState" : "pushState"](null, "", `#${view}`);
  } catch {
    // A sandboxed frame has no address of its own; the page works without one.
  }
  return render(changes.at);
}

// Calls `draw` now, and whenever what `reads` gives has changed, while `element` is on the page.
function watch(element, reads, draw) {
  watchers.push({ element, reads, draw });
}

// Gives what `make` gave the last time, unless `reads` gives something else now.
function remembered(reads, make) {
  let [last, value] = [];
  return () => {
    const now = JSON.stringify(reads());
    if (now !== last) [last, value] = [now, make()];
    return value;
  };
}

async function render(destination) {
  const turn = ++renders;
  const needed = [`figures${scope().rank}`, `lanes${scope().timeline}`];
  if (needed.some((name) => !packs.has(name) && document.getElementById(`pack-${name}`))) {
    await Promise.all(needed.map(unpack));
    if (turn !== renders) return;
  }
  const focused = document.activeElement;
  const home = focused.closest("section, #controls");
  // Drawing may add watchers, which then get their turn too.
  for (const watcher of watchers) {
    const now = watcher.element.isConnected && JSON.stringify(watcher.reads());
    if (now && now !== watcher.last) {
      watcher.last = now;
      watcher.draw();
    }
  }
  watchers = watchers.filter((watcher) => watcher.element.isConnected);
  hideTooltip();
  if (destination) reveal(destination);
  else if (home && !focused.isConnected) refocus(home, focused.dataset.key);
}

function refocus(home, key) {
  const same = [...home.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key);
  (same ?? home.querySelector("[data-current]") ?? home.querySelector("h2") ?? home).focus({ preventScroll: true });
}

// A section's `data-current` is what was opened or chosen in it.
function reveal(id) {
  const section = document.getElementById(id);
  if (!section?.matches("section")) return;
  const target = section.querySelector("[data-current]") ?? section.querySelector("h2") ?? section;
  document.documentElement.style.scrollPaddingTop = `${document.getElementById("bar").offsetHeight + 8}px`;
  section.scrollIntoView();
  if (target.getBoundingClientRect().top > 0.6 * innerHeight) target.scrollIntoView();
  target.focus({ preventScroll: true });
}

async function followAddress() {
  view = new URLSearchParams(location.hash.slice(1));
  const { y, section, key } = history.state ?? {};
  await render(y === undefined && (seen("at") || location.hash.slice(1)));
  if (section) refocus(document.getElementById(section), key);
  if (y !== undefined) scrollTo(0, y);
}
