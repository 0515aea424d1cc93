"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const COLOUR = { track: "#2563eb", truth: "#0f172a", gnss: "#f59e0b", panel: "#0d9488", coasting: "#a855f7", lost: "#dc2626" };
const SHADE = "rgba(37,99,235,0.13)";
const CONFIG = { responsive: true, displaylogo: false, scrollZoom: true, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] };
const ELLIPSES_ALONG_TRACK = 60;
const PLAY_MS = 20000;

// Plotly reads a few HTML tags in labels, so users' text is escaped for it.
const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const iso = (seconds) => new Date(seconds * 1000).toISOString().slice(0, -1);
const metres = (value) => `${value.toFixed(1)} m`;
const line = (name, colour, x, y, more) => ({ name, x, y, mode: "lines", line: { color: colour, width: 2 }, ...more });

function add(parent, tag, text) {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function layout(xaxis, yaxis, more) {
  const axis = { gridcolor: "#eef2f6", zeroline: false, automargin: true, ticklabelstandoff: 4 };
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#475569" },
    margin: { l: 62, r: 8, t: 26, b: 30 },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...more,
  };
}

function mapLayout(xRange, yRange) {
  const axis = { ticksuffix: " m", showgrid: !data.buildings };
  return layout({ ...axis, range: xRange }, { ...axis, range: yRange, scaleanchor: "x" }, { dragmode: "pan", plot_bgcolor: "#fbfcfe" });
}

// Many closed shapes as one trace, which is far quicker than a trace for each.
function shapes(name, rings, fillcolor, outline) {
  const x = [], y = [];
  for (const ring of rings) {
    for (let at = 0; at < ring.length; at += 2) { x.push(ring[at]); y.push(ring[at + 1]); }
    x.push(null); y.push(null);
  }
  return { name, x, y, mode: "lines", fill: "toself", fillcolor, line: { color: outline, width: 0.7 }, hoverinfo: "skip" };
}

function ellipse(device, row) {
  const turn = (device.azimuth[row] * Math.PI) / 180, ring = [];
  for (let step = 0; step <= 32; step++) {
    const along = device.major[row] * Math.cos((step * Math.PI) / 16), across = device.minor[row] * Math.sin((step * Math.PI) / 16);
    ring.push(device.x[row] + along * Math.sin(turn) + across * Math.cos(turn), device.y[row] + along * Math.cos(turn) - across * Math.sin(turn));
  }
  return ring;
}

function panelTraces(panels, length) {
  const wedges = panels.x.map((x, index) => {
    const y = panels.y[index];
    const direction = panels.direction[index];
    const bearings = direction === null ? [0, 60, 120, 180, 240, 300, 360] : [-20, -10, 0, 10, 20].map((offset) => direction + offset);
    const arc = bearings.map((bearing) => (bearing * Math.PI) / 180);
    return [x, y, ...arc.flatMap((angle) => [x + length * Math.sin(angle), y + length * Math.cos(angle)]), x, y];
  });
  const tips = { x: wedges.map((wedge) => wedge[6]), y: wedges.map((wedge) => wedge[7]), text: panels.label.map(plain) };
  return [
    shapes("Panels", wedges, "rgba(13,148,136,0.45)", COLOUR.panel),
    { ...tips, mode: "markers", marker: { opacity: 0, color: COLOUR.panel }, hoverinfo: "text", showlegend: false },
  ];
}

// One path for all rings, so that courtyards stay empty.
function buildingShapes() {
  const outline = (ring) => `${ring.map((value, at) => (at % 2 ? `,${value}` : `${at ? "L" : "M"}${value}`)).join("")}Z`;
  const path = (data.buildings ?? []).map(outline).join("");
  const style = { fillcolor: "#e3e8ef", fillrule: "nonzero", line: { color: "#cbd5e1", width: 0.7 } };
  return path ? [{ type: "path", path, layer: "below", name: "Buildings", ...style }] : [];
}

