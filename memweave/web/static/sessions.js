// The conversations that were captured or imported.

import { read } from "./api.js";
import { count, empty, h, heading, moment, pager, place, prose, route } from "./dom.js";
import { whole } from "./patch.js";

const EVENTS = { start: "at the start", prompt: "on the prompt", tool: "on a tool call" };

const MOST_UNFOLDED = 3;
const SECOND_MS = 1000; // turns are dated no more exactly

const about = ({ agent, branch }) => [agent, branch && `on ${branch}`].map((text) => text && h("span.badge", {}, text));

export const sessions = {
  load: ({ start = 0 }) => read("sessions", { start }),
  draw({ sessions, size, total }, { start = 0 }) {
    if (!total) return empty("No sessions yet", "Hooks record what you and your agents say. This brings in earlier sessions:", "mem import");
    const card = (found) => h("a.card.item", { href: route("session", { id: found.id }), "data-id": found.id },
      h("div.meta", {}, found.start && moment(found.start), about(found),
        found.files.length > 0 && h("span.end", {}, `${count(found.files.length, "file")} changed`)),
      h("p.snippet", { dir: "auto" }, found.goal), h("p.remark", { dir: "auto" }, found.outcome));
    return [heading("Sessions", `${count(total, "conversation")}, the newest first.`),
      h("div.stack", {}, sessions.map(card)), pager("sessions", {}, Number(start), size, total)];
  },
};

export const session = {
  subject: ({ id }) => id,
  load: ({ id }) => read("session", { id }),
  draw({ session: found, prompts, answers }, { id }) {
    const { exchanges, added } = found;
    // A prompt's hook runs at about the prompt's own time, and a start's before any prompt.
    const during = Map.groupBy(added, ({ at, event }) => (event === "prompt" ? nearest(exchanges, at)
      : exchanges.findLastIndex((exchange) => new Date(at) - new Date(exchange.at) >= (event === "start" ? SECOND_MS : 0))));
    const said = (speaker, html, look) => html && h(`div.turn.${look}`, {}, h("strong", {}, speaker), prose(html));
    const exchange = (one, n) => h("section", { "data-id": one.ids[0] },
      h("h2", {}, one.at ? moment(one.at) : "Undated"),
      h(`div.card.item${one.ids.includes(id) ? ".marked" : ""}`, { tabindex: 0 },
        one.branch && one.branch !== found.branch && h("div.meta", {}, about({ branch: one.branch })),
        said("User", prompts[n], "asked"), during.get(n)?.map(addition),
        one.refusals.map((text) => h("p.remark", {}, `The user refused a tool call: ${text}`)),
        one.failed.map((text) => h("p.remark", {}, "Failed: ", h("code", {}, text))),
        said(found.agent ?? "Assistant", answers[n], "answered"),
        one.files.length > 0 && h("p.remark", {}, `Changed ${one.files.join(", ")}`)));
    return [heading("Session", [`${count(exchanges.length, "exchange")} `, about(found)]),
      during.get(-1)?.map(addition), h("div.timeline", {}, exchanges.map(exchange))];
  },
};

function nearest(exchanges, time) {
  const gaps = exchanges.map(({ at }) => Math.abs(new Date(at) - new Date(time)));
  return gaps.indexOf(Math.min(...gaps));
}

const addition = (added) => whole(h("div.recalled", {},
  added.memories.length > 0 && h("details", { open: added.memories.length <= MOST_UNFOLDED },
    h("summary.remark", {}, `${added.memories.length} recalled ${EVENTS[added.event] ?? ""}`),
    added.memories.map((memory) => h("p.remark", { dir: "auto" }, memory.text, " ", place(memory.path, memory.start_line)))),
  added.reminder && h("p.meta", {}, `Reminded to store a lesson (${added.reminder})`)), added);
