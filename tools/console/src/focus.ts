// Keeps the keyboard's place when controls come and go.

const CONTROLS = "input, select, textarea";

/** The focused element and all around it, innermost first. */
let last: Element[] = [];
/** Whether something was clicked since the page last changed. */
let isPressed = false;

function place(changes: MutationRecord[]): void {
  const added = changes.flatMap(({ addedNodes }) => [...addedNodes]).filter((node) => node instanceof HTMLElement);
  if (document.activeElement?.matches("[data-adds]") && isPressed) {
    added
      .map((row) => (row.matches(CONTROLS) ? row : row.querySelector<HTMLElement>(CONTROLS)))
      .findLast(Boolean)
      ?.focus();
  } else if (document.activeElement === document.body && !last[0]?.closest("fieldset:disabled")) {
    const nearest = last.find(
      (element) => element.isConnected && !element.matches(":disabled") && element.checkVisibility(),
    );
    if (nearest instanceof HTMLElement) {
      if (nearest.tabIndex < 0) nearest.tabIndex = -1;
      nearest.focus({ preventScroll: true });
    }
  }
  isPressed = false;
}

/** A button with `data-adds` hands the focus to what it adds. When what had it goes, the nearest thing around that gets it. */
export function keepFocus(): void {
  addEventListener("focusin", (event) => (last = event.composedPath().filter((it) => it instanceof Element)));
  addEventListener("pointerdown", () => (last = []));
  addEventListener("click", () => (isPressed = true), true);
  new MutationObserver(place).observe(document.body, { childList: true, subtree: true, attributeFilter: ["disabled"] });
}
