// Playing a session of one's own.

import { h, type Page, say } from "./dom";
import { ask, type News, type Overview, type RunEntry } from "./messages";
import { Stage } from "./stage";

const MOUSE_HELP = "Drag a body to push it, and elsewhere to orbit. Right-drag turns or pans.";

const option = (value: string, text: string, selected = false) =>
  h("option", { value, selected }, text);

export class PlayPage implements Page {
  private readonly stage: Stage = new Stage({
    camera: (camera) => this.stage.send({ camera }),
    perturb: (perturb) => this.stage.send({ perturb }),
  });
  private readonly pause = h("button", { className: "primary" }, "Pause");
  private readonly seed = h("input", {
    type: "number",
    min: "0",
    max: String(2 ** 53 - 1),
    placeholder: "any",
  });
  private readonly actor = h(
    "select",
    {},
    option("random", "Random"),
    option("keyboard", "Keyboard"),
  );
  private readonly speed = h(
    "select",
    {},
    ...[0.1, 0.25, 0.5, 1, 2, 4].map((n) => option(`${n}`, `${n}×`, n === 1)),
  );
  private readonly facts = h("dl", { className: "facts" });
  private readonly help = h("p", { className: "help", hidden: true });
  private readonly notice = h("p", { className: "banner", role: "alert", hidden: true });
  private readonly listening = new AbortController();
  private readonly keys = new Set<string>();
  private paused = false;
  private acting = "random";
  private hasScene = false;
  private askedForRuns = false;
  readonly element: HTMLElement;

  constructor(private readonly env: string) {
    const { stage, seed, actor, speed } = this;
    const reset = () =>
      seed.reportValidity() && stage.send({ reset: seed.value ? seed.valueAsNumber : null });
    const header = h(
      "header",
      {},
      h("h1", {}, env),
      this.pause,
      h("button", { onclick: () => stage.send({ step: true }) }, "Step"),
      h("button", { onclick: reset }, "Reset"),
      h("label", {}, "Seed", seed),
      h("label", {}, "Actions", actor),
      h("label", {}, "Speed", speed),
    );
    this.element = h("div", { className: "page" }, header, this.notice, stage.element);
    // Or the game's keys would go to whichever control was used last.
    header.onchange = ({ target }) => target !== seed && (target as HTMLElement).blur();
    header.onclick = ({ target, detail }) => {
      say(this.notice);
      if (detail && target instanceof HTMLButtonElement) target.blur();
    };
    this.pause.onclick = () => stage.send({ pause: !this.paused });
    actor.onchange = () => stage.send({ actor: actor.value });
    speed.onchange = () => stage.send({ speed: Number(speed.value) });
    const { signal } = this.listening;
    addEventListener("keydown", (event) => this.press(event, true), { signal });
    addEventListener("keyup", (event) => this.press(event, false), { signal });
    addEventListener("blur", () => this.hold([]), { signal });
    stage.screen.append(this.facts, this.help);
    stage.onNews = (news) => this.hear(news);
    stage.connect(`/ws/play?${new URLSearchParams({ env })}`);
  }

  private press(event: KeyboardEvent, down: boolean): void {
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const ours = this.actor.value === "keyboard" && /^(.|Arrow.*)$/.test(key);
    if (!down) this.hold([...this.keys].filter((each) => each !== key));
    else if (ours && event.target === document.body && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      this.hold([...new Set([...this.keys, key])]);
    }
  }

  private hold(keys: string[]): void {
    if (keys.length === this.keys.size) return;
    this.keys.clear();
    for (const key of keys) this.keys.add(key);
    this.stage.send({ keys });
  }

  private hear({ status, notice, scene, lost }: News): void {
    this.hasScene ||= Boolean(scene);
    if (lost) this.speed.value = "1"; // The next session starts afresh.
    if (notice) say(this.notice, notice);
    // Not at each frame, which would undo a choice that is still on its way.
    if (notice || (status && status.actor !== this.acting)) {
      this.actor.value = this.acting = status?.actor ?? this.acting;
    }
    if (!status) return;
    if (this.paused !== status.paused) this.pause.textContent = status.paused ? "Run" : "Pause";
    this.paused = status.paused;
    this.facts.replaceChildren(
      ...status.facts.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
    );
    say(
      this.help,
      status.actor === "keyboard" ? `Keys: ${status.keys}` : this.hasScene ? MOUSE_HELP : "",
    );
  }

  async update({ hasRuns }: Overview): Promise<void> {
    if (!hasRuns || this.askedForRuns) return;
    this.askedForRuns = true;
    const runs = await ask<RunEntry[]>("/api/runs");
    for (const [label, ours] of [
      ["Policies", true],
      ["Trained elsewhere", false],
    ] as const) {
      const some = runs.filter(({ env }) => (env === this.env) === ours);
      const options = some.map(({ name }) => option(`run:${name}`, name));
      if (some.length) this.actor.append(h("optgroup", { label }, ...options));
    }
  }

  close(): void {
    this.listening.abort();
    this.stage.close();
  }
}
