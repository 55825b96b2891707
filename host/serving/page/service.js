// The service's JSON API and its live channel, and what they last said.

import { toast } from "./dom.js";

const SILENCE_MS = 12_000; // the service speaks every 5 s
const RETRY_MS = 1000;

export const state = { connected: null, sources: [], troubles: [], urgent: [], clips: {} };
export const sourceCalled = (name) => state.sources.find((source) => source.name === name);

// The latest events on the live channel, which can be newer than an answer that was on its way meanwhile.
export const toldLive = new Map();

let changeTimer;
const news = new EventTarget();
const tell = (kind, detail) => news.dispatchEvent(new CustomEvent(kind, { detail }));
export const on = (kind, handle) => news.addEventListener(kind, (event) => handle(event.detail));

export function address(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value);
  return `api/${path}?${new URLSearchParams(given)}`;
}

async function call(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The service does not answer.");
  });
  const answer = await response.json().catch(() => ({ error: `The service answered ${response.status}.` }));
  if (response.status === 401) tell("locked");
  if (!response.ok) throw new Error(answer.hint ? `${answer.error} Hint: ${answer.hint}` : answer.error);
  return answer;
}

export const get = (path, query) => call(address(path, query));

export function send(method, path, body = {}) {
  return call(`api/${path}`, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

// For a handler of the user's action: its failure is shown.
export const reporting = (action) => (...given) => action(...given).catch((error) => toast(error.message));

function note(event) {
  const isNew = !toldLive.has(event.key);
  toldLive.set(event.key, event);
  if (toldLive.size > 200) toldLive.delete(toldLive.keys().next().value);
  const source = sourceCalled(event.source);
  if (!source) return;
  if (event.event === "end") source.active = source.active.filter(({ key }) => key !== event.key);
  else if (isNew && !event.teachable && !event.logged) source.active.push(event);
}

export function connect() {
  const url = new URL("api/live", location.href);
  const socket = new WebSocket(url.href.replace(/^http/, "ws"));
  let watchdog = setTimeout(giveUp, SILENCE_MS);

  function giveUp() {
    clearTimeout(watchdog);
    socket.onmessage = socket.onclose = null;
    socket.close();
    state.connected = false;
    toldLive.clear();
    tell("change");
    get("state").catch(() => {}); // a refused socket does not say that it wants the token, and this does
    setTimeout(connect, RETRY_MS);
  }

  socket.onclose = giveUp;
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(giveUp, SILENCE_MS);
    const message = JSON.parse(data);
    if (message.type === "event") note(message.event);
    if (message.type !== "state") return tell(message.type, message[message.type]);
    const wasConnected = state.connected;
    Object.assign(state, message.state, { connected: true });
    if (!wasConnected) tell("connected");
    // Of several states that have queued up, only the last is drawn.
    clearTimeout(changeTimer);
    changeTimer = setTimeout(() => tell("change"));
  };
}
