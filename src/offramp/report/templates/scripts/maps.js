// Maps that zoom and pan. Each follows its signal `view`: [x, y] in metres at the centre, and metres a pixel.

const MAP_HEIGHT = 640; // pixels, at most
const PRINT_COLUMN = (PRINT_WIDTH - 12) / 2;
const MOST_ZOOM = 256, MOST_ZOOM_OUT = 4;
const FRAME_MS = 250;

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

class MapView {
  constructor(chart, view, spec) {
    Object.assign(this, {chart, view, spec, svg: chart.querySelector("svg")});
    this.fit(chart.clientWidth);
  }

  get place() { return this.view.signal("view"); }

  // The place that shows everything, far points too.
  get whole() {
    const [west, south, east, north] = this.spec.usermeta.extent_m;
    const metres = Math.max((east - west) / this.view.width(), (north - south) / this.view.height());
    return [(west + east) / 2, (south + north) / 2, 1.1 * metres];
  }

  get isZoomed() { return Math.abs(this.place[2] / this.home[2] - 1) > 1e-6; }

  // A map is drawn at the size that it is shown at, so that its labels keep theirs.
  fit(width) {
    if (!width || width === this.width) return;
    const {spec} = this, [x, y, metres] = spec.params.find(({name}) => name === "view").value;
    const scale = Math.min((width - spec.usermeta.margin) / spec.width, MAP_HEIGHT / spec.height);
    const place = this.home && this.isZoomed ? this.place : null;
    this.view.width(Math.round(spec.width * scale)).height(Math.round(spec.height * scale));
    Object.assign(this, {width, home: [x, y, metres / scale]});
    this.show(place ?? this.home);
  }

  // The centre stays among the map's places, so that it cannot be dragged blank.
  show([x, y, metres]) {
    const [west, south, east, north] = this.spec.usermeta.extent_m;
    this.view.signal("view", [clamp(x, west, east), clamp(y, south, north), metres]).resize().runAsync();
    this.chart.classList.toggle("zoomed", this.isZoomed);
  }

  // A point of the screen, in pixels right of and above the map's centre.
  offsetOf({clientX, clientY}) {
    const frame = this.svg.querySelector(".role-frame > g").getScreenCTM().inverse();
    const point = new DOMPoint(clientX, clientY).matrixTransform(frame);
    return [point.x - this.view.width() / 2, this.view.height() / 2 - point.y];
  }

  // Brings what is at the offset `from` to the offset `to`, and multiplies the metres a pixel by `factor`.
  move(factor, from = [0, 0], to = from) {
    const [x, y, before] = this.place, widest = MOST_ZOOM_OUT * Math.max(this.home[2], this.whole[2]);
    const after = clamp(before * factor, this.home[2] / MOST_ZOOM, widest);
    this.show([x + from[0] * before - to[0] * after, y + from[1] * before - to[1] * after, after]);
  }

  // The present view as a file, under the figure's title and the policy that it shows.
  async save() {
    const figure = this.chart.parentElement, {spec, view} = this;
    const heading = ["h3", "option:checked"].map((part) => figure.querySelector(part)?.textContent).filter(Boolean).join(": ");
    const params = spec.params.map((param) => "value" in param ? {name: param.name, value: view.signal(param.name)} : param);
    const title = {text: heading, ...spec.title && {subtitle: spec.title.text}};
    const titled = {...spec, params, title, width: view.width(), height: view.height()};
    const copy = await vegaEmbed(make("div"), titled, {mode: "vega-lite", renderer: "none", actions: false});
    const name = heading.replace(/[^\p{L}\p{N}.]+/gu, "-").toLowerCase();
    save(`${name}-view.svg`, new Blob([await copy.view.toSVG()], {type: "image/svg+xml"}));
    copy.finalize();
  }
}

// A mouse drags, and two fingers pinch. One finger scrolls the page, and drags only a map that is zoomed.
function followGestures(map) {
  const held = new Map(); // each pointer's last offset
  const middle = (offsets) => [0, 1].map((axis) => sum(offsets.map((offset) => offset[axis])) / offsets.length);
  const spread = ([one, other]) => other ? Math.hypot(one[0] - other[0], one[1] - other[1]) || 1 : 1;
  map.svg.addEventListener("pointerdown", (event) => held.set(event.pointerId, map.offsetOf(event)));
  for (const type of ["pointerup", "pointercancel"]) addEventListener(type, (event) => held.delete(event.pointerId));
  addEventListener("pointermove", (event) => {
    if (!held.has(event.pointerId)) return;
    const before = [...held.values()], after = [...held.set(event.pointerId, map.offsetOf(event)).values()];
    const factor = spread(before) / spread(after), metres = map.place[2], home = map.home[2];
    const isPinchedShut = held.size > 1 && metres <= home && metres * factor >= home;
    if (isPinchedShut) map.show(map.home); // and so the page scrolls again
    else if (held.size > 1 || map.isZoomed || event.pointerType !== "touch") map.move(factor, middle(before), middle(after));
  });
  map.svg.addEventListener("touchmove", (event) => {
    if (held.size > 1 && event.cancelable) event.preventDefault(); // or the browser would take it for a scroll
  }, {passive: false});
  map.svg.addEventListener("dblclick", (event) => map.move(1 / 2, map.offsetOf(event)));
  map.svg.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // the wheel alone scrolls the page
    event.preventDefault();
    map.move(1.01 ** clamp(event.deltaY, -40, 40), map.offsetOf(event));
  }, {passive: false});
}

function addPlayButton(controls, view, last) {
  let timer;
  const stop = () => { timer = clearInterval(timer); button.textContent = "Play"; };
  const goTo = (frame) => { view.signal("frame", frame).runAsync(); if (frame >= last) stop(); };
  const button = addButton(controls, "Play", () => {
    if (timer) return stop();
    button.textContent = "Pause";
    timer = setInterval(() => goTo(Math.min(last, +view.signal("frame") + 1)), FRAME_MS);
    if (+view.signal("frame") >= last) goTo(0);
  });
}

function setUpMap(chart, view, spec) {
  chart.classList.add("map");
  const map = new MapView(chart, view, spec), controls = make("div", {className: "controls"});
  chart.after(controls);
  const frame = spec.params.find(({name}) => name === "frame");
  if (frame) addPlayButton(controls, view, frame.bind.max);
  addButton(controls, "+", () => map.move(1 / 2), "Zoom in (or double-click, pinch, or Ctrl and the wheel)");
  addButton(controls, "−", () => map.move(2), "Zoom out");
  addButton(controls, "Reset", () => map.show(map.home));
  if (map.whole[2] > 1.1 * map.home[2]) addButton(controls, "Show far points", () => map.show(map.whole));
  addButton(controls, "Save this view as SVG", () => map.save());
  followGestures(map);
  let isPrinting = false;
  addEventListener("resize", () => isPrinting || map.fit(chart.clientWidth));
  addEventListener("beforeprint", () => { isPrinting = true; map.fit(chart.closest(".wide") ? PRINT_WIDTH : PRINT_COLUMN); });
  addEventListener("afterprint", () => { isPrinting = false; map.fit(chart.clientWidth); });
}
