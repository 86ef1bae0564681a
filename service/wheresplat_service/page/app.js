// Asks the service and fills in the page. Text from anywhere else only ever becomes textContent.
import { drawPlan } from "./plan.js";
import { drawView } from "./view.js";
import { facts } from "./facts.js";

const RENDER_SIDE = 1280; // pixels
const REFUSALS = {
  poor_image: "The photo is too poor",
  unknown_place: "Not a place on the map",
  ambiguous: "It could be several places",
  weak_geometry: "Not enough to fix a pose",
};

const $ = (id) => document.getElementById(id);
const mapPath = (name) => `v1/maps/${encodeURIComponent(name)}`;
let maps = [];
let photo = null;
let comparison = null;
let running = new AbortController();

async function call(path, options = {}) {
  const key = $("key").value.trim();
  const response = await fetch(path, {
    ...options,
    headers: key ? { Authorization: `Bearer ${key}` } : {},
  });
  if (response.status === 401) $("unlock").hidden = false;
  if (response.ok) return response;
  if (response.status === 401) throw new Error(key ? "That is not the key." : "Enter the key.");
  const fallback = { message: `The server answered ${response.status}.` };
  throw new Error((await response.json().catch(() => fallback)).message);
}

async function picture(source) {
  const image = new Image();
  image.src = source instanceof Blob ? URL.createObjectURL(source) : source;
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return image;
}

function say(kind, headline, explanation = "") {
  $("verdict").dataset.kind = kind;
  $("headline").textContent = headline;
  $("explanation").textContent = explanation;
}

function show(part) {
  for (const id of ["drop", "sent", "compare"]) $(id).hidden = id !== part;
  $("toggle").hidden = $("facts").hidden = part !== "compare";
}

/** Runs a task in place of the one before it, whose answers must not appear after its own. */
async function start(task) {
  running.abort();
  const { signal } = (running = new AbortController());
  try {
    await task(signal);
  } catch (error) {
    if (signal.aborted) return;
    if (!$("unlock").hidden) say("idle", "Locked", error.message);
    else say("error", "That did not work", error.message);
  }
}

async function connect(signal) {
  ({ maps } = await (await call("v1/maps", { signal })).json());
  $("unlock").hidden = true;
  const any = maps.length > 1 ? [new Option("Find the map", "")] : [];
  $("map").replaceChildren(...maps.map(({ name }) => new Option(name, name)), ...any);
  if (!maps.length) return say("idle", "There is no map yet", "Upload one, then reload this page.");
  say("idle", "Where was this photo taken?", "Pick a map, then give it a photo of that place.");
  await update(signal);
}

async function update(signal) {
  const name = $("map").value;
  if (!photo) return showPlan(name, null, signal);
  say("busy", "Looking…");
  show("sent");
  await showPlan(name, null, signal);
  const body = new FormData();
  body.set("image", photo);
  body.set("camera", $("camera").value);
  body.set("details", "true");
  const path = name ? `${mapPath(name)}/localize` : "v1/localize";
  const reply = await (await call(path, { method: "POST", body, signal })).json();
  if (reply.status !== "localized") {
    await showPlan(name, reply, signal);
    return say(reply.status, REFUSALS[reply.reason], reply.message);
  }
  await Promise.all([showPlan(reply.map.name, reply, signal), showComparison(reply, signal)]);
  showFacts(reply);
  show("compare");
  const took = Math.round(reply.timings_ms.total);
  say(reply.status, `Found in ${reply.map.name}`, `${reply.inliers} matches agree, in ${took} ms.`);
}

let lastPlan = null;

async function showPlan(name, reply, signal) {
  const version = reply?.map?.version;
  if (lastPlan?.info.name !== name || (version && version !== lastPlan.info.version)) {
    lastPlan = null;
    drawPlan($("plan"), null);
    $("about").textContent = name ? "" : "The plan appears once the map is found.";
    if (!name) return;
    const get = async (path) => (await call(mapPath(name) + path, { signal })).json();
    const [info, plan] = await Promise.all([get(""), get("/plan")]);
    const image = await picture(plan.image);
    signal.throwIfAborted();
    lastPlan = { ...plan, info, image };
  }
  drawPlan($("plan"), lastPlan, reply);
  const count = (what) => lastPlan.info[what].toLocaleString("en");
  $("about").textContent =
    `${count("gaussians")} Gaussians · ${count("landmarks")} landmarks · ${count("keyframes")} photos`;
}

async function showComparison(reply, signal) {
  const { position: p, orientation: q, camera, details } = reply;
  const scale = RENDER_SIDE / Math.max(camera.width, camera.height);
  const single = /^(SIMPLE_|RADIAL)/.test(camera.model); // one focal length
  const linear = single ? [camera.params[0], ...camera.params] : camera.params;
  const size = [camera.width, camera.height].map((side) => Math.round(side * scale));
  const query = new URLSearchParams({
    camera: ["PINHOLE", ...size, ...linear.slice(0, 4).map((value) => value * scale)].join(" "),
    pose: [p.x, p.y, p.z, q.x, q.y, q.z, q.w].join(" "),
  });
  const response = await call(`${mapPath(reply.map.name)}/render?${query}`, { signal });
  const [sent, render] = await Promise.all([details.photo, await response.blob()].map(picture));
  signal.throwIfAborted();
  const matches = details.match_pixels.map(([x, y]) => [x * scale, y * scale]);
  comparison = { sent, render, matches, degrees: details.upright_degrees };
  redraw();
}

function redraw() {
  const view = $("view");
  drawView(view, comparison, $("slider").value / 100, $("matches").checked);
  $("compare").style.setProperty("--split", `${$("slider").value}%`);
  $("compare").style.setProperty("--aspect", view.width / view.height);
}

function showFacts(reply) {
  const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  for (const [id, rows] of Object.entries(facts(reply))) {
    const cells = Object.entries(rows).flatMap(([name, text]) => [make("dt", name), make("dd", text)]);
    $(id).replaceChildren(...cells);
  }
  const { total, ...stages } = reply.timings_ms;
  $("bar").replaceChildren();
  for (const ms of Object.values(stages)) $("bar").appendChild(make("span", "")).style.flex = (100 * ms) / total;
}

function take(file) {
  if (!file) return;
  photo = file;
  URL.revokeObjectURL($("sent").src);
  $("sent").src = URL.createObjectURL(file);
  $("file").value = ""; // so that the same file can be chosen again
  start(update);
}

$("choose").onclick = $("drop").onclick = () => $("file").click();
$("file").onchange = () => take($("file").files[0]);
$("map").onchange = $("camera").onchange = () => start(update);
$("slider").oninput = $("matches").onchange = redraw;
$("unlock").onsubmit = (event) => {
  event.preventDefault();
  start(connect);
};
document.onpaste = (event) => take(event.clipboardData.files[0]);
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") take(event.dataTransfer.files[0]);
  });
}
start(connect);
