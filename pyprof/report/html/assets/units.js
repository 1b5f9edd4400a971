// Numbers as the terminal prints them, by the tables in `rules.units`; and arithmetic that several parts share.

// As in Python, an exact half goes to the even digit.
function grouped(value, digits = 0) {
  if (value < 0) return `-${grouped(-value, digits)}`;
  const isHalf = (value * 2 ** (digits + 1)) % 2 === 1;
  const rounded = isHalf ? (2 * Math.round((value * 10 ** digits) / 2)) / 10 ** digits : value;
  return rounded.toFixed(digits).replace(/^\d{4,}/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}

function scaled(value, units) {
  const [scale, unit] = units.find(([size]) => Math.abs(value) >= size * rules.units.rounds_up) ?? [];
  const [, decimals = 0] = rules.units.decimals.find(([limit]) => Math.abs(value / scale) < limit) ?? [];
  return scale && `${grouped(value / scale, decimals)} ${unit}`;
}

function asDuration(ns) {
  if (ns === null) return "-";
  return scaled(ns, rules.units.times) ?? (Number(grouped(ns)) ? `${grouped(ns)} ns` : "0");
}

function asAmount(value, unit = "") {
  if (value === null) return "-";
  return ((scaled(value, rules.units.prefixes) ?? `${grouped(value)} `) + unit).trimEnd();
}

const asBytes = (count) => asAmount(count, "B");

function asPercent(share) {
  if (!Number.isFinite(share)) return "-";
  if (share > 0 && share < rules.units.rounds_to_zero) return "<0.1%";
  if (share >= rules.units.rounds_up && share < 1) return ">99.9%";
  return `${grouped(100 * share, share === 0 || share === 1 ? 0 : 1).replaceAll(",", "")}%`;
}

// A fraction has three significant digits, as Python's format `.3g` gives them.
function asNumber(count) {
  if (count >= rules.units.whole_counts_from || Number.isInteger(count)) return grouped(count);
  const [digits, power] = count.toExponential(2).split("e").map(Number);
  return power < -4 ? `${digits}e-${String(-power).padStart(2, "0")}` : withoutZeros(grouped(count, 2 - power));
}

const withoutZeros = (text) => text.replace(/\.0+\b|(\.\d*[1-9])0+\b/, "$1");

// A table's cell: the value sorts, and the text shows.
const figure = (value, wording) => (value === null ? [null, "-"] : [value, wording(value)]);

const shareOf = (part, whole) => (whole ? part / whole : 0);
const clamped = (value, low, high) => Math.min(Math.max(value, low), high);
const sum = (values, of = (value) => value) => values.reduce((total, value) => total + of(value), 0);

function largest(values, of) {
  return values.reduce((best, value) => (best === undefined || of(value) > of(best) ? value : best), undefined);
}

// How many of the sorted values are below `value`.
function countBelow(sorted, value) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// About `count` round values between the two.
function ticks(from, to, count) {
  const power = 10 ** Math.floor(Math.log10((to - from) / count));
  const step = Math.max(power * [1, 2, 5, 10].find((factor) => factor * power >= (to - from) / count), 1);
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, place) => (first + place) * step);
}
