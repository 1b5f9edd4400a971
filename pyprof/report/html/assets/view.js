// What is shown lives in the address. A control only ever changes that; the parts that read it then redraw.

let data;
let rules; // Python's tables and thresholds; see rules.py
let view = new URLSearchParams(location.hash.slice(1));
let watchers = [];
const afterDrawing = []; // what waits until the page has its new layout and place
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
  if ("at" in changes) next.delete("y");
  for (const [name, value] of Object.entries(changes)) {
    if (value === "" || value === undefined) next.delete(name);
    else next.set(name, value);
  }
  return next;
}

function writeAddress(how, state) {
  try {
    history[how](state, "", `#${view}`);
  } catch {
    // A sandboxed frame has no address of its own; the page works without one.
  }
}

function recordPlace(state = history.state) {
  view = addressWith(placeInAddress());
  writeAddress("replaceState", state);
}

// `at` among the changes moves there. Each change is a step for Back, unless it `continues` the last one.
function go(changes, { continues = false } = {}) {
  if (!continues) recordPlace({ section: document.activeElement.closest("section")?.id, key: document.activeElement.dataset.key });
  const next = addressWith(changes);
  const isSame = String(next) === String(view);
  view = next;
  writeAddress(continues || isSame ? "replaceState" : "pushState", null);
  return render(changes.at && (() => reveal(changes.at)));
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

// `move` goes to another place afterwards. Without it, the reader's place is kept.
async function render(move) {
  const turn = ++renders;
  const needed = [`figures${scope().rank}`, `lanes${scope().timeline}`];
  if (needed.some((name) => !packs.has(name) && document.getElementById(`pack-${name}`))) {
    await Promise.all(needed.map(unpack));
    if (turn !== renders) return;
  }
  const settle = move || keptPlace();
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
  document.querySelector("main").style.setProperty("--bar-height", `${barHeight()}px`);
  for (const act of [settle, ...afterDrawing.splice(0)]) act();
}

function followAddress() {
  view = new URLSearchParams(location.hash.slice(1));
  const [at, y, { section, key }] = [seen("at") || location.hash.slice(1), parseFloat(seen("y")), history.state ?? {}];
  return render(() => {
    if (!sectionCalled(at)) scrollTo(0, 0);
    else if (Number.isFinite(y)) returnTo({ at, y });
    else reveal(at);
    if (sectionCalled(section ?? at)) refocus(sectionCalled(section ?? at), key);
  });
}
