// The key by which envviewer knows this page's game. The history keeps it across a reload.

import { useLayoutEffect, useState } from "preact/hooks";

export interface GameKey {
  key: string;
  /** The game was begun before this page was loaded. */
  isOld: boolean;
}

/** `subject` tells the game from those of other addresses. */
export function useGameKey(subject: string): GameKey {
  const [game] = useState(() => {
    if (history.state?.subject === subject) return { key: String(history.state.key), isOld: true };
    return { key: crypto.getRandomValues(new Uint32Array(4)).join("-"), isOld: false };
  });
  // After every render, because following a link to the same address clears the state.
  useLayoutEffect(() => {
    if (history.state?.key !== game.key) history.replaceState({ subject, key: game.key }, "");
  });
  return game;
}
