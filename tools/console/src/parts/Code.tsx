import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import { notify } from "./overlays";

/** Indents JSON without reading its numbers, which could round them. Other text stays as it is. */
export function indented(text: string): string {
  let depth = 0;
  const line = (by: number): string => `\n${"  ".repeat(Math.max(0, Math.min((depth += by), 32)))}`;
  if (!/^\s*[[{]/.test(text)) return text;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + line(1);
    if (token === "}" || token === "]") return line(-1) + token;
    return token === "," ? token + line(0) : token === ":" ? ": " : token.trim();
  });
}

/** Text to read or to copy. */
export function Code({ label, text }: { label: string; text: string }): VNode {
  const shown = useRef<HTMLPreElement>(null);
  async function copy(): Promise<void> {
    if (shown.current) getSelection()?.selectAllChildren(shown.current);
    // A page has no clipboard unless it is on localhost or has TLS.
    if (isSecureContext) await navigator.clipboard.writeText(text);
    notify(isSecureContext ? "Copied." : "It is selected. Copy it with the keyboard.");
  }
  return (
    <div class="code">
      <div class="heading">
        <b>{label}</b>
        <div class="actions">
          <button type="button" aria-label={`Copy ${label}`} onClick={copy}>
            Copy
          </button>
        </div>
      </div>
      <pre ref={shown} role="group" aria-label={label} tabIndex={0}>
        {text}
      </pre>
    </div>
  );
}

export function download(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
