// The pages of queues, of nodes and links, and of tables.

import { get } from "./api.js";
import { badge, chips, h, meter, nothing, region, table } from "./dom.js";
import { amount, bytes, moment } from "./words.js";

const TABLES_SHOWN = 200;
const COLUMNS_SHOWN = 40;

const heading = (title, ...more) => h("div", { class: "row" }, h("h1", null, title), h("span", { class: "end" }), more);

function queueCard(queue, nodes, me) {
  const usable = nodes.filter((node) => node.domain === queue.domain && node.state === "Ready" && !node.drained);
  const resources = Object.keys({ ...queue.used, ...queue.guaranteed, ...queue.limit });
  const meters = resources.map((name) => {
    const [used, borrowed] = [queue.used[name] ?? 0, queue.borrowed[name] ?? 0];
    const whole = queue.limit[name] ?? usable.reduce((sum, node) => sum + (node.capacity[name] ?? 0), 0);
    const words = [
      `${amount(name, used)} of ${amount(name, whole)}`,
      borrowed > 0 && `${amount(name, borrowed)} borrowed`,
      queue.guaranteed[name] > 0 && `${amount(name, queue.guaranteed[name])} guaranteed`,
    ];
    return meter(name, [["busy", used - borrowed], ["good", borrowed]], Math.max(whole, used), words.filter(Boolean).join(", "));
  });
  const { running, waiting } = queue;
  const tasks = meter("tasks", [["busy", running], ["wait", waiting]], running + waiting, `${running} running, ${waiting} waiting`);
  const name = me.hub ? `${queue.domain}/${queue.name}` : queue.name;
  const about = [queue.parent && `within ${queue.parent}, `, `weight ${queue.weight}`];
  const head = h("div", { class: "row" }, h("b", null, name), badge(queue.state), h("span", { class: "faint" }, about));
  return h("section", { class: "card", "aria-label": name }, head, meters, tasks);
}

export function queuesPage({ me, signal }) {
  const list = region();
  const legend = Object.entries({ busy: "Used", good: "Borrowed", wait: "Waiting" }).map(([tone, text]) =>
    h("span", null, h("span", { class: `swatch ${tone}` }), text),
  );
  async function load() {
    const [{ queues }, { nodes }] = await Promise.all([get("queues", {}, signal), get("nodes", {}, signal)]);
    list.draw(queues.length ? queues.map((queue) => queueCard(queue, nodes, me)) : nothing("There are no queues yet."));
  }
  return { title: "Queues", content: [heading("Queues", legend), list], load };
}

function nodeRow(node) {
  const meters = Object.entries(node.capacity).map(([name, whole]) => {
    const used = node.used[name] ?? 0;
    return meter(name, [["busy", used]], whole, `${amount(name, used)} of ${amount(name, whole)}`);
  });
  const labels = Object.entries(node.labels).filter(([key]) => !key.startsWith("kubernetes.io/"));
  const state = [badge(node.state), node.drained && [" ", badge("Drained")]];
  const marks = chips([...labels.map((pair) => pair.join("=")), ...node.taints]);
  return [`${node.domain}/${node.name}`, state, moment(node.since), meters, marks, node.version];
}

function partnerRow({ name, standing, gateway, sent, received, fingerprint, offered }) {
  const key = [h("code", null, fingerprint), offered && h("div", { class: "error" }, `The hub shows ${offered}`)];
  return [name, badge(standing), gateway || "None", ...[sent, received].map((n) => h("span", { class: "short" }, bytes(n))), key];
}

export function nodesPage({ me, signal }) {
  const body = region();
  async function load() {
    const read = async (kind) => (await get(kind, {}, signal))[kind];
    const [nodes, domains, peers, partners] = await Promise.all([
      ...["nodes", "domains", "peers"].map(read),
      !me.hub && read("partners"),
    ]);
    const domainRows = domains.map((it) => [it.name, badge(it.connected ? "Linked" : "Unlinked"), it.state]);
    const peerRows = peers.map((it) => [it.name, badge(it.state), it.domains.join(", "), moment(it.since), it.problem]);
    const partnerHeadings = ["Partner", "Key", "Gateway", "Sent", "Received", "Fingerprint"];
    body.draw(
      table(["Node", "State", "Since", "Used", "Labels and taints", "Version"], nodes.map(nodeRow), "There are no nodes."),
      h("h2", null, "Sites' links to the hub"),
      table(["Domain", "Link", "Membership"], domainRows, "No domain has joined."),
      partners && [h("h2", null, "Partners"), table(partnerHeadings, partners.map(partnerRow), "This site has met no partner.")],
      peers.length > 0 && [h("h2", null, "Peer hubs"), table(["Peer", "Link", "Domains", "Since", "Problem"], peerRows, "")],
    );
  }
  return { title: "Nodes and links", content: [heading("Nodes and links"), body], load };
}

export function tablesPage({ signal }) {
  const body = region();
  const search = h("input", { type: "search", "aria-label": "Search by name", placeholder: "Search by name ( / )", oninput: draw });
  let [tables, grants] = [[], []];
  function row({ name, columns, source, uri, written_by }) {
    const more = columns.length > COLUMNS_SHOWN && `and ${columns.length - COLUMNS_SHOWN} more`;
    const granted = grants.filter((it) => it.grant.table === name && it.state === "Ready").map((it) => it.grant.to);
    const place = [uri, h("div", { class: "faint" }, source)];
    return [name, [chips(columns.slice(0, COLUMNS_SHOWN)), more], place, written_by, [...new Set(granted)].join(", ")];
  }
  function draw() {
    const found = tables.filter(({ name }) => name.toLowerCase().includes(search.value.trim().toLowerCase()));
    const none = tables.length ? "No table matches." : "There are no tables yet.";
    body.draw(
      table(["Table", "Columns", "Kept at", "Written by job", "Granted to"], found.slice(0, TABLES_SHOWN).map(row), none),
      found.length > TABLES_SHOWN && nothing(`${found.length - TABLES_SHOWN} more: search to find them.`),
    );
  }
  async function load() {
    [{ tables }, { grants }] = await Promise.all([get("tables", {}, signal), get("grants", {}, signal)]);
    draw();
  }
  return { title: "Tables", content: [heading("Tables", search), body], load };
}
