// Runs side by side: curves, settings and videos.

import uPlot from "uplot";
import { Chart } from "./chart";
import { h, type Page, say } from "./dom";
import { ask, type Run, type RunEntry, signed } from "./messages";

const COLORS = ["#f0b35b", "#62b0ff", "#6fd39b", "#f2839b", "#b79cff", "#5fd4d9", "#d3d96b"];
const AT_FIRST = 4;

export class RunsPage implements Page {
  private readonly choices = h("div", { className: "choices" });
  private readonly problem = h("p", { className: "banner", hidden: true });
  private readonly curves = h("section", { className: "curves" });
  private readonly videos = h("section", { className: "videos" });
  private readonly settings = h("table");
  readonly element = h(
    "div",
    { className: "page" },
    h("header", {}, h("h1", {}, "Runs"), this.choices),
    this.problem,
    h(
      "div",
      { className: "runs" },
      this.curves,
      this.videos,
      h("h2", {}, "Settings"),
      this.settings,
    ),
  );
  private readonly boxes = new Map<string, HTMLInputElement>();
  private chart?: Chart;
  private shown = { names: "", videos: "", changed: "" };
  private latest = 0;

  async update(): Promise<void> {
    const ticket = ++this.latest;
    try {
      const entries = await ask<RunEntry[]>("/api/runs");
      this.offer(entries);
      const chosen = entries.filter(({ name }) => this.boxes.get(name)?.checked);
      chosen.sort((a, b) => a.name.localeCompare(b.name));
      const changed = JSON.stringify(chosen);
      if (changed === this.shown.changed) return;
      const runs = await Promise.all(chosen.map(detailsOf));
      if (ticket !== this.latest && this.shown.changed) return;
      this.shown.changed = changed;
      this.show(runs);
      const problems = runs
        .filter((run) => run.problem)
        .map((run) => `${run.name}: ${run.problem}`);
      say(this.problem, entries.length ? problems.join("\n") : "The folder holds no runs yet.");
    } catch (error) {
      say(this.problem, String(error));
    }
  }

  private offer(entries: RunEntry[]): void {
    for (const { name, env } of entries.filter(({ name }) => !this.boxes.has(name))) {
      const checked = this.boxes.size < AT_FIRST;
      const box = h("input", { type: "checkbox", checked, onchange: () => this.update() });
      this.boxes.set(name, box);
      this.choices.append(h("label", { title: env }, box, name));
    }
  }

  private show(runs: Run[]): void {
    const names = JSON.stringify(runs.map((run) => run.name));
    if (names !== this.shown.names) {
      this.chart?.dispose();
      const lines = runs.map(({ name }, i) => ({
        label: name,
        color: COLORS[i % COLORS.length] ?? "",
      }));
      this.chart = new Chart("step", lines, true);
      this.curves.replaceChildren(
        h("h2", {}, "Mean return of the last 100 episodes"),
        this.chart.element,
      );
    }
    if (runs.length) this.chart?.show(uPlot.join(runs.map((run) => [run.steps, run.returns])));
    const paths = runs.flatMap((run) => run.videos);
    if (paths.join() !== this.shown.videos) this.videos.replaceChildren(...paths.map(figure));
    Object.assign(this.shown, { names, videos: paths.join() });
    this.settings.replaceChildren(
      h("tr", {}, h("th"), ...runs.map((run) => h("th", {}, run.name))),
      ...settingRows(runs),
    );
  }

  close(): void {
    this.chart?.dispose();
  }
}

/** A run that cannot be read must not hide the others. */
async function detailsOf({ name }: RunEntry): Promise<Run> {
  try {
    return await ask<Run>(`/api/run?${new URLSearchParams({ name })}`);
  } catch (error) {
    return { name, settings: {}, videos: [], steps: [], returns: [], problem: String(error) };
  }
}

function figure(path: string): HTMLElement {
  const src = signed(`/api/video?${new URLSearchParams({ path })}`);
  const film = /\.gif$/i.test(path)
    ? h("img", { src, alt: path })
    : h("video", { src, controls: true, loop: true, muted: true });
  return h("figure", {}, film, h("figcaption", {}, path));
}

/** Those in which the runs differ come first. */
function settingRows(runs: Run[]): HTMLElement[] {
  const keys = [...new Set(runs.flatMap((run) => Object.keys(run.settings)))];
  const rows = keys.map((key) => {
    const values = runs.map((run) => run.settings[key] ?? "");
    const className = new Set(values).size > 1 ? "differs" : "";
    return h("tr", { className }, h("th", {}, key), ...values.map((value) => h("td", {}, value)));
  });
  return rows.sort((a, b) => b.className.length - a.className.length);
}
