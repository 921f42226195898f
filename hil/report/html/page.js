// Draws each <figure> from the JSON after it. Plots over time zoom together, and are redrawn from
// their bins at each zoom, so that a long run is as quick to explore as a short one.
"use strict";

const COLUMNS = 1200;
const AXIS = {
  gridcolor: "#eef0f3", linecolor: "#c9d0d8", zerolinecolor: "#dde2e7", zeroline: false, fixedrange: true,
  automargin: true, ticklabelstandoff: 3,
  exponentformat: "none", separatethousands: true, title: { standoff: 8, font: { size: 12 } },
};
const TEMPLATE = {
  layout: {
    font: { family: "system-ui, sans-serif", size: 12, color: "#5f6b78" },
    margin: { l: 48, r: 12, t: 12, b: 44 },
    xaxis: { ...AXIS, showline: true, ticks: "outside", tickcolor: "#c9d0d8" },
    yaxis: AXIS,
    showlegend: false,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", bordercolor: "#c9d0d8", font: { color: "#26303b" } },
    annotationdefaults: { xref: "paper", yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false },
  },
};
const CONFIG = { responsive: true, displayModeBar: false, showTips: false, typesetMath: false, doubleClick: false };
const timelines = [];

const floats = (text) => new Float32Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);

// Between seconds and the axis, which counts from the start unless it shows dates.
function toAxis(time, seconds) {
  if (time.unit) return (seconds - time.start) / time.unit;
  return new Date(seconds * 1000).toISOString().slice(0, -1).replace("T", " ");
}

function fromAxis(time, x) {
  if (time.unit) return time.start + x * time.unit;
  return Date.parse(x.includes(" ") ? `${x.replace(" ", "T")}Z` : x) / 1000;
}

// One closed shape for each unbroken stretch: along the highs, and back along the lows.
function outline({ bins, grounded }, time, from, to) {
  const { start, step, low, high } = bins;
  const first = Math.max(Math.floor((from - start) / step), 0);
  const stop = Math.min(Math.ceil((to - start) / step), low.length);
  const width = Math.max(Math.ceil((stop - first) / COLUMNS), 1);
  const points = [];
  let back = [];
  const close = () => {
    if (back.length) points.push(...back.reverse(), [null, null]);
    back = [];
  };
  for (let bin = first; bin < stop; bin += width) {
    const end = Math.min(bin + width, stop);
    let least = Infinity, most = -Infinity;
    for (let each = bin; each < end; each++) {
      if (low[each] < least) least = low[each];
      if (high[each] > most) most = high[each];
    }
    if (least > most) {
      close();
      continue;
    }
    for (const x of [bin, end].map((each) => toAxis(time, start + each * step))) {
      points.push([x, grounded ? Math.max(most, 0) : most]);
      back.push([x, grounded ? Math.min(least, 0) : least]);
    }
  }
  close();
  return { x: points.map((point) => point[0]), y: points.map((point) => point[1]) };
}

// Of the edges that would cover one another, the first stands for all.
function triangles({ marks }, time, from, to) {
  const taken = new Set();
  const edges = marks.edges.filter(([at, on]) => {
    const place = 2 * Math.floor(((at - from) / (to - from)) * (COLUMNS / 3)) + on;
    return at >= from && at <= to && !taken.has(place) && taken.add(place);
  });
  const change = (watts) => (watts === undefined ? "" : `, ${watts > 0 ? "+" : ""}${watts} W`);
  return {
    x: edges.map(([at]) => toAxis(time, at)),
    y: edges.map(() => marks.row),
    cliponaxis: false,
    hovertext: edges.map(
      ([at, on, kind, watts]) => `${marks.names[kind]} ${on ? "on" : "off"} at ${at.toFixed(3)} s${change(watts)}`,
    ),
    marker: {
      size: 9,
      symbol: edges.map(([, on]) => (on ? "triangle-up" : "triangle-down")),
      color: edges.map(([, , kind]) => marks.colours[kind]),
    },
  };
}

function drawBetween({ figure, data, layout, time }, from = time.start, to = time.stop) {
  const traces = data.map((trace) => {
    const { bins, marks, ...style } = trace;
    return bins || marks ? { ...style, ...(bins ? outline : triangles)(trace, time, from, to) } : trace;
  });
  const view = structuredClone(layout);
  const range = [from, to].map((seconds) => toAxis(time, seconds));
  for (const axis of to - from < time.stop - time.start ? Object.values(view) : []) {
    if (axis.rangemode) axis.rangemode = "normal"; // so that small steps show
  }
  Object.assign(view.xaxis, { range, fixedrange: false });
  return Plotly.react(figure, traces, view, CONFIG);
}

const zoom = (from, to) => Promise.all(timelines.map((plot) => drawBetween(plot, from, to)));

async function draw(figure) {
  const plot = { figure, ...JSON.parse(figure.nextElementSibling.textContent) };
  plot.layout.template = TEMPLATE;
  if (!plot.time) return Plotly.newPlot(figure, plot.data, plot.layout, CONFIG);
  for (const { bins } of plot.data) {
    if (bins) Object.assign(bins, { low: floats(bins.low), high: floats(bins.high) });
  }
  timelines.push(plot);
  await drawBetween(plot);
  figure.on("plotly_relayout", (change) => {
    if (Object.keys(change).some((key) => key.startsWith("xaxis.range"))) {
      zoom(...figure.layout.xaxis.range.map((x) => fromAxis(plot.time, x)));
    }
  });
  figure.on("plotly_doubleclick", () => zoom());
}

for (const button of document.querySelectorAll("button[data-time]")) {
  button.addEventListener("click", () => {
    zoom(Number(button.dataset.time) - 2, Number(button.dataset.time) + 2);
    timelines[0]?.figure.scrollIntoView({ block: "center" });
  });
}

for (const panel of document.querySelectorAll("details:not([open])")) {
  panel.addEventListener("toggle", () => panel.querySelectorAll("figure").forEach(draw), { once: true });
}

(async () => {
  for (const figure of document.querySelectorAll("figure:not(details:not([open]) *)")) {
    await new Promise((resume) => setTimeout(resume)); // lets the browser show what is ready
    await draw(figure);
  }
  document.body.dataset.drawn = "";
})();
