// The page's only way to make markup. Strings become text nodes, so no name can become HTML.

import type { Overview } from "./messages";

type Tags = HTMLElementTagNameMap;

export function h<K extends keyof Tags>(
  tag: K,
  properties: Partial<Omit<Tags[K], "innerHTML" | "outerHTML">> = {},
  ...children: (Node | string)[]
): Tags[K] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Shows `text` in `element`, which is hidden while there is none. */
export function say(element: HTMLElement, text = ""): void {
  element.textContent = text;
  element.hidden = !text;
}

/** What fills the main part of the window. */
export interface Page {
  readonly element: HTMLElement;
  /** Called about once a second. */
  update?(overview: Overview): void;
  close?(): void;
}
