// One job: why it is as it is, then its tasks, its timeline and its logs.

import { get, jobPath, request, stream } from "./api.js";
import { action, badge, facts, h, nothing, put, region, table, toneOf } from "./dom.js";
import { graph } from "./graph.js";
import { decision } from "./inbox.js";
import { duration, fullName, moment } from "./words.js";

const FINAL = ["Succeeded", "Failed", "Cancelled", "Rejected"];
const LOG_LINES = 1000;
const LOG_CHARS = 500_000;

function explanation(why) {
  const said = (reason) => reason && [reason.message, reason.detail && h("div", { class: "faint" }, reason.detail)];
  const lines = [
    ["Cause", said(why.reason)],
    ...why.then.map((reason) => [why.reason ? "Then" : "Also", said(reason)]),
    ...why.notes.map((reason) => ["Note", said(reason)]),
    ["Next", why.reason?.next],
  ];
  const properties = { class: `card why ${toneOf(why.phase)}`, "aria-label": "Explanation" };
  return h("section", properties, h("p", null, why.headline), facts(lines));
}

function verbsFor(job, me) {
  if (me.role === "viewer") return [];
  if (!FINAL.includes(job.phase)) return [job.phase === "Suspended" ? "Resume" : "Suspend", "Stop", "Cancel"];
  return job.phase === "Failed" && job.initiator === (me.domain ?? job.initiator) ? ["Restart"] : [];
}

function summary(job) {
  const approvals = Object.entries(job.approvals).map(([domain, state]) => [domain, " ", badge(state), " "]);
  const counts = { run: job.run > 1 && job.run, retries: job.retries, preemptions: job.preemptions };
  const setbacks = Object.entries(counts).filter(([, count]) => count).map((pair) => pair.join(" "));
  const pairs = [
    ["Submitted", [moment(job.created_at), ` by ${job.initiator}, to queue ${job.queue}`]],
    ["Ran", job.started_at && [duration(job.running_seconds), ...setbacks].join(", ")],
    ["Approvals", approvals.length > 1 && approvals],
    ["Priority", job.priority],
    ["Labels", Object.entries(job.labels).map((pair) => pair.join("=")).join(", ")],
  ];
  return h("div", { class: "card" }, facts(pairs));
}

function parties(job) {
  const rows = job.tasks.flatMap((task) =>
    task.parties.map((party) => [
      task.name,
      party.domain + (party.role && ` as ${party.role}`),
      badge(party.phase),
      ["active", "succeeded", "failed"].filter((kind) => party[kind]).map((kind) => `${party[kind]} ${kind}`).join(", "),
      [...new Set(party.replicas.map((replica) => replica.node))].join(", "),
      h("span", { class: "faint" }, party.reason?.message),
    ]),
  );
  return table(["Task", "Party", "Phase", "Replicas", "Nodes", "Reason"], rows, "");
}

function timeline(why) {
  const line = ({ at, text, reason }) => h("li", null, moment(at), h("span", null, text, reason && `: ${reason.message}`));
  return h("ol", { class: "timeline" }, why.timeline.map(line));
}

async function follow(box, path, query, signal) {
  let text = "";
  put(box, h("span", { class: "faint" }, "No output at this domain so far."));
  for await (const chunk of stream(path, { ...query, follow: 1, tail: LOG_LINES }, signal)) {
    const atEnd = box.scrollTop + box.clientHeight >= box.scrollHeight - 8;
    text = (text + chunk).slice(-LOG_CHARS);
    put(box, text.replace(/\x1b\[[0-9;?]*[A-Za-z]/g, ""));
    if (atEnd) box.scrollTop = box.scrollHeight;
  }
}

export function jobPage({ me, query, signal, refresh }) {
  const name = query.get("name") ?? "";
  const where = { namespace: query.get("namespace") ?? "default", domain: query.get("domain") };
  const title = fullName({ name, ...where });
  const [top, why, inbox, body, logs] = [region(), region(), h("div"), region(), h("div")];
  const complaint = h("p", { class: "error", role: "alert" });
  let [asked, logged, reading] = ["", "", new AbortController()];

  function button(verb) {
    const ends = ["Stop", "Cancel"].includes(verb);
    return action(verb, ends && "danger", complaint, async () => {
      if (ends && !confirm(`${verb} ${title}?`)) return;
      await request("POST", jobPath(name, verb.toLowerCase()), { query: where });
      refresh();
    });
  }

  function showLogs(job) {
    const wanted = document.hidden ? logged : `${job.id}/${job.run}`;
    if (wanted === logged) return;
    logged = wanted;
    reading.abort();
    if (me.hub) return put(logs, h("h2", null, "Logs"), nothing("Logs stay at each domain's site."));
    const own = (reading = new AbortController()).signal;
    const box = h("pre", { class: "card log", tabindex: 0, role: "region", "aria-label": "Logs" });
    put(logs, h("h2", null, `Logs at ${me.domain}`), box);
    follow(box, jobPath(name, "logs"), where, AbortSignal.any([signal, own])).catch((error) => {
      if (own.aborted || signal.aborted) return;
      box.append(h("div", { class: "error" }, error.message));
      if (![403, 404].includes(error.status)) logged = "";
    });
  }

  async function load() {
    const missing = (error) => (error.status === 404 || error.status === 400 ? error : Promise.reject(error));
    const read = (part) => get(jobPath(name, part), where, signal).catch(missing);
    const [job, explained] = await Promise.all([read(""), read("why")]);
    const gone = job instanceof Error;
    const buttons = !gone && [badge(job.phase), h("span", { class: "end" }), verbsFor(job, me).map(button)];
    top.draw(h("div", { class: "row" }, h("h1", null, title), buttons));
    why.draw(explained instanceof Error ? nothing(explained.message) : explanation(explained));
    body.draw(
      !gone && [summary(job), h("h2", null, "Tasks")],
      !gone && [job.tasks.length > 1 && h("div", { class: "card scroll" }, graph(job.tasks)), parties(job)],
      explained.timeline && [h("h2", null, "Timeline"), h("div", { class: "card" }, timeline(explained))],
    );
    const pending = !gone && !FINAL.includes(job.phase) && job.approvals[me.domain] === "Pending";
    const question = pending ? `${job.id}/${job.run}` : "";
    if (question !== asked) put(inbox, pending && decision(job, { me, signal, refresh }));
    asked = question;
    if (gone) put(logs);
    else if (job.started_at) showLogs(job);
  }

  document.addEventListener("visibilitychange", () => document.hidden && (reading.abort(), (logged = "")), { signal });
  return { title, content: [top, complaint, why, inbox, body, logs], load };
}
