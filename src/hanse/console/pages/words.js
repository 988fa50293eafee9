// Amounts, times and names as people read them.

import { h } from "./dom.js";

const trimmed = (number, digits) => String(Number(number.toFixed(digits)));

export function bytes(count) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log2(count || 1) / 10)));
  return `${trimmed(count / 1024 ** power, 1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const amount = (resource, number) => (/memory|storage/.test(resource) ? bytes(number) : trimmed(number, 3));

export function duration(seconds) {
  for (const [size, unit] of [[86400, "days"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${trimmed(seconds / size, 1)} ${unit}`;
  }
  return `${trimmed(seconds, seconds < 10 ? 1 : 0)} s`;
}

const CLOCK = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" }); // 2030-01-31 17:05:09

export const moment = (text) => text && h("time", { datetime: text }, CLOCK.format(new Date(text)));

export const fullName = (job) => (job.namespace === "default" ? job.name : `${job.namespace}/${job.name}`);

/** At the hub, two domains may each have a job of one name. */
export function jobLink(job, me) {
  const query = new URLSearchParams({ name: job.name, namespace: job.namespace });
  if (me.hub) query.set("domain", job.initiator);
  return h("a", { href: `#/job?${query}` }, fullName(job));
}
