// The ticked runs' curves, and a legend that reads them off at the cursor.

import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { ask } from "../api";
import { Chart, type Line } from "../chart";
import { measured, whole } from "../format";
import type { Comparison, Run, RunLine } from "../messages";
import { changeQuery } from "../route";
import type { Choices } from "./choices";

const NOTHING: Comparison = { steps: [], lines: [] };
const RETRY_SECONDS = 2;

interface Props {
  runs: Run[];
  colors: Map<string, string>;
  choices: Choices;
}

export function CurvesOfRuns({ runs, colors, choices }: Props) {
  const { comparison, loading, failed } = useComparison(runs, choices);
  const xs = comparison.steps;
  const lines = useMemo(
    () => comparison.lines.map((line) => ({ ...line, ...drawn(line, colors) })),
    [comparison, colors],
  );
  const [cursor, setCursor] = useState<number | undefined>(undefined);
  const [focus, setFocus] = useState<number | undefined>(undefined);
  const step = xs[cursor ?? -1];
  let message = "";
  if (!runs.length) message = "Tick runs to see their curves.";
  else if (failed) message = "The curves could not be fetched. Trying again…";
  else if (!xs.length) {
    message = loading ? "Loading…" : "The ticked runs have no values for this curve yet.";
  }
  return (
    <section class="curves">
      <div class="plot">
        <Chart
          label="The curves of the ticked runs. Arrow keys move the cursor."
          xs={xs}
          lines={lines}
          focus={focus !== undefined && focus < lines.length ? focus : undefined}
          onCursor={setCursor}
          onZoom={(range) =>
            changeQuery({ from: range?.[0].toString(), to: range?.[1].toString() })
          }
        />
        {message && <p class="message">{message}</p>}
      </div>
      <div class="legend">
        <h2>{step === undefined ? "At the end of each run" : `At step ${whole(step)}`}</h2>
        {/* biome-ignore lint/a11y/noNoninteractiveTabindex: keys scroll only what has the focus */}
        <ul tabIndex={0} onPointerLeave={() => setFocus(undefined)}>
          {lines.map((line, index) => (
            <li
              key={line.names[0]}
              title={line.names.join("\n")}
              onPointerEnter={() => setFocus(index)}
            >
              <Entry line={line} cursor={step === undefined ? undefined : cursor} />
            </li>
          ))}
        </ul>
      </div>
    </section>
  );
}

function drawn({ names, count, curve, leftOut }: RunLine, colors: Map<string, string>): Line {
  return {
    // Until the next answer comes, a line may hold runs that are no longer ticked.
    color: names.map((name) => colors.get(name)).find(Boolean) ?? "transparent",
    values: curve.mean,
    band: count > 1 ? [curve.lowest, curve.highest] : undefined,
    dashed: leftOut,
  };
}

function Entry({ line, cursor }: { line: RunLine & Line; cursor?: number }) {
  const { label, color, count, names, remark } = line;
  const { mean, lowest, highest } = cursor === undefined ? line.end : line.curve;
  const at = cursor ?? 0;
  let runs = names[0] === label ? "" : names[0];
  if (names.length > 1) runs = `${count < names.length ? `${count} of ` : ""}${names.length} runs`;
  if (count > 1 && mean[at] !== null) {
    runs += `, ${measured(lowest[at])} to ${measured(highest[at])}`;
  }
  return (
    <>
      <i class="swatch" style={{ background: color }} />
      <span class="label">{label}</span>
      <b class="value">{measured(mean[at])}</b>
      {runs && <small>{runs}</small>}
      {remark && <span class="remark">{remark}</span>}
    </>
  );
}

/** Asks again whenever the runs or the choices change, one request at a time. */
function useComparison(runs: Run[], { curve, seedsApart, from, to }: Choices) {
  const request = JSON.stringify({
    runs: runs.map((run) => run.name),
    versions: runs.map(({ version, group, state, steps }) => [version, group, state, steps]),
    ...{ curve, seedsApart, from: from ?? null, to: to ?? null },
  });
  const [answer, setAnswer] = useState({ request: "", comparison: NOTHING, failed: false });
  const busy = useRef(false);
  useEffect(() => {
    if (busy.current || answer.request === request) return;
    busy.current = true;
    const fetchOnce = async () => {
      let next = { ...answer, request: "", failed: true };
      try {
        next = { request, comparison: JSON.parse(await ask("api/chart", request)), failed: false };
      } catch {
        setAnswer(next);
        await new Promise((resolve) => setTimeout(resolve, 1000 * RETRY_SECONDS));
      }
      busy.current = false;
      setAnswer({ ...next }); // Which has this effect look again.
    };
    fetchOnce();
  }, [request, answer]);
  return { ...answer, loading: answer.request !== request };
}
