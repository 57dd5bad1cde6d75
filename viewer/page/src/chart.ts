// A line chart that fills its element.

import uPlot from "uplot";
import { h } from "./dom";

export class Chart {
  readonly element = h("div", { className: "chart" });
  private readonly plot: uPlot;
  private readonly resizer: ResizeObserver;

  constructor(xLabel: string, lines: { label: string; color: string }[], legend = false) {
    const rule = { stroke: "#ffffff12", width: 1 };
    const axis = { stroke: "#8b95a7", grid: rule, ticks: rule, font: "11px system-ui, sans-serif" };
    const whole = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9].flatMap((n) => [1, 2, 5].map((m) => m * 10 ** n));
    const options: uPlot.Options = {
      width: 300,
      height: 100,
      legend: { show: legend },
      cursor: { show: legend },
      scales: { x: { time: false } },
      axes: [
        { ...axis, size: 28, incrs: whole },
        { ...axis, size: 56, space: 22 },
      ],
      series: [
        { label: xLabel },
        ...lines.map(({ label, color }) => ({ label, stroke: color, width: 1.75, spanGaps: true })),
      ],
    };
    this.plot = new uPlot(options, [[], ...lines.map(() => [])], this.element);
    this.resizer = new ResizeObserver(() => {
      const { clientWidth: width, clientHeight: height } = this.element;
      this.plot.setSize({ width, height: height - (legend ? 36 : 0) });
    });
    this.resizer.observe(this.element);
  }

  show(data: uPlot.AlignedData): void {
    this.plot.setData(data);
  }

  dispose(): void {
    this.resizer.disconnect();
    this.plot.destroy();
  }
}
