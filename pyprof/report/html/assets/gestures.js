// Dragging, pinching and the wheel on the timeline. A gesture is previewed, and enters the address when it ends.

const DRAG_PIXELS = 5;

// `preview(times, marked)` repaints; `tap(event, time, slack)` is a press that didn't move.
function gestures(surface, preview, tap) {
  const pointers = new Map();
  let [gesture, wheeled] = [];
  let slackPixels = 0; // how far the coming click may miss a bar; 0 if it only ends a drag
  const box = () => surface.querySelector("canvas").getBoundingClientRect();
  const timeAt = (x, [from, to]) => from + ((x - box().left) / box().width) * (to - from);
  const middle = () => sum([...pointers.values()]) / pointers.size;
  const spread = () => (pointers.size > 1 ? Math.max(Math.abs([...pointers.values()].reduce((a, b) => a - b)), 20) : 1);

  // The times in which `anchor` lies under `x`.
  function around(anchor, x, length) {
    const kept = clamped(length, SHORTEST_VIEW_NS, timeline().span);
    const from = anchor - ((x - box().left) / box().width) * kept;
    return withinSpan(from, from + kept);
  }

  // Anew whenever a finger comes or goes.
  function anchor(own) {
    const times = gesture?.times ?? shownTimes();
    gesture = { ...gesture, ...own, times, x: middle(), anchor: timeAt(middle(), times), length: (times[1] - times[0]) * spread() };
  }

  function pointerdown(event) {
    if (event.button || !event.target.matches("canvas")) return;
    pointers.set(event.pointerId, event.clientX);
    event.target.setPointerCapture(event.pointerId);
    const isWhole = !seen("t") && event.pointerType === "mouse"; // there is nowhere to pan to
    const marks = pointers.size === 1 && (event.shiftKey || isWhole || event.target.matches(".ruler *"));
    anchor({ marks, marked: undefined, moved: pointers.size > 1 });
  }

  function pointermove(event) {
    if (!pointers.has(event.pointerId)) return;
    pointers.set(event.pointerId, event.clientX);
    gesture.moved ||= Math.abs(middle() - gesture.x) > DRAG_PIXELS;
    if (!gesture.moved) return;
    hideTooltip();
    if (gesture.marks) gesture.marked = [gesture.anchor, timeAt(event.clientX, gesture.times)].sort((a, b) => a - b);
    else gesture.times = around(gesture.anchor, middle(), gesture.length / spread());
    preview(gesture.times, gesture.marked);
  }

  function end(event) {
    if (!pointers.delete(event.pointerId)) return;
    if (pointers.size) return anchor({});
    const { times, marked, moved } = gesture;
    gesture = undefined;
    preview(shownTimes());
    if (moved) go(showingTimes(...(marked ?? times)));
    slackPixels = moved ? 0 : event.pointerType === "touch" ? 12 : 4;
  }

  function click(event) {
    const [from, to] = shownTimes();
    if (slackPixels && event.target.matches("canvas")) tap(event, timeAt(event.clientX, [from, to]), (slackPixels * (to - from)) / box().width);
  }

  const endWheeling = afterAPause(() => {
    go(showingTimes(...wheeled));
    wheeled = undefined;
  });

  // The plain wheel is left to scroll the page.
  function wheel(event) {
    const [zooms, pans] = [event.ctrlKey || event.metaKey, event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)];
    if (!zooms && !pans) return;
    event.preventDefault();
    const times = wheeled ?? shownTimes();
    const factor = zooms ? Math.exp(clamped(event.deltaY, -40, 40) / 60) : 1;
    wheeled = around(timeAt(event.clientX, times), event.clientX - (zooms ? 0 : event.deltaX || event.deltaY), (times[1] - times[0]) * factor);
    preview(wheeled);
    endWheeling();
  }

  filled(surface, { pointerdown, pointermove, pointerup: end, pointercancel: end, click }, []);
  surface.addEventListener("wheel", wheel, { passive: false });
}
