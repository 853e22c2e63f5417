// The range that filters a column. It is kept as two values, of which either may be infinite.

import { setOptions } from "./address.js";
import { number } from "./format.js";

const KEY_STEP = 0.05;
const NEAR_END = 0.02;

export const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
export const isDiscrete = (column) => Boolean(column.choices || column.whole);

/** Between a column's values and shares of its axis, which run from 0 at the foot to 1. */
export function scaleOf({ extent, log }) {
  const [low, high] = (extent[0] <= extent[1] ? extent : [1, 1]).map((end) => (log ? Math.log10(end) : end));
  const width = high - low;
  return {
    share: (value) => (width ? ((log ? Math.log10(value) : value) - low) / width : 0.5),
    value: (share) => (log ? 10 ** (low + share * width) : low + share * width),
  };
}

export const sharesOf = (column, ends) => ends.map((end) => clamp(column.scale.share(end) || 0, 0, 1));

const limitsOf = (column) => (column.choices ? [0, column.choices.length - 1] : column.extent);

/** One that reaches an end of a numeric axis is open there, so that it takes in later trials beyond it. */
export function endsOf(column, shares) {
  const values = shares.map(column.scale.value);
  if (isDiscrete(column)) return discreteEnds(column, values.map(Math.round));
  const [low, high] = values.map((value) => +value.toPrecision(8));
  return [shares[0] <= NEAR_END ? -Infinity : low, shares[1] >= 1 - NEAR_END ? Infinity : high];
}

function discreteEnds(column, values) {
  const [first, last] = limitsOf(column);
  const [low, high] = values.map((value) => clamp(value, first, last));
  return column.choices ? [low, high] : [low > first ? low : -Infinity, high < last ? high : Infinity];
}

export function shifted([low, high], by, [first, last] = [0, 1]) {
  const allowed = clamp(by, first - low, last - high);
  return [low + allowed, high + allowed];
}

/** After an arrow key, `way` being 1 for up and -1 for down. */
export function afterKey(column, ends, way, resize) {
  if (!ends) {
    const size = column.choices ? 0 : 0.25;
    return endsOf(column, way > 0 ? [1 - size, 1] : [0, size]);
  }
  if (isDiscrete(column)) {
    const limits = limitsOf(column);
    const [low, high] = ends.map((end) => Math.round(clamp(end, ...limits)));
    const stride = column.choices ? 1 : column.scale.value(column.scale.share(low) + KEY_STEP) - low;
    const step = way * Math.max(1, Math.round(stride));
    const moved = resize ? [low, Math.max(low, high + step)] : shifted([low, high], step, limits);
    return discreteEnds(column, moved);
  }
  const now = sharesOf(column, ends);
  if (!resize) return endsOf(column, shifted(now, way * KEY_STEP));
  const size = clamp(now[1] - now[0] + way * KEY_STEP, KEY_STEP, 1);
  return endsOf(column, shifted([now[0], now[0] + size], 0));
}

export function setBrush(column, ends) {
  const text = ends?.map((end) => (Number.isFinite(end) ? end : "")).join(",");
  setOptions({ [`brush.${column.key}`]: text ?? null, page: null });
}

export function describeBrush(column, ends) {
  if (!ends) return "all";
  const [low, high] = ends;
  if (column.choices)
    return column.choices.filter((_, place) => place >= low && place <= high).join(", ") || "none";
  if (low === -Infinity) return high === Infinity ? "any value" : `up to ${number(high)}`;
  if (high === Infinity) return `${number(low)} or more`;
  return low === high ? number(low) : `${number(low)} to ${number(high)}`;
}
