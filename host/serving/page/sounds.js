// One source's settings: muting, thresholds, its corrections, and teaching it a new sound.

import { byId, confirmed, element, icon, setChildren, setOptions, setText, toast } from "./dom.js";
import { EventList } from "./events.js";
import { get, on, reporting, send, sourceCalled, state } from "./service.js";
import { cardOf } from "./sources.js";
import { counted, iconName, percent, spoken } from "./words.js";

const choice = byId("chosen-source");
const rows = new Map();
const corrections = new EventList(byId("corrections"), (event) => event.source === choice.value && event.corrected_to);
const request = (path, fields) => send("POST", path, { source: choice.value, ...fields });

class LabelRow {
  #unanswered = 0;

  constructor(label) {
    const name = spoken(label);
    const set = reporting(async (fields) => {
      this.#unanswered++;
      try {
        const { labels } = await request("settings", { label, ...fields });
        this.known = labels.find((known) => known.label === label) ?? this.known;
      } finally {
        this.#unanswered--;
        this.show(this.known);
      }
    });
    const forget = reporting(async () => {
      if (!(await confirmed(`Forget what was taught as ${name}?`, "Forget"))) return;
      await request("forget", { label });
      await loadCorrections();
    });
    this.heard = element("input", { type: "checkbox", role: "switch", onchange: () => set({ muted: !this.heard.checked }) });
    this.value = element("span", { className: "value" });
    this.threshold = element("input", { type: "range", min: 1, max: 100, ariaLabel: `Threshold of ${name}` });
    this.threshold.oninput = () => {
      this.isDragged = true;
      setText(this.value, `${this.threshold.value}%`);
    };
    this.threshold.onchange = () => set({ threshold: this.threshold.value / 100 });
    this.threshold.onpointerup = this.threshold.onkeyup = this.threshold.onblur = () => (this.isDragged = false);
    this.reset = element("button", { className: "link", ariaLabel: `Reset ${name}`, onclick: () => set({ threshold: null }) }, "Reset");
    this.forget = element("button", { className: "link", ariaLabel: `Forget ${name}`, onclick: forget }, "Forget");
    this.fixed = element("span", { className: "aside" }, "set in the file");
    this.node = element(
      "li",
      {},
      element("label", {}, this.heard, icon(iconName(label)), element("span", {}, name)),
      element("span", { className: "extras" }, this.fixed, this.reset, this.forget),
      this.threshold,
      this.value,
    );
  }

  show(known) {
    this.known = known;
    if (this.#unanswered) return;
    Object.assign(this.heard, { checked: !known.muted, disabled: known.fixed.includes("muted") });
    this.threshold.disabled = known.fixed.includes("threshold");
    if (!this.isDragged) {
      this.threshold.value = Math.round(known.threshold * 100);
      setText(this.value, percent(known.threshold));
    }
    this.node.classList.toggle("muted", known.muted);
    this.reset.hidden = known.threshold === known.default_threshold || this.threshold.disabled;
    this.forget.hidden = !known.taught;
    this.fixed.hidden = !known.fixed.length;
  }
}

function lessonNews({ lesson, teachable, state: sourceState }) {
  if (sourceState === "listening" && !teachable) return "This source’s model cannot be taught.";
  if (!lesson) return "Name it, press Start, and make the sound three times. Listening goes on meanwhile.";
  const heard = lesson.stands_out ? `${counted(lesson.examples, "example")} so far.` : "Nothing stands out from the room yet.";
  const next = lesson.enough && lesson.stands_out ? "That is enough." : "Make the sound, with a pause after each time.";
  return `Listening for ${spoken(lesson.label)}. ${heard} ${next}`;
}

export function drawSounds() {
  setOptions(choice, state.sources.map(({ name }) => [name, name]));
  const source = sourceCalled(choice.value);
  if (!source || byId("sounds-view").hidden) return;
  byId("choice").hidden = state.sources.length < 2;
  setChildren(byId("chosen-card"), [cardOf(source.name).node]);
  const taughtFirst = [...source.labels].sort((one, other) => other.taught - one.taught);
  setChildren(
    byId("labels"),
    taughtFirst.map((known) => {
      const key = JSON.stringify([source.name, known.label]);
      if (!rows.has(key)) rows.set(key, new LabelRow(known.label));
      rows.get(key).show(known);
      return rows.get(key).node;
    }),
  );
  const hadFocus = byId("teach").parentNode.contains(document.activeElement);
  const changes = byId("lesson").hidden === Boolean(source.lesson);
  byId("teach").hidden = Boolean(source.lesson) || !source.teachable;
  byId("lesson").hidden = !source.lesson;
  if (changes && hadFocus) (source.lesson ? byId("learn") : byId("teach").elements.label).focus();
  setText(byId("lesson-news"), lessonNews(source));
}

const loadCorrections = async () => choice.value && corrections.replace(await get("corrections", { source: choice.value }));

export const showSounds = reporting(async () => {
  drawSounds();
  await loadCorrections();
});
choice.onchange = showSounds;

byId("teach").onsubmit = reporting(async (event) => {
  event.preventDefault();
  await request("lesson", { label: event.target.elements.label.value });
  event.target.reset();
});

byId("learn").onclick = reporting(async () => {
  const { label, examples, like } = await request("lesson/learn");
  const warning = like ? ` It is very like ${spoken(like)}, and the two may be confused.` : "";
  toast(`Learned ${spoken(label)} from ${counted(examples, "example")}.${warning}`);
});

byId("cancel-lesson").onclick = reporting(() => request("lesson/cancel"));

on("change", drawSounds);
on("connected", showSounds);