function extent(...lists) {
  let low = Infinity, high = -Infinity;
  for (const list of lists) for (const value of list ?? []) if (value !== null) { low = Math.min(low, value); high = Math.max(high, value); }
  if (low > high) return [-50, 50];
  const margin = 30 + 0.08 * (high - low);
  return [low - margin, high + margin];
}

function drawMap(device) {
  const xRange = extent(device.x, device.truth?.x), yRange = extent(device.y, device.truth?.y), traces = [];
  const size = Math.max(xRange[1] - xRange[0], yRange[1] - yRange[0]);
  const rows = [...device.t.keys()], stride = Math.ceil(rows.length / ELLIPSES_ALONG_TRACK);
  const unsure = rows.filter((row) => row % stride === 0 && device.major[row] !== null && device.status[row] !== "lost");
  if (data.panels) traces.push(...panelTraces(data.panels, Math.min(40, size / 32)));
  if (unsure.length) traces.push(shapes("95% region", unsure.map((row) => ellipse(device, row)), SHADE, "rgba(37,99,235,0.2)"));
  if (device.gnss) {
    const mode = device.gnss.x.length > 1500 ? "lines" : "markers";
    traces.push(line("GNSS", COLOUR.gnss, device.gnss.x, device.gnss.y, { mode, marker: { size: 4 }, line: { color: COLOUR.gnss, width: 1 }, hoverinfo: "skip" }));
  }
  traces.push(line("Track", COLOUR.track, device.x, device.y, { hoverinfo: "skip" }));
  for (const [status, name] of [["coasting", "Coasting"], ["lost", "Lost"]]) {
    const touches = (row) => device.status[row] === status || device.status[row + 1] === status;
    const only = (values) => values.map((value, row) => (touches(row) ? value : null));
    if (device.status.includes(status)) traces.push(line(name, COLOUR[status], only(device.x), only(device.y), { hoverinfo: "skip" }));
  }
  if (device.truth) traces.push(line("Truth", COLOUR.truth, device.truth.x, device.truth.y, { line: { color: COLOUR.truth, width: 1.2 }, hoverinfo: "skip" }));
  return Plotly.react("map", traces, { ...mapLayout(xRange, yRange), shapes: buildingShapes() }, CONFIG);
}

function drawTimeline(device) {
  const stride = Math.ceil(device.t.length / 3000), thin = (values) => values.filter((_, row) => row % stride === 0);
  const shade = { fill: "tozeroy", fillcolor: SHADE, line: { width: 1, color: "rgba(37,99,235,0.3)" } };
  const traces = [line("95% radius", COLOUR.track, thin(device.t).map(iso), thin(device.radius), shade)];
  for (const [name, colour, series] of [["GNSS error", COLOUR.gnss, device.gnssError], ["Error", COLOUR.track, device.error]]) {
    if (series) traces.push(line(name, colour, series.t.map(iso), series.value, { line: { color: colour, width: 1.5 } }));
  }
  const axes = layout({ type: "date" }, { ticksuffix: " m", rangemode: "tozero" }, { hovermode: "x" });
  return Plotly.react("timeline", traces, axes, { ...CONFIG, scrollZoom: false });
}

function drawCdf() {
  const styles = { error: ["cellfix", COLOUR.track], gnssError: ["GNSS", COLOUR.gnss], horizontal: ["Horizontal", COLOUR.track], spatial: ["3D", COLOUR.panel] };
  const curves = Object.entries(data.cdf);
  if (!curves.length) return null;
  const reach = Math.max(0.1, ...curves.map(([, curve]) => curve.x[Math.floor(0.97 * curve.x.length)] ?? 0));
  const traces = curves.map(([key, curve]) => line(...styles[key], curve.x, curve.y));
  const axes = layout({ ticksuffix: " m", range: [0, 1.2 * reach] }, { tickformat: ".0%", range: [0, 1.02] });
  return Plotly.newPlot("cdf", traces, axes, { ...CONFIG, scrollZoom: false });
}

