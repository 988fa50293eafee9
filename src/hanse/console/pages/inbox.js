// The jobs that wait for this domain's word, and what each would do here.

import { get, jobPath, request } from "./api.js";
import { action, chips, facts, h, nothing, put } from "./dom.js";
import { fullName, jobLink, moment } from "./words.js";

const SHOWN = 20;
const PAGES_READ = 5;

/** Oldest first. A job may be suspended before it is approved. */
export async function undecided(me, signal) {
  async function inPhase(phase) {
    const found = [];
    for (let page = 0, before = 0; before != null && page < PAGES_READ; page++) {
      const answer = await get("jobs", { phase, before, limit: 200 }, signal);
      found.push(...answer.jobs.filter((job) => job.approvals[me.domain] === "Pending"));
      before = answer.next;
    }
    return found.reverse();
  }
  return (await Promise.all(["AwaitingApproval", "Suspended"].map(inPhase))).flat();
}

function program({ app, role, replicas, queue, image, command, content }) {
  const how = [role && ` as ${role}`, replicas > 1 && `, ${replicas} replicas`, `, in queue ${queue}`];
  const parts = [
    ["Command", h("pre", null, command.map((word) => (/^[\w./:=-]+$/.test(word) ? word : JSON.stringify(word))).join(" "))],
    ["Image", image],
    ["Content", h("code", null, content)],
  ];
  const more = h("details", null, h("summary", null, "Its command and content"), facts(parts));
  return ["App", [h("b", null, app || "A command of this domain's own"), how, more]];
}

function reading({ name, columns, keys, exists }) {
  const use = keys.length ? [", matched on ", h("b", null, keys.join(", "))] : ", every row and column";
  const shown = exists ? chips(columns, keys) : h("span", { class: "faint" }, "It does not exist yet.");
  return ["Your table", [h("b", null, name), use, h("div", null, shown)]];
}

function part(task, several) {
  const results = task.results.map(({ domain, table }) => h("div", null, h("b", null, domain), ` gets table ${table}`));
  const config = task.config && h("details", null, h("summary", null, "What the app is told"), h("pre", null, task.config));
  return [
    several && h("h3", null, `Task ${task.name}`),
    facts([
      ["Parties", task.parties.join(", ")],
      ...task.programs.map(program),
      ...(task.tables.length ? task.tables.map(reading) : [["Your tables", "None"]]),
      ["Result", results.length ? results : "No table is declared"],
      ["Reveals", task.disclosure],
      ["Config", config],
    ]),
  ];
}

/** It is drawn once, and the approval quotes the digest of what was drawn. */
export function decision(job, { me, signal, refresh, done = () => {} }) {
  const query = { namespace: job.namespace };
  const body = h("div");
  const complaint = h("p", { class: "error", role: "alert" });
  const note = h("input", { class: "note", "aria-label": "Reason for rejecting", placeholder: "Reason, which every party sees", maxlength: 120 });
  const answer = (verb, past, said) => async () => {
    await request("POST", jobPath(job.name, verb), { query, body: said() });
    done(job, past);
    refresh();
  };
  const reject = action("Reject", "danger", complaint, answer("reject", "rejected", () => ({ note: note.value })));
  function controls(first) {
    if (me.role !== "admin") return h("p", { class: "faint" }, `Only an admin of ${me.domain} can approve or reject.`);
    return h("div", { class: "row after" }, first, h("span", { class: "end" }), note, reject);
  }
  async function load() {
    try {
      const terms = await get(jobPath(job.name, "terms"), query, signal);
      const signers = terms.signatures.map((consent) => consent.domain).join(", ");
      const approve = action("Approve", "main", complaint, answer("approve", "approved", () => ({ digest: terms.digest })));
      const signed = signers && h("p", { class: "faint" }, `Signed by ${signers}, with the key that this site has pinned.`);
      put(body, terms.tasks.map((task) => part(task, terms.tasks.length > 1)), signed, controls(approve));
    } catch (error) {
      put(complaint, error.message);
      put(body, controls(action("Try again", false, complaint, load)));
    }
  }
  load();
  const from = [`from ${job.initiator}, `, moment(job.created_at), job.run > 1 && `, run ${job.run}`];
  const head = h("div", { class: "row" }, h("b", null, jobLink(job, me)), h("span", { class: "faint" }, from));
  return h("article", { class: "card", "aria-label": fullName(job) }, head, body, complaint);
}

export function inboxPage({ me, signal, refresh }) {
  const [status, list, rest] = [h("p", { role: "status", tabindex: -1 }), h("div"), h("div")];
  const cards = new Map();
  function done(job, past) {
    put(status, jobLink(job, me), ` was ${past}.`);
    status.focus();
  }
  async function load() {
    const jobs = await undecided(me, signal);
    const shown = new Map(jobs.slice(0, SHOWN).map((job) => [`${job.id}/${job.run}`, job]));
    // Cards are only added at the end, so that no new job slides under the pointer.
    for (const [key, card] of cards) if (!shown.has(key) && cards.delete(key)) card.remove();
    for (const [key, job] of shown) {
      if (!cards.has(key)) cards.set(key, list.appendChild(decision(job, { me, signal, refresh, done })));
    }
    const more = jobs.length - shown.size;
    put(rest, !jobs.length && nothing("No job waits for your approval."), more > 0 && nothing(`${more} more follow.`));
  }
  return { title: "Inbox", content: [h("div", { class: "row" }, h("h1", null, "Inbox")), status, list, rest], load };
}
