// A campaign's creatives, each with its upload and its preview.
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { call } from "../api/client";
import { useSettled, useTask } from "../api/hooks";
import type { Asset } from "../api/types";
import { asList, asObject, asText, isObject, orNone, valueAt, type JsonObject } from "../json";
import { FileButton } from "../parts/inputs";
import { Empty, Problem } from "../parts/layout";
import { useSession } from "../session";
import type { Custom, Field, Widget } from "./fields";
import { Form } from "./Form";
import { CAPS } from "./terms";

const MAX_MEBIBYTES = 64;
const SHOWN_AT_FIRST = 20;

const MAIN: Field[] = [
  { key: "id", label: "Creative ID", required: true },
  { key: "title", label: "Title" },
  { key: "landing_url", label: "Landing page", required: true, placeholder: "https://", wide: true },
  { key: "description", label: "Description", wide: true },
  { key: "image_url", label: "Picture", placeholder: "Upload one, or give its URL" },
  { key: "size", label: "Size", placeholder: "e.g. 300x250" },
];
const FURTHER: Field[] = [
  { key: "html", label: "Third-party tag", type: "area", wide: true, hint: "HTML, with macros such as `${CLICK_URL}`" },
  { key: "video.url", label: "Video" },
  { key: "video.duration", label: "Video length", placeholder: "e.g. 30s" },
  { key: "video.size", label: "Video size", placeholder: "e.g. 640x360" },
  { key: "video.mime", label: "Video type", placeholder: "video/mp4" },
  { key: "group", label: "Group" },
  { key: "weight", label: "Weight", placeholder: "1", hint: "0 switches it off" },
  { key: "slots", label: "Only in slots", type: "list", offers: { kind: "slots" } },
  { key: "draft", label: "Creative is a draft", type: "flag" },
  { key: "trackers.impression", label: "Impression trackers", type: "list", wide: true },
  { key: "trackers.click", label: "Click trackers", type: "list", wide: true },
  {
    key: "actions",
    label: "Actions",
    type: "json",
    wide: true,
    hint: 'What a click tries first, such as `[{"deep_link": "shop://sale"}]`',
  },
  { key: "fields", label: "Custom fields", type: "pairs", noun: "field" },
  CAPS,
];

function Preview({ creative }: { creative: JsonObject }): VNode {
  const [{ adsUrl }, settled] = [useSession(), useSettled(creative, 300)];
  const text = (key: string): string => asText(valueAt(settled, key));
  const address = (key: string): string =>
    text(key).startsWith("/assets/") ? adsUrl + text(key) : /^https?:\/\//i.test(text(key)) ? text(key) : "";
  const [picture, video, height] = [
    address("image_url"),
    address("video.url"),
    Number(text("size").split(/x/i)[1]) || 250,
  ];
  if (text("html")) {
    return (
      <>
        {/* The empty sandbox gives it an origin of its own, and runs none of its scripts. */}
        <iframe
          title={`Preview of ${text("id")}`}
          sandbox=""
          tabIndex={-1}
          height={height}
          srcdoc={`<body style="margin:0">${text("html")}`}
        />
        <small>Its scripts do not run here. Preview the campaign to see it whole.</small>
      </>
    );
  }
  if (!picture && !video && !text("title") && !text("description")) return <Empty>The preview shows here.</Empty>;
  return (
    <div class="ad">
      {video ? (
        <video src={video} controls preload="metadata" />
      ) : (
        picture && <img src={picture} alt={`Picture of ${text("id")}`} />
      )}
      <b>{text("title")}</b>
      <span>{text("description")}</span>
    </div>
  );
}

/** The keys that describe a video, which only a browser's decoder knows. */
function measure(file: File): Promise<JsonObject> {
  const video = Object.assign(document.createElement("video"), { preload: "metadata", src: URL.createObjectURL(file) });
  return new Promise<JsonObject>((resolve) => {
    video.onerror = () => resolve({});
    video.onloadedmetadata = () =>
      resolve({
        size: `${video.videoWidth}x${video.videoHeight}`,
        duration: Number.isFinite(video.duration) ? `${Math.round(video.duration) || 1}s` : undefined,
      });
  }).finally(() => URL.revokeObjectURL(video.src));
}