function drawScores() {
  byId("table-card").hidden = !data.scores;
  const headline = ["Median error", "95th percentile", "Availability", "Inside 95% radius"];
  (data.scores ?? []).forEach((cells, index) => {
    const row = byId("scores").insertRow();
    for (const cell of cells) add(row, index ? "td" : "th", cell);
    if (!headline.includes(cells[0])) return;
    const tile = add(byId("tiles"), "div", data.cdf.spatial && cells[1].endsWith(" m") ? `${cells[0]}, 3D` : cells[0]);
    tile.className = "tile";
    add(tile, "b", cells[1]);
  });
}

function lastAtOrBefore(times, time) {
  let low = 0, high = times.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] <= time) low = middle + 1; else high = middle;
  }
  return low - 1;
}

function placeAt(path, time) {
  const row = path ? lastAtOrBefore(path.t, time) : -1;
  if (row < 0) return null;
  if (row + 1 === path.t.length || path.t[row + 1] - path.t[row] > 10 * path.hold) return time - path.t[row] <= 1 ? [path.x[row], path.y[row]] : null;
  const share = (time - path.t[row]) / (path.t[row + 1] - path.t[row]);
  return [path.x, path.y].map((values) => values[row] + share * (values[row + 1] - values[row]));
}

// The moving marks lie on a layer above the plots, so the slider never makes Plotly redraw.
function showMoment(device, row) {
  const { xaxis, yaxis } = byId("map")._fullLayout, time = device.t[row];
  const box = (x, y) => ({ left: `${x._offset}px`, top: `${y._offset}px`, height: `${y._length}px` });
  const dot = (place, colour, size) => (place ? `<circle cx="${xaxis.l2p(place[0])}" cy="${yaxis.l2p(place[1])}" r="${size}" fill="${colour}" stroke="#fff" stroke-width="2"/>` : "");
  const here = device.x[row] === null ? null : [device.x[row], device.y[row]], truth = placeAt(device.truth, time);
  const colour = ["coasting", "lost"].includes(device.status[row]) ? COLOUR[device.status[row]] : COLOUR.track;
  const outline = here && device.major[row] !== null ? ellipse(device, row).map((value, at) => (at % 2 ? yaxis : xaxis).l2p(value)) : [];
  Object.assign(byId("marks").style, box(xaxis, yaxis), { width: `${xaxis._length}px` });
  byId("marks").innerHTML = `<polygon points="${outline}" fill="${colour}" fill-opacity="0.2" stroke="${colour}" stroke-width="1.5"/>`
    + dot(placeAt(device.gnss, time), COLOUR.gnss, 5) + dot(truth, COLOUR.truth, 5) + dot(here, colour, 7);

  const chart = byId("timeline")._fullLayout, pixel = chart.xaxis.d2p(iso(time));
  Object.assign(byId("cursor").style, box(chart.xaxis, chart.yaxis), { left: `${chart.xaxis._offset + pixel}px` });
  byId("cursor").hidden = !(pixel >= 0 && pixel <= chart.xaxis._length);

  const facts = [`${iso(time).slice(0, 21).replace("T", " ")} UTC`, here ? device.status[row] : "no position"];
  if (device.radius[row] !== null) facts.push(`95% radius ${metres(device.radius[row])}`);
  if (here && truth) facts.push(`error ${metres(Math.hypot(here[0] - truth[0], here[1] - truth[1]))}`);
  byId("readout").textContent = facts.join("  ·  ");
}

