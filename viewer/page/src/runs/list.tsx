// The list of runs, with a column for each setting in which they differ.

import { useMemo } from "preact/hooks";
import { measured, whole } from "../format";
import type { Run } from "../messages";
import { Empty } from "../notes";
import { changeQuery } from "../route";
import { type Choices, ticking } from "./choices";
import type { Filtered } from "./filter";
import { settingOf, sorted, sweptKeys } from "./sweep";

const when = new Intl.DateTimeFormat("en", {
  month: "short",
  day: "numeric",
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
});

interface Props extends Filtered {
  ticked: string[];
  colors: Map<string, string>;
  choices: Choices;
}

export function List({ runs, problem, ticked, colors, choices: { sort, descending } }: Props) {
  const keys = useMemo(() => sweptKeys(runs), [runs]);
  const rows = useMemo(() => sorted(runs, sort, descending), [runs, sort, descending]);
  if (problem) return <Empty title="The filter is not understood">{problem}</Empty>;
  if (!runs.length) {
    return (
      <Empty title="No run passes the filter">
        Each word must be part of a name, or a comparison such as seed=1 or score&gt;100.
      </Empty>
    );
  }
  const isTicked = new Set(ticked);
  const tick = (some: Run[], on: boolean) => {
    const names = new Set(ticked);
    for (const { name } of some) on ? names.add(name) : names.delete(name);
    changeQuery(ticking([...names]));
  };
  const count = runs.filter((run) => isTicked.has(run.name)).length;
  const heading = (column: string, title: string, largestFirst = false) => {
    const next = sort === column ? !descending : largestFirst;
    return (
      <button type="button" onClick={() => changeQuery({ sort: `${next ? "-" : ""}${column}` })}>
        {title}
      </button>
    );
  };
  const order = (column: string) =>
    sort !== column ? undefined : descending ? "descending" : "ascending";
  const columns: [string, string, boolean?][] = [
    ["score", "Score", true],
    ["steps", "Steps", true],
    ["env", "Environment"],
    ...keys.map((key): [string, string] => [`setting:${key}`, key]),
    ["started", "Started", true],
  ];
  return (
    <table class="list">
      <thead>
        <tr>
          <th aria-sort={order("name")}>
            <div class="name">
              <input
                type="checkbox"
                aria-label="All listed runs"
                checked={count === runs.length}
                indeterminate={0 < count && count < runs.length}
                onChange={() => tick(runs, count < runs.length)}
              />
              {heading("name", "Name")}
            </div>
          </th>
          {columns.map(([column, title, largestFirst]) => (
            <th key={column} aria-sort={order(column)}>
              {heading(column, title, largestFirst)}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((run) => (
          <tr key={run.name}>
            <th>
              <label class="name">
                <input
                  type="checkbox"
                  checked={isTicked.has(run.name)}
                  onChange={({ currentTarget }) => tick([run], currentTarget.checked)}
                />
                <i class="swatch" style={{ background: colors.get(run.name) ?? "" }} />
                {run.name}
              </label>
              <p class="swept">{inWords(run, keys)}</p>
              {run.state !== "finished" && !run.problem && <p class="remark">{run.state}</p>}
              {run.problem && <p class="problem">{run.problem}</p>}
            </th>
            <td>{measured(run.score)}</td>
            <td>{whole(run.steps)}</td>
            <td>{run.env}</td>
            {keys.map((key) => (
              <td key={key}>{settingOf(run, key)}</td>
            ))}
            <td>{when.format(new Date(Math.min(1000 * run.started, 8e15)))}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** For a window that is too narrow for the columns. */
function inWords(run: Run, keys: string[]): string {
  const known = keys.filter((key) => settingOf(run, key) !== undefined);
  return known.map((key) => `${key}=${settingOf(run, key)}`).join(" ");
}
