// Dialogs, and short notices of what was done.
import type { ComponentChildren as Children, VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { causeOf } from "../api/client";
import { useTask } from "../api/hooks";
import { Store, useStore } from "../store";
import { Message, Problem, type Tone } from "./layout";

const notices = new Store<{ text: string; tone: Tone }[]>([]);
const dismiss = (notice: object): void => notices.set(notices.value.filter((other) => other !== notice));

/** All but a failure go away by themselves. */
export function notify(text: string, tone: Tone = "good"): void {
  const notice = { text, tone };
  notices.set([
    ...notices.value.filter((old) => (old.tone !== "good" || tone !== "good") && old.text !== text).slice(-2),
    notice,
  ]);
  if (tone !== "bad") setTimeout(() => dismiss(notice), tone === "good" ? 6000 : 20_000);
}

export const Notices = (): VNode => (
  <div class="notices" role="status">
    {useStore(notices).map((notice) => (
      <p key={notice.text} class={`note ${notice.tone}`}>
        <span>
          <Message text={notice.text} />
        </span>
        <button class="quiet" aria-label="Dismiss" onClick={() => dismiss(notice)}>
          ×
        </button>
      </p>
    ))}
  </div>
);

interface DialogProps {
  title: string;
  /** What its button says. */
  action?: string;
  /** It closes when this has worked, and shows the cause when not. */
  onSubmit?: () => Promise<unknown>;
  onClose: () => void;
  isRisky?: boolean;
  children: Children;
}

export function Dialog({ title, action, onSubmit, onClose, isRisky, children }: DialogProps): VNode {
  const [dialog, id, task] = [useRef<HTMLDialogElement>(null), useId(), useTask()];
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = (): void => dialog.current?.close();
  function submit(event: Event): void {
    event.preventDefault();
    event.stopPropagation();
    void task.run(async () => onSubmit?.().then(close));
  }
  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <form class="stack" onSubmit={submit}>
        <h2 id={id}>{title}</h2>
        {children}
        <Problem isWaiting text={task.error} />
        <div class="actions">
          <button type="button" onClick={close}>
            {action ? "Cancel" : "Close"}
          </button>
          {action && (
            <button class={isRisky ? "risky" : "main"} aria-disabled={task.isBusy}>
              {action}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

interface OpenerProps {
  label: string;
  /** What it is for, where a screen has several of these. */
  about?: string;
  look?: "main" | "danger";
  children: (close: () => void) => Children;
}

/** A button that opens a dialog. */
export function Opener({ label, about, look, children }: OpenerProps): VNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <button type="button" class={look} aria-label={about && `${label} ${about}`} onClick={() => setOpen(true)}>
        {label}
      </button>
      {isOpen && children(() => setOpen(false))}
    </>
  );
}

interface ActionProps {
  label: string;
  about?: string;
  run: () => Promise<unknown>;
  /** What it will do, if that is to be confirmed first. */
  warning?: string;
  look?: "main" | "danger";
}

export function Action({ label, about, run, warning, look }: ActionProps): VNode {
  const [task, name] = [useTask(), [label, about].join(" ").trim()];
  if (warning) {
    return (
      <Opener label={label} about={about} look={look}>
        {(close) => (
          <Dialog title={`${name}?`} action={label} isRisky={look === "danger"} onSubmit={run} onClose={close}>
            <p>
              <Message text={warning} />
            </p>
          </Dialog>
        )}
      </Opener>
    );
  }
  const start = (): Promise<void> => task.run(() => run().catch((error) => notify(causeOf(error), "bad")));
  return (
    <button type="button" class={look} aria-label={about && name} aria-disabled={task.isBusy} onClick={start}>
      {label}
    </button>
  );
}
