// The page's end of a feed: a socket that reconnects, and the latest that it has brought.

import { useLayoutEffect, useReducer, useRef, useState } from "preact/hooks";
import type { Episode, News, Order } from "../messages";
import { Picture } from "./picture";

const MOST_EPISODES = 2000;

/** Asked anew for each connection. */
type Address = (feed: Feed<unknown>) => string;

export class Feed<Status> {
  /** envviewer's. The page keeps no idea of its own of what it holds. */
  status?: Status;
  episodes: Episode[] = [];
  summary?: string;
  connected = false;
  /** It was lost, and is being tried again. */
  dropped = false;
  /** Another page has taken over the game. */
  replaced = false;
  readonly picture: Picture;
  private socket?: WebSocket;
  private retry?: number;
  /** That of the last order. */
  lastId = 0;

  constructor(
    private readonly address: Address,
    private readonly onChange: () => void,
    private readonly isOwner: boolean,
  ) {
    this.picture = new Picture(isOwner ? (order) => this.send(order) : undefined);
  }

  connect(): void {
    const socket = new WebSocket(this.address(this).replace("http", "ws"));
    this.socket = socket;
    socket.onclose = () => {
      [this.connected, this.dropped] = [false, true];
      if (!this.replaced) this.retry = setTimeout(() => this.connect(), 1000);
      this.onChange();
    };
    socket.onmessage = async ({ data }) => {
      const news: News<Status> = JSON.parse(data);
      await this.picture.show(news);
      if (socket.readyState !== WebSocket.OPEN) return;
      this.takeIn(news);
      // Only once this has been drawn, so that a slow or hidden page skips frames.
      requestAnimationFrame(() => socket.readyState === WebSocket.OPEN && socket.send("next"));
    };
  }

  private takeIn({ status, episodes, summary, replaced }: News<Status>): void {
    if (!this.connected) [this.episodes, this.summary] = [[], undefined]; // It is told afresh.
    [this.connected, this.dropped] = [true, false];
    this.replaced ||= Boolean(replaced);
    this.status = status ?? this.status;
    this.summary = summary ?? this.summary;
    if (episodes.length) this.episodes = [...this.episodes, ...episodes].slice(-MOST_EPISODES);
    this.onChange();
  }

  /** Returns the order's id. */
  send(order: Order): number {
    const id = ++this.lastId;
    if (this.socket?.readyState === WebSocket.OPEN) {
      this.socket.send(JSON.stringify({ ...order, id }));
    }
    return id;
  }

  close(): void {
    clearTimeout(this.retry);
    const { socket } = this;
    const leave = () => {
      if (this.isOwner) this.send({ leave: true }); // Or envviewer would keep the game.
      socket?.close();
    };
    if (socket) socket.onclose = socket.onmessage = null;
    if (socket?.readyState === WebSocket.CONNECTING) socket.onopen = leave;
    else leave();
    this.picture.dispose();
  }
}

/** Only a session's owner moves its camera. */
export function useFeed<Status>(address: Address, isOwner = false): Feed<Status> {
  const [, update] = useReducer((count: number) => count + 1, 0);
  const latest = useRef(address);
  latest.current = address;
  const [feed] = useState(
    () =>
      new Feed<Status>(
        (feed) => latest.current(feed),
        () => update(undefined),
        isOwner,
      ),
  );
  useLayoutEffect(() => {
    feed.connect();
    return () => feed.close();
  }, [feed]);
  return feed;
}
