// Lines over time, and bars for shares.
import type { ComponentChildren as Children, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { DAY, timeIn, type Grain } from "../format";
import { Empty } from "./layout";

/** A time in milliseconds, and the figure if there is one. */
export type Point = [number, number | null];

export interface Series {
  name: string;
  points: Point[];
  look?: "second" | "plan";
}

interface Props {
  label: string;
  series: Series[];
  format: (value: number) => string;
  zone: string;
  /** For figures that are whole, or shares. */
  leastTop?: number;
  /** If each point is of a whole hour or day, and so is drawn as a column. */
  period?: "hour" | "day";
  /** The first and the last time to show, beyond those of the points. */
  span?: [number, number];
  empty?: string;
}

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [180, 58, 10, 10, 24];
const ROOM_FOR_A_TIME = 120;
const LEAST_COLUMNS = 7;

/** The least round number that is enough, and whose half is round. */
function roundedUp(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((factor) => factor * unit >= value) ?? 10);
}

const grainOf = (span: number): Grain =>
  span <= DAY / 100 ? "second" : span <= DAY * 1.1 ? "minute" : span <= 5 * DAY ? "hour" : "day";

export function Chart({
  label,
  series,
  format,
  zone,
  leastTop = 0,
  period,
  span,
  empty = "Nothing yet.",
}: Props): VNode {
  const box = useRef<HTMLElement>(null);
  const [width, setWidth] = useState(0);
  const [pointed, setPointed] = useState<number>();
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry?.contentRect.width ?? 0));
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);

  const all = series.flatMap(({ points }) => points);
  const times = [...new Set(all.map(([time]) => time))].sort((a, b) => a - b);
  const step = period === "day" ? DAY : period === "hour" ? DAY / 24 : 0;
  const end = span?.[1] ?? times.at(-1) ?? 0;
  const start = span?.[0] ?? Math.min(times[0] ?? 0, end - (LEAST_COLUMNS - 1) * step);
  const [first, last] = [start - step / 2, end + step / 2];
  const top = roundedUp(all.reduce((most, [, value]) => Math.max(most, value ?? 0), leastTop) || 1);
  const x = (time: number): number => LEFT + ((time - first) / (last - first || 1)) * (width - LEFT - RIGHT);
  const y = (value: number): number => HEIGHT - BOTTOM - (value / top) * (HEIGHT - BOTTOM - TOP);
  const grain = period === "day" ? "day" : grainOf(last - first);
  const nearest = (pixel: number): number =>
    times.reduce((a, b) => (Math.abs(x(b) - pixel) < Math.abs(x(a) - pixel) ? b : a));
  const marks = Math.max(2, Math.floor((width - LEFT) / ROOM_FOR_A_TIME));
  const markAt = (nth: number): number => {
    const along = ((nth + 0.5) / marks) * (last - first);
    return period ? start + Math.floor(along / step) * step : nearest(x(first + along));
  };
  // A plan runs on into the future, and is read where the figures end.
  const now = Math.max(
    ...series.filter(({ look }) => look !== "plan").map(({ points }) => points.at(-1)?.[0] ?? first),
  );
  const valueAt = ({ points }: Series): number | null | undefined =>
    points.findLast(([time, value]) => (pointed === undefined ? value !== null && time <= now : time <= pointed))?.[1];

  function walk(event: KeyboardEvent): void {
    const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (by) setPointed(times[pointed === undefined ? times.length - 1 : times.indexOf(pointed) + by] ?? pointed);
  }

  function draw({ name, points, look }: Series): VNode {
    const column = Math.min(56, Math.max(1, (x(first + step) - LEFT) * 0.8));
    const steps = points.map(([time, value], at) => {
      if (value === null) return "";
      if (period) return `M${x(time) - column / 2},${y(0)}V${y(value)}h${column}V${y(0)}`;
      return `${points[at - 1]?.[1] == null ? "M" : "L"}${x(time)},${y(value)}h0`;
    });
    return <path key={name} class={`${period ? "pillars" : "line"} ${look ?? ""}`} d={steps.join("")} />;
  }

  return (
    <figure class="chart" ref={box}>
      {all.every(([, value]) => value === null) ? (
        <Empty>{empty}</Empty>
      ) : (
        <>
          <figcaption aria-live={pointed === undefined ? "off" : "polite"}>
            {series.map((one) => {
              const value = valueAt(one);
              return (
                <span key={one.name} class={`key ${one.look ?? ""}`}>
                  {one.name} <b>{value != null && format(value)}</b>
                </span>
              );
            })}
            {pointed !== undefined && <span>{timeIn(zone, pointed, grain === "day" && !period ? "hour" : grain)}</span>}
          </figcaption>
          <svg
            height={HEIGHT}
            role="img"
            aria-label={`${label}. The arrow keys read out its points.`}
            tabindex={0}
            onKeyDown={walk}
            onPointerMove={(event) =>
              setPointed(nearest(event.clientX - event.currentTarget.getBoundingClientRect().left))
            }
            onPointerLeave={() => setPointed(undefined)}
            onBlur={() => setPointed(undefined)}
          >
            {[0, top / 2, top].map((value, at) => (
              <g key={at}>
                <path class="grid" d={`M${LEFT},${y(value)}H${width - RIGHT}`} />
                <text x={LEFT - 8} y={y(value) + 4} text-anchor="end">
                  {format(value)}
                </text>
              </g>
            ))}
            {[...new Set(Array.from({ length: marks }, (_, nth) => markAt(nth)))].map((time) => (
              <text key={time} x={Math.min(x(time), width - 30)} y={HEIGHT - 6} text-anchor="middle">
                {timeIn(zone, time, grain)}
              </text>
            ))}
            {series.map(draw)}
            {pointed !== undefined && <path class="pointer" d={`M${x(pointed)},${TOP}V${y(0)}`} />}
          </svg>
        </>
      )}
    </figure>
  );
}

/** `mark` is a second share, drawn as a stroke. */
export const Bar = ({ share, mark }: { share: number; mark?: number | null }): VNode => (
  <span class="bar">
    <i style={{ width: `${Math.min(share, 1) * 100}%` }} />
    {mark != null && <b style={{ left: `${Math.min(mark, 1) * 100}%` }} />}
  </span>
);

export function Bars({
  rows,
  format,
  empty,
}: {
  rows: [Children, number][];
  format: (value: number) => string;
  empty: string;
}): VNode {
  const most = Math.max(...rows.map(([, value]) => value)) || 1;
  if (!rows.length) return <Empty>{empty}</Empty>;
  return (
    <ul class="bars">
      {rows.map(([name, value], at) => (
        <li key={at}>
          <span>{name}</span>
          <Bar share={value / most} />
          <b>{format(value)}</b>
        </li>
      ))}
    </ul>
  );
}
