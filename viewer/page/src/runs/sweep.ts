// Runs as a sweep: how they differ, and their order.

import type { Run } from "../messages";

const compareText = new Intl.Collator("en", { numeric: true }).compare;

export const hasSettings = (run: Run) => Object.keys(run.settings).length > 0;

/** A run's own, and never one that every object has, such as "constructor". */
export function settingOf(run: Run, key: string): string | undefined {
  return Object.hasOwn(run.settings, key) ? run.settings[key] : undefined;
}

export function settingKeys(runs: Run[]): string[] {
  return [...new Set(runs.flatMap((run) => Object.keys(run.settings)))];
}

/** A run whose settings cannot be read has no say. */
export function differingKeys(runs: Run[]): string[] {
  const known = runs.filter(hasSettings);
  const count = (key: string) => new Set(known.map((run) => settingOf(run, key))).size;
  return settingKeys(known).filter((key) => count(key) > 1);
}

/** Those that differ within one environment and algorithm, since each has presets of its own. */
export function sweptKeys(runs: Run[]): string[] {
  const families = Map.groupBy(runs, (run) => JSON.stringify([run.env, settingOf(run, "algo")]));
  const swept = new Set(["algo", ...[...families.values()].flatMap(differingKeys)]);
  return differingKeys(runs).filter((key) => swept.has(key));
}

/** A column is one of the run's own, or "setting:" and a key. */
export function cellOf(run: Run, column: string): string | number | undefined {
  const { name, env, started, steps, score } = run;
  if (column.startsWith("setting:")) return settingOf(run, column.slice("setting:".length));
  return new Map(Object.entries({ name, env, started, steps, score })).get(column) ?? undefined;
}

export function compare(a: string | number, b: string | number): number {
  const difference = a === "" || b === "" ? Number.NaN : Number(a) - Number(b);
  return Number.isNaN(difference) ? compareText(String(a), String(b)) : difference;
}

/** Runs without a value come last, either way. */
export function sorted(runs: Run[], column: string, descending: boolean): Run[] {
  return runs.toSorted((first, second) => {
    const [a, b] = [cellOf(first, column), cellOf(second, column)];
    const order =
      a === undefined || b === undefined
        ? Number(a === undefined) - Number(b === undefined)
        : compare(a, b) * (descending ? -1 : 1);
    return order || compareText(first.name, second.name);
  });
}
