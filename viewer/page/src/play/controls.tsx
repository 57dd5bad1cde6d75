// The controls of a game.

import { useEffect, useMemo, useRef } from "preact/hooks";
import { whole } from "../format";
import type { Order, Playback, PlayStatus, Run } from "../messages";
import { NumberField } from "../number-field";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4];

/** Each is also the order that sets it. */
export interface Choices {
  pause: boolean;
  speed: number;
  actor: string;
}

interface Props extends Choices {
  env: string;
  runs?: Run[];
  /** None without a connection to envviewer. */
  phase?: PlayStatus["phase"];
  saved: number | null;
  /** A player at the keyboard has come to the end of an episode. */
  awaitsRun: boolean;
  playback: Playback | null;
  send(order: Order): void;
}

export function Controls(props: Props) {
  const { env, runs, phase, saved, awaitsRun, playback, pause, speed, actor } = props;
  const latest = useRef(props);
  latest.current = props;
  const send = (order: Order) => latest.current.send(order);
  const runButton = useRef<HTMLButtonElement>(null);
  const resetButton = useRef<HTMLButtonElement>(null);
  const seed = useRef<HTMLInputElement>(null);
  useEffect(() => {
    // So that Enter starts the next episode.
    if (awaitsRun && document.activeElement !== seed.current) {
      runButton.current?.focus({ preventScroll: true });
    }
  }, [awaitsRun]);

  const reset = (event: Event) => {
    event.preventDefault();
    send({ reset: seed.current?.value ? seed.current.valueAsNumber : null });
    resetButton.current?.focus(); // In the field, the game's keys would edit the seed.
  };
  // No button waits for a lost server, or a click would be dropped as the game moves to the next.
  const offline = phase === undefined;
  const hasNoGame = offline || phase === "failed";
  const files = JSON.stringify(filesOf(runs ?? [], env, actor));
  // Not at each frame, which would undo a choice that is being made in an open list.
  const lists = useMemo(
    () => (
      <div class="group">
        <label>
          Actions
          <select
            value={actor}
            disabled={offline}
            onChange={({ currentTarget }) => send({ actor: currentTarget.value })}
          >
            <option value="random">Random</option>
            <option value="keyboard">Keyboard</option>
            {(JSON.parse(files) as Files).map(([label, actors]) => (
              <optgroup key={label} label={label}>
                {actors.map((each) => (
                  <option key={each} value={each}>
                    {each.slice(each.indexOf(":") + 1)}
                  </option>
                ))}
              </optgroup>
            ))}
          </select>
        </label>
        <label>
          Speed
          <select
            value={String(speed)}
            disabled={offline}
            onChange={({ currentTarget }) => send({ speed: Number(currentTarget.value) })}
          >
            {SPEEDS.map((each) => (
              <option key={each} value={String(each)}>{`${each}×`}</option>
            ))}
          </select>
        </label>
      </div>
    ),
    [actor, speed, offline, files],
  );
  return (
    <>
      <div class="group">
        <button
          ref={runButton}
          type="button"
          class="primary"
          disabled={offline}
          onClick={() => send({ pause: !pause })}
        >
          {pause ? "Run" : "Pause"}
        </button>
        <button type="button" disabled={hasNoGame} onClick={() => send({ step: true })}>
          Step
        </button>
        {playback && <Seeking {...playback} enabled={!offline} send={send} />}
        <form class="group" hidden={Boolean(playback)} onSubmit={reset}>
          <button ref={resetButton} type="submit" disabled={offline}>
            Reset
          </button>
          <label>
            Seed
            <input ref={seed} type="number" min={0} max={2 ** 53 - 1} placeholder="any" />
          </label>
        </form>
      </div>
      {lists}
      <div class="group moments" hidden={Boolean(playback)}>
        <button type="button" disabled={hasNoGame} onClick={() => send({ save: true })}>
          Save
        </button>
        <button
          type="button"
          disabled={saved === null || offline}
          onClick={() => send({ restore: true })}
        >
          {saved === null ? "Restore" : `Restore step ${whole(saved)}`}
        </button>
      </div>
    </>
  );
}

interface SeekingProps extends Playback {
  enabled: boolean;
  send(order: Order): void;
}

function Seeking({ step, steps, enabled, send }: SeekingProps) {
  // A game that has failed has most likely done so in the last step.
  const back = () => send({ seek: Math.max((step ?? steps) - 1, 0) });
  return (
    <>
      <button type="button" disabled={!enabled || step === 0} onClick={back}>
        Back
      </button>
      <NumberField
        label="Go to"
        placeholder="step"
        value={step ?? undefined}
        max={steps}
        onChange={(to) => to !== undefined && send({ seek: to })}
      />
    </>
  );
}

type Files = [label: string, actors: string[]][];

/** One goes on acting after its run has been deleted, and stays in the list until then. */
function filesOf(runs: Run[], env: string, actor: string): Files {
  const ours = runs.filter((run) => run.env === env);
  const policies = (some: Run[]) =>
    some.filter((run) => run.hasPolicy).map(({ name }) => `run:${name}`);
  const groups: Files = [
    ["Policies", policies(ours)],
    ["Recorded failures", ours.flatMap((run) => run.failures).map((path) => `recording:${path}`)],
    ["Trained on other environments", policies(runs.filter((run) => run.env !== env))],
  ];
  const isUnlisted = actor.includes(":") && !groups.some(([, actors]) => actors.includes(actor));
  groups.push(["Not in the list of runs", isUnlisted ? [actor] : []]);
  return groups.filter(([, actors]) => actors.length);
}
