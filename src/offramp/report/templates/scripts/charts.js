// Drawing the charts, and their tooltips under a finger.

const FINGER = 18; // pixels from a tap, within which a mark is meant

// The nearest mark that has a tooltip. Vega keeps each element's mark in `__data__`.
function markNear(x, y) {
  for (let radius = 0; radius <= FINGER; radius += 3) {
    for (let step = 0, steps = 1 + 2 * radius; step < steps; step++) {
      const angle = 2 * Math.PI * step / steps;
      const under = document.elementsFromPoint(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
      const mark = under.map((element) => element.__data__).find((item) => item?.tooltip);
      if (mark) return mark;
    }
  }
}

// Vega hides a tooltip when the pointer leaves, which a finger does as it lifts.
function showTooltipsOnTap(chart, view) {
  const show = (event, mark) => view.tooltip()(null, event, mark, mark?.tooltip);
  let isTouch;
  addEventListener("pointerdown", (event) => { if (isTouch = event.pointerType === "touch") show(event); });
  chart.querySelector("svg").addEventListener("click", (event) => {
    if (isTouch) show(event, markNear(event.clientX, event.clientY));
  });
}

async function setUpChart(chart) {
  const spec = chart.dataset.gzip ? await parsed(chart) : JSON.parse(chart.nextElementSibling.textContent);
  const {view} = await vegaEmbed(chart, spec, {mode: "vega-lite", renderer: "svg", actions: false});
  showTooltipsOnTap(chart, view);
  if (spec.usermeta?.extent_m) {
    setUpMap(chart, view, spec);
    await view.runAsync();
  }
  chart.classList.add("drawn");
}

document.querySelectorAll(".chart").forEach(setUpChart);
