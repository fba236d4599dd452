// Building elements. Text stays text: only `prose` takes HTML, and only what the server has sanitised.

export function h(tag, properties, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  return fill(element, properties, children);
}

export function svg(name, properties, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", name), properties, children);
}

function fill(element, properties, children) {
  const handlers = {};
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) handlers[key.slice(2)] = value;
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  listen(element, handlers);
  element.append(...present(children));
  return element;
}

// One listener serves all handlers, so that an update in place can exchange them.
export function listen(element, handlers) {
  element.handlers = handlers;
  for (const type of Object.keys(handlers)) element.addEventListener(type, dispatch);
}

const dispatch = (event) => event.currentTarget.handlers[event.type]?.(event);

export const present = (children) => children.flat(Infinity).filter(Boolean);

export function prose(html) {
  const element = h("div.prose", { dir: "auto" });
  element.innerHTML = html;
  for (const wide of element.querySelectorAll("pre, table")) wide.tabIndex = 0; // so that keys can scroll it
  return element;
}

export function route(view, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return `#/${view}${query.size ? `?${query}` : ""}`;
}

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const place = (path, line) =>
  h("a.place", { href: route("file", { path, line }) }, line ? `${path}:${line}` : path);

export const heading = (title, remark, ...controls) =>
  h("header.heading", {}, h("div", {}, h("h1", {}, title), remark && h("p", {}, remark)), controls);

export const empty = (title, advice, example) =>
  h("div.empty", {}, h("h2", {}, title), h("p", {}, advice), example && h("pre", {}, example));

export function badges(memory) {
  const labels = [
    memory.type && memory.type !== "semantic" && memory.type,
    memory.pinned && "pinned",
    memory.status === "pending" && "awaits approval",
    ["ended", "past", "replaced"].includes(memory.status) && memory.status,
    memory.expires && `expires ${memory.expires.slice(0, 10)}`,
    memory.namespace,
    memory.author && `by ${memory.author}`,
    memory.via && `via ${memory.via}`,
    memory.paths?.length > 0 && `files: ${memory.paths.slice(0, 3).join(", ")}${memory.paths.length > 3 ? ", …" : ""}`,
    memory.stale && "stale: its code has changed",
  ];
  const owners = ["user", "agent"].filter((kind) => memory[kind]).map((kind) => `${kind} ${memory[kind]}`);
  return [
    labels.filter(Boolean).map((label) => h("span.badge", {}, label)),
    owners.map((owner) => h("span.badge.private", { title: "Private to this scope" }, owner)),
  ];
}

let toastTimer;

// A message with controls stays until the next one, since a person needs time to reach them.
export function toast(message, { isError = false, controls = [] } = {}) {
  const element = document.querySelector("#toast");
  const hide = () => element.replaceChildren();
  const offered = present(controls);
  const close = offered.length > 0 && h("button", { "aria-label": "Dismiss", onclick: hide }, "×");
  element.replaceChildren(...present([h("span", {}, message), offered, close]));
  element.className = isError ? "error" : "";
  clearTimeout(toastTimer);
  if (!close) toastTimer = setTimeout(hide, isError ? 9000 : 2500);
}

export function pager(view, parameters, start, size, total) {
  const link = (to, label) => h("a.button", { href: route(view, { ...parameters, start: to }) }, label);
  return total > size && h("div.row.pager", {},
    start > 0 && link(Math.max(start - size, 0), "Previous page"),
    h("span.remark", {}, `${start + 1} to ${Math.min(start + size, total)} of ${total.toLocaleString("en")}`),
    start + size < total && link(start + size, "Next page"));
}

// One page of a list that is all here. A page that has emptied gives way to the last one.
export function pageOf(all, wanted, size, view, parameters = {}) {
  const start = Math.min(Number(wanted) || 0, Math.floor(Math.max(all.length - 1, 0) / size) * size);
  return { items: all.slice(start, start + size), pager: pager(view, parameters, start, size, all.length) };
}

// A date that is being typed passes through the years 2, 20 and 202.
export function dayPicker(label, value, choose) {
  const onchange = ({ target }) => /^0/.test(target.value) || choose(target.value);
  const input = Object.assign(h("input", { type: "date", max: "9998-12-31", onchange }), { value });
  return h("label.chooser", { "data-id": "day" }, label, input);
}
