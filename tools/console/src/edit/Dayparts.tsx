// The week as a grid of hours, to drag over or to walk with the arrow keys.
import { useMemo, useRef, useState } from "preact/hooks";
import { asText } from "../json";
import { useSession } from "../session";
import type { Custom, Widget } from "./fields";
import { DAYS, daypartsOf, weekOf, wholeWeek, type Week } from "./week";

const HOURS = [...Array(24).keys()];
const STEPS = new Map([
  ["ArrowLeft", [0, -1]],
  ["ArrowRight", [0, 1]],
  ["ArrowUp", [-1, 0]],
  ["ArrowDown", [1, 0]],
  ["Home", [0, -24]],
  ["End", [0, 24]],
]);

type Cell = [day: number, hour: number];

/** A copy, with the rectangle between two cells set. */
function painted(week: Week, [from, to]: [Cell, Cell], isOn: boolean): Week {
  const [copy, first, last] = [week.slice(), Math.min(from[1], to[1]), Math.max(from[1], to[1])];
  for (let day = Math.min(from[0], to[0]); day <= Math.max(from[0], to[0]); day++) {
    copy.fill(+isOn, (day * 24 + first) * 60, (day * 24 + last + 1) * 60);
  }
  return copy;
}

const Dayparts: Widget = ({ value, onChange }) => {
  const week = useMemo(() => weekOf(value) ?? wholeWeek(), [value]);
  const [[focused, setFocused], grid] = [useState<Cell>([0, 0]), useRef<HTMLTableElement>(null)];
  const drag = useRef<{ week: Week; from: Cell; isOn: boolean }>(undefined);
  const minutesOf = ([day, hour]: Cell): Week => week.subarray((day * 24 + hour) * 60, (day * 24 + hour + 1) * 60);
  const set = (week: Week): void => void (grid.current?.closest(":disabled") ?? onChange(daypartsOf(week)));

  function begin(from: Cell): void {
    drag.current = { week, from, isOn: minutesOf(from).includes(0) };
    extend(from);
  }
  function extend(to: Cell): void {
    if (drag.current) set(painted(drag.current.week, [drag.current.from, to], drag.current.isOn));
  }
  function press(event: KeyboardEvent, cell: Cell): void {
    const [down, right] = STEPS.get(event.key) ?? [];
    if (down !== undefined && right !== undefined) {
      const to: Cell = [Math.min(6, Math.max(0, cell[0] + down)), Math.min(23, Math.max(0, cell[1] + right))];
      grid.current?.querySelectorAll<HTMLElement>("tbody td")[to[0] * 24 + to[1]]?.focus();
      if (event.shiftKey) set(painted(week, [cell, to], !minutesOf(cell).includes(0)));
    } else if (event.key === " " || event.key === "Enter") {
      set(painted(week, [cell, cell], minutesOf(cell).includes(0)));
    } else {
      return;
    }
    event.preventDefault();
  }

  const [empty, { timezone }] = [wholeWeek().fill(0), useSession()];
  const summary = daypartsOf(week)
    ?.map(({ days, from, to }) => `${asText(days)} ${asText(from)}–${asText(to)}`)
    .join("; ");
  return (
    <div class="stack tight">
      <div class="scroll">
        <table class="week" ref={grid} role="grid" aria-label="Hours of the week" aria-multiselectable>
          <thead>
            <tr>
              <th scope="col">
                <span class="unseen">Day</span>
              </th>
              {HOURS.map((hour) => (
                <th key={hour} scope="col">
                  {hour}
                </th>
              ))}
            </tr>
          </thead>
          <tbody onPointerUp={() => (drag.current = undefined)} onPointerLeave={() => (drag.current = undefined)}>
            {DAYS.map((name, day) => (
              <tr key={name}>
                <th scope="row">{name.slice(0, 3)}</th>
                {HOURS.map((hour) => {
                  const [isAny, isAll] = [minutesOf([day, hour]).includes(1), !minutesOf([day, hour]).includes(0)];
                  return (
                    <td
                      key={hour}
                      class={isAny && !isAll ? "partly" : undefined}
                      aria-label={`${name} ${hour}:00${isAny && !isAll ? ", in part" : ""}`}
                      aria-selected={isAny}
                      tabIndex={focused[0] === day && focused[1] === hour ? 0 : -1}
                      onFocus={() => setFocused([day, hour])}
                      onKeyDown={(event) => press(event, [day, hour])}
                      onPointerDown={() => begin([day, hour])}
                      onPointerEnter={() => extend([day, hour])}
                    />
                  );
                })}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <div class="actions start">
        <button type="button" onClick={() => set(wholeWeek())}>
          All hours
        </button>
        <button
          type="button"
          onClick={() =>
            set(
              painted(
                empty,
                [
                  [0, 9],
                  [4, 16],
                ],
                true,
              ),
            )
          }
        >
          Office hours
        </button>
        <button type="button" onClick={() => set(empty)}>
          Clear
        </button>
        {week.includes(1) ? (
          <span class="hint">
            {summary ?? "All hours"}, in {timezone}
          </span>
        ) : (
          <span class="fault">Choose at least one hour</span>
        )}
      </div>
    </div>
  );
};

export const DAYPARTS: Custom = { Widget: Dayparts, fits: (value) => !!weekOf(value), isGroup: true };
