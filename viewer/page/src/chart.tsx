// A line chart that fills its element. Mouse, finger and arrow keys all move its cursor.

import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { tickLabels } from "./format";
import type { Values } from "./messages";

export interface Line {
  color: string;
  values: Values;
  /** The lower and the upper edge. */
  band?: [Values, Values];
  /** Thin dashed lines in its colour. */
  dashed?: Values[];
}

interface Props {
  label: string;
  xs: number[];
  lines: Line[];
  /** The position of the line that stands out. */
  focus?: number;
  /** With the position in `xs` that is pointed at. */
  onCursor?(index: number | undefined): void;
  onZoom?(range: [number, number] | undefined): void;
}

const FONT = "11px system-ui, sans-serif";
const SHORTEST_ZOOM = 12; // Pixels.
const WHOLE = [...Array(31).keys()].flatMap((n) => [1, 2, 5].map((m) => m * 10 ** n));

export function Chart(props: Props) {
  const { label, xs, lines, focus, onCursor } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const latest = useRef(props);
  latest.current = props;
  const shape = lines.map(({ color, band, dashed }) => [color, !band, dashed?.length]).join();

  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const made = new uPlot(optionsFor(latest, element), dataOf(latest.current), element);
    if (latest.current.onCursor) listen(made, latest);
    const resizer = new ResizeObserver(() => made.setSize(sizeOf(element)));
    resizer.observe(element);
    plot.current = made;
    return () => {
      resizer.disconnect();
      made.destroy();
    };
  }, [shape]);
  useLayoutEffect(() => plot.current?.setData(dataOf({ xs, lines })), [xs, lines]);
  useLayoutEffect(() => {
    plot.current?.setSeries(focus === undefined ? null : focus + 1, { focus: true });
  }, [focus]);

  const moveCursor = (event: KeyboardEvent) => {
    const chart = plot.current;
    if (!chart || event.altKey) return;
    const [at, last] = [chart.cursor.idx ?? 0, xs.length - 1];
    const stride = event.shiftKey ? 1 : Math.ceil(last / 40);
    const to = { ArrowLeft: at - stride, ArrowRight: at + stride, Home: 0, End: last }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    const x = xs[Math.min(Math.max(to, 0), last)] ?? 0;
    chart.setCursor({ left: Math.max(chart.valToPos(x, "x"), 0), top: 1 });
  };
  return (
    <div
      ref={box}
      class="chart"
      role="img"
      aria-label={label}
      tabIndex={onCursor && 0}
      onKeyDown={moveCursor}
      onBlur={() => plot.current?.setCursor({ left: -10, top: -10 })}
    />
  );
}

const sizeOf = (element: HTMLElement) => ({
  width: element.clientWidth,
  height: element.clientHeight,
});

/** The lines come first, then the edges of their bands, and then the dashed ones. */
function dataOf({ xs, lines }: Pick<Props, "xs" | "lines">): uPlot.AlignedData {
  const [bands, dashed] = [
    lines.flatMap((each) => each.band ?? []),
    lines.flatMap((each) => each.dashed ?? []),
  ];
  return [xs, ...lines.map((line) => line.values), ...bands, ...dashed];
}

function optionsFor(latest: { current: Props }, element: HTMLElement): uPlot.Options {
  const { lines, onCursor } = latest.current;
  const rule = { stroke: "#ffffff12", width: 1 };
  const values = (_: uPlot, ticks: number[]) => tickLabels(ticks);
  const axis = { stroke: "#9aa4b6", grid: rule, ticks: { ...rule, size: 4 }, font: FONT, values };
  const banded = lines.filter((line) => line.band);
  const edge = { width: 0, points: { show: false } };
  return {
    ...sizeOf(element),
    padding: [8, 20, 0, 0],
    legend: { show: false },
    focus: { alpha: 0.2 },
    cursor: {
      show: Boolean(onCursor),
      y: false,
      points: { show: false },
      bind: { mousedown: () => null, dblclick: () => null },
    },
    scales: { x: { time: false, range: (_, min, max) => (min < max ? [min, max] : [0, max + 1]) } },
    axes: [
      { ...axis, size: 26, space: 64, incrs: WHOLE },
      { ...axis, size: widthOfLabels, space: 24 },
    ],
    series: [
      {},
      ...lines.map(({ color }) => ({
        stroke: color,
        width: 1.75,
        points: { show: false, filter: lonePoints, fill: color },
      })),
      ...banded.flatMap(() => [{ ...edge }, { ...edge }]),
      ...lines.flatMap(({ color, dashed = [] }) =>
        dashed.map(() => ({ ...edge, stroke: color, width: 1, dash: [4, 4] })),
      ),
    ],
    bands: banded.map(({ color }, index) => {
      const lower = 1 + lines.length + 2 * index;
      return { series: [lower + 1, lower], fill: `color-mix(in srgb, ${color} 12%, transparent)` };
    }),
    hooks: { setCursor: [(plot) => latest.current.onCursor?.(plot.cursor.idx ?? undefined)] },
  };
}

/** A fixed width would cut the first character, which is the sign, off a long label. */
function widthOfLabels({ ctx }: uPlot, labels: string[] | null): number {
  ctx.save();
  ctx.font = FONT;
  const widths = (labels ?? []).map((label) => ctx.measureText(label).width);
  ctx.restore();
  return Math.ceil(Math.max(24, ...widths)) + 14;
}

/** A value without a neighbour makes no line, and so needs a dot. */
function lonePoints({ data }: uPlot, series: number): number[] | null {
  const values = data[series] ?? [];
  const has = (index: number) => typeof values[index] === "number";
  const lone = [...values.keys()].filter((i) => has(i) && !has(i - 1) && !has(i + 1));
  return lone.length ? lone : null;
}

/** uPlot itself hears only the mouse. */
function listen(plot: uPlot, latest: { current: Props }): void {
  const { over } = plot;
  let start: number | undefined;
  const leftOf = ({ clientX }: PointerEvent) =>
    Math.min(Math.max(clientX - over.getBoundingClientRect().left, 0), over.clientWidth);
  const select = (from: number, to: number) => {
    const size = { width: Math.abs(to - from), height: over.clientHeight };
    plot.setSelect({ left: Math.min(from, to), top: 0, ...size }, false);
  };
  over.onpointerdown = (event) => {
    if (event.button) return;
    over.setPointerCapture(event.pointerId);
    start = leftOf(event);
    plot.setCursor({ left: start, top: 1 });
  };
  over.onpointermove = (event) => start !== undefined && select(start, leftOf(event));
  over.onpointerup = (event) => {
    const end = leftOf(event);
    if (start === undefined || Math.abs(end - start) < SHORTEST_ZOOM) return;
    const [from, to] = [Math.min(start, end), Math.max(start, end)];
    const step = (left: number) => plot.posToVal(left, "x");
    latest.current.onZoom?.([Math.floor(step(from)), Math.ceil(step(to))]);
  };
  over.onlostpointercapture = () => {
    start = undefined;
    select(0, 0);
  };
  over.ondblclick = () => latest.current.onZoom?.(undefined);
}
