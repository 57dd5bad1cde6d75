// Asking envviewer. Paths are relative, so that the page also works under a proxy's prefix.

import { useEffect, useState } from "preact/hooks";

/** The whole address of one of our routes, with the token of the link that opened the page. */
export function signed(path: string, query: Record<string, string> = {}): string {
  const url = new URL(path, location.href);
  const token = new URLSearchParams(location.search).get("token") ?? "";
  url.search = String(new URLSearchParams({ ...query, token }));
  return url.href;
}

/** With a `body`, it is a POST. */
export async function ask(path: string, body?: string): Promise<string> {
  const response = await fetch(signed(path), { method: body ? "POST" : "GET", body });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

export interface Polled<T> {
  /** The latest answer. It stays the same object for as long as it says the same. */
  value?: T;
  failed: boolean;
}

/** Asks again and again, while there is a `path`. */
export function usePolled<T>(path: string | undefined, seconds: number): Polled<T> {
  const [polled, setPolled] = useState<Polled<T>>({ failed: false });
  useEffect(() => {
    if (!path) return;
    let [last, timer, stopped] = ["", 0, false];
    const poll = async () => {
      try {
        const text = await ask(path);
        if (text !== last) setPolled({ value: JSON.parse(text), failed: false });
        last = text;
      } catch {
        setPolled(({ value }) => ({ value, failed: true }));
        last = "";
      }
      if (!stopped) timer = setTimeout(poll, 1000 * seconds);
    };
    poll();
    return () => {
      stopped = true;
      clearTimeout(timer);
    };
  }, [path, seconds]);
  return polled;
}
