// Tells when an ad has been seen.

const SHARE = 0.5;
const TIME_MS = 1000;

/** Calls `seen` once half of the element has been in view for a second on end. Returns what gives that up. */
export function whenSeen(element: Element, seen: () => void): () => void {
  let isInView = false;
  let timer: number | undefined;
  const update = (): void => {
    if (isInView && !document.hidden) {
      timer ??= setTimeout(finish, TIME_MS);
    } else {
      clearTimeout(timer);
      timer = undefined;
    }
  };
  const observer = new IntersectionObserver(
    (entries) => {
      for (const { intersectionRatio, intersectionRect } of entries) {
        isInView = intersectionRatio >= SHARE && intersectionRect.width * intersectionRect.height > 0;
        update();
      }
    },
    { threshold: SHARE },
  );
  const stop = (): void => {
    clearTimeout(timer);
    observer.disconnect();
    document.removeEventListener("visibilitychange", update);
  };
  const finish = (): void => {
    stop();
    seen();
  };
  observer.observe(element);
  document.addEventListener("visibilitychange", update);
  return stop;
}
