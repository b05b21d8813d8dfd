// Fills client macros, such as `__DOWN_X__`. Every value is a whole number, so none needs escaping.

const NAMES =
  /__(TIME|TIME_MS|(?:DOWN|UP)_[XY]|(?:SLOT|SCREEN)_(?:WIDTH|HEIGHT)|VIDEO_TIME|VIDEO_LENGTH|AUTOPLAY)__/g;
const UNKNOWN = -1;

export function fill(text: string, given: Record<string, unknown>): string {
  const values: Record<string, unknown> = {
    time: Date.now() / 1000,
    time_ms: Date.now(),
    screen_width: screen.width,
    screen_height: screen.height,
    ...given,
  };
  return text.replace(NAMES, (_, name: string) => {
    const value = values[name.toLowerCase()];
    return String(typeof value === "number" && Number.isFinite(value) ? Math.floor(value) : UNKNOWN);
  });
}
