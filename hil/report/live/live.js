// Puts each part that the server sends in its place, and says when none has come for a while.
"use strict";

const STALE_AFTER = 3000, RETRY_AFTER = 1000; // milliseconds
const part = (id) => document.getElementById(id);
const specs = new Map();
let waiting = {}, heardAt = Date.now(), ended = false, timer = null;

function fit(figure) {
  const spec = specs.get(figure);
  if (spec && window.Plotly) Plots.draw(figure, { ...spec, layout: { ...spec.layout, height: Math.max(figure.parentElement.clientHeight, 80) } });
}

// A figure stays in its place and is redrawn, so that a zoom and a tooltip last.
function plot(figure, html) {
  const json = Object.assign(document.createElement("template"), { innerHTML: html }).content.querySelector("script");
  if (json) specs.set(figure, JSON.parse(json.textContent));
  else if (specs.delete(figure) && Plots.has(figure)) Plots.remove(figure), figure.replaceChildren();
  fit(figure);
}

// Only the newest of each part is drawn, however far this page has fallen behind.
function draw() {
  const parts = waiting;
  [waiting, timer] = [{}, null];
  const isPlot = ([id]) => part(id).tagName === "FIGURE";
  for (const [id, html] of Object.entries(parts).filter((each) => !isPlot(each))) part(id).innerHTML = html;
  const marks = [part("alarms").firstChild && "ALARM", part("verdict").querySelector("strong")?.textContent];
  document.title = [...marks, document.querySelector("h1")?.textContent, "hil"].filter(Boolean).join(" · ");
  for (const [id, html] of Object.entries(parts).filter(isPlot)) plot(part(id), html);
}

function markStale() {
  const silence = Date.now() - heardAt, stale = !ended && silence > STALE_AFTER;
  document.body.toggleAttribute("data-stale", stale);
  part("stale").hidden = !stale;
  if (stale) part("stale").textContent = `STALE: nothing from hil for ${Math.round(silence / 1000)} s, so all below may be out of date. Trying again.`;
}

// After the end it still tries, so that a page on a fixed port follows the next run.
function connect() {
  const source = new EventSource("events");
  source.onmessage = ({ data }) => {
    const { parts, last } = JSON.parse(data);
    Object.assign(waiting, parts);
    [heardAt, ended] = [Date.now(), last];
    timer ??= setTimeout(draw);
    markStale();
  };
  source.onerror = () => {
    source.close();
    setTimeout(connect, RETRY_AFTER);
  };
}

const resizing = new ResizeObserver((boxes) => setTimeout(() => boxes.forEach(({ target }) => fit(target.firstChild))));
for (const figure of document.querySelectorAll("figure")) resizing.observe(figure.parentElement);
addEventListener("load", () => document.querySelectorAll("figure").forEach(fit));
setInterval(markStale, 500);
connect();
