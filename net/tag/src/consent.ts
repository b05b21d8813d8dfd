// Asks the page's consent platform what the user has said.

import type { Privacy } from "./api";

interface TcData {
  gdprApplies?: boolean;
  tcString?: string;
  eventStatus?: string;
  purpose?: { consents?: Record<number, boolean> };
}

interface GppData {
  gppString?: string;
  applicableSections?: number[];
}

declare global {
  interface Window {
    __tcfapi?: (command: string, version: number, listener: (data: TcData | null) => void) => void;
    __gpp?: (command: string, listener: (data: GppData | null) => void) => void;
  }
  interface Navigator {
    globalPrivacyControl?: boolean;
  }
}

const PATIENCE_MS = 1000;
/** The TCF's purpose of storing things on the device. */
const STORAGE = 1;

export interface Consent {
  privacy: Privacy;
  /** `undefined` while that is not known. What is stored is then neither used nor erased. */
  mayStore: boolean | undefined;
}

const SILENCE: TcData = { gdprApplies: true };

/** A platform that stays silent gives no consent. One that is asking the user is waited for. */
function tcf(): Promise<TcData | undefined> {
  const ask = window.__tcfapi;
  if (!ask) return Promise.resolve(undefined);
  return new Promise((resolve) => {
    const timer = setTimeout(() => resolve(SILENCE), PATIENCE_MS);
    ask("addEventListener", 2, (data) => {
      if (!data) return;
      clearTimeout(timer);
      if (data.gdprApplies === false || data.eventStatus !== "cmpuishown") resolve(data);
    });
  });
}

export async function consent(given: Privacy = {}): Promise<Consent> {
  const [european, privacy] = [await tcf(), { ...given }];
  if (european) Object.assign(privacy, { gdpr: european.gdprApplies, tcf: european.tcString });
  window.__gpp?.("ping", (data) => {
    if (data?.gppString) Object.assign(privacy, { gpp: data.gppString, gpp_sid: data.applicableSections });
  });
  const isSet = (key: string): boolean => [true, 1, "1", "true"].includes(privacy[key] as string);
  const refuses =
    navigator.globalPrivacyControl ||
    ["limit_ad_tracking", "minor", "coppa", "gpc"].some(isSet) ||
    ("personalised" in privacy && !isSet("personalised"));
  const isGranted = !isSet("gdpr") || (european ? european.purpose?.consents?.[STORAGE] : isSet("personalised"));
  return { privacy, mayStore: !refuses && (european === SILENCE ? undefined : isGranted === true) };
}
