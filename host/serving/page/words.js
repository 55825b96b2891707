// Labels, times and amounts as people say them.

const ICONS = new Map(
  Object.entries({
    flame: ["smoke_alarm", "crackling_fire"],
    warning: ["co_alarm", "gunshot"],
    bell: ["doorbell", "phone_ring", "beep"],
    door: ["knock"],
    glass: ["glass_break"],
    cry: ["crying_baby", "scream"],
    paw: ["dog", "cat"],
    drop: ["running_water", "rain", "toilet_flush", "sea_waves"],
    siren: ["siren"],
    car: ["car_horn"],
    speech: ["speech", "laughter"],
    note: ["music"],
    sleep: ["snoring"],
    clock: ["clock_tick"],
  }).flatMap(([name, labels]) => labels.map((label) => [label, name])),
);

export const iconName = (label) => ICONS.get(label) ?? "sound";

export function spoken(label) {
  const [first, ...rest] = label === "co_alarm" ? "CO alarm" : label.replaceAll("_", " ");
  return first.toUpperCase() + rest.join("");
}

export const percent = (share) => `${Math.round(share * 100)}%`;
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
export const minuteOf = format({ timeStyle: "short" });
export const dayOf = format({ month: "short", day: "numeric" });
export const dateOf = format({ dateStyle: "medium" });
const secondOf = format({ timeStyle: "medium" });

export function when(iso) {
  const [moment, now] = [new Date(iso), new Date()];
  if (moment.toDateString() === now.toDateString()) return secondOf(moment);
  return `${(moment.getFullYear() === now.getFullYear() ? dayOf : dateOf)(moment)}, ${secondOf(moment)}`;
}
