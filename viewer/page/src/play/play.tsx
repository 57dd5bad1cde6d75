// Playing a session of one's own.

import { useLayoutEffect, useState } from "preact/hooks";
import { signed, usePolled } from "../api";
import { whole } from "../format";
import type { Order, PlayStatus, Run } from "../messages";
import { Banner } from "../notes";
import { useFeed } from "../stage/feed";
import { Stage } from "../stage/stage";
import { type Choices, Controls } from "./controls";
import { useGameKey } from "./game-key";
import { Keypad } from "./keypad";

const MOUSE_HELP = "Drag a body to pull it, and elsewhere to orbit.";
const AT_FIRST: Choices = { pause: false, speed: 1, actor: "random" };

const REPLACED = "This game has moved to another tab.\nReload the page to bring it back.";

interface Props {
  env: string;
  /** The path of one to open. */
  recording: string | null;
  hasRuns: boolean;
}

export function Play({ env, recording, hasRuns }: Props) {
  const game = useGameKey(JSON.stringify([env, recording]));
  const feed = useFeed<PlayStatus>(({ status, lastId }) => {
    // If envviewer no longer keeps the game, a new one takes over these choices.
    const orders = Object.entries(choices).map(([key, value]) => ({ [key]: value }));
    return signed("ws/play", {
      ...{ env, game: game.key, orders: JSON.stringify(orders), lastOrder: String(lastId) },
      ...(game.isOld || status ? { again: "" } : {}),
    });
  }, true);
  const { status, connected } = feed;
  const runs = usePolled<Run[]>(hasRuns ? "api/runs" : undefined, 2).value;

  // The controls show the status. An order that is still on its way counts as carried out.
  const [sent, setSent] = useState<[number, Order][]>([]);
  const onTheirWay = sent.filter(([id]) => id > (status?.obeyed ?? 0));
  const told = status && { pause: status.paused, speed: status.speed, actor: status.actor };
  const { pause, speed, actor }: Choices = Object.assign(
    { ...AT_FIRST, ...(recording && { actor: `recording:${recording}`, pause: true }), ...told },
    ...onTheirWay.map(([, order]) => order),
  );
  const choices: Choices = { pause, speed, actor };
  const send = (order: Order) => {
    const id = feed.send(order);
    setSent((before) => [
      ...before.filter(([each]) => each > (feed.status?.obeyed ?? 0)),
      [id, order],
    ]);
  };

  const phase = connected && !feed.replaced ? status?.phase : undefined;
  let message = feed.dropped ? "Reconnecting to envviewer…" : messageOf(status);
  if (feed.replaced) message = REPLACED;
  const { world } = feed.picture;
  useLayoutEffect(() => world?.followGame(phase === "playing", status?.dragging ?? false));
  return (
    <div class="page">
      <header>
        <h1 class="wide">{env}</h1>
        <Controls
          {...choices}
          env={env}
          runs={runs}
          phase={phase}
          saved={status?.saved ?? null}
          awaitsRun={Boolean(status?.over && status.paused && status.actor === "keyboard")}
          playback={status?.playback ?? null}
          send={send}
        />
      </header>
      <Banner text={status?.notice} />
      <Banner mild text={status?.loading ? loadingNote(actor) : status?.caution} />
      <Banner mild text={phase === "playing" ? recordedFailure(status) : ""} />
      <Stage
        feed={feed}
        message={message}
        detail={
          phase === "failed" && status && <Evidence status={status} env={env} gameKey={game.key} />
        }
        hint={status && hintOf(status, Boolean(world))}
        aside={<Facts facts={status?.facts ?? []} />}
      >
        {actor === "keyboard" && phase === "playing" && status && (
          <Keypad
            keys={status.keys}
            lacking={status.keysLacking}
            onHold={(keys) => feed.send({ keys })}
          />
        )}
      </Stage>
    </div>
  );
}

function messageOf(status?: PlayStatus): string {
  if (!status || status.phase === "opening") return "Opening a session…";
  if (status.phase === "lost")
    return `${status.problem}\nThe game goes on when the server is back.`;
  if (status.phase === "failed") {
    const way = status.playback ? "Going to a step" : "Reset";
    return `${status.problem}\n${way} starts a new session.`;
  }
  return status.problem;
}

function hintOf(status: PlayStatus, hasScene: boolean): string {
  const { paused, over, awaitsKey, dragging } = status;
  if (dragging && paused) return "The game is paused. The pull acts once you press Run or Step.";
  if (dragging && awaitsKey) return "The game waits for a key. The pull acts with the next step.";
  if (over && paused) return "The episode has ended. Run starts the next.";
  if (paused && awaitsKey) return "The game is paused. A key takes one step.";
  if (awaitsKey) return "The game waits for a key.";
  if (paused) return "The game is paused.";
  return hasScene ? MOUSE_HELP : "";
}

const loadingNote = (actor: string) =>
  `Loading the ${actor.startsWith("run:") ? "policy" : "recording"}…`;

function recordedFailure(status?: PlayStatus): string {
  const playback = status?.playback;
  if (!playback?.failure) return "";
  return `The recording has ${whole(playback.steps)} steps, and ends in a failure. ${playback.failure}`;
}

/** What a failed game has left behind. */
function Evidence({ status, env, gameKey }: { status: PlayStatus; env: string; gameKey: string }) {
  return (
    <>
      {status.hasRecording && !status.playback && (
        <a href={signed("api/recording", { game: gameKey })} download={`${env}.envrec`}>
          Download the recording
        </a>
      )}
      {status.traceback && (
        <details>
          <summary>Traceback</summary>
          <pre>{status.traceback}</pre>
        </details>
      )}
    </>
  );
}

function Facts({ facts }: { facts: [string, string][] }) {
  return (
    <dl class="facts" tabIndex={0}>
      {facts.map(([name, value], index) => (
        // An info may have the name of one of ours.
        <div key={`${index}/${name}`}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}
