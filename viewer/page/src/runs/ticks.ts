// Which runs are charted, as runs come and go.

import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Run } from "../messages";
import { changeQuery } from "../route";
import { ticking } from "./choices";

const LINES_AT_FIRST = 6;

/** The names of those that the address lists, or else of the newest settings' runs. */
export function useTicked(runs: Run[], listed: string[] | undefined): string[] {
  const before = useRef(runs);
  useLayoutEffect(() => {
    const joining = listed ? laterSeeds(before.current, runs, listed) : [];
    before.current = runs;
    if (listed && joining.length) changeQuery(ticking([...listed, ...joining]), true);
  }, [runs, listed]);
  return useMemo(() => listed ?? newest(runs), [runs, listed]);
}

function newest(runs: Run[]): string[] {
  const sound = runs.filter((run) => !run.problem);
  const groups = [...new Set(sound.map((run) => run.group))].slice(0, LINES_AT_FIRST);
  return sound.filter((run) => groups.includes(run.group)).map((run) => run.name);
}

/** The runs that have joined a setting of which all runs were ticked. */
function laterSeeds(before: Run[], now: Run[], ticked: string[]): string[] {
  const groups = Map.groupBy(before, (run) => run.group);
  const isTicked = (run: Run) => ticked.includes(run.name);
  return now
    .filter((run) => !isTicked(run) && groups.get(run.group)?.every(isTicked))
    .map((run) => run.name);
}
