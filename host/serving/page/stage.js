// What is going on now, large enough to read across a room. Words and brightness carry it, not colour.

import { byId, icon, setText } from "./dom.js";
import { get, on, state } from "./service.js";
import { iconName, minuteOf, spoken } from "./words.js";

const LINGER_MS = 30_000;
const stage = byId("stage");
const alerts = new Map(); // the latest of each source and label
let lastHeard = null;
let awaySince = null;

const isUrgent = (event) => state.urgent.includes(event.label);
const nameOf = (event) => JSON.stringify([event.source, event.label]);
const timeOf = (event) => minuteOf(new Date(event.began));

// The service tells of an old event again when it is corrected, and that is no alert.
function hear(event, isNews) {
  if (event.logged) return;
  if (!lastHeard || event.key >= lastHeard.key) lastHeard = event;
  const shown = alerts.get(nameOf(event));
  if (shown?.key === event.key) {
    Object.assign(shown, event, { endedAt: shown.endedAt ?? (event.end === null ? null : Date.now()) });
  } else if (isNews && (!shown || event.key > shown.key)) {
    alerts.set(nameOf(event), { ...event, endedAt: event.end === null ? null : Date.now() });
    if (navigator.userActivation?.hasBeenActive) navigator.vibrate?.([300, 100, 300]);
  }
}

const announce = (event) => hear(event, true);

// What is going on comes first, and an old alarm does not hide a new doorbell.
function current() {
  const isFresh = (alert) => !alert.endedAt || Date.now() - alert.endedAt < LINGER_MS;
  const rank = (alert) => 4 * !alert.endedAt + 2 * isFresh(alert) + isUrgent(alert);
  return [...alerts.values()]
    .filter((alert) => !alert.dismissed && !alert.corrected_to && (isFresh(alert) || isUrgent(alert)))
    .sort((one, other) => rank(other) - rank(one) || other.key - one.key);
}

function describe() {
  const [first, ...others] = current();
  const away = state.sources.filter((source) => source.state === "away").map((source) => source.name);
  const deaf = state.connected === false || (away.length && away.length === state.sources.length);
  if (first && (!deaf || isUrgent(first))) {
    others.sort((one, other) => isUrgent(other) - isUrgent(one));
    const also = [...new Set(others.filter(({ label }) => label !== first.label).map(({ label }) => spoken(label)))];
    const parts = [first.source, first.endedAt ? `at ${timeOf(first)}` : "now"];
    if (first.synthetic) parts.push("synthetic");
    if (deaf) parts.push("no longer listening");
    if (also.length) parts.push(`also ${also.join(", ")}`);
    return [isUrgent(first) ? "urgent" : "alert", iconName(first.label), spoken(first.label), parts.join(" · ")];
  }
  if (state.connected === false) return ["deaf", "deaf", "Not connected", "No alert will show here. Trying again…"];
  if (away.length) {
    return ["deaf", "deaf", deaf ? "Not listening" : "Partly listening", `Waiting for ${away.join(", ")}`];
  }
  if (!state.sources.some((source) => source.state === "listening")) return ["calm", "sound", "Starting…", ""];
  const last = lastHeard && `Last heard: ${spoken(lastHeard.label)} · ${lastHeard.source} · ${timeOf(lastHeard)}`;
  return ["calm", "sound", "Listening", last ?? "An alert will fill this space."];
}

function draw() {
  const [mood, picture, headline, byline] = describe();
  if (stage.dataset.picture !== picture) byId("stage-icon").replaceChildren(icon(picture));
  Object.assign(stage.dataset, { mood, picture });
  stage.style.setProperty("--letters", Math.max(headline.length, 8));
  setText(byId("headline"), headline);
  setText(byId("byline"), byline);
  byId("dismiss").hidden = !stage.classList.toggle("alerting", ["alert", "urgent"].includes(mood));
  byId("stage-news").ariaLive = mood === "calm" ? "off" : "assertive";
  document.title = mood === "calm" ? "Earmark" : `${headline} · Earmark`;
}

on("event", (event) => {
  hear(event, Date.parse(event.time) > Date.parse(state.time) - LINGER_MS);
  draw();
});

on("change", () => {
  const active = state.connected ? state.sources.flatMap((source) => source.active) : [];
  active.filter((event) => !alerts.has(nameOf(event)) || alerts.get(nameOf(event)).key < event.key).forEach(announce);
  for (const alert of alerts.values()) {
    alert.endedAt = active.some((event) => event.key === alert.key) ? null : (alert.endedAt ?? Date.now());
  }
  if (!state.connected) awaySince ??= state.time;
  draw();
});

// An alarm that came and went while the page was cut off still shows.
on("connected", async () => {
  const since = awaySince;
  awaySince = null;
  [lastHeard = null] = await get("events", { limit: 1 });
  for (const label of since ? state.urgent : []) (await get("events", { label, since, limit: 1 })).forEach(announce);
  draw();
});

byId("dismiss").onclick = () => {
  for (const alert of alerts.values()) alert.dismissed = true;
  draw();
};

// A tablet on the wall must not fall asleep.
byId("wall").hidden = !document.fullscreenEnabled;
byId("wall").onclick = () => stage.requestFullscreen();
let wakeLock;
stage.onfullscreenchange = async () => {
  wakeLock?.release();
  wakeLock = document.fullscreenElement && (await navigator.wakeLock?.request().catch(() => null));
};
