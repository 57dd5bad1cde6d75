// A game's keys: heard on the keyboard, and shown as buttons for a finger.

import { useLayoutEffect, useRef, useState } from "preact/hooks";

const SYMBOLS: Record<string, string> = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  " ": "space",
};

const STRAY_KEYS = /^(Arrow.*|\S)$/;

interface Props {
  /** Each with its meaning. */
  keys: [string, string][];
  /** Says which actions have no key. */
  lacking: string;
  /** With the keys that are down, oldest first. */
  onHold(keys: string[]): void;
}

export function Keypad(props: Props) {
  const latest = useRef(props);
  latest.current = props;
  const [down, setDown] = useState<string[]>([]);
  const [holders] = useState(
    () =>
      new Holders((keys) => {
        setDown(keys);
        latest.current.onHold(keys);
      }),
  );
  useLayoutEffect(
    () => listen(holders, (key) => latest.current.keys.some(([each]) => each === key)),
    [holders],
  );
  const shown = props.keys.filter(([, meaning]) => meaning);
  return (
    <div class="keypad">
      {shown.map(([key, meaning]) => (
        <button
          key={key}
          type="button"
          class={down.includes(key) ? "down" : ""}
          onPointerDown={({ currentTarget, pointerId }) => {
            currentTarget.setPointerCapture(pointerId);
            holders.press(pointerId, key);
          }}
          onLostPointerCapture={({ pointerId }) => holders.release(pointerId)}
          onContextMenu={(event) => event.preventDefault()}
          onClick={({ detail }) => detail === 0 && holders.tap(key)}
        >
          <kbd>{SYMBOLS[key] ?? key}</kbd> {meaning}
        </button>
      ))}
      {props.lacking && <p>{props.lacking}</p>}
    </div>
  );
}

/** Which physical key or which pointer holds each key. A key's name can change while it is down. */
class Holders {
  private readonly keys = new Map<string | number, string>();

  constructor(private readonly onChange: (keys: string[]) => void) {}

  press(holder: string | number, key: string): void {
    if (this.keys.has(holder)) return;
    this.keys.set(holder, key);
    this.report();
  }

  /** False if it held nothing. */
  release(holder: string | number): boolean {
    const held = this.keys.delete(holder);
    if (held) this.report();
    return held;
  }

  tap(key: string): void {
    this.press("tap", key);
    this.release("tap");
  }

  releaseAll(): void {
    if (!this.keys.size) return;
    this.keys.clear();
    this.report();
  }

  private report(): void {
    this.onChange([...new Set(this.keys.values())]);
  }
}

/** The game hears its keys before any control does, except a field that is being typed in. */
function listen(holders: Holders, isOurs: (key: string) => boolean): () => void {
  const listening = new AbortController();
  const options = { capture: true, signal: listening.signal };
  const onKeyDown = (event: KeyboardEvent) => {
    // A shortcut's keys may never be reported as let go.
    if (event.metaKey || event.ctrlKey || event.altKey) return holders.releaseAll();
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    // A list keeps the focus after a choice, and a player's stray key would change it.
    if (event.target instanceof HTMLSelectElement && STRAY_KEYS.test(key)) event.preventDefault();
    if (event.target instanceof HTMLInputElement || !isOurs(key)) return;
    event.preventDefault();
    event.stopPropagation();
    holders.press(event.code, key);
  };
  addEventListener("keydown", onKeyDown, options);
  addEventListener(
    "keyup",
    (event) => holders.release(event.code) && event.preventDefault(),
    options,
  );
  // Another window, a menu or an open list gets the key's release in our place.
  const releaseIf = (type: string, applies: (target: EventTarget | null) => boolean) =>
    addEventListener(type, ({ target }) => applies(target) && holders.releaseAll(), options);
  releaseIf("blur", (target) => target === window);
  releaseIf("visibilitychange", () => true);
  releaseIf("pointerdown", (target) => target instanceof HTMLSelectElement);
  addEventListener("contextmenu", (event) => event.defaultPrevented || holders.releaseAll(), {
    signal: listening.signal,
  });
  return () => {
    listening.abort();
    holders.releaseAll();
  };
}
