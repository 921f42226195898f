// What only a saved report does: it draws its figures once, zooms to a table's times, and gets ready to print.
"use strict";

const plotting = typeof Plots !== "undefined";
const shown = () => [...document.querySelectorAll("figure:not(details:not([open]) *)")];
const drawOnce = (figure) => Plots.has(figure) || Plots.draw(figure);

// A large report holds Plotly compressed.
async function loadPlotly() {
  const packed = document.getElementById("gzipped");
  if (!packed) return;
  const bytes = new Blob([Uint8Array.from(atob(packed.textContent), (c) => c.charCodeAt(0))]);
  const text = await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.body.append(Object.assign(document.createElement("script"), { text }));
}

let drawing = loadPlotly();
function drawInTurn(figures) {
  const pause = () => new Promise((resume) => setTimeout(resume)); // lets the browser show what is ready
  for (const figure of figures) drawing = drawing.then(pause).then(() => drawOnce(figure));
  return drawing;
}

for (const button of document.querySelectorAll("button[data-time]")) {
  button.addEventListener("click", () => {
    if (plotting) Plots.zoom(Number(button.dataset.time) - 2, Number(button.dataset.time) + 2);
    document.querySelector("figure[data-name=power]")?.scrollIntoView({ block: "center" });
  });
}

for (const panel of document.querySelectorAll("details:not([open])")) {
  panel.addEventListener("toggle", () => drawInTurn(panel.open ? panel.querySelectorAll("figure") : []));
}

for (const button of document.querySelectorAll("button[data-open]")) {
  button.addEventListener("click", () => {
    for (const panel of document.querySelectorAll("details")) panel.open = Boolean(button.dataset.open);
  });
}

// A table that is wider than the paper is printed in several, each with the first column.
function divide(box) {
  const widths = [...box.querySelectorAll("th")].map((cell) => cell.offsetWidth);
  const parts = [[0]];
  widths.forEach((width, column) => {
    const used = parts.at(-1).reduce((sum, each) => sum + widths[each], 0);
    if (used + width > box.clientWidth + 1 && parts.at(-1).length > 1) parts.push([0]);
    if (column) parts.at(-1).push(column);
  });
  if (parts.length === 1) return;
  const continued = Object.assign(document.createElement("div"), { className: "continued" });
  for (const columns of parts) {
    const copy = continued.appendChild(box.cloneNode(true));
    for (const row of copy.querySelectorAll("tr")) row.replaceChildren(...columns.map((each) => row.cells[each]));
  }
  box.after(continued);
}

function prepare(printing) {
  document.documentElement.classList.toggle("printing", printing);
  document.querySelectorAll(".continued").forEach((each) => each.remove());
  if (printing) document.querySelectorAll(".table:not(details:not([open]) *)").forEach(divide);
  if (!plotting) return;
  Plots.redraw();
  shown().forEach(drawOnce);
}

addEventListener("beforeprint", () => prepare(true));
addEventListener("afterprint", () => prepare(false));

drawInTurn(shown()).then(() => (document.body.dataset.drawn = ""));