async function showTrack() {
  const slider = byId("slider"), choice = byId("device"), count = data.devices.length;
  const device = () => data.devices[choice.selectedIndex];
  const refresh = () => showMoment(device(), Number(slider.value));
  let playing = null;
  const stop = () => { clearInterval(playing); playing = null; byId("play").textContent = "Play"; };
  async function choose() {
    stop();
    slider.max = device().t.length - 1;
    slider.value = Math.floor(slider.max / 2);
    await Promise.all([drawMap(device()), drawTimeline(device())]);
    refresh();
  }
  byId("play").onclick = () => {
    if (playing) return stop();
    const from = slider.value === slider.max ? 0 : Number(slider.value), start = performance.now();
    byId("play").textContent = "Pause";
    playing = setInterval(() => {
      slider.value = from + Math.floor(((performance.now() - start) / PLAY_MS) * slider.max);
      refresh();
      if (slider.value === slider.max) stop();
    }, 40);
  };
  for (const each of data.devices) add(choice, "option", each.name);
  choice.hidden = count === 1;
  choice.onchange = choose;
  slider.oninput = () => { stop(); refresh(); };
  const origin = data.origin.map((degrees) => degrees.toFixed(5)).join(", ");
  byId("subtitle").textContent = `${data.rows.toLocaleString("en")} positions of ${count === 1 ? data.devices[0].name : `${count} devices`} · metres east and north of ${origin}`;
  byId("time-title").textContent = data.scores ? "Error over time (UTC)" : "Uncertainty over time (UTC)";
  if (count > 1) byId("cdf-title").textContent = "Error distribution, all devices";
  await choose();
  for (const plot of ["map", "timeline"]) for (const event of ["plotly_afterplot", "plotly_relayouting"]) byId(plot).on(event, refresh);
  byId("timeline").on("plotly_click", ({ points }) => {
    slider.value = lastAtOrBefore(device().t, Date.parse(`${points[0].data.x[points[0].pointIndex]}Z`) / 1000);
    refresh();
  });
}

async function showSamples() {
  const { x, y, value, radius } = data.samples, what = data.scores ? "Horizontal error" : "95% radius";
  const ticks = [0.01, 0.1, 1, 10, 100], found = (values) => values.filter((_, row) => value[row] !== null);
  const lost = (values) => values.filter((_, row) => value[row] === null);
  const colorbar = { tickvals: ticks.map(Math.log10), ticktext: ticks.map((tick) => `${tick} m`), thickness: 12, outlinewidth: 0 };
  const marker = { size: 7, color: found(value).map((each) => Math.log10(Math.max(each, 0.01))), colorscale: "Viridis", reversescale: true, cmin: -2, cmax: 2, colorbar };
  const traces = [{ name: what, x: found(x), y: found(y), mode: "markers", marker, customdata: found(value), hovertemplate: "%{customdata:.2f} m<extra></extra>", showlegend: false }];
  if (lost(x).length) traces.push({ name: data.scores ? "No fix" : "No radius", x: lost(x), y: lost(y), mode: "markers", marker: { symbol: "x-thin", line: { color: COLOUR.lost, width: 1.5 } } });
  byId("subtitle").textContent = `${data.rows.toLocaleString("en")} CSI samples · the site's own metres`;
  byId("map-title").textContent = data.scores ? "Horizontal error at each true position" : "95% radius at each fix";
  byId("time-title").textContent = data.scores ? "Horizontal error against the stated radius" : "Stated radii";
  for (const id of ["controls", "device", "cursor"]) byId(id).hidden = true;
  await Plotly.newPlot("map", traces, mapLayout(), CONFIG);
  if (!data.scores) return Plotly.newPlot("timeline", [{ type: "histogram", x: radius, name: what, marker: { color: COLOUR.track } }], layout({ ticksuffix: " m" }), CONFIG);
  const logarithmic = { type: "log", dtick: 1, ticksuffix: " m" };
  const cloud = { name: "Samples", x: radius, y: value, mode: "markers", marker: { size: 3, color: COLOUR.track, opacity: 0.4 } };
  const limit = line("Error = radius", COLOUR.truth, [0.05, 100], [0.05, 100], { line: { color: COLOUR.truth, width: 1 } });
  return Plotly.newPlot("timeline", [cloud, limit], layout(logarithmic, logarithmic), { ...CONFIG, scrollZoom: false });
}

document.title = `${data.title} · cellfix`;
byId("title").textContent = data.title;
drawScores();
byId("cdf-card").hidden = !data.scores;
if (!data.scores) byId("time-card").style.gridRow = "span 2";
(data.samples ? showSamples() : showTrack()).then(drawCdf).then(() => (document.body.dataset.ready = "true"));
