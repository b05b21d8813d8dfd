import { useEffect, useReducer } from "preact/hooks";

/** A value that lives outside any component. */
export class Store<T> {
  private readonly listeners = new Set<() => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    [...this.listeners].forEach((listener) => listener());
  }

  listen(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  const seen = store.value;
  useEffect(() => {
    if (store.value !== seen) redraw();
    return store.listen(redraw);
  }, [store]);
  return seen;
}
