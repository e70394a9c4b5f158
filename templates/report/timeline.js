// @ts-check
// Draws the timeline from the JSON beside it. Times are seconds. Text only ever reaches the canvas or textContent.
"use strict";

/** @typedef {[number, number, string, string, number, string?]} Band start, end, label, detail, colour (-1 for trouble), and the id of what it opens */
/** @typedef {{name: string, bands: Band[], shades?: boolean}} Track */
/** @typedef {{name: string, unit: string, points: [number, number][]}} Gauge */
/** @typedef {{text: string, group: number}} Series */
/** @type {{start: number, end: number, groups: string[], series: Series[], points: number[], tracks: Track[], gauges: Gauge[]}} */
const data = JSON.parse(byId("data").textContent ?? "");
// A point is five numbers: due (ms), latency (µs), series, outcome, and how many requests it stands for.
const FIELDS = 5;
const OUTCOMES = ["ok", "failed", "timed out", "never ended"];
const LEFT = 92, TOP = 8, PLOT = 290, TRACK = 24, GAUGE = 40, AXIS = 24;
const canvas = /** @type {HTMLCanvasElement} */ (byId("timeline"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
const tracksTop = TOP + PLOT + 8, gaugesTop = tracksTop + TRACK * data.tracks.length;
const bottom = gaugesTop + GAUGE * data.gauges.length;
const hiddenGroups = new Set();
let from = data.start, to = data.end, width = 0;
/** @type {number | null} */
let dragStart = null;

let lowest = 3, highest = 4;
for (let i = 0; i < data.points.length; i += FIELDS) {
  const decade = Math.log10(Math.max(data.points[i + 1], 10));
  lowest = Math.min(lowest, Math.floor(decade));
  highest = Math.max(highest, Math.ceil(decade + 0.02));
}

/** @param {string} id */
function byId(id) { return /** @type {HTMLElement} */ (document.getElementById(id)); }
/** @param {string} name */
function colour(name) { return getComputedStyle(canvas).getPropertyValue("--" + name); }
/** @param {number} time */
function xOf(time) { return LEFT + (time - from) / (to - from) * (width - LEFT - 8); }
/** @param {number} x */
function timeAt(x) { return from + (x - LEFT) / (width - LEFT - 8) * (to - from); }
/** @param {number} micros */
function yOf(micros) { return TOP + PLOT * (highest - Math.log10(Math.max(micros, 10))) / (highest - lowest); }
/** @param {number} micros */
function duration(micros) { return micros < 1e6 ? +(micros / 1e3).toPrecision(3) + " ms" : +(micros / 1e6).toPrecision(3) + " s"; }
/** @param {Gauge} gauge @param {number} value */
function amount(gauge, value) { return gauge.unit === "MiB" ? (value / 1048576).toFixed(value < 1e7 ? 1 : 0) + " MiB" : value + gauge.unit; }

/** @param {string} text @param {number} x @param {number} y @param {CanvasTextAlign} align @param {string} ink */
function write(text, x, y, align, ink) {
  pen.fillStyle = ink;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

/** @param {number} x @param {number} y @param {number} w @param {number} h @param {string} ink @param {number} alpha */
function box(x, y, w, h, ink, alpha = 1) {
  pen.globalAlpha = alpha;
  pen.fillStyle = ink;
  pen.fillRect(x, y, w, h);
  pen.globalAlpha = 1;
}

// Calls `visit` with the index and the place of each point in view.
/** @param {(i: number, x: number, y: number) => void} visit */
function eachPoint(visit) {
  for (let i = 0; i < data.points.length; i += FIELDS) {
    const time = data.points[i] / 1e3;
    if (time >= from && time <= to && !hiddenGroups.has(data.series[data.points[i + 2]].group)) visit(i, xOf(time), yOf(data.points[i + 1]));
  }
}

function drawAxes() {
  const soft = colour("soft"), line = colour("line");
  for (let decade = lowest; decade <= highest; decade++) {
    box(LEFT, yOf(10 ** decade), width - LEFT, 1, line);
    write(duration(10 ** decade), LEFT - 6, yOf(10 ** decade), "right", soft);
  }
  const rough = (to - from) / Math.max(2, (width - LEFT) / 90), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find(factor => factor * power >= rough) ?? 10);
  for (let tick = Math.ceil(from / step); tick * step <= to; tick++) {
    box(xOf(tick * step), TOP, 1, bottom - TOP + 4, line, 0.5);
    write(+(tick * step).toFixed(3) + " s", Math.min(xOf(tick * step), width - 14), bottom + 14, "center", soft);
  }
  data.tracks.forEach((track, row) => write(track.name, LEFT - 6, tracksTop + TRACK * (row + 0.5), "right", soft));
  data.gauges.forEach((gauge, row) => write(gauge.name, LEFT - 6, gaugesTop + GAUGE * (row + 0.5), "right", soft));
}

function drawTracks() {
  const ink = colour("ink");
  data.tracks.forEach((track, row) => {
    for (const [start, end, label, , hue] of track.bands) {
      if (end < from || start > to) continue;
      const x = Math.max(xOf(start), LEFT), w = Math.max(Math.min(xOf(end), width) - x - 1, 3), y = tracksTop + TRACK * row + 2;
      const fill = colour(hue < 0 ? "fail" : "c" + hue % 7);
      box(x, y, w, TRACK - 4, fill, w > 3 ? 0.28 : 1);
      // A fault also shades the requests above it.
      if (track.shades) box(x, TOP, w > 3 ? w : 1, PLOT, fill, w > 3 ? 0.07 : 0.5);
      const fits = Math.floor((w - 8) / 6.4);
      if (fits >= 3) write(label.length > fits ? label.slice(0, fits - 1) + "…" : label, x + 4, y + 10, "left", ink);
    }
  });
}

function drawGauges() {
  data.gauges.forEach((gauge, row) => {
    const peak = gauge.points.reduce((most, point) => Math.max(most, point[1]), 0), floor = gaugesTop + GAUGE * (row + 1) - 3;
    const ink = colour("c6");
    gauge.points.forEach(([time, value], index) => {
      const x = xOf(time), w = xOf(gauge.points[index + 1]?.[0] ?? data.end) - x, height = (GAUGE - 16) * value / (peak || 1);
      box(x, floor - height, w, height, ink, 0.15);
      box(x, floor - height, Math.max(w, 1), 1.5, ink);
    });
    write("up to " + amount(gauge, peak), LEFT + 4, floor - GAUGE + 10, "left", colour("soft"));
  });
}

function drawPoints() {
  const inks = data.groups.map((_, group) => colour("c" + group % 7));
  const failures = new Path2D();
  eachPoint((i, x, y) => {
    const size = data.points[i + 1] > 1e6 ? 4 : 2.4;
    if (data.points[i + 3] === 0) return box(x - size / 2, y - size / 2, size, size, inks[data.series[data.points[i + 2]].group], 0.7);
    for (const slope of [-3.5, 3.5]) {
      failures.moveTo(x - 3.5, y - slope);
      failures.lineTo(x + 3.5, y + slope);
    }
  });
  pen.strokeStyle = colour("fail");
  pen.lineWidth = 1.4;
  pen.stroke(failures);
}

function draw() {
  width = canvas.clientWidth;
  canvas.style.height = bottom + AXIS + "px";
  canvas.width = width * devicePixelRatio;
  canvas.height = (bottom + AXIS) * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  pen.textBaseline = "middle";
  drawAxes();
  pen.rect(LEFT - 4, 0, width, bottom);
  pen.clip();
  drawTracks();
  drawGauges();
  drawPoints();
  byId("range").textContent = from.toFixed(2) + " s to " + to.toFixed(2) + " s";
}

/** @param {number} start @param {number} end */
function show(start, end) {
  const length = Math.min(Math.max(end - start, 0.02), data.end - data.start);
  from = Math.min(Math.max(start, data.start), data.end - length);
  to = from + length;
  draw();
}

/** @param {number} x @param {number} y */
function bandsAt(x, y) {
  const time = timeAt(x), slack = timeAt(x + 4) - time;
  return data.tracks[Math.floor((y - tracksTop) / TRACK)]?.bands.filter(band => band[0] - slack <= time && time <= band[1] + slack) ?? [];
}

/** @param {number} x @param {number} y */
function openAt(x, y) {
  const id = bandsAt(x, y).at(-1)?.[5];
  if (!id) return;
  byId(id).toggleAttribute("open", true);
  byId(id).scrollIntoView({block: "nearest"});
}

// What is under the pointer, in words.
/** @param {number} x @param {number} y */
function detail(x, y) {
  const time = timeAt(x);
  if (y >= gaugesTop) {
    const now = (/** @type {Gauge} */ gauge) => gauge.points.filter(point => point[0] <= time).at(-1)?.[1] ?? 0;
    return ["at " + time.toFixed(2) + " s", ...data.gauges.map(gauge => gauge.name + ": " + amount(gauge, now(gauge)))].join("\n");
  }
  if (y >= tracksTop) {
    return bandsAt(x, y).slice(0, 4).map(band => band[2] + ", from " + band[0].toFixed(2) + " s\n" + band[3]).join("\n").trim();
  }
  let nearest = -1, distance = 30;
  eachPoint((i, px, py) => {
    const away = Math.hypot(px - x, py - y);
    if (away < distance) [nearest, distance] = [i, away];
  });
  if (nearest < 0) return "";
  const [due, latency, series, outcome, count] = data.points.slice(nearest, nearest + FIELDS);
  const others = count > 1 ? "\nthe slowest of " + count + " like it" : "";
  return duration(latency) + ", " + OUTCOMES[outcome] + "\n" + data.series[series].text + "\ndue at " + (due / 1e3).toFixed(3) + " s" + others;
}

/** @param {PointerEvent} event */
function point(event) {
  const tip = byId("tip"), x = event.offsetX, y = event.offsetY;
  if (dragStart !== null) {
    draw();
    box(dragStart, TOP, x - dragStart, bottom - TOP, colour("c0"), 0.18);
  }
  tip.textContent = x < LEFT - 4 ? "" : detail(x, y);
  tip.hidden = !tip.textContent;
  tip.style.left = Math.max(0, Math.min(x + 14, width - tip.offsetWidth - 2)) + "px";
  tip.style.top = y + 16 + "px";
}

canvas.onpointermove = point;
canvas.onpointerdown = (/** @type {PointerEvent} */ event) => {
  point(event);
  dragStart = event.offsetX;
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointerup = (/** @type {PointerEvent} */ event) => {
  const start = dragStart ?? event.offsetX, end = event.offsetX;
  dragStart = null;
  if (Math.abs(end - start) > 6) return show(timeAt(Math.min(start, end)), timeAt(Math.max(start, end)));
  draw();
  openAt(end, event.offsetY);
};
canvas.onpointercancel = () => { dragStart = null; draw(); };
canvas.onpointerleave = (/** @type {PointerEvent} */ event) => { if (event.pointerType === "mouse") byId("tip").hidden = true; };
canvas.ondblclick = byId("reset").onclick = () => show(data.start, data.end);
for (const [id, start, end] of /** @type {const} */ ([["in", 0.25, -0.25], ["out", -0.5, 0.5], ["left", -0.4, -0.4], ["right", 0.4, 0.4]])) {
  byId(id).onclick = () => show(from + start * (to - from), to + end * (to - from));
}
data.groups.forEach((name, group) => {
  const label = document.createElement("label"), toggle = document.createElement("input");
  Object.assign(toggle, {type: "checkbox", checked: true, onchange: () => { hiddenGroups[toggle.checked ? "delete" : "add"](group); draw(); }});
  label.style.color = toggle.style.accentColor = "var(--c" + group % 7 + ")";
  label.append(toggle, " " + name);
  byId("legend").append(label);
});
byId("legend").append(Object.assign(document.createElement("span"), {className: "fail", textContent: "× failed or timed out"}));
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
draw();
