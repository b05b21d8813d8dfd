// What the admin API answers.
import type { Json, JsonObject } from "../json";

export const ROLES = ["monitor", "viewer", "trafficker", "manager", "operator", "admin"] as const;
export type Role = (typeof ROLES)[number];

export interface Status {
  program: string;
  uptime_seconds: number;
  catalog_version: number;
  caller: { name: string; role: Role; scope: [string, string] | null };
  public_url: string;
  currency: string;
  timezone: string;
  /** On the catalog's clock. */
  time: string;
}

export interface Page<T> {
  items: T[];
  next: string | null;
  total?: number;
}

export interface Listed {
  id: string;
  object: JsonObject;
}

export interface Standing {
  state: string;
  attention: "blocked" | "behind" | "spent" | "spent_today" | "idle" | null;
  pace: string;
  limit: string | null;
  delivered: number | null;
  due: number | null;
}

export interface Campaign extends Listed {
  standing: Standing | null;
  billed: { impressions: number; clicks: number; spend: string };
}

export interface Edit {
  kind: string;
  id: string | null;
  before: Json;
  after: Json;
  /** Both have only the keys that change. */
  partial?: boolean;
}

export interface Change {
  id: number;
  state: string;
  author: string;
  note: string;
  proposed: string;
  at: string | null;
  risk: string;
  touches: string[];
  approvals_needed: number;
  approved_by: string[];
  version: number | null;
  cause: string | null;
}

export interface Published {
  version: number | null;
  change: Change | null;
  faults: { severity: "error" | "warning"; message: string }[];
}

export interface Version {
  number: number;
  state: string;
  created: string;
  author: string;
  note: string;
  touches: string[];
  has_more_edits: boolean;
}

/** In seconds. */
export interface Latency {
  p50: number | null;
  p99: number | null;
}

export interface LivePoint {
  time: string;
  seconds: number;
  requests: number;
  filled: number;
  spend: string;
  latency: Latency;
  alerts: number;
}

export interface Live {
  points: LivePoint[];
  alerts: { about: string; is_urgent: boolean; message: string }[];
  dsps: { id: string; in_flight: number; open_breakers: number; latency: Latency }[];
}

export type Counts = Record<string, number>;
export type ReportRow = Record<string, string | number | null | Counts>;

export interface Bid {
  dsp: string;
  placement: string;
  floor: string;
  creative: string | null;
  deal: string | null;
  worth: string | null;
  paid: string | null;
  reason: string | null;
  detail: string;
}

export interface Explanation {
  slots: {
    id: string;
    rules: string[];
    campaigns: { campaign: string; reason: string | null; detail: string }[];
    bids: Bid[];
  }[];
  warnings: string[];
}

export interface Asset {
  name: string;
  url: string;
  type: string;
  bytes: number;
  size: string | null;
}
