// Runs before the page's own script. Laying out and redrawing all of the page for each of thousands of views would
// take most of the test's time, so the page is hidden, and a visit redraws only the parts that will be read.
const hiding = new CSSStyleSheet();
hiding.replaceSync("body { display: none }");
document.adoptedStyleSheets = [hiding];

window.visit = async (address, selector) => {
  const others = watchers.filter(({ element }) => !element.closest(selector));
  watchers = watchers.filter(({ element }) => element.closest(selector));
  view = new URLSearchParams(address);
  await render(() => {});
  watchers = [...others, ...watchers];
};
