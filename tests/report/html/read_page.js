// Goes to each address in turn, and reads what the page then holds inside the matching selector.
async (visits) => {
  const all = (within, selector) => [...within.querySelectorAll(selector)];
  const texts = (within, selector) => all(within, selector).map((each) => each.textContent.trim());

  function rowsOf(table) {
    const labels = texts(table, "th").map((label, place, others) => (others.indexOf(label) < place ? `${label} again` : label));
    const read = (cell) => (cell.matches(".bar") ? all(cell, "i").map((part) => parseFloat(part.style.width)).join(" ") : cell.textContent);
    return all(table, ":is(tbody, tfoot) > tr").map((row) =>
      Object.fromEntries([...row.cells].map((cell, place) => [cell.matches(".instead") ? "instead" : labels[place], read(cell)])));
  }

  const tables = all(document, ".table").map((each) => each.dataset.table);
  const everyRow = [...new Set([...tables, "critical1", "collectives", "modules"])].map((id) => `&rows.${id}=1e9`).join("");
  const views = [];
  for (const [address, selector] of visits) {
    await visit(address + everyRow, selector);
    const inside = (own) => all(document, `:is(${selector}) ${own}`);
    views.push({
      tables: Object.fromEntries(inside("table").map((table) => [table.parentElement.dataset.table, rowsOf(table)])),
      cards: Object.fromEntries(inside(".card").map((card) => [texts(card, "span"), texts(card, "b, small")])),
      shares: Object.fromEntries(inside(".split + .legend > span").map((part) => [part.firstChild.style.background.slice(6, -1), texts(part, "b, .soft")])),
      gains: Object.fromEntries(inside(".finding").map((finding) => [finding.dataset.name, texts(finding, ".saving")[0]])),
      plan: inside(".fixes > label + div + span").map((each) => each.textContent),
      chosen: inside(".chosen-one").map((card) => texts(card, "[role=status] > p, :scope > dl > dd")[0]),
      peak: inside("h3[role=status]").filter((each) => each.closest("#memory")).map((each) => each.textContent),
    });
  }
  return JSON.stringify(views);
}
