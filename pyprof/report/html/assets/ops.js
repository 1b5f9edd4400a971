// The work that the search leaves, by any key; and in brief, by category and phase.

const countsRows = (key) => rules.keys_that_count_rows.includes(key);

function nameColumns(key) {
  const first = { label: key === "path" ? "module" : key, kind: key === "line" || key === "path" ? "place" : "name" };
  if (key === "shape") return [{ label: "op", kind: "name" }, { label: "input shapes", kind: "code" }];
  return key === "kernel" ? [first, { label: "op", kind: "name" }] : [first];
}

function nameCells({ sites }, key) {
  if (key === "shape") return [shownOf(sites[0], "op"), shownOf(sites[0], "shape")];
  if (key !== "kernel") return [shownOf(sites[0], key)];
  const ops = groupsOf(sites, "op").map(({ name }) => (lacksOp(name) ? rules.unknown_names.op : name));
  return [shownOf(sites[0], key), [...new Set(ops)].slice(0, 5).join(", ")];
}

const opsKey = () => (isKey(seen("by")) ? seen("by") : "shape");
const OPS_COLUMNS = ["time", "share", "calls", ...RATE_COLUMNS];

const opsRows = remembered(() => [workReads(), opsKey()], () => groupsOf(shownSites(), opsKey()).map((group) => {
  const key = opsKey();
  const totals = totalsOf(group.sites, countsRows(key));
  const cells = [...nameCells(group, key), ...totalsCells(totals, OPS_COLUMNS)];
  // The few bytes of a helper, such as a memset, say nothing of an op that is otherwise unpriced.
  const why = totals.flopRate === null && !totals.flops && unpricedOf(group.sites)[0]?.why;
  const helps = totals.helpers === totals.count && totals.bytes === 0;
  const text = why ? `unpriced: ${why}` : helps && "a helper: its op's cost is on another kernel";
  return { ...group, cells, instead: text ? { from: cells.length - RATE_COLUMNS.length, text } : undefined };
}));

function nothingMatches() {
  return missing(isNarrowed() ? "No work in this scope matches." : "This scope has no work.");
}

function drawOps(container) {
  const tells = (key) => key === "shape" || data.sites[key].values.some((name) => isNamed(name) && !rules.outside_modules.includes(name));
  watch(container, () => [workReads(), opsKey(), seen("open"), tableReads("ops")], () => {
    const key = opsKey();
    const keyChoices = Object.entries(rules.keys).filter(([own]) => own === key || tells(own));
    const tabs = choices("Group by", keyChoices, key, (by) => go({ by: by === "shape" ? "" : by, open: "", "rows.ops": "" }));
    const isUnpriced = view.has("only.unpriced");
    const unpriced = (isUnpriced || shownSites().some((site) => passes(site, "unpriced", ANY_REASON)))
      && button("Only unpriced", () => go({ "only.unpriced": isUnpriced ? "" : ANY_REASON, open: "" }), { class: "apart", "aria-pressed": isUnpriced });
    filled(tabs, {}, [unpriced]);
    const unfolding = ({ name, sites }) => ({
      isOpen: seen("open") === name,
      toggling: { open: seen("open") === name ? "" : name },
      content: () => workDetails(sites, "ops", link("Only this work", { [`only.${key}`]: name, by: key === "shape" ? "kernel" : "", open: "", at: "ops" })),
    });
    const names = nameColumns(key);
    const total = [isNarrowed() ? "all that matches" : "total", ...names.slice(1).map(() => "")];
    const spec = {
      columns: [...names, ...columnsCalled(OPS_COLUMNS)],
      rows: opsRows().map((row) => ({ ...row, unfold: unfolding(row) })),
      footer: [{ cells: [...total, ...totalsCells(totalsOf(shownSites(), countsRows(key)), OPS_COLUMNS)] }],
      sorted: names.length,
      note: cutNote(shownSites(), key),
    };
    setAbout(container, workAbout());
    container.dataset.by = key;
    refill(container, tabs, spec.rows.length ? [table("ops", spec), html("p", { class: "note signs" }, SIGNS)] : nothingMatches());
  });
}

function drawCategories(container) {
  function brief(key) {
    const row = ({ name, sites }) => ({
      cells: [name, ...totalsCells(totalsOf(sites, true), ["time", "share"])],
      to: () => ({ [`only.${key}`]: name, by: "", open: "", at: "ops" }),
    });
    const rows = groupsOf(shownSites(), key).map(row);
    const columns = [{ label: key, kind: "name" }, ...columnsCalled(["time", "share"])];
    const aside = key === "category" && rows.some(({ cells }) => cells[0] === "copy") && !data.on_cpu;
    return table(key, { columns, rows, sorted: 1, note: aside ? "copy is all that only moves data: such kernels as cat, and memcpy and memset too." : "" });
  }
  watch(container, () => [workReads(), tableReads("category"), tableReads("phase")], () => {
    setAbout(container, workAbout());
    fill(container, shownSites().length ? ["category", "phase"].map(brief) : nothingMatches());
  });
}
