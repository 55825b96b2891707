// Which view is open, the live view itself, and signing in.

import { byId, element, icon, setChildren } from "./dom.js";
import { EventList } from "./events.js";
import { showHistory } from "./history.js";
import { connect, get, on, reporting, send, state } from "./service.js";
import { showSounds } from "./sounds.js";
import { cardOf } from "./sources.js";
import "./stage.js";

const RECENT = 7;
const recent = new EventList(byId("recent"), () => true, RECENT);

function drawLive() {
  if (!byId("live-view").hidden) setChildren(byId("sources"), state.sources.map(({ name }) => cardOf(name).node));
}

function openView() {
  const views = new Map([["live", drawLive], ["history", showHistory], ["sounds", showSounds]]);
  const name = views.has(location.hash.slice(1)) ? location.hash.slice(1) : "live";
  document.body.dataset.view = name;
  for (const view of views.keys()) byId(`${view}-view`).hidden = view !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  views.get(name)();
  scrollTo(0, 0);
}

on("connected", reporting(async () => recent.replace(await get("events", { limit: RECENT }))));

on("change", () => {
  drawLive();
  if (byId("troubles").textContent === state.troubles.join("")) return;
  byId("troubles").replaceChildren(...state.troubles.map((text) => element("p", { className: "trouble" }, icon("warning"), text)));
});

on("locked", () => byId("login").open || byId("login").showModal());

byId("login").onsubmit = async (event) => {
  event.preventDefault();
  try {
    await send("POST", "login", { token: event.target.elements.token.value.trim() });
    location.reload();
  } catch (error) {
    byId("login-error").textContent = error.message;
  }
};

addEventListener("hashchange", openView);
openView();
connect();
