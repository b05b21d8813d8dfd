// The browser's storage, where the user allows it and the browser has it.

const DEVICE = "adshard.device";

export function open(mayStore: boolean | undefined): Storage | undefined {
  try {
    if (mayStore) return localStorage;
    if (mayStore === false) localStorage.removeItem(DEVICE);
  } catch {
    // Reading the property throws where storage is blocked.
  }
  return undefined;
}

/** Returns whether there was room. */
export function put(storage: Storage | undefined, key: string, value: string): boolean {
  try {
    storage?.setItem(key, value);
    return storage !== undefined;
  } catch {
    return false;
  }
}

/** An ID that could not be kept would make every page view a new user, so then there is none. */
export function deviceId(storage: Storage | undefined): string | undefined {
  const known = storage?.getItem(DEVICE);
  if (known) return known;
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  const id = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return put(storage, DEVICE, id) ? id : undefined;
}
