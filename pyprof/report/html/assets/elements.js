// Building elements. Text from a trace only ever becomes text nodes and attribute values.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill(container, ...children) {
  container.replaceChildren();
  return filled(container, {}, children);
}

// `data-key` is how the focus finds an element again after it was redrawn.
function button(label, click, attributes = {}) {
  return html("button", { type: "button", "data-key": attributes["aria-label"] ?? label, click, ...attributes }, label);
}

function choices(label, options, chosen, choose) {
  const option = ([value, text]) => button(text, () => choose(value), { "aria-pressed": value === chosen });
  return html("div", { class: "choices", role: "group", "aria-label": label }, options.map(option));
}

function note(...children) {
  return html("p", { class: "note" }, children);
}

// What stands in backticks is code, as in the template.
const withCode = (text) => text.split(/`([^`]+)`/).map((part, place) => (place % 2 ? html("code", {}, part) : part));

function missing(text) {
  return html("p", { class: "missing" }, text);
}

function pairs(list) {
  const known = list.filter((pair) => pair && [pair[1]].flat(Infinity).some(Boolean));
  return html("dl", {}, known.map(([label, value, kind]) => [html("dt", {}, label), html("dd", { class: kind }, value)]));
}

function setAbout(container, text) {
  container.closest("section").querySelector("h2 small").textContent = text;
}

// A category, a cause of idle time or a part of the page, from the style sheet.
function colourOf(name) {
  const style = getComputedStyle(document.documentElement);
  return style.getPropertyValue(`--${name}`) || style.getPropertyValue("--other");
}

function swatch(name, label) {
  return html("span", {}, html("i", { style: `background:${colourOf(name)}` }), label);
}

function showTooltip(event, lines) {
  const tip = document.getElementById("tip");
  tip.hidden = !lines || event.pointerType === "touch";
  if (tip.hidden) return;
  fill(tip, lines.filter(Boolean).map((line) => html("div", {}, line.length > 160 ? `${line.slice(0, 160)}…` : line)));
  const above = event.clientY + tip.offsetHeight + 20 > innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + (above ? -tip.offsetHeight - 10 : 16)}px`;
}

function hideTooltip() {
  document.getElementById("tip").hidden = true;
}

// Listeners that show `lines(event)` beside the pointer.
function tooltip(lines) {
  return { pointermove: (event) => showTooltip(event, lines(event)), pointerleave: hideTooltip };
}

const PAUSE_MS = 200;

// A listener that acts once when a burst of events is over. Browsers limit how often the address may change.
function afterAPause(act) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(() => act(), PAUSE_MS);
  };
}

// A listener for these keys alone, which leaves the browser's own shortcuts be.
function keys(actions) {
  return (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  };
}
