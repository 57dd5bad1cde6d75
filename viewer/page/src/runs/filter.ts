// The list's filter: words, each a part of a name or a comparison such as `score>=100`.

import type { Run } from "../messages";
import { cellOf, compare, settingKeys } from "./sweep";

const OWN_COLUMNS = {
  name: "name",
  env: "env",
  environment: "env",
  score: "score",
  steps: "steps",
};

const SIGNS = new Map<string, (order: number) => boolean>([
  ["=", (order) => order === 0],
  ["==", (order) => order === 0],
  ["!=", (order) => order !== 0],
  ["<", (order) => order < 0],
  ["<=", (order) => order <= 0],
  [">", (order) => order > 0],
  [">=", (order) => order >= 0],
]);

export interface Filtered {
  /** Those that every word fits. None if there is a problem. */
  runs: Run[];
  /** Why the filter is not understood. */
  problem?: string;
}

type Test = (run: Run) => boolean;

const plain = (text: string | number) => String(text).toLowerCase().replaceAll(" ", "");
const isNumber = (text: string) => text !== "" && !Number.isNaN(Number(text));

export function filtered(runs: Run[], filter: string): Filtered {
  const joined = filter.replace(/\s*([!=<>]+)\s*/g, "$1");
  const tests = (joined.match(/(?:\[[^\]]*\]|\S)+/g) ?? []).map((word) => testOf(word, runs));
  const problem = tests.find((test) => typeof test === "string");
  if (problem) return { runs: [], problem };
  return { runs: runs.filter((run) => (tests as Test[]).every((test) => test(run))) };
}

/** Or why the word is not understood. */
function testOf(word: string, runs: Run[]): Test | string {
  const inName: Test = (run) => plain(`${run.name}/${run.env}`).includes(plain(word));
  const [, key = "", sign = "", given = ""] = /^([^!=<>]*)([!=<>]+)(.*)$/.exec(word) ?? [];
  if (!sign) return inName;
  const test = comparisonOf(columnOf(key, runs), key, sign, plain(given), runs);
  // A sweep's folders are often named like `lr=0.1`.
  return typeof test === "string" && runs.some(inName) ? inName : test;
}

function columnOf(key: string, runs: Run[]): string | undefined {
  const settings = settingKeys(runs).map((each) => [plain(each), `setting:${each}`] as const);
  const columns = new Map<string, string>([...settings, ...Object.entries(OWN_COLUMNS)]);
  return columns.get(plain(key).replaceAll("-", "_"));
}

function comparisonOf(
  column: string | undefined,
  key: string,
  sign: string,
  given: string,
  runs: Run[],
): Test | string {
  const holds = SIGNS.get(sign);
  if (!key || !given) return `${sign} needs a setting before it and a value after it.`;
  if (!holds) return `${sign} is not one of =, !=, <, <=, > and >=.`;
  if (!column) return `No run has a setting named ${key}.`;
  const wanted = /^-?\d{1,3}([,_]\d{3})+$/.test(given) ? given.replace(/[,_]/g, "") : given;
  const cells = runs.flatMap((run) => cellOf(run, column) ?? []).map(plain);
  const isOrder = /[<>]/.test(sign);
  if (isOrder && cells.length && !cells.some(isNumber)) return `${key} is not a number.`;
  if ((isOrder || cells.every(isNumber)) && !isNumber(wanted)) return `${given} is not a number.`;
  return (run) => {
    const cell = cellOf(run, column);
    if (cell === undefined || (isOrder && !isNumber(plain(cell)))) return sign === "!=";
    return holds(compare(plain(cell), wanted));
  };
}
