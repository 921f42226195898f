// The theme and all drawing, for reports and the live view. A spec is Plotly's {data, layout}; a plot over time
// also has `time`. Those zoom together, and are redrawn from their bins at each zoom, so that a long run is as
// quick to explore as a short one.
"use strict";

const Plots = (() => {
  const COLUMNS = 1200;
  const CONFIG = { displayModeBar: false, showTips: false, typesetMath: false, doubleClick: false };
  const VARIABLES = "paper ink muted grey grid axis blank strong pass fail link navy teal brown".split(" ");
  const DAY = 86400;
  const TICK_STEPS = [1, 5, 15, 30, 60, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200].concat(
    [1, 2, 4, 7, 14, 28, 91, 182, 364, 1820].map((days) => days * DAY),
  );
  const plots = new Map(); // the spec of each figure
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const tooltip = Object.assign(document.createElement("div"), { className: "tooltip", hidden: true });
  let zoomed = null; // [from, to] in seconds

  // ---- Colours. A spec has the light theme's, and page.css pairs each with its dark one.

  function theme() {
    const style = getComputedStyle(document.documentElement);
    const isDark = dark.matches && style.colorScheme.includes("dark");
    const pairs = VARIABLES.map((name) => style.getPropertyValue(`--${name}`).match(/#\w{6}/g));
    const rgba = (hex) => `rgba(${hex.match(/\w\w/g).map((byte) => parseInt(byte, 16))},`;
    const swaps = new Map(isDark ? pairs.flatMap((pair) => [pair, pair.map(rgba)]) : []);
    const recolour = (value, key = "") => {
      const isColour = key.includes("color");
      if (typeof value === "string" && isColour) return value.replace(/^#\w{6}|^rgba\(.*,/, (c) => swaps.get(c) ?? c);
      if (Array.isArray(value)) return value.map((each) => recolour(each, key));
      if (value?.constructor !== Object) return value;
      return Object.fromEntries(Object.entries(value).map(([own, each]) => [own, recolour(each, own)]));
    };
    return { recolour, ...Object.fromEntries(VARIABLES.map((name, n) => [name, pairs[n][Number(isDark)]])) };
  }

  function template({ paper, ink, muted, grid, axis }) {
    const both = {
      gridcolor: grid, linecolor: axis, zerolinecolor: axis, zeroline: false, fixedrange: true, automargin: true,
      ticklabelstandoff: 3, exponentformat: "none", separatethousands: true, title: { standoff: 8, font: { size: 12 } },
    };
    const layout = {
      font: { family: "system-ui, sans-serif", size: 12, color: muted },
      paper_bgcolor: paper,
      plot_bgcolor: paper,
      margin: { l: 48, r: 12, t: 12, b: 44 },
      xaxis: { ...both, showline: true, ticks: "outside", tickcolor: axis },
      yaxis: both,
      showlegend: false,
      legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
      hovermode: "closest",
      hoverlabel: { bgcolor: paper, bordercolor: axis, font: { color: ink } },
      annotationdefaults: { xref: "paper", yref: "paper", xanchor: "left", yanchor: "bottom", showarrow: false },
    };
    return { layout };
  }

  // ---- Time. The axis is always linear, so that an hour which a clock repeats or skips is drawn once.

  const toAxis = (time, seconds) => (seconds - (time.origin ?? 0)) / (time.unit ?? 1);
  const fromAxis = (time, x) => (time.origin ?? 0) + x * (time.unit ?? 1);

  // `clock` has [from when, seconds ahead of UTC, zone] for each stretch. The browser's own zone plays no part.
  function clockAt(time, seconds) {
    const [, ahead, zone] = time.clock.findLast(([since]) => since <= seconds) ?? time.clock[0];
    const local = Math.floor(seconds + ahead), text = new Date(local * 1000).toISOString();
    const day = time.dated ? text.slice(0, 10) : `day ${Math.floor(local / DAY) + 1}`;
    return { day, hour: text.slice(11, 19), zone };
  }

  function timeText(time, seconds) {
    const clock = time.clock && Object.values(clockAt(time, seconds)).join(" ").trim();
    if (clock) return time.dated ? clock : `${seconds.toFixed(3)} s, ${clock}`;
    return `${toAxis(time, seconds).toFixed(3)} ${{ 3600: "h", [DAY]: "days" }[time.unit] ?? "s"}`;
  }

  function clockTicks(time, from, to, most) {
    const step = TICK_STEPS.find((each) => (to - from) / each <= most) ?? TICK_STEPS.at(-1);
    const tickvals = [], ticktext = [];
    let last = "", previous = -Infinity;
    time.clock.forEach(([since, ahead], n) => {
      const first = n ? Math.max(from, since) : from, until = time.clock[n + 1]?.[0] ?? Infinity;
      for (let at = Math.ceil((first + ahead) / step) * step - ahead; at <= to && at < until; at += step) {
        if (at - previous < 0.6 * step) continue;
        const { day, hour } = clockAt(time, at);
        tickvals.push(toAxis(time, at));
        ticktext.push(step >= DAY ? day : `${hour.slice(0, step < 60 ? 8 : 5)}${day === last ? "" : `<br>${day}`}`);
        [last, previous] = [day, at];
      }
    });
    return { tickvals, ticktext, tickangle: 0 };
  }

  // ---- Traces over time: `bins` become an outline, `marks` triangles and `spans` rectangles.

  const floats = (values) =>
    typeof values === "string" ? new Float32Array(Uint8Array.from(atob(values), (c) => c.charCodeAt(0)).buffer) : values;

  // The least and most of some bins. With no value in them, the least is the greater.
  function extremes({ low, high }, first, stop) {
    let least = Infinity, most = -Infinity;
    for (let bin = Math.max(first, 0); bin < Math.min(stop, low.length); bin++) {
      if (low[bin] < least) least = low[bin];
      if (high[bin] > most) most = high[bin];
    }
    return [least, most];
  }

  // One closed shape for each unbroken stretch: along the highs, and back along the lows.
  function outline({ bins, grounded }, time, from, to) {
    const { start, step, low } = bins;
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
      const [least, most] = extremes(bins, bin, end);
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
    return { x: points.map((point) => point[0]), y: points.map((point) => point[1]), hoverinfo: "skip" };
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
        ([at, on, kind, watts]) => `${marks.names[kind]} ${on ? "on" : "off"} at ${timeText(time, at)}${change(watts)}`,
      ),
      marker: {
        size: 9,
        symbol: edges.map(([, on]) => (on ? "triangle-up" : "triangle-down")),
        color: edges.map(([, , kind]) => marks.colours[kind]),
      },
    };
  }

  // Spans that cannot be told apart are one, or their outlines would hide the power. It is as high as the share
  // of its time that was lost.
  function rectangles(trace, time, from, to) {
    const spans = [];
    for (const [start, stop] of trace.spans) {
      const last = spans.at(-1);
      if (!(start - last?.[1] < (to - from) / (COLUMNS / 3))) spans.push([start, stop, stop - start]);
      else [last[1], last[2]] = [Math.max(stop, last[1]), last[2] + stop - start];
    }
    const height = ([start, stop, lost]) => (lost < stop - start ? Math.max(lost / (stop - start), 0.04) : 1);
    return {
      x: spans.flatMap(([from, to]) => [...[from, from, to, to].map((at) => toAxis(time, at)), null]),
      y: spans.map(height).flatMap((top) => [0, top, top, 0, null]),
      hoverinfo: "skip",
    };
  }

  // ---- The tooltip of a plot over time. It reads the bins under the pointer, not the outline's corners.

  const wattsText = (watts) => {
    const digits = Math.abs(watts) < 999.95 ? 1 : 0;
    return watts.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" });
  };

  function reading({ bins, name }, from, to) {
    const [first, last] = [from, to].map((seconds) => Math.floor((seconds - bins.start) / bins.step));
    const [least, most] = extremes(bins, first, last + 1);
    return `${name} ${least > most ? "not known" : `${[...new Set([least, most].map(wattsText))].join(" to ")} W`}`;
  }

  function tooltipLines(figure, { clientX, clientY }) {
    const { data, time } = plots.get(figure), layout = figure._fullLayout, { xaxis } = layout;
    const box = figure.getBoundingClientRect(), x = clientX - box.left - xaxis._offset, y = clientY - box.top;
    const under = data.find(({ bins, yaxis = "y" }) => {
      const { _offset, _length } = layout[yaxis.replace("y", "yaxis")];
      return bins && y >= _offset - 3 && y <= _offset + _length + 3;
    });
    if (!under || x < 0 || x > xaxis._length) return [];
    const [from, at, to] = [x - 1, x, x + 1].map((pixel) => fromAxis(time, xaxis.p2c(pixel)));
    const together = under.heading ? data.filter((each) => each.heading === under.heading) : [under];
    const lost = data.flatMap(({ spans = [], name }) =>
      spans.filter(([start, stop]) => start <= to && stop >= from).map(([, , cause]) => (cause ? `${name}: ${cause}` : name)),
    );
    return [under.heading, ...together.map((each) => reading(each, from, to)), ...new Set(lost), timeText(time, at)];
  }

  function showTooltip(event) {
    const lines = plots.get(event.currentTarget)?.time ? tooltipLines(event.currentTarget, event).filter(Boolean) : [];
    tooltip.hidden = !lines.length;
    if (tooltip.hidden) return;
    tooltip.textContent = lines.join("\n");
    document.body.append(tooltip);
    const left = Math.min(event.clientX + 14, document.documentElement.clientWidth - tooltip.offsetWidth - 4);
    const above = event.clientY - tooltip.offsetHeight - 12;
    tooltip.style.translate = `${left}px ${above < 0 ? event.clientY + 18 : above}px`;
  }

  // ---- Drawing

  function render(figure, colours = theme()) {
    const { data, layout, time } = plots.get(figure);
    const view = { ...colours.recolour(layout), template: template(colours), width: figure.clientWidth || undefined };
    let traces = data;
    if (time) {
      const [from, to] = zoomed ?? [time.start, time.stop];
      traces = data.map((trace) => {
        const { bins, marks, spans, ...style } = trace;
        return { ...style, ...(bins ? outline : marks ? triangles : spans ? rectangles : Object)(trace, time, from, to) };
      });
      for (const axis of zoomed ? Object.values(view) : []) {
        if (axis?.rangemode) axis.rangemode = "normal"; // so that small steps show
      }
      const ticks = time.clock && !time.unit && clockTicks(time, from, to, Math.max((figure.clientWidth - 90) / 85, 3));
      view.xaxis = { ...view.xaxis, ...ticks, range: [from, to].map((at) => toAxis(time, at)), fixedrange: false };
    }
    figure.style.height = `${layout.height}px`;
    return Plotly.react(figure, colours.recolour(traces), view, CONFIG);
  }

  function listen(figure) {
    const secondsAt = (x) => fromAxis(plots.get(figure).time, x);
    // Plotly takes any touch for a drag. Kept from it, a swipe up or down scrolls, and one across zooms.
    figure.addEventListener("touchstart", (event) => event.stopPropagation(), { capture: true, passive: true });
    let touched;
    figure.onpointerdown = (event) => (touched = event.pointerType === "touch" ? event.clientX : NaN);
    figure.onpointerup = ({ clientX }) => {
      if (!(plots.get(figure)?.time && Math.abs(clientX - touched) > 24)) return;
      const { xaxis } = figure._fullLayout, left = figure.getBoundingClientRect().left + xaxis._offset;
      const pixels = [touched, clientX].map((x) => Math.min(Math.max(x - left, 0), xaxis._length));
      zoom(...pixels.sort((a, b) => a - b).map((pixel) => secondsAt(xaxis.p2c(pixel))));
    };
    figure.onmousemove = showTooltip;
    figure.onmouseleave = () => (tooltip.hidden = true);
    figure.on("plotly_relayout", (change) => {
      if (plots.get(figure).time && Object.keys(change).some((key) => key.startsWith("xaxis.range"))) {
        zoom(...figure.layout.xaxis.range.map(secondsAt));
      }
    });
    figure.on("plotly_doubleclick", () => plots.get(figure).time && zoom());
    resizing.observe(figure);
  }

  const resizing = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (plots.has(target) && target.clientWidth && target.clientWidth !== target.layout.width) render(target);
    }
  });

  /** Draws a spec in a figure, or redraws the figure with a new one. By default it is the JSON after the figure. */
  function draw(figure, spec = JSON.parse(figure.nextElementSibling.textContent)) {
    for (const old of plots.keys()) if (!old.isConnected) remove(old);
    for (const { bins } of spec.data) {
      if (bins) Object.assign(bins, { low: floats(bins.low), high: floats(bins.high ?? bins.low) });
    }
    const known = plots.has(figure);
    figure.classList.toggle("over-time", Boolean(spec.time));
    plots.set(figure, spec);
    const drawn = render(figure);
    if (!known) listen(figure);
    return drawn;
  }

  /** Frees a figure. One that has left the document is freed by the next `draw`. */
  function remove(figure) {
    plots.delete(figure);
    resizing.unobserve(figure);
    Plotly.purge(figure);
  }

  /** Draws every figure again, in the present theme and at its present width. */
  function redraw(figures = [...plots.keys()]) {
    const colours = theme();
    tooltip.hidden = true;
    return Promise.all(figures.map((figure) => render(figure, colours)));
  }

  /** Shows these seconds in every plot over time, or with no arguments all of them. */
  function zoom(from, to) {
    zoomed = to > from ? [from, to] : null;
    document.body.toggleAttribute("data-zoomed", Boolean(zoomed));
    return redraw([...plots.keys()].filter((figure) => plots.get(figure).time));
  }

  dark.addEventListener("change", () => redraw());
  addEventListener("scroll", () => (tooltip.hidden = true), { passive: true });
  document.addEventListener("click", ({ target }) => target.matches("button.reset") && zoom());
  return { draw, remove, redraw, zoom, has: (figure) => plots.has(figure) };
})();
