// The Runs screen: curves above, and below them the list, the settings, videos or failures.

import { useMemo, useState } from "preact/hooks";
import { usePolled } from "../api";
import { command } from "../format";
import { trainCommand } from "../home";
import type { Overview, Run } from "../messages";
import { Banner, Empty } from "../notes";
import { NumberField } from "../number-field";
import { changeQuery } from "../route";
import { type Choices, choicesOf, TABS, ticking } from "./choices";
import { CurvesOfRuns } from "./curves";
import { Failures, Settings, Videos } from "./details";
import { filtered } from "./filter";
import { List } from "./list";
import { Palette } from "./palette";
import { sorted } from "./sweep";
import { useTicked } from "./ticks";

const NO_LISTING = "The list of runs could not be fetched. Trying again…";
const TAB_TITLES = { list: "List", settings: "Settings", videos: "Videos", failures: "Failures" };

export function Runs({ query, overview }: { query: URLSearchParams; overview: Overview }) {
  const { value: runs, failed } = usePolled<Run[]>(overview.hasRuns ? "api/runs" : undefined, 1.5);
  const choices = useMemo(() => choicesOf(query), [query]);
  if (!overview.hasRuns) {
    const again = command("envviewer", "--server", overview.address, "--runs", "runs");
    return (
      <Empty title="The viewer has no runs folder" command={again}>
        Start it again with the folder that holds your runs:
      </Empty>
    );
  }
  if (!runs) return <Empty title="Runs">{failed ? NO_LISTING : "Reading the runs folder…"}</Empty>;
  if (!runs.length) {
    return (
      <Empty title="The folder holds no runs yet" command={trainCommand(overview)}>
        A run appears here as soon as its training starts:
      </Empty>
    );
  }
  return (
    <>
      <Banner text={failed ? NO_LISTING : ""} />
      <Sweep runs={runs} choices={choices} overview={overview} />
    </>
  );
}

function Sweep({ runs, choices, overview }: { runs: Run[]; choices: Choices; overview: Overview }) {
  const { filter, seedsApart, tab } = choices;
  const ticked = useTicked(runs, choices.ticked);
  const names = JSON.stringify(ticked);
  const chosen = useMemo(() => {
    const wanted = new Set<string>(JSON.parse(names));
    return sorted(
      runs.filter((run) => wanted.has(run.name)),
      "name",
      false,
    );
  }, [runs, names]);
  const listed = useMemo(() => filtered(runs, filter), [runs, filter]);
  const [palette] = useState(() => new Palette());
  const colors = useMemo(() => {
    const keyOf = (run: Run) => (seedsApart ? run.name : run.group);
    const byKey = palette.colors(chosen.map(keyOf));
    return new Map(chosen.map((run) => [run.name, byKey.get(keyOf(run)) ?? ""]));
  }, [palette, chosen, seedsApart]);
  const [typed, setTyped] = useState(false); // One visit to the filter is one step of Back.
  const gone = ticked.length - chosen.length;
  return (
    <div class="page runs">
      <header>
        <h1 class="wide">Runs</h1>
        <CurveControls runs={runs} choices={choices} />
      </header>
      <Banner mild text={choices.problem} />
      <CurvesOfRuns runs={chosen} colors={colors} choices={choices} />
      <div class="toolbar">
        <div class="tabs">
          {TABS.map((each) => (
            <button
              key={each}
              type="button"
              aria-pressed={each === tab}
              onClick={() => changeQuery({ tab: each === "list" ? undefined : each })}
            >
              {TAB_TITLES[each]}
            </button>
          ))}
        </div>
        {tab === "list" && (
          <input
            type="search"
            aria-label="Filter"
            placeholder="Filter: name, seed=1, score>100"
            value={filter}
            onBlur={() => setTyped(false)}
            onInput={({ currentTarget }) => {
              changeQuery({ filter: currentTarget.value || undefined }, typed);
              setTyped(true);
            }}
          />
        )}
        <span class="hint">
          {filter && tab === "list" && `${listed.runs.length} listed · `}
          {`${chosen.length} of ${runs.length} ticked`}
          {gone > 0 && ` · ${gone} no longer in the folder`}
        </span>
        <button type="button" disabled={!ticked.length} onClick={() => changeQuery(ticking([]))}>
          Untick all
        </button>
      </div>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: keys scroll only what has the focus */}
      <div key={tab} class="pane" tabIndex={0}>
        {tab === "list" && <List {...listed} ticked={ticked} colors={colors} choices={choices} />}
        {tab === "settings" && <Settings runs={chosen} />}
        {tab === "videos" && <Videos runs={chosen} overview={overview} />}
        {tab === "failures" && <Failures runs={chosen} />}
      </div>
    </div>
  );
}

function CurveControls({ runs, choices }: { runs: Run[]; choices: Choices }) {
  const { curve, seedsApart, from, to } = choices;
  const infos = runs.flatMap((run) => run.infos).map((key) => `info:${key}`);
  const curves = [...new Set(["return", "length", ...infos.sort(), curve])];
  return (
    <>
      <label title="The mean of the last 100 episodes">
        Curve
        <select
          value={curve}
          onChange={({ currentTarget }) => changeQuery({ curve: currentTarget.value })}
        >
          {curves.map((each) => (
            <option key={each} value={each}>
              {each.replace(/^info:/, "")}
            </option>
          ))}
        </select>
      </label>
      <label>
        <input
          type="checkbox"
          checked={!seedsApart}
          onChange={() => changeQuery({ seeds: seedsApart ? undefined : "apart" })}
        />
        Group seeds
      </label>
      <div class="group">
        <NumberField
          label="From"
          placeholder="0"
          value={from}
          onChange={(step) => changeQuery({ from: step?.toString() })}
        />
        <NumberField
          label="To"
          placeholder="end"
          value={to}
          onChange={(step) => changeQuery({ to: step?.toString() })}
        />
        <button
          type="button"
          disabled={from === undefined && to === undefined && !choices.problem}
          onClick={() => changeQuery({ from: undefined, to: undefined })}
        >
          All steps
        </button>
      </div>
    </>
  );
}
