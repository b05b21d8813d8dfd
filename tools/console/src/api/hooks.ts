import { useEffect, useState } from "preact/hooks";
import { useStore } from "../store";
import { causeOf, get, queryText, revision, type Query } from "./client";

export interface Loaded<T> {
  data?: T;
  error?: string;
  /** Whether `data` is still that of an earlier key. */
  isStale: boolean;
}

/** Loads again when `key` changes, after any change, and every so many `seconds` while the tab is in view. */
export function useLoad<T>(key: string | null, load: () => Promise<T>, seconds?: number): Loaded<T> {
  const [state, setState] = useState<{ key?: string; data?: T; error?: string }>({});
  const seen = useStore(revision);
  useEffect(() => {
    if (key === null) return;
    let [isCurrent, timer] = [true, 0];
    const run = async (isWanted: boolean): Promise<void> => {
      try {
        if (isWanted) {
          const data = await load();
          if (isCurrent) setState({ key, data });
        }
      } catch (error) {
        if (isCurrent)
          setState((old) => ({ key, data: old.key === key ? old.data : undefined, error: causeOf(error) }));
      }
      if (isCurrent && seconds) timer = setTimeout(() => void run(!document.hidden), seconds * 1000);
    };
    void run(true);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [key, seen, seconds]);
  return key === null ? { isStale: false } : { data: state.data, error: state.error, isStale: state.key !== key };
}

export const useGet = <T>(route: string | null, query: Query = {}, seconds?: number): Loaded<T> =>
  useLoad(route && route + queryText(query), () => get<T>(route ?? "", query), seconds);

/** The value, once it has stopped changing. */
export function useSettled<T>(value: T, milliseconds = 150): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), milliseconds);
    return () => clearTimeout(timer);
  }, [value, milliseconds]);
  return settled;
}

export interface Task {
  run: (work: () => Promise<unknown>) => Promise<void>;
  isBusy: boolean;
  error?: string;
}

/** For what a button starts. It runs once at a time. */
export function useTask(): Task {
  const [state, setState] = useState<Omit<Task, "run">>({ isBusy: false });
  async function run(work: () => Promise<unknown>): Promise<void> {
    if (state.isBusy) return;
    setState({ isBusy: true });
    setState({ isBusy: false, error: await work().then(() => undefined, causeOf) });
  }
  return { ...state, run };
}
