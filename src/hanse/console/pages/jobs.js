// The list of jobs. The server searches and pages, so the page costs the same however many are stored.

import { get } from "./api.js";
import { badge, h, region, spelt, table } from "./dom.js";
import { duration, jobLink, moment } from "./words.js";

const PHASES = "AwaitingApproval Queued Starting Running Suspended Succeeded Failed Cancelled Rejected".split(" ");
const PAGE = 50;
const REASON_CHARS = 160;

function reasonOf(job) {
  const text = (job.stopping ?? job.reason)?.message ?? "";
  return h("span", { class: "faint" }, text.length > REASON_CHARS ? `${text.slice(0, REASON_CHARS)}…` : text);
}

export function jobsPage({ me, query, signal, refresh }) {
  const list = region();
  function narrow(name, value) {
    query.delete("pages");
    value ? query.set(name, value) : query.delete(name);
    history.replaceState(null, "", `#/jobs?${query}`);
    refresh();
  }
  const search = h("input", {
    type: "search",
    "aria-label": "Search by name",
    placeholder: "Search by name ( / )",
    maxlength: 253,
    value: query.get("search"),
    oninput: ({ target }) => narrow("search", target.value.trim()),
  });
  const phases = h(
    "select",
    { "aria-label": "Phase", onchange: ({ target }) => narrow("phase", target.value) },
    h("option", { value: "" }, "Every phase"),
    PHASES.map((value) => h("option", { value, selected: value === query.get("phase") }, spelt(value))),
  );

  function pageLink(text, pages) {
    const target = new URLSearchParams(query);
    pages.length ? target.set("pages", pages.join(".")) : target.delete("pages");
    return h("a", { href: `#/jobs?${target}` }, text);
  }

  async function load() {
    const pages = query.get("pages")?.split(".") ?? []; // where each page so far began
    const filters = { search: query.get("search"), phase: query.get("phase") };
    const { jobs, next } = await get("jobs", { ...filters, limit: PAGE, before: pages.at(-1) }, signal);
    const rows = jobs.map((job) => [
      jobLink(job, me),
      badge(job.phase),
      h("span", { class: Object.keys(job.approvals).length < 4 && "short" }, Object.keys(job.approvals).join(", ")),
      job.queue,
      moment(job.created_at),
      job.started_at && h("span", { class: "short" }, duration(job.running_seconds)),
      reasonOf(job),
    ]);
    const none = filters.search || filters.phase || pages.length ? "No job matches." : "There are no jobs yet.";
    list.draw(
      table(["Name", "Phase", "Domains", "Queue", "Submitted", "Ran", "Reason"], rows, none),
      h(
        "nav",
        { class: "row", "aria-label": "More jobs" },
        pages.length > 0 && pageLink("← Newer", pages.slice(0, -1)),
        next != null && pageLink("Older →", [...pages, next]),
      ),
    );
  }

  const top = h("div", { class: "row" }, h("h1", null, "Jobs"), h("span", { class: "end" }), search, phases);
  return { title: "Jobs", content: [top, list], load };
}
