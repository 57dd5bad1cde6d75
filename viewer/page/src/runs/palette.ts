// The colours of the chart's lines.

const FIRST_COLORS = [
  "#f0b35b",
  "#62b0ff",
  "#6fd39b",
  "#f2739b",
  "#b79cff",
  "#5fe0e6",
  "#e3e96b",
  "#ff7a4d",
  "#e8ecf4",
  "#a08466",
];

const STORED = "envviewer-colors";

/** No two lines share a colour, and a line keeps its own whatever comes and goes, reloads too. */
export class Palette {
  private readonly lastHeld = recall();
  private shown = new Set(this.lastHeld.keys());

  /** For the keys of all the lines that are shown now. */
  colors(keys: string[]): Map<string, string> {
    const [taken, colors] = [new Set<number>(), new Map<string, string>()];
    // Those that were shown already choose first, and one that comes back tries its old colour.
    for (const key of new Set([...keys.filter((each) => this.shown.has(each)), ...keys])) {
      let index = this.lastHeld.get(key);
      if (index === undefined || taken.has(index)) {
        index = 0;
        while (taken.has(index)) index++;
      }
      taken.add(index);
      this.lastHeld.set(key, index);
      colors.set(key, nthColor(index));
    }
    this.shown = new Set(keys);
    remember([...this.lastHeld].filter(([key]) => this.shown.has(key)));
    return colors;
  }
}

function recall(): Map<string, number> {
  try {
    return new Map(JSON.parse(sessionStorage.getItem(STORED) ?? "[]"));
  } catch {
    return new Map();
  }
}

function remember(held: [string, number][]): void {
  try {
    sessionStorage.setItem(STORED, JSON.stringify(held));
  } catch {
    // The browser allows this page no storage.
  }
}

/** The golden angle keeps hues apart for longest. Those that come close differ in lightness. */
function nthColor(index: number): string {
  const lightness = [62, 86, 72, 79][Math.floor(index / 5) % 4];
  return FIRST_COLORS[index] ?? `oklch(${lightness}% 0.14 ${((index * 137.508) % 360).toFixed(1)})`;
}
