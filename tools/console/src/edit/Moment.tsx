// A date with an optional time. It stays text throughout, so no browser's time zone can move it.
import { useState } from "preact/hooks";
import { asText, isScalar, orNone } from "../json";
import { Text, useFault } from "../parts/inputs";
import type { Custom, Widget } from "./fields";

const PLAIN = /^(?:(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d))?)?$/;

function isReal(date: string, time: string): boolean {
  const instant = Date.parse(`${date}T${time || "00:00"}Z`);
  return !Number.isNaN(instant) && new Date(instant).toISOString().startsWith(date);
}

const Moment: Widget = ({ value, onChange, id, field }) => {
  const [whole, date = "", time = ""] = PLAIN.exec(asText(value)) ?? [];
  // Another spelling is edited as it was written.
  const [wasPlain] = useState(whole !== undefined);
  const [loneTime, setLoneTime] = useState("");
  const dateInput = useFault<HTMLInputElement>(!date && loneTime ? "Give a date for this time" : "");
  if (!wasPlain || whole === undefined || (date && !isReal(date, time))) {
    return <Text id={id} value={asText(value)} onChange={(it) => onChange(orNone(it))} />;
  }
  function set(date: string, time: string): void {
    setLoneTime(date ? "" : time);
    onChange(date ? `${date} ${time}`.trim() : undefined);
  }
  return (
    <div class="joined">
      <input
        id={id}
        ref={dateInput}
        type="date"
        max="9999-12-31"
        value={date}
        onInput={(event) => set(event.currentTarget.value, time || loneTime)}
      />
      <input
        type="time"
        aria-label={`Time of ${field.label.toLowerCase()}`}
        value={time || loneTime}
        onInput={(event) => set(date, event.currentTarget.value)}
      />
    </div>
  );
};

export const MOMENT: Custom = { Widget: Moment, fits: isScalar };
