// Opens a rank's timeline, and reads the cards of evenly spread bars: at most `most` of each sort in each lane.
async ([address, most]) => {
  const texts = (within, selector) => [...within.querySelectorAll(selector)].map((each) => each.textContent);
  const spread = (bars) => (bars.length <= most ? bars : Array.from({ length: most }, (_, place) => bars[Math.round((place * (bars.length - 1)) / (most - 1))]));
  const sortOf = (bar) => (countOf(bar) > 1 ? "merged" : siteOf(bar) !== undefined && valueOf(siteOf(bar), "collective") ? "collective" : "single");

  async function cardOf(bar) {
    await visit(`${address}&${new URLSearchParams(choosingBar(bar))}`, "#timeline .pinned");
    const card = document.querySelector("#timeline .chosen-one");
    const [title, when, arrival = null] = texts(card, "[role=status] > *");
    const lines = (value) => (value.querySelector(":scope > div") ? texts(value, ":scope > div") : [value.textContent]);
    const details = [...card.querySelectorAll("dt")].map((label) => [label.textContent, lines(label.nextSibling)]);
    return { index: bar.index, title, when, arrival, details, links: texts(card, ".links a") };
  }

  await visit(address, "#timeline");
  const lanes = [];
  for (const lane of lanesOf("step", "host", "launch", "work", "idle")) {
    const [bars, cards] = [Array.from(lane.start, (_, index) => ({ lane, index })), []];
    for (const bar of [...Map.groupBy(bars, sortOf).values()].flatMap(spread)) cards.push(await cardOf(bar));
    lanes.push({ name: lane.name, kind: lane.kind, counts: bars.map(countOf), cards });
  }
  return JSON.stringify(lanes);
}
