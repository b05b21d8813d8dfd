// What the tag uses of the ads API, and of the page.

export interface Ad {
  content: {
    format?: string;
    markup?: string;
    title?: string;
    description?: string;
    image_url?: string;
    width?: number;
    height?: number;
    video?: { url: string; width: number; height: number };
  };
  impression_url: string;
  click_url: string;
  feedback_url?: string;
  trackers?: Record<string, string[]>;
  interaction?: { label?: string; close_after?: number };
}

export interface AdResponse {
  slots: { ads: Ad[] }[];
  warnings?: string[];
  test?: boolean;
}

export type Privacy = Record<string, unknown>;

export interface Config {
  attributes?: Record<string, unknown>;
  deviceId?: string;
  privacy?: Privacy;
  site?: Record<string, unknown>;
  test?: boolean;
  texts?: Partial<Texts>;
}

export const texts = {
  label: "Ad",
  close: "Close",
  hide: "Hide",
  ad: "This ad",
  advertiser: "This advertiser",
  category: "Ads like this",
};

export type Texts = typeof texts;

declare global {
  interface Window {
    adshardConfig?: Config;
    adshard?: { refresh(slots?: Iterable<HTMLElement>): Promise<void> };
  }
}
