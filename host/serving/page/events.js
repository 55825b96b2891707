// A list of events, each of which can be played, corrected and put back.

import { agreed, byId, element, icon, setChildren, toast } from "./dom.js";
import { on, reporting, send, sourceCalled, state, toldLive } from "./service.js";
import { duration, iconName, percent, spoken, when } from "./words.js";

const WRONG = "unknown";
const lists = [];
const player = byId("player");
let playing = null;

const redrawAll = () => lists.forEach((list) => list.draw());
const isActive = (event) => sourceCalled(event.source)?.active.some(({ key }) => key === event.key);

function amend(event) {
  for (const list of lists) if (list.events.has(event.key)) list.add([event]);
}

async function correct(event, label) {
  const corrected = await send("PUT", `events/${event.key}/correction`, { label });
  amend(corrected);
  const lesson = label === WRONG ? `is not ${spoken(event.label)}` : `is ${spoken(corrected.corrected_to)}`;
  const caveat = event.label.endsWith("_alarm") && label !== event.label ? " A standard alarm’s rhythm is still reported." : "";
  toast(`${event.source} has learned that this sound ${lesson}.${caveat}`);
}

async function undo(event) {
  amend(await send("DELETE", `events/${event.key}/correction`));
  toast("The correction is undone.");
}

async function askWhatItWas(event) {
  const field = byId("naming").querySelector("input");
  const known = [...sourceCalled(event.source).labels].sort((one, other) => other.taught - one.taught);
  const choices = known.map(({ label }) =>
    element("button", { type: "button", onclick: () => (field.value = label) && byId("naming").close("yes") }, spoken(label)),
  );
  field.value = "";
  field.oninput = () => {
    for (const choice of choices) choice.hidden = !choice.textContent.toLowerCase().includes(field.value.trim().toLowerCase());
  };
  byId("known").replaceChildren(...choices);
  byId("naming-note").textContent = `${event.source} took it for ${spoken(event.label)} at ${when(event.began)}.`;
  if (await agreed(byId("naming"))) await correct(event, field.value);
}

async function play(event) {
  playing = playing === event.key ? null : event.key;
  player.pause();
  redrawAll();
  if (playing === null) return;
  player.src = `api/events/${event.key}/clip`;
  await player.play().catch((error) => error.name === "AbortError" || toast("The clip cannot be played."));
}

player.onended = player.onerror = () => {
  playing = null;
  redrawAll();
};

async function deleteClip(event) {
  await send("DELETE", `events/${event.key}/clip`);
  amend({ ...event, clip: false });
  toast("The clip is deleted.");
}

function actions(event) {
  const button = (job, action, text, picture) =>
    element(
      "button",
      { name: job, className: picture ? "round" : "", ariaLabel: picture && text, title: picture ? text : "", onclick: reporting(action) },
      picture ? icon(picture) : text,
    );
  const [verb, picture] = playing === event.key ? ["Stop", "stop"] : ["Play", "play"];
  const clip = [button("play", () => play(event), `${verb} the clip`, picture), button("bin", () => deleteClip(event), "Delete the clip", "bin")];
  const teaching = event.corrected_to
    ? [button("fix", () => undo(event), "Undo")]
    : [button("fix", () => correct(event, WRONG), "Wrong"), button("name", () => askWhatItWas(event), "This is…")];
  return [...(event.clip && state.clips.count ? clip : []), ...(event.teachable && sourceCalled(event.source) ? teaching : [])];
}

function fill(row, event) {
  const length = event.end !== null ? duration(event.end - event.start) : isActive(event) ? "going on" : "end not heard";
  const facts = [event.source, when(event.began), length, event.end !== null && percent(event.confidence), event.logged && "from the board’s log"];
  const verdict = event.corrected_to === WRONG ? "wrong" : event.corrected_to && spoken(event.corrected_to);
  const struck = event.corrected_to && event.corrected_to !== event.label;
  const focused = row.contains(document.activeElement) && document.activeElement.name;
  row.classList.toggle("active", Boolean(event.end === null && isActive(event)));
  row.replaceChildren(
    element("span", { className: "badge" }, icon(iconName(event.label))),
    element(
      "div",
      { className: "what" },
      element("p", {}, element(struck ? "s" : "b", {}, spoken(event.label)), verdict && element("mark", {}, struck ? verdict : "right")),
      element("p", { className: "aside" }, ...facts.filter(Boolean).map((fact) => element("span", {}, fact))),
    ),
    element("div", { className: "actions", role: "group", ariaLabel: `${spoken(event.label)}, ${when(event.began)}` }, ...actions(event)),
  );
  if (focused) (row.querySelector(`[name=${focused}]`) ?? row.querySelector("[name=fix]"))?.focus();
}

export class EventList {
  events = new Map();
  #rows = new Map();

  // `wants` says which of the events that come in live belong here. Only the newest `most` stay.
  constructor(node, wants, most = Infinity) {
    Object.assign(this, { node, wants, most });
    lists.push(this);
    // A row must not slide away from under a finger or pointer that is about to press it.
    node.onpointerdown = node.onpointermove = () => (this.aimedAt = Date.now());
  }

  replace(events) {
    this.events.clear();
    this.aimedAt = 0;
    const fetched = new Set(events.map(({ key }) => key));
    this.add([...events, ...[...toldLive.values()].filter((event) => fetched.has(event.key) || this.wants(event))]);
  }

  add(events) {
    for (const event of events) this.events.set(event.key, event);
    this.draw();
  }

  draw() {
    const held = Date.now() - this.aimedAt < 1500 && this.#rows.size;
    const keys = [...this.events.keys()].sort((one, other) => other - one);
    const shown = held ? keys.filter((key) => this.#rows.has(key)) : keys.slice(0, this.most);
    clearTimeout(this.timer);
    if (held) this.timer = setTimeout(() => this.draw(), 500);
    else keys.slice(this.most).forEach((key) => this.events.delete(key));
    this.#rows = new Map(shown.map((key) => [key, this.#rows.get(key) ?? element("li")]));
    for (const [key, row] of this.#rows) {
      const event = this.events.get(key);
      const looks = JSON.stringify([event, isActive(event), playing === key, !state.clips.count, state.sources.length, new Date().getDate()]);
      if (row.looks !== looks) fill(row, event);
      row.looks = looks;
    }
    setChildren(this.node, [...this.#rows.values()]);
  }
}

on("change", redrawAll);
on("event", (event) => {
  for (const list of lists) if (list.events.has(event.key) || list.wants(event)) list.add([event]);
});
