// Where each finding leads, and the plan whose fixes can be switched on and off.

function findingLinks(id) {
  const place = data.findings?.[id] ?? data.memory_findings[id] ?? {};
  if (!data.findings?.[id]) return placeLinks(place);
  const sites = groupsOf(scopeSites(), "finding", (site) => passes(site, "finding", id)).find((group) => group.name)?.sites ?? [];
  const causes = Object.keys(data.causes).filter((cause) => data.causes[cause].findings.includes(id));
  const gap = causes.length > 0 && longestLabelled(["idle"], (label) => causes.includes(label.style));
  const onRoofline = toPoint(sites);
  return [
    sites.length > 0 && link("Its work", toOnly("finding", id)),
    gap ? link("Its longest gap", toBar(gap)) : link(longestLabel(), toBar(longestOfSites(sites))),
    link("On the roofline", onRoofline && { ...onRoofline, ...unnarrowed(), "only.finding": id }),
    placeLinks(place),
    place.panels.map((at) => (at === "timeline" ? link("The late rank's timeline", { ...toRank(data.ranks[0]), at }) : link(`The ${at}`, { at }))),
  ].flat();
}

// One finding of a section is open at a time; at first, the first.
function drawFinding(details) {
  const [id, isFirst, summary] = [details.dataset.name, details.open, details.querySelector("summary")];
  const name = details.closest("#memory") ? "memory-finding" : "finding";
  const isOpen = () => (view.has(name) ? seen(name) === id : isFirst);
  const onward = details.appendChild(html("div"));
  summary.addEventListener("click", (event) => {
    event.preventDefault();
    go({ [name]: isOpen() ? "none" : id });
  });
  watch(details, () => [isOpen(), seen(name), isOpen() && workReads()], () => {
    details.open = isOpen();
    summary.toggleAttribute("data-current", seen(name) === id);
    fill(onward, isOpen() && links(findingLinks(id)));
  });
}

function drawCause(element) {
  const name = element.textContent;
  watch(element, () => scope().key, () => fill(element, link(name, toCause(element.dataset.name), { title: "Its longest gap" }) ?? name));
}

// `times` has a prediction for each set of fixes, at the number whose bits they are.
function drawPlan(container, { fixes, times, what }) {
  const switchedOff = () => seen("off").split(",").filter((id) => fixes.includes(id));
  watch(container, switchedOff, () => {
    let bits = 0;
    const bar = (time) => html("div", { class: "split" }, html("i", { style: `background:var(--compute_ns);width:${(100 * time) / times[0]}%` }));
    const rows = fixes.map((id, place) => {
      const [isOn, before] = [!switchedOff().includes(id), times[bits]];
      if (isOn) bits |= 1 << place;
      const change = () => go({ off: fixes.filter((each) => (each === id ? isOn : switchedOff().includes(each))).join() });
      const box = html("input", { type: "checkbox", checked: isOn ? "" : undefined, "data-key": `fix ${id}`, change });
      const gain = isOn ? `${asDuration(times[bits])}, saves ${asDuration(Math.max(before - times[bits], 0))}` : "off";
      return [html("label", {}, box, id), bar(times[bits]), html("span", { class: isOn ? undefined : "soft" }, gain)];
    });
    const outcome = `${asDuration(times[bits])} instead of ${asDuration(times[0])}, ${asPercent(Math.max(1 - times[bits] / times[0], 0))} less`;
    fill(container,
      html("div", { class: "fixes" }, html("span", {}, "now"), bar(times[0]), html("span", {}, asDuration(times[0])), rows),
      html("p", { role: "status" }, html("b", {}, bits ? `${what} would take ${outcome}.` : "No fix is on.")),
    );
  });
}
