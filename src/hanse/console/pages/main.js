// The frame around every page: signing in, navigation, and keeping the page up to date.

import { get, hasSession, signIn, signOut, stream } from "./api.js";
import { h, put } from "./dom.js";
import { nodesPage, queuesPage, tablesPage } from "./fleet.js";
import { inboxPage, undecided } from "./inbox.js";
import { jobPage } from "./job.js";
import { jobsPage } from "./jobs.js";

// A page is given {me, query, signal, refresh}, and returns {title, content, load}.
const PAGES = { jobs: jobsPage, job: jobPage, inbox: inboxPage, queues: queuesPage, nodes: nodesPage, tables: tablesPage };
const LINKS = { jobs: "Jobs", inbox: "Inbox", queues: "Queues", nodes: "Nodes and links", tables: "Tables" };
const REST_MS = 500; // between two loads, however fast jobs change
const TICK_MS = 5000; // for what changes without a job changing

const [header, trouble, main] = ["header", "#trouble", "main"].map((selector) => document.querySelector(selector));
const inboxCount = h("span", { class: "count" });
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
let me = null;
let visit = new AbortController();
let watching = new AbortController();
let refresh = () => {};

function leave() {
  visit.abort();
  refresh = () => {};
  put(trouble);
  return (visit = new AbortController()).signal;
}

function showSignIn(message = "") {
  leave();
  watching.abort();
  me = null;
  const token = h("input", { id: "token", type: "password", autocomplete: "current-password", required: true });
  const complaint = h("p", { class: "error", role: "alert" }, message);
  async function onsubmit(event) {
    event.preventDefault();
    await signIn(token.value.trim()).then(navigate, (error) => put(complaint, error.message));
  }
  const advice = ["Your admin gives you one. Or run ", h("code", null, "hanse console"), " for a link that signs you in."];
  const fields = [h("label", { for: "token" }, "Token"), token, complaint, h("button", { class: "main" }, "Sign in")];
  const form = h("form", { class: "card sign-in", onsubmit }, h("h1", null, "Sign in to hanse"), fields);
  form.append(h("p", { class: "faint" }, advice));
  document.title = "Sign in · hanse";
  put(header);
  put(main, form);
  token.focus();
}

function themeChoice() {
  const onchange = ({ target }) => localStorage.setItem("hanse theme", (document.documentElement.dataset.theme = target.value));
  const options = Object.entries({ system: "System theme", light: "Light", dark: "Dark" });
  const chosen = document.documentElement.dataset.theme;
  const choices = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": "Theme", onchange }, choices);
}

function drawHeader(current) {
  const links = Object.entries(LINKS)
    .filter(([name]) => !(me.hub && ["inbox", "tables"].includes(name)))
    .map(([name, text]) =>
      h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, text, name === "inbox" && inboxCount),
    );
  put(
    header,
    h("span", { class: "brand" }, h("b", null, "hanse"), " ", h("span", { class: "faint" }, me.hub ? "hub" : me.domain)),
    h("nav", { "aria-label": "Pages" }, links),
    h("span", { class: "faint" }, me.hub || me.name === me.role ? me.name : `${me.name}, ${me.role}`),
    themeChoice(),
    h("button", { type: "button", onclick: () => signOut().then(() => showSignIn()) }, "Sign out"),
  );
}

/** A load that is asked for while one is under way follows it, so the last word is always the newest. */
function keepLoading(load, signal) {
  let wanted = false;
  let running = false;
  return async () => {
    wanted = true;
    if (running) return;
    for (running = true; wanted && !signal.aborted; await pause(REST_MS)) {
      wanted = false;
      const complaint = await load().then(() => "", (error) => `${error.message} What you see may be out of date.`);
      if (!signal.aborted && trouble.textContent !== complaint) put(trouble, complaint);
    }
    running = false;
  };
}

/** A hidden tab lets go of its stream, since a browser opens only six connections to one server. */
async function watch() {
  watching.abort();
  const { signal } = (watching = new AbortController());
  while (me && !document.hidden && !signal.aborted) {
    try {
      for await (const _ of stream("watch", { cursor: "now" }, signal)) refresh();
    } catch {
      // The page's own load says what is wrong.
    }
    await pause(2000);
  }
}

async function navigate() {
  const signal = leave();
  const [path, search] = location.hash.slice(2).split("?");
  try {
    if (path.startsWith("enter/")) {
      history.replaceState(null, "", "#/jobs");
      me = null;
      return await signIn(path.slice("enter/".length)).then(navigate);
    }
    if (!hasSession()) return showSignIn();
    if (!me) {
      me = await get("console/session", {}, signal);
      watch();
    }
  } catch (error) {
    if (!signal.aborted) showSignIn(error.message);
    return;
  }
  const name = Object.hasOwn(PAGES, path) ? path : "jobs";
  const page = PAGES[name]({ me, query: new URLSearchParams(search), signal, refresh: () => refresh() });
  document.title = `${page.title} · ${me.domain ?? "hub"} · hanse`;
  drawHeader(name === "job" ? "jobs" : name);
  put(main, page.content);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  const count = async () => me.hub || put(inboxCount, (await undecided(me, signal)).length || "");
  refresh = keepLoading(() => Promise.all([page.load(), count()]), signal);
  refresh();
}

document.documentElement.dataset.theme = localStorage.getItem("hanse theme") ?? "system";
addEventListener("hashchange", navigate);
addEventListener("signedout", ({ detail }) => showSignIn(detail));
addEventListener("storage", ({ key }) => {
  if (key === "hanse theme") return;
  me = null; // another tab has signed out, or in as someone else
  navigate();
});
addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key !== "/" || !search || event.target.matches("input, select") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
document.addEventListener("visibilitychange", watch);
setInterval(() => document.hidden || refresh(), TICK_MS);
navigate();
