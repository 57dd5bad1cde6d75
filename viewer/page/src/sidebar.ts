// The server's live sessions and its environments, as links.

import { h } from "./dom";
import type { Overview, Session } from "./messages";

interface Entry {
  href: string;
  name: string;
  detail: string;
  title?: string;
}

const RATE_SAMPLES = 4;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export class Sidebar {
  private readonly address = h("p", { className: "address" });
  private readonly sessions = h("div", { className: "sessions" });
  private readonly environments = h("div");
  private readonly runs = h("div", { hidden: true }, h("h2", {}, "Runs"), h("div"));
  private histories = new Map<string, Session[]>();
  readonly element = h(
    "nav",
    {},
    h("h1", {}, "envviewer"),
    this.address,
    h("h2", {}, "Watch"),
    this.sessions,
    h("h2", {}, "Play"),
    this.environments,
    this.runs,
  );

  update({ address, error, sessions, environments, hasRuns }: Overview): void {
    this.address.textContent = address;
    this.address.classList.toggle("lost", Boolean(error));
    this.histories = new Map(
      sessions.map((now) => [
        now.id,
        [...(this.histories.get(now.id) ?? []), now].slice(-RATE_SAMPLES),
      ]),
    );
    fill(
      this.sessions,
      sessions.map((session) => ({
        href: `#watch/${session.id}`,
        name: session.numEnvs > 1 ? `${session.env} × ${session.numEnvs}` : session.env,
        detail: `session ${session.id} · ${compact.format(this.rate(session))} steps/s`,
        title: `from ${session.peer}`,
      })),
    );
    fill(
      this.environments,
      environments.map(({ name, playable, observations, actions }) => ({
        href: playable ? `#play/${encodeURIComponent(name)}` : "#",
        name,
        detail: playable ? actions : "a native vector, which can only be watched",
        title: `observations: ${observations}\nactions: ${actions}`,
      })),
    );
    this.runs.hidden = !hasRuns;
    const compare = { href: "#runs", name: "Compare runs", detail: "curves, settings and videos" };
    fill(this.runs.lastChild as HTMLElement, [compare]);
    this.highlight();
  }

  highlight(): void {
    for (const link of this.element.querySelectorAll("a")) {
      link.ariaCurrent = link.hash && link.hash === location.hash ? "page" : null;
    }
  }

  private rate(now: Session): number {
    const first = this.histories.get(now.id)?.[0];
    const since = first && first.seconds < now.seconds ? first : { steps: "0", seconds: 0 };
    const steps = Number(now.steps ?? 0) - Number(since.steps ?? 0);
    return Math.round(Math.max(steps, 0) / (now.seconds - since.seconds));
  }
}

/** Changes the links in place, or one could vanish between a press and its click. */
function fill(list: HTMLElement, entries: Entry[]): void {
  while (list.children.length > entries.length) list.lastChild?.remove();
  entries.forEach(({ href, name, detail, title = "" }, index) => {
    const link = list.children[index] ?? list.appendChild(h("a", {}, h("b"), h("small")));
    Object.assign(link, { href, title });
    for (const [at, text] of [name, detail].entries()) {
      const part = link.children[at];
      if (part && part.textContent !== text) part.textContent = text;
    }
  });
}
