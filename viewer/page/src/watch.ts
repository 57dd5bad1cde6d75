// Watching somebody's session.

import { h, type Page } from "./dom";
import type { Overview } from "./messages";
import { Stage } from "./stage";

export class WatchPage implements Page {
  private readonly stage = new Stage({});
  private readonly title = h("h1");
  private readonly position = h("input", { type: "number", min: "0", max: "0", value: "0" });
  private readonly chooser = h("label", { hidden: true }, "Environment", this.position);
  private readonly steps = h("span", { className: "hint" });
  private peer?: string;
  readonly element = h(
    "div",
    { className: "page" },
    h(
      "header",
      {},
      this.title,
      h("span", { className: "badge" }, "watching"),
      this.steps,
      this.chooser,
    ),
    this.stage.element,
  );

  constructor(private readonly id: string) {
    this.title.textContent = `Session ${id}`;
    const connect = () =>
      this.stage.connect(`/ws/watch/${Number(id)}/${Number(this.position.value)}`);
    this.position.onchange = () => this.position.reportValidity() && connect();
    connect();
  }

  update({ sessions }: Overview): void {
    const session = sessions.find(({ id }) => id === this.id);
    if (!session) return;
    this.peer ??= session.peer;
    // A new server numbers its sessions afresh. Start over, and do not mix two runs' returns.
    if (this.peer !== session.peer) dispatchEvent(new Event("hashchange"));
    this.title.textContent = session.env;
    this.steps.textContent = `${Number(session.steps ?? 0).toLocaleString("en")} steps`;
    this.position.max = String(session.numEnvs - 1);
    this.chooser.hidden = session.numEnvs < 2;
  }

  close(): void {
    this.stage.close();
  }
}