function Creative({
  value,
  onChange,
  onRemove,
}: {
  value: JsonObject;
  onChange: (value: JsonObject) => void;
  onRemove: () => void;
}): VNode {
  const [task, [sent, setSent], [isOpen, setOpen]] = [useTask(), useState(0), useState(!!value.html || !!value.video)];
  // The form may be edited while a file is on its way.
  const latest = useRef({ value, onChange });
  useLayoutEffect(() => void (latest.current = { value, onChange }));
  const [gone] = useState(() => new AbortController());
  useLayoutEffect(() => () => gone.abort(), []);
  async function upload(file: File): Promise<void> {
    if (file.size > MAX_MEBIBYTES << 20)
      throw new Error(`A file may have ${MAX_MEBIBYTES} MiB; make it smaller, or keep it on a CDN`);
    const { url, type, size } = await call<Asset>("POST", "/assets", {
      body: file,
      onProgress: setSent,
      signal: gone.signal,
    });
    const keys = size ? { image_url: url, size } : { video: { url, mime: type, ...(await measure(file)) } };
    if (gone.signal.aborted) return;
    latest.current.onChange({ ...latest.current.value, ...keys });
    if (!size) setOpen(true);
  }
  return (
    <div class="creative" data-id={asText(value.id)} role="group" aria-label={`Creative ${asText(value.id)}`}>
      <div class="stack">
        <Form fields={MAIN} value={value} onChange={onChange} />
        <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
          <summary>Tag, video, trackers and more</summary>
          {isOpen && <Form fields={FURTHER} value={value} onChange={onChange} />}
        </details>
      </div>
      <div class="stack tight">
        <Preview creative={value} />
        {task.isBusy && <progress aria-label="Upload" value={sent} />}
        <Problem isWaiting text={task.error} />
        <div class="actions start">
          <FileButton
            label="Upload a file"
            isBusy={task.isBusy}
            accept=".png,.jpg,.jpeg,.gif,.webp,.avif,.mp4,.webm"
            onChoose={(file) => void task.run(() => upload(file))}
          />
          <button type="button" onClick={onRemove}>
            Remove creative
          </button>
        </div>
      </div>
    </div>
  );
}

const Creatives: Widget = ({ value, onChange }) => {
  const [all, [shown, setShown]] = [asList(value).map(asObject), useState(SHOWN_AT_FIRST)];
  // Each keeps its key when one before it goes, so that an upload lands where it was begun.
  const [keys, setKeys] = useState<number[]>([]);
  const keyOf = (at: number): number => keys[at] ?? (keys.at(-1) ?? -1) + at - keys.length + 1;
  function add(): void {
    const id = all.map((_, at) => `creative_${all.length + at + 1}`).find((id) => all.every((it) => it.id !== id));
    setShown(all.length + 1);
    onChange([...all, { id: id ?? "creative_1", landing_url: all.at(-1)?.landing_url }]);
  }
  function remove(at: number): void {
    setKeys(Array.from({ length: all.length + 1 }, (_, at) => keyOf(at)).toSpliced(at, 1));
    onChange(orNone(all.toSpliced(at, 1)));
  }
  return (
    <div class="stack">
      {all.slice(0, shown).map((creative, at) => (
        <Creative
          key={keyOf(at)}
          value={creative}
          onChange={(it) => onChange(all.with(at, it))}
          onRemove={() => remove(at)}
        />
      ))}
      <div class="actions start">
        {all.length > shown && (
          <button type="button" onClick={() => setShown(Infinity)}>
            Show all {all.length}
          </button>
        )}
        <button type="button" data-adds onClick={add}>
          Add creative
        </button>
      </div>
    </div>
  );
};

export const CREATIVES: Custom = { Widget: Creatives, fits: (value) => asList(value).every(isObject), isGroup: true };
