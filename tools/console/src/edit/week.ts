// Dayparts as the minutes of a week, from Monday. Editing an hour so keeps all others exactly.
import { asList, asText, isObject, keysOf, type JsonObject, type Value } from "../json";

export const DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const [DAY, WEEK] = [24 * 60, 7 * 24 * 60];
const GROUPS = new Map([
  ["weekdays", "mon-fri"],
  ["weekend", "sat-sun"],
  ["weekends", "sat-sun"],
]);

export type Week = Uint8Array;

export const wholeWeek = (): Week => new Uint8Array(WEEK).fill(1);

/** -1 stands for a name that is no day's. */
function daysOf(text: string): number[] {
  const names = (GROUPS.get(text) ?? text).split(/[-–]/).map((name) => name.trim());
  const [first = -1, last = first] = names.map((name) =>
    DAYS.findIndex((day) => name.length > 1 && day.toLowerCase().startsWith(name)),
  );
  if (first < 0 || last < 0 || names.length > 2) return [-1];
  return Array.from({ length: ((last + 7 - first) % 7) + 1 }, (_, step) => (first + step) % 7);
}

function minuteOf(value: Value): number {
  const [, hour, minute = 0] = /^(\d\d?)(?::([0-5]\d))?(?::00)?$/.exec(asText(value).trim()) ?? [];
  return Number(hour) * 60 + Number(minute);
}

/** `undefined` if they cannot be read. */
export function weekOf(dayparts: Value): Week | undefined {
  const week = wholeWeek().fill(asList(dayparts).length ? 0 : 1);
  for (const part of asList(dayparts)) {
    if (!isObject(part) || keysOf(part).some((key) => !["days", "from", "to"].includes(key))) return undefined;
    const days = asList(part.days ?? "mon-sun")
      .flatMap((it) => asText(it).toLowerCase().split(","))
      .flatMap((it) => daysOf(it.trim()));
    const [from, to] = [minuteOf(part.from ?? 0), minuteOf(part.to ?? 24)];
    if (days.includes(-1) || !(from < DAY && to <= DAY) || from === to) return undefined;
    for (const day of days) {
      for (let minute = from; minute < (to > from ? to : to + DAY); minute++) week[(day * DAY + minute) % WEEK] = 1;
    }
  }
  return week;
}

const clock = (minute: number): string =>
  [Math.floor(minute / 60), minute % 60].map((it) => `${it}`.padStart(2, "0")).join(":");

/** A whole week needs none. An empty one cannot be written, and gives a daypart that the server refuses. */
export function daypartsOf(week: Week): JsonObject[] | undefined {
  if (!week.includes(0)) return undefined;
  if (!week.includes(1)) return [{ days: [] }];
  const days = new Map<string, number[]>();
  DAYS.forEach((_, day) => {
    for (const { index, 0: run } of week
      .subarray(day * DAY, (day + 1) * DAY)
      .join("")
      .matchAll(/1+/g)) {
      const hours = `${clock(index)} ${clock(index + run.length)}`;
      days.set(hours, (days.get(hours) ?? DAYS.map(() => 0)).with(day, 1));
    }
  });
  const short = (day: number): string => DAYS[day]?.slice(0, 3).toLowerCase() ?? "";
  return [...days].map(([hours, marked]) => {
    const ranges = [...marked.join("").matchAll(/1+/g)].map(
      ({ index, 0: run }) => short(index) + (run.length > 1 ? `-${short(index + run.length - 1)}` : ""),
    );
    const [from, to] = hours.split(" ");
    return { days: ranges.join(", "), from, to };
  });
}
