// Where an axis is labelled.

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** About five round values from `low` to `high`. */
export function roundValues(low, high, { log, whole }) {
  if (!(low < high)) return [];
  if (log && high / low > 8) {
    const decades = Math.log10(high) - Math.log10(low);
    const factors = decades > 3 ? [1] : decades > 1.9 ? [1, 3] : [1, 2, 5];
    return multiples(Math.ceil(decades / 6), Math.log10(low) - 1, Math.log10(high))
      .flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)))
      .filter((value) => value >= low && value <= high);
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => (high - low) / each <= 6);
  return multiples(whole ? Math.max(1, step) : step, low, high);
}
