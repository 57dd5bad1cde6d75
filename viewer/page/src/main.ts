// Keeps the sidebar current, and shows the page that the address names.

import { h, type Page, say } from "./dom";
import { ask, type Overview } from "./messages";
import { PlayPage } from "./play";
import { RunsPage } from "./runs";
import { Sidebar } from "./sidebar";
import { WatchPage } from "./watch";

const sidebar = new Sidebar();
const banner = h("p", { className: "banner", role: "alert", hidden: true });
const main = h("main", {}, banner);
document.body.append(sidebar.element, main);

let page: Page | undefined;
let overview: Overview | undefined;

function pageAt(hash: string): Page {
  const [kind, name = ""] = hash.slice(1).split("/").map(decodeURIComponent);
  if (kind === "play") return new PlayPage(name);
  if (kind === "watch") return new WatchPage(name);
  if (kind === "runs") return new RunsPage();
  const welcome = "Watch a session that is running, or play an environment yourself.";
  return { element: h("p", { className: "welcome" }, welcome) };
}

function navigate(): void {
  page?.close?.();
  page = pageAt(location.hash);
  main.replaceChildren(banner, page.element);
  sidebar.highlight();
  if (overview) page.update?.(overview);
}

async function poll(): Promise<void> {
  try {
    overview = await ask<Overview>("/api/server");
    say(banner, overview.error && `Reconnecting: ${overview.error}`);
    sidebar.update(overview);
    page?.update?.(overview);
  } catch {
    say(banner, "envviewer does not answer. If it was started again, open its new link.");
  }
  setTimeout(poll, 1000);
}

addEventListener("hashchange", navigate);
navigate();
poll();
