// Figures and times, as people read them.

const LOCALE = "en-GB";
export const NONE = "–";
export type Figure = number | string | null | undefined;

function formatter(options: Intl.NumberFormatOptions): (value: Figure) => string {
  const format = new Intl.NumberFormat(LOCALE, options);
  return (value) => (value == null ? NONE : format.format(Number(value)));
}

export const count = formatter({ maximumFractionDigits: 1 });
export const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const finePercent = formatter({ style: "percent", maximumFractionDigits: 2 });
const large = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const small = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 4 });
export const money = (value: Figure): string => (Number(value) < 0.1 ? small : large)(value);

export function duration(seconds: number | null): string {
  if (seconds === null) return NONE;
  const [factor, unit] = seconds >= 1 || !seconds ? [1, "s"] : seconds >= 1e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${brief(seconds * factor)} ${unit}`;
}

export const counted = (number: number, noun: string): string => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const NAMES = new Map(
  ["DSP", "DSPs", "OS", "CTR", "eCPM", "RPM", "ID", "HTTP"].map((name) => [name.toLowerCase(), name]),
);

/** `fill_rate` is "Fill rate". */
export function titled(code: string): string {
  const words = code
    .split("_")
    .map((word, at) => NAMES.get(word) ?? (at ? word : word.charAt(0).toUpperCase() + word.slice(1)));
  return words.join(" ");
}

const STYLES = {
  second: { hour: "2-digit", minute: "2-digit", second: "2-digit" },
  minute: { hour: "2-digit", minute: "2-digit" },
  hour: { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" },
  day: { day: "numeric", month: "short" },
  whole: { dateStyle: "medium", timeStyle: "short" },
} satisfies Record<string, Intl.DateTimeFormatOptions>;
export type Grain = keyof typeof STYLES;

export const timeIn = (timeZone: string, time: string | number, grain: Grain = "whole"): string =>
  new Date(time).toLocaleString(LOCALE, { ...STYLES[grain], timeZone });

export const DAY = 86_400_000;

/** Bare dates are counted in UTC, where no clock changes. */
export const daysAfter = (date: string, days: number): string =>
  new Date(Date.parse(date) + days * DAY).toISOString().slice(0, 10);
