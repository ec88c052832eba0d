// Bounds on the time range of a plot.
const maxWindowSeconds = 600;
const minWindowSeconds = 30;
const height = 150;

const legendFormat = new Intl.NumberFormat("en", {
  maximumFractionDigits: 0,
  maximumSignificantDigits: 2,
  roundingPriority: "morePrecision",
});
const axisFormat = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const timeFormat = new Intl.DateTimeFormat("en", { timeStyle: "medium", hourCycle: "h23", timeZone: "UTC" });

const formatTime = (seconds) => timeFormat.format(seconds * 1000);
const getColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// Returns a function that appends an element's data-published, data-acked and data-backlog to the page's two
// plots. That function ignores an element without these attributes.
export function createPlotUpdater() {
  if (!document.getElementById("rate-plot")) return () => {};
  const appendRates = createPlot("rate-plot", { Published: "accent", Acked: "ok" });
  const appendBacklog = createPlot("backlog-plot", { Backlog: "warning" });
  let previous;
  return ({ dataset }) => {
    if (!dataset.backlog) return;
    const current = { time: Date.now() / 1000, published: Number(dataset.published), acked: Number(dataset.acked) };
    // A counter decreases when a topic or group is deleted. The rate of that interval is undefined.
    const computeRate = (counter) => {
      const increase = current[counter] - previous[counter];
      return increase >= 0 ? increase / (current.time - previous.time) : null;
    };
    if (previous) appendRates(current.time, computeRate("published"), computeRate("acked"));
    appendBacklog(current.time, Number(dataset.backlog));
    previous = current;
  };
}

// Creates a plot with one series for each label of colorsByLabel, and returns a function that appends a
// sample: a time in seconds, then one value for each series.
function createPlot(elementId, colorsByLabel) {
  const element = document.getElementById(elementId);
  const data = [[], ...Object.keys(colorsByLabel).map(() => [])];
  const axisStyle = {
    stroke: () => getColor("muted"),
    grid: { stroke: () => getColor("border"), width: 1 },
    ticks: { show: false },
  };
  // The legend shows the value under the pointer, or the latest value when the pointer is outside the plot.
  const createLegendFormatter = (format) => (plot, hoveredValue, seriesIndex, hoveredIndex) => {
    const value = hoveredIndex == null ? data[seriesIndex].at(-1) : hoveredValue;
    return value == null ? "–" : format(value);
  };
  const options = {
    width: element.clientWidth,
    height,
    cursor: { drag: { x: false }, y: false },
    scales: {
      x: { range: (_, min, max) => (max == null ? [null, null] : [Math.min(min, max - minWindowSeconds), max]) },
      y: { range: (_, __, max) => [0, Math.max(max * 1.15, 4)] },
    },
    axes: [
      { ...axisStyle, size: 28, space: 90, values: (_, ticks) => ticks.map(formatTime) },
      { ...axisStyle, size: 48, space: 24, values: (_, ticks) => ticks.map(axisFormat.format) },
    ],
    series: [
      { label: "UTC", value: createLegendFormatter(formatTime) },
      ...Object.entries(colorsByLabel).map(([label, colorName]) => ({
        label,
        width: 2,
        stroke: () => getColor(colorName),
        fill: () => `${getColor(colorName)}18`,
        points: { show: false },
        value: createLegendFormatter(legendFormat.format),
      })),
    ],
  };
  const plot = new uPlot(options, data, element);
  new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height })).observe(element);
  return (...sample) => {
    data.forEach((column, i) => column.push(sample[i]));
    while (data[0][0] < sample[0] - maxWindowSeconds) data.forEach((column) => column.shift());
    plot.setData(data);
    plot.setLegend({ idx: plot.cursor.idx });
  };
}
