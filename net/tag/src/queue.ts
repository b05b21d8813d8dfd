// Events that must arrive. Each is stored until the server has answered it, also over page loads.

import { put } from "./storage";

/** Each event has a key of its own, so that two tabs never overwrite each other's. The server counts it once. */
const PREFIX = "adshard.event.";
const MAX_EVENTS = 200;
const LIFETIME_MS = 48 * 3600 * 1000;
const WAITS_MS = { first: 1000, longest: 60_000 };
const TRY_AGAIN = [408, 425, 429];

export class Queue {
  /** Each URL, with when it is given up. */
  private waiting = new Map<string, number>();
  private storage?: Storage;

  /** Takes up what earlier pages left unsent. */
  use(storage: Storage | undefined): void {
    this.storage = storage;
    for (const key of Object.keys(storage ?? {}).filter((key) => key.startsWith(PREFIX))) {
      this.add(key.slice(PREFIX.length), Number(storage?.getItem(key)));
    }
  }

  add(url: string, until: number = Date.now() + LIFETIME_MS): void {
    if (this.waiting.has(url)) return;
    this.waiting.set(url, until);
    put(this.storage, PREFIX + url, String(until));
    const [oldest] = this.waiting.keys();
    if (oldest && this.waiting.size > MAX_EVENTS) this.remove(oldest);
    void this.deliver(url);
  }

  private remove(url: string): void {
    this.waiting.delete(url);
    this.storage?.removeItem(PREFIX + url);
  }

  private async deliver(url: string): Promise<void> {
    for (let wait = WAITS_MS.first; Date.now() < (this.waiting.get(url) ?? 0); wait = Math.min(wait * 2, WAITS_MS.longest)) {
      const reply = await fetch(url, { method: "POST", keepalive: true, credentials: "omit" }).catch(() => undefined);
      if (reply && reply.status < 500 && !TRY_AGAIN.includes(reply.status)) break;
      await new Promise((resume) => setTimeout(resume, wait * (0.5 + Math.random() / 2)));
    }
    this.remove(url);
  }
}
