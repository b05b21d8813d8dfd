// Calls to the admin API.
import { Store } from "../store";

export type Query = Record<string, string | number | boolean | null | undefined>;

const TOKEN_KEY = "adshard.token";
export const UNREACHABLE = "The server cannot be reached. Check that it is running, and try again";

export const token = new Store(localStorage.getItem(TOKEN_KEY) ?? "");
token.listen(() => (token.value ? localStorage.setItem(TOKEN_KEY, token.value) : localStorage.removeItem(TOKEN_KEY)));
addEventListener("storage", () => token.set(localStorage.getItem(TOKEN_KEY) ?? ""));

/** It goes up whenever this tab has changed something, and all that is shown is then read again. */
export const revision = new Store(0);

export class Refused extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export function queryText(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, `${value}`])).toString()}` : "";
}

/** A tag for templates, which escapes each value as one part of a path. */
export const path = (texts: TemplateStringsArray, ...values: (string | number)[]): string =>
  String.raw(texts, ...values.map(encodeURIComponent));

interface Call {
  query?: Query;
  /** A file or a text goes as it is, and anything else as JSON. */
  body?: unknown;
  /** In place of the token that is signed in. */
  as?: string;
  signal?: AbortSignal;
  onProgress?: (share: number) => void;
}

/** `fetch` cannot tell how far an upload is. */
export function callForText(method: string, route: string, call: Call = {}): Promise<string> {
  const { query = {}, body, as = token.value, signal, onProgress } = call;
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, `api/v1${route}${queryText(query)}`);
    request.setRequestHeader("authorization", `Bearer ${as.replace(/[^!-~]/g, "")}`);
    request.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
    request.onerror = request.onabort = () => reject(new Refused(0, UNREACHABLE));
    request.onload = () => {
      const { status, responseText } = request;
      // 422 says what is wrong with a catalog, in the body that was asked for.
      if (status < 300 || status === 422) return resolve(responseText);
      if (status === 401 && as === token.value) token.set("");
      const isOurs = request.getResponseHeader("content-type") === "application/json";
      reject(new Refused(status, isOurs ? (JSON.parse(responseText) as { error: string }).error : UNREACHABLE));
    };
    signal?.addEventListener("abort", () => request.abort());
    request.send(body instanceof Blob || typeof body === "string" ? body : JSON.stringify(body));
  });
}

export const call = async <T>(method: string, route: string, options?: Call): Promise<T> =>
  JSON.parse(await callForText(method, route, options)) as T;

export const get = <T>(route: string, query?: Query): Promise<T> => call("GET", route, { query });

export const refresh = (): void => revision.set(revision.value + 1);

/** A call that changes something. */
export const change = <T>(method: string, route: string, options?: Call): Promise<T> =>
  call<T>(method, route, options).finally(refresh);

export const causeOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export function unlessMissing(error: unknown): undefined {
  if (error instanceof Refused && error.status === 404) return undefined;
  throw error;
}
