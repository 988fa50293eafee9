// Building elements. Strings only ever become text nodes or attribute values, so nothing in them is markup.

function fill(element, properties, children) {
  for (const [name, value] of Object.entries(properties ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");

export const h = (tag, properties, ...children) => fill(document.createElement(tag), properties, children);

export const svg = (tag, properties, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), properties, children);

export const put = (element, ...children) => element.replaceChildren(...present(children));

/** A part of a page that is drawn again and again. What has not changed keeps its selection, and focus stays put. */
export function region() {
  const element = h("div");
  let drawn = null;
  const controls = () => [...element.querySelectorAll("a, button, summary")];
  const identity = (control) => control.getAttribute("href") ?? control.textContent;
  // A click is lost if its target is replaced while the button is down, so drawing waits for that.
  let [pressed, postponed] = [false, null];
  element.addEventListener("pointerdown", ({ button, ctrlKey }) => {
    if (button !== 0 || ctrlKey) return; // a menu may open, which keeps the release to itself
    pressed = true;
    const listening = new AbortController();
    function release() {
      listening.abort();
      setTimeout(() => {
        pressed = false;
        if (postponed) element.draw(...postponed);
      });
    }
    for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, release, { signal: listening.signal });
  });
  element.draw = (...children) => {
    postponed = pressed ? children : null;
    if (pressed) return;
    const fresh = h("div", null, children);
    if (drawn?.isEqualNode(fresh)) return;
    const focused = element.contains(document.activeElement) && identity(document.activeElement);
    const scrolled = [...element.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
    drawn = fresh.cloneNode(true);
    element.replaceChildren(...fresh.childNodes);
    element.querySelectorAll(".scroll").forEach((box, n) => (box.scrollLeft = scrolled[n] ?? 0));
    if (focused) controls().find((control) => identity(control) === focused)?.focus({ preventScroll: true });
  };
  return element;
}

export const nothing = (...text) => h("p", { class: "card faint" }, text);

export function table(headings, rows, whenEmpty) {
  if (!rows.length) return nothing(whenEmpty);
  const head = h("thead", null, h("tr", null, headings.map((text) => h("th", { scope: "col" }, text))));
  const body = h("tbody", null, rows.map((row) => h("tr", null, row.map((cell) => h("td", null, cell)))));
  return h("div", { class: "card flush scroll" }, h("table", null, head, body));
}

/** `pairs` may hold false, and a pair without a value is left out. */
export const facts = (pairs) =>
  h("dl", null, pairs.filter((pair) => pair?.[1]).map(([term, value]) => [h("dt", null, term), h("dd", null, value)]));

const TONES = {
  good: ["Succeeded", "Approved", "Ready", "Linked", "Confirmed", "Open"],
  bad: ["Failed", "Rejected", "Lost", "Unlinked", "Changed", "Revoked", "Offline"],
  wait: ["AwaitingApproval", "Queued", "Pending", "NotDelivered", "Unconfirmed", "Invited", "Drained"],
  busy: ["Starting", "Running"],
};

export const toneOf = (state) => Object.keys(TONES).find((tone) => TONES[tone].includes(state)) ?? "idle";

export const spelt = (state) => state.replace(/(?<=[a-z])[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

export const badge = (state) => h("span", { class: `badge ${toneOf(state)}` }, spelt(state));

export const chips = (names, keys = []) =>
  names.map((name) => h("span", { class: keys.includes(name) ? "chip key" : "chip" }, name));

/** `parts` are [tone, amount]. The text says the same in words, so the bar is hidden from screen readers. */
export function meter(label, parts, whole, text) {
  const pieces = parts.map(([tone, amount]) => {
    const piece = h("span", { class: tone });
    piece.style.width = `${whole > 0 ? (100 * amount) / whole : 0}%`;
    return piece;
  });
  const bar = h("div", { class: "bar", "aria-hidden": "true" }, pieces);
  return h("div", { class: "meter" }, h("span", { class: "faint" }, label), bar, h("span", null, text));
}

/** Runs `act` at most once at a time, and shows its failure in `complaint`. */
export function action(text, kind, complaint, act) {
  let busy = false;
  async function onclick({ detail: clicks }) {
    if (busy || clicks > 1) return; // by a double click's second half, another job's button may be in this place
    busy = true;
    put(complaint);
    try {
      await act();
    } catch (error) {
      put(complaint, error.message);
    }
    busy = false;
  }
  return h("button", { type: "button", class: kind, onclick }, text);
}
