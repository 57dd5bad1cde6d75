// What Watch and Play share: a socket that reconnects, the picture, and the returns below it.

import { Chart } from "./chart";
import { h, say } from "./dom";
import { bytesOf, type Image, type News, type Order, signed } from "./messages";
import { type Mouse, World } from "./world";

const MOST_EPISODES = 2000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: that is how a terminal's escapes begin
const ESCAPES = /\u001b\[([0-9;]*)[A-Za-z]/;

export class Stage {
  onNews: (news: News) => void = () => {};
  readonly screen = h("div", { className: "screen" });
  private readonly picture = h("div", { className: "picture" });
  private readonly frame = h("canvas", { className: "frame" });
  private readonly message = h("p", { className: "message", role: "status" });
  private readonly summary = h("span", { className: "summary" }, "none has ended yet");
  private readonly chart = new Chart("episode", [{ label: "return", color: "#f0b35b" }]);
  readonly element = h(
    "div",
    { className: "stage" },
    this.screen,
    h(
      "section",
      { className: "returns" },
      h("h2", {}, "Episode returns", this.summary),
      this.chart.element,
    ),
  );
  private world?: World;
  private socket?: WebSocket;
  private retry?: number;
  private returns: number[] = [];
  private episodes = 0;

  constructor(private readonly mouse: Mouse) {
    this.screen.append(this.picture, this.message);
    say(this.message, "Connecting…");
  }

  connect(path: string): void {
    this.hangUp();
    const socket = new WebSocket(signed(path).replace("http", "ws"));
    const reconnect = (why: string) => {
      this.hangUp();
      say(this.message, `Reconnecting: ${why}`);
      this.retry = setTimeout(() => this.connect(path), 1000);
    };
    this.socket = socket;
    socket.onclose = () => reconnect("envviewer does not answer");
    socket.onmessage = async ({ data }) => {
      const news: News = JSON.parse(data);
      await this.show(news);
      if (socket !== this.socket) return;
      if (news.lost) reconnect(news.lost);
      else if (news.ended) this.hangUp();
      // Only once this has been drawn, so that a slow or hidden page skips frames.
      else requestAnimationFrame(() => socket === this.socket && socket.send("next"));
    };
  }

  send(order: Order): void {
    if (this.socket?.readyState === WebSocket.OPEN) this.socket.send(JSON.stringify(order));
  }

  close(): void {
    this.hangUp();
    this.world?.dispose();
    this.chart.dispose();
  }

  private hangUp(): void {
    clearTimeout(this.retry);
    if (this.socket) this.socket.onclose = this.socket.onmessage = null;
    this.socket?.close();
    this.socket = undefined;
  }

  private async show(news: News): Promise<void> {
    try {
      const shown = await this.draw(news);
      if (shown && shown !== this.picture.firstChild) this.picture.replaceChildren(shown);
      if (shown || news.excuse || news.ended) say(this.message, news.ended ?? news.excuse);
    } catch (error) {
      say(this.message, `This browser cannot draw it: ${error}`);
    }
    if (news.episodes?.length)
      this.plot(news.episodes.map((each) => Number(each.totalReward ?? 0)));
    this.onNews(news);
  }

  private async draw({ scene, poses, image, text }: News): Promise<HTMLElement | undefined> {
    if (scene) {
      this.world ??= new World(this.mouse);
      this.world.build(scene);
    }
    if (poses && this.world) {
      this.world.pose(poses);
      return this.world.element;
    }
    if (image) return paint(this.frame, image);
    return text === undefined ? undefined : terminal(text);
  }

  private plot(returns: number[]): void {
    this.episodes += returns.length;
    this.returns = [...this.returns, ...returns].slice(-MOST_EPISODES);
    const first = this.episodes - this.returns.length + 1;
    const drawn = this.returns.map((each) => (Number.isFinite(each) ? each : null));
    this.chart.show([drawn.map((_, index) => first + index), drawn]);
    const recent = this.returns.slice(-20);
    const mean = recent.reduce((sum, each) => sum + each) / recent.length;
    this.summary.textContent = `${this.episodes} ended · mean of the last ${recent.length}: ${mean.toFixed(1)}`;
  }
}

async function paint(canvas: HTMLCanvasElement, { width, height, rgb }: Image) {
  const inflated = new Blob([bytesOf(rgb)])
    .stream()
    .pipeThrough(new DecompressionStream("deflate"));
  const pixels = new Uint8Array(await new Response(inflated).arrayBuffer());
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let from = 0; from < pixels.length; from++) {
    image.data[from + Math.floor(from / 3)] = pixels[from] ?? 0;
  }
  Object.assign(canvas, { width, height });
  canvas.classList.toggle("small", width < 300);
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

/** Grid worlds show where the agent is by colour alone, so colours are kept. */
function terminal(text: string): HTMLElement {
  const pre = h("pre");
  let className = "";
  for (const [index, part] of text.split(ESCAPES).entries()) {
    if (index % 2)
      className = part
        .split(";")
        .map((code) => `sgr${Number(code)}`)
        .join(" ");
    else pre.append(h("span", { className }, part));
  }
  return pre;
}
