// The server's live sessions and its environments, as links. A narrow window folds them away.

import { useMemo, useRef, useState } from "preact/hooks";
import { compact } from "./format";
import type { Overview, Session } from "./messages";
import type { Route } from "./route";

const RATE_SAMPLES = 4;

interface Props {
  route: Route;
  overview?: Overview;
  /** envviewer no longer answers, so nothing is known of the server. */
  stale: boolean;
  onWatch(): void;
}

export function Sidebar({ route, overview, stale, onWatch }: Props) {
  const [unfolded, setUnfolded] = useState(false);
  const rates = useRates(overview?.sessions);
  const runsLink = useRef("#runs"); // Leads back to the runs that were chosen.
  if (route.screen === "runs") runsLink.current = location.hash;
  const reached = overview && !stale && !overview.error;
  const link = (href: string, name: string, detail: string, current: boolean, title?: string) => (
    <a
      key={href.split("?")[0]}
      href={href}
      title={title}
      aria-current={current ? "page" : undefined}
      onClick={() => {
        setUnfolded(false);
        if (current && route.screen === "watch") onWatch();
      }}
    >
      <b>{name}</b>
      <small>{detail}</small>
    </a>
  );
  const isHome = route.screen === "home";
  return (
    <nav class={isHome ? "home" : unfolded ? "unfolded" : ""}>
      <div class="brand">
        <h1>envviewer</h1>
        <p class={reached ? "address" : "address lost"}>{overview?.address}</p>
        {!isHome && (
          <button type="button" aria-expanded={unfolded} onClick={() => setUnfolded(!unfolded)}>
            Menu
          </button>
        )}
      </div>
      <div class="links">
        <h2>Runs</h2>
        {link(
          runsLink.current,
          "Compare runs",
          "curves, settings, videos",
          route.screen === "runs",
        )}
        <h2>Play</h2>
        {overview && !reached && <p>The server does not answer.</p>}
        <div class="environments">
          {reached &&
            overview.environments.map(({ name, playable, observations, actions }) =>
              link(
                `#play/${encodeURIComponent(name)}`,
                name,
                playable ? actions : "a native vector, only to watch",
                route.screen === "play" && route.name === name,
                `observations: ${observations}\nactions: ${actions}`,
              ),
            )}
        </div>
        <h2 class="live">Watch</h2>
        <div class="live sessions">
          {reached && !overview.sessions.length && <p>No session is open.</p>}
          {reached &&
            overview.sessions.map(({ id, env, numEnvs, peer, isEvaluation }) =>
              link(
                `#watch/${id}`,
                numEnvs > 1 ? `${env} × ${numEnvs}` : env,
                `${isEvaluation ? "evaluation" : "session"} ${id} · ${compact(rates.get(id) ?? 0)} steps/s`,
                route.screen === "watch" && route.name === id,
                `from ${peer}`,
              ),
            )}
        </div>
      </div>
    </nav>
  );
}

/** Each session's steps a second, over its last few listings. */
function useRates(sessions?: Session[]): Map<string, number> {
  const histories = useRef(new Map<string, Session[]>());
  return useMemo(() => {
    const before = histories.current;
    histories.current = new Map();
    const rates = new Map<string, number>();
    for (const now of sessions ?? []) {
      const history = (before.get(now.id) ?? []).filter((each) => each.seconds < now.seconds);
      const since = history[0] ?? { steps: "0", seconds: 0 };
      const steps = Math.max(Number(now.steps ?? 0) - Number(since.steps ?? 0), 0);
      rates.set(now.id, Math.round(steps / (now.seconds - since.seconds)));
      histories.current.set(now.id, [...history, now].slice(1 - RATE_SAMPLES));
    }
    return rates;
  }, [sessions]);
}
