// A table that sorts and pages, as the address says. A cell is text, or [value, text] where the value sorts.
// A row has `cells`, and may have `to()` (where it leads), `unfold` or `instead` (text for its last cells).

const PAGE = 20;
const TEXT_KINDS = ["name", "place", "code", "text", "prose"];

const cellText = (cell) => (Array.isArray(cell) ? String(cell[1]) : cell);
const tableReads = (id) => [seen(`sort.${id}`), seen(`rows.${id}`)];

function sortValue(cell) {
  if (Array.isArray(cell)) return Array.isArray(cell[0]) ? sum(cell[0]) : cell[0];
  return cell === "-" || cell === "" ? null : cell.toLowerCase();
}

function splitElement(parts) {
  const whole = Math.max(sum(parts), 1); // shares of the longest row, or times
  const styles = Object.keys(data.split);
  return html("div", { class: "split" }, parts.map((part, place) => html("i", { style: `background:var(--${styles[place]});width:${(100 * part) / whole}%` })));
}

function cellElement(cell, { kind, label }, wrap = (content) => content) {
  if (kind === "split") return html("td", { class: "bar" }, splitElement(cell[0]));
  const text = cellText(cell);
  const style = kind === "share" ? `--share:${100 * cell[0]}%` : undefined;
  const isCut = ["name", "place", "code"].includes(kind);
  const key = label === "category" && html("i", { class: "key", style: `background:${colourOf(text)}` });
  return html("td", { class: text === "-" ? `${kind} unknown` : kind, "data-label": label, style, title: isCut ? text : undefined }, wrap(isCut ? html("span", { class: "cut", "data-label": label }, key, html("bdi", {}, text)) : kind === "prose" ? withCode(text) : text));
}

function rowElements(row, columns) {
  const [changes, { unfold, instead }] = [row.to?.(), row];
  const act = unfold ? () => go(unfold.toggling) : changes && ((event) => follow(event, changes));
  const key = `row ${row.name ?? row.cells.slice(0, 2).map(cellText)}`;
  const control = (content) => unfold
    ? html("button", { type: "button", "data-key": key, "aria-expanded": unfold.isOpen, "data-current": unfold.isOpen ? "" : undefined }, content)
    : link(content, changes, { "data-key": key }) ?? content;
  const kept = row.cells.slice(0, instead?.from);
  const cells = kept.map((cell, place) => cellElement(cell, columns[place], place ? undefined : control));
  if (instead) cells.push(html("td", { class: "instead", colspan: columns.length - kept.length }, instead.text));
  // Selecting a row's text is no click on it.
  function click(event) {
    if (event.detail && String(getSelection())) return;
    cells[0].firstChild.focus({ preventScroll: true });
    act(event);
  }
  const line = html("tr", act ? { class: "acts", click } : {}, cells);
  return [line, unfold?.isOpen && html("tr", { class: "more-about" }, html("td", { colspan: columns.length }, unfold.content()))];
}

// Unknown values come last in either direction.
function sortedRows(rows, place, descending) {
  if (place === null) return rows;
  const valued = rows.map((row) => [sortValue(row.cells[place]), row]);
  valued.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : (a < b ? -1 : Number(a > b)) * (descending ? -1 : 1)));
  return valued.map(([, row]) => row);
}

function table(id, { columns, rows, footer = [], sorted = null, note: remark = "", page = PAGE }) {
  const asked = columns.findIndex((column) => column.label === seen(`sort.${id}`).replace(/^-/, ""));
  const [place, descending] = asked < 0 ? [sorted, true] : [asked, seen(`sort.${id}`).startsWith("-")];
  const ordered = sortedRows(rows, place, descending);
  const limit = Number(seen(`rows.${id}`)) > 0 ? Number(seen(`rows.${id}`)) : page;
  const shown = ordered.filter((row, position) => position < limit || row.unfold?.isOpen);

  function header({ label, kind, help }, own) {
    const next = own === place ? !descending : !TEXT_KINDS.includes(kind);
    const order = own !== place ? undefined : descending ? "descending" : "ascending";
    const sort = button(label, () => go({ [`sort.${id}`]: (next ? "-" : "") + label }), { "data-key": `sort ${id} ${label}` });
    return html("th", { class: TEXT_KINDS.includes(kind) || kind === "split" ? "text" : "number", "aria-sort": order, title: help || undefined }, sort);
  }

  const more = () => go({ [`rows.${id}`]: 5 * limit });
  const paging = shown.length < rows.length && [
    ` Showing ${grouped(shown.length)} of ${grouped(rows.length)}. `,
    button("Show more", more, { class: "link", "data-key": `more ${id}` }),
  ];
  const body = html("tbody", {}, shown.map((row) => rowElements(row, columns)));
  // A sum of the rows that were cut is no sum of those that wait behind Show more.
  const whole = html("table", {}, html("thead", {}, html("tr", {}, columns.map(header))), body, html("tfoot", {}, footer.slice(paging ? -1 : 0).map((row) => rowElements(row, columns))));
  return [html("div", { class: "table", "data-table": id }, whole), (remark || paging) && note(remark, paging)];
}

// Keeps how far the table was scrolled sideways, as on a narrow screen.
function refill(container, ...children) {
  const left = container.querySelector(".table")?.scrollLeft;
  fill(container, children);
  if (left) container.querySelector(".table")?.scrollTo(left, 0);
}

// A table that Python made.
function drawTable(container, spec) {
  const section = container.closest("section");
  const id = section.id + ([...section.querySelectorAll("[data-draw=table]")].indexOf(container) || "");
  const [rows, footer] = [spec.rows, spec.footer].map((some) => some.map((row) => ({ ...row, to: () => row.link && toLinked(row.link) })));
  const unnarrowable = () => isNarrowed() && note("The search and the filters don't apply to this table.");
  const split = spec.columns.findIndex((column) => column.kind === "split");
  const drawnParts = () => Object.entries(data.split).filter((_, place) => rows.some((row) => row.cells[split][0][place]));
  const legend = () => split >= 0 && html("p", { class: "legend" }, drawnParts().map((part) => swatch(...part)));
  watch(container, () => [scope().key, tableReads(id), narrowing()], () => refill(container, table(id, { ...spec, rows, footer, page: 10 }), legend(), unnarrowable()));
}
