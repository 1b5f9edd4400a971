// The reader's place: a section (`at`), and how far the top of the screen is below that section's top (`y`).
// Panels change their height as they are redrawn, so the place is kept by these and not by the scroll position.

const GLIMPSE = 40; // pixels: with less of it on the screen, a section is not what the reader looks at

const boxOf = (element) => element.getBoundingClientRect();
const barHeight = () => document.getElementById("bar").offsetHeight;
const shownHeight = (element) => Math.min(boxOf(element).bottom, innerHeight) - Math.max(boxOf(element).top, barHeight());
const sectionCalled = (id) => [...document.querySelectorAll("section")].find((section) => section.id === id);

// The section that is being worked in, or else the first that begins on the screen or fills its upper third.
// The top of the page needs no place.
function currentPlace() {
  const focused = shownHeight(document.activeElement) > 0 && document.activeElement.closest("section");
  const below = [...document.querySelectorAll("section")].filter((each) => boxOf(each).top >= barHeight() || boxOf(each).bottom > innerHeight / 3);
  const section = scrollY > 0 && [focused, ...below].find((each) => each && shownHeight(each) >= GLIMPSE);
  return section ? { at: section.id, y: -boxOf(section).top, shown: shownHeight(section) } : { at: "" };
}

function placeInAddress() {
  const { at, y } = currentPlace();
  return { at, y: at && Math.round(y) };
}

// If the section has become too short for that place, its end is shown instead; or all of it, if it fits.
function returnTo({ at, y, shown = GLIMPSE }) {
  const section = sectionCalled(at);
  if (!section) return;
  const { top, height } = boxOf(section);
  const isLost = y > -barHeight() && height - y - barHeight() < Math.min(shown, innerHeight / 2) - 1;
  const wanted = scrollY + top + (isLost ? Math.max(height - innerHeight, -barHeight() - 8) : y);
  if (Math.abs(wanted - scrollY) < 1) return; // scrolling would stop a swipe that is under way
  document.body.style.minHeight = `${wanted + innerHeight}px`; // the panels below may have become short too
  scrollTo(0, wanted);
}

// A section's `data-current` is what was opened or chosen in it.
const focusOf = (section) => section.querySelector("[data-current]") ?? section.querySelector("h2") ?? section;

function refocus(home, key) {
  const same = [...home.querySelectorAll("[data-key]")].find((element) => element.dataset.key === key);
  (same ?? focusOf(home)).focus({ preventScroll: true });
}

function reveal(id) {
  const section = sectionCalled(id);
  if (!section) return;
  const target = focusOf(section);
  section.scrollIntoView();
  if (boxOf(target).top > 0.6 * innerHeight) target.scrollIntoView();
  target.focus({ preventScroll: true });
}

// Gives a function that, after a redrawing, brings back the place and the focus as they are now.
function keptPlace() {
  const [place, focused] = [currentPlace(), document.activeElement];
  const [home, { top }] = [focused.closest("section, #controls"), boxOf(focused)];
  const isWorkedIn = home?.id === place.at && shownHeight(focused) > 0;
  return () => {
    if (home && !focused.isConnected) refocus(home, focused.dataset.key);
    returnTo(place);
    if (!isWorkedIn) return;
    const now = document.activeElement;
    // What was pressed stays under the pointer when something above it closes. If it is gone, its successor shows.
    if (now.dataset.key === focused.dataset.key) scrollBy(0, Math.min(boxOf(now).top - top, 0));
    else if (shownHeight(now) <= 0) reveal(home.id);
  };
}

// A card can be pinned to the foot of the screen, where it must not hide what the reader has just chosen.
function uncover(chosen, card) {
  const hidden = boxOf(chosen).bottom + 8 - boxOf(card).top;
  if (hidden > 0 && card.closest("section").contains(document.activeElement)) scrollBy(0, hidden);
}
