// What only a saved report does: it draws its figures once, zooms to a table's times, and gets ready to print.
"use strict";

const shown = () => [...document.querySelectorAll("figure:not(details:not([open]) *)")];
const drawOnce = (figure) => Plots.has(figure) || Plots.draw(figure);

for (const button of document.querySelectorAll("button[data-time]")) {
  button.addEventListener("click", () => {
    Plots.zoom(Number(button.dataset.time) - 2, Number(button.dataset.time) + 2);
    document.querySelector("figure[data-name=power]")?.scrollIntoView({ block: "center" });
  });
}

for (const panel of document.querySelectorAll("details:not([open])")) {
  panel.addEventListener("toggle", () => panel.querySelectorAll("figure").forEach(drawOnce), { once: true });
}

(async () => {
  for (const figure of shown()) {
    await new Promise((resume) => setTimeout(resume)); // lets the browser show what is ready
    await drawOnce(figure);
  }
  document.body.dataset.drawn = "";
})();
