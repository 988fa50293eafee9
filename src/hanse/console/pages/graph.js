// A job's tasks as boxes, each to the right of those that it waits for.

import { spelt, svg, toneOf } from "./dom.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [190, 50, 240, 64];
const cut = (text) => (text.length > 22 ? `${text.slice(0, 21)}…` : text);

function places(tasks) {
  const [found, filled] = [new Map(), []];
  for (let left = tasks; left.length; left = left.filter((task) => !found.has(task.name))) {
    const ready = left.filter((task) => task.after.every((name) => found.has(name)));
    for (const task of ready.length ? ready : left) {
      const column = Math.max(0, ...task.after.map((name) => (found.get(name)?.column ?? -1) + 1));
      const row = (filled[column] = (filled[column] ?? -1) + 1);
      found.set(task.name, { column, x: 1 + column * ACROSS, y: 1 + row * DOWN });
    }
  }
  return found;
}

function arrow(from, to) {
  const [x1, y1, x2, y2] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2];
  const middle = (x1 + x2) / 2;
  return svg("path", { d: `M${x1} ${y1}C${middle} ${y1} ${middle} ${y2} ${x2} ${y2}m-6 -4l6 4l-6 4` });
}

export function graph(tasks) {
  const at = places(tasks);
  const boxes = tasks.map((task) => {
    const { x, y } = at.get(task.name);
    const progress = task.phase === "Running" && task.progress > 0 ? `, ${Math.round(100 * task.progress)}%` : "";
    return svg(
      "g",
      { class: toneOf(task.phase), transform: `translate(${x} ${y})` },
      svg("title", null, task.name, task.reason && `: ${task.reason.message}`),
      svg("rect", { width: WIDTH, height: HEIGHT, rx: 6 }),
      svg("text", { x: 12, y: 21 }, cut(task.name)),
      svg("text", { x: 12, y: 39, class: "phase" }, spelt(task.phase), progress),
    );
  });
  const arrows = tasks.map((task) => task.after.map((name) => at.has(name) && arrow(at.get(name), at.get(task.name))));
  const [width, height] = ["x", "y"].map((axis) => Math.max(...[...at.values()].map((place) => place[axis])));
  const order = tasks.map((task) => task.name + (task.after.length ? ` after ${task.after.join(" and ")}` : ""));
  const size = { width: width + WIDTH + 1, height: height + HEIGHT + 1 };
  return svg("svg", { class: "graph", role: "img", "aria-label": `Tasks: ${order.join("; ")}`, ...size }, arrows, boxes);
}
