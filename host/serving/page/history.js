// The history: its filters, its plot by hour, and its events.

import { byId, confirmed, element, setChildren, setOptions, setText, toast } from "./dom.js";
import { EventList } from "./events.js";
import { address, get, on, reporting, send, state } from "./service.js";
import { counted, dateOf, dayOf, minuteOf, spoken } from "./words.js";

const HOUR_MS = 3_600_000;
const PAGE = 50;
const MOST_BARS = 200;
const form = byId("filters");
const field = form.elements;
const isOpen = () => !byId("history-view").hidden;
let asked = 0;
let filter = {};
let replotTimer = null;

const matches = (event) =>
  ["source", "label"].every((name) => !filter[name] || filter[name] === event[name]) &&
  !(new Date(event.began) < new Date(filter.since) || new Date(event.began) >= new Date(filter.until));
const list = new EventList(byId("past"), (event) => isOpen() && matches(event), PAGE);

function readFilter() {
  const { source, label, span, since, until } = Object.fromEntries(new FormData(form));
  const iso = (moment) => (moment === "" ? undefined : new Date(moment).toISOString());
  if (span === "chosen") return { source, label, since: iso(since), until: iso(until) };
  const thisHour = new Date().setMinutes(0, 0, 0);
  // The service counts hours from `since`, so even "all" gives one that falls on the hour here.
  const hours = span === "all" ? Math.floor(thisHour / HOUR_MS) : span - 1;
  return { source, label, since: iso(thisHour - hours * HOUR_MS) };
}

// The first moment of each bar, and one more: hours if they fit, or else whole local days.
function edgesOf(from, to) {
  const hours = Math.max(1, Math.ceil((to - from) / HOUR_MS));
  if (hours <= MOST_BARS) return ["hour", Array.from({ length: hours + 1 }, (_, hour) => from + hour * HOUR_MS)];
  const days = Math.ceil(hours / 24 / MOST_BARS);
  const day = new Date(from);
  const edges = [day.setHours(0, 0, 0, 0)];
  while (edges.at(-1) < to) edges.push(day.setDate(day.getDate() + days));
  return [days === 1 ? "day" : `${days} days`, edges];
}

function zoom(from, to) {
  const local = (moment) => new Date(moment - new Date(moment).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  [field.span.value, field.since.value, field.until.value] = ["chosen", local(from), local(to)];
  field.span.focus();
  return load();
}

function plot(hours) {
  const starts = hours.map(({ hour }) => Date.parse(hour));
  const unbounded = field.span.value === "all" || !filter.since;
  const from = unbounded ? (starts[0] ?? Date.now()) : Date.parse(filter.since);
  const to = filter.until ? Date.parse(filter.until) : Math.max(Date.now(), (starts.at(-1) ?? 0) + 1);
  const [unit, edges] = edgesOf(from, to);
  const counts = edges.slice(1).fill(0);
  let bar = 0;
  hours.forEach(({ events }, index) => {
    while (starts[index] >= edges[bar + 1] && bar + 1 < counts.length) bar++;
    counts[bar] += events;
  });
  const most = Math.max(...counts);
  const bars = counts.map((count, index) => {
    const node = byId("plot").children[index] ?? element("button", {}, element("span"));
    node.title = `${dateOf(edges[index])}${unit === "hour" ? `, ${minuteOf(edges[index])}` : ""}: ${counted(count, "event")}`;
    Object.assign(node, { disabled: !count, tabIndex: -1, onclick: reporting(() => zoom(edges[index], edges[index + 1])) });
    node.firstChild.style.height = count ? `max(3px, ${(100 * count) / most}%)` : "0";
    return node;
  });
  setChildren(byId("plot"), bars);
  Object.assign(bars.findLast((node) => !node.disabled) ?? {}, { tabIndex: 0 });
  byId("plot").classList.toggle("dense", counts.length > 48);

  const every = Math.ceil(counts.length / 4);
  const tickText = unit !== "hour" ? (edges.at(-1) - edges[0] > 8760 * HOUR_MS ? dateOf : dayOf) : counts.length > 48 ? dayOf : minuteOf;
  byId("ticks").replaceChildren(
    ...counts.flatMap((_, index) => {
      if (index % every) return [];
      const tick = element("span", {}, tickText(edges[index]));
      tick.style.flexGrow = Math.min(every, counts.length - index);
      return tick;
    }),
  );
  setText(byId("total"), counted(counts.reduce((sum, count) => sum + count), "event"));
  setText(byId("plot-note"), most ? `Each bar is ${unit === "hour" ? "an hour" : unit === "day" ? "a day" : unit}; the tallest has ${most.toLocaleString()}` : "");
}

// The plot is one stop for the Tab key, and the arrows move inside it.
byId("plot").onkeydown = ({ key, target }) => {
  const bars = [...byId("plot").querySelectorAll(":enabled")];
  bars[bars.indexOf(target) + { ArrowLeft: -1, ArrowRight: 1 }[key]]?.focus();
};

async function load() {
  const turn = ++asked;
  filter = readFilter();
  for (const label of form.querySelectorAll(".chosen")) label.hidden = field.span.value !== "chosen";
  byId("export").href = address("events.csv", filter);
  const [events, hours, names] = await Promise.all([get("events", { ...filter, limit: PAGE }), get("hours", filter), get("names")]);
  if (turn !== asked) return; // the filter has changed again
  setOptions(field.source, [["", "All sources"], ...names.sources.map((name) => [name, name])]);
  setOptions(field.label, [["", "All sounds"], ...names.labels.map((label) => [label, spoken(label)])]);
  list.most = PAGE;
  list.replace(events);
  byId("older").hidden = events.length < PAGE;
  plot(hours);
}

export const showHistory = reporting(load);
form.onchange = showHistory;
form.onsubmit = (event) => event.preventDefault();

byId("older").onclick = reporting(async () => {
  const turn = asked;
  const events = await get("events", { ...filter, limit: PAGE, before: Math.min(...list.events.keys()) });
  if (turn !== asked) return;
  Object.assign(list, { most: list.events.size + PAGE, aimedAt: 0 });
  list.add(events);
  byId("older").hidden = events.length < PAGE;
});

byId("delete-clips").onclick = reporting(async () => {
  if (!(await confirmed(`Delete ${counted(state.clips.count, "clip")}?`, "Delete"))) return;
  await send("DELETE", "clips");
  toast("All clips are deleted.");
});

on("connected", () => isOpen() && showHistory());

on("event", (event) => {
  if (!isOpen() || !matches(event)) return;
  if (list.events.size >= list.most) byId("older").hidden = false;
  replotTimer ??= setTimeout(async () => {
    const turn = asked;
    replotTimer = null;
    const hours = await get("hours", filter);
    if (turn === asked) plot(hours);
  }, 2000);
});

on("change", () => {
  const { enabled, count, bytes } = state.clips;
  const use = `${counted(count ?? 0, "clip")}, ${(bytes / 1e6).toFixed(1)} MB`;
  setText(byId("clip-use"), enabled || count ? use : "Clips are off: no sound is kept.");
  byId("delete-clips").hidden = !count;
});
