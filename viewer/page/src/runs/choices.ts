// What the user has chosen on the Runs screen. It lives in the address alone.

export const TABS = ["list", "settings", "videos", "failures"] as const;

export interface Choices {
  /** The names of the ticked runs, unless none has been ticked or unticked yet. */
  ticked?: string[];
  filter: string;
  /** A column's key. */
  sort: string;
  descending: boolean;
  /** "return", "length", or "info:" and an info's key. */
  curve: string;
  seedsApart: boolean;
  from?: number;
  to?: number;
  tab: (typeof TABS)[number];
  /** What was wrong with the address. */
  problem: string;
}

export function choicesOf(query: URLSearchParams): Choices {
  let problem = "";
  const step = (key: string) => {
    const text = query.get(key);
    if (text === null) return undefined;
    if (/^\d{1,15}$/.test(text)) return Number(text);
    problem = "The link's steps are not whole numbers, and are ignored.";
    return undefined;
  };
  let [from, to] = [step("from"), step("to")];
  if (to !== undefined && to <= (from ?? 0)) {
    [from, to] = [undefined, undefined];
    problem = "The last step must come after the first, so all steps are shown.";
  }
  const sort = query.get("sort") ?? "-started";
  return {
    ticked: query.has("run") ? query.getAll("run").filter(Boolean) : undefined,
    filter: query.get("filter") ?? "",
    sort: sort.replace(/^-/, ""),
    descending: sort.startsWith("-"),
    curve: query.get("curve") ?? "return",
    seedsApart: query.get("seeds") === "apart",
    from,
    to,
    tab: TABS.find((tab) => tab === query.get("tab")) ?? "list",
    problem,
  };
}

/** An empty name keeps "none" apart from "not chosen yet". */
export const ticking = (names: string[]) => ({ run: names.length ? names : [""] });
