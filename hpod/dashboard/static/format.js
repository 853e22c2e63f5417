// Numbers, times and sizes as people read them.

export function number(value, digits = 4) {
  if (typeof value !== "number") return value ?? "";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-3)) {
    return value
      .toExponential(digits - 1)
      .replace(/\.?0+e/, "e")
      .replace("e+", "e");
  }
  return String(
    Number.isInteger(value) || size >= 10 ** digits ? Math.round(value) : +value.toPrecision(digits),
  );
}

const grouped = new Intl.NumberFormat("en");
export const whole = (value) => grouped.format(value);
export const count = (value, noun) => `${whole(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(share * 100)}%`;

export function duration(seconds) {
  if (seconds < 9.95) return `${+seconds.toFixed(seconds < 1 ? 2 : 1)}s`;
  const rounded = Math.round(seconds);
  if (rounded < 60) return `${rounded}s`;
  const two = (value) => String(value).padStart(2, "0");
  if (rounded < 3600) return `${Math.floor(rounded / 60)}m ${two(rounded % 60)}s`;
  return `${Math.floor(rounded / 3600)}h ${two(Math.floor(rounded / 60) % 60)}m`;
}

export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** In the browser's time zone, as 2026-01-31 14:05:09.123. */
export function localTime(seconds) {
  const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - offset) * 1000).toISOString().replace("T", " ").slice(0, 23);
}

export const moment = (seconds) => localTime(seconds).slice(0, 16);
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const sentence = (text) => (/[.!?]$/.test(text) ? text : `${text}.`);
