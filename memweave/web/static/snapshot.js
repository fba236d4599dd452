// A list under review. Its cards change only by the person's own actions, or when the person takes the news in.

import { button } from "./actions.js";
import { count, h } from "./dom.js";
import { redraw } from "./places.js";

// What the person's actions have changed since the list was last read: each has `names` and a `result`.
export const ownChanges = new Set();

// Keeping writes nothing: it ticks off one version of a change.
export const ticks = new Set(JSON.parse(localStorage.getItem("kept") ?? "[]"));

export const saveTicks = () => localStorage.setItem("kept", JSON.stringify([...ticks]));

export class Snapshot {
  constructor(list) {
    this.latest = list;
    this.takeIn();
  }

  takeIn() {
    this.list = this.latest;
    this.cards = (this.list.cards ?? []).map((card) => ({ ...card, slot: card.key }));
  }

  get open() {
    return this.cards.filter((card) => !card.isDone);
  }

  // How many cards have come, changed or gone since.
  get news() {
    const [shown, latest] = [this.open, this.latest.cards ?? []];
    const unmatched = (cards, others) => {
      const digests = new Set(others.map((card) => card.digest));
      return cards.filter((card) => !digests.has(card.digest)).map((card) => card.key);
    };
    return new Set([...unmatched(shown, latest), ...unmatched(latest, shown)]).size;
  }

  update(list, own) {
    this.latest = list;
    if (!this.list.cards || own.some((change) => change.isOfAll)) return this.takeIn();
    if (!own.length || !list.cards) return;
    this.list = list;
    const names = new Set(own.flatMap((change) => change.names));
    const isOwn = (card) => card.names.some((name) => names.has(name));
    const fresh = new Map(list.cards.filter(isOwn).map((card) => [card.key, card]));
    const keys = new Set(this.cards.map((card) => card.key));
    // A table or a preference gets another id with each wording.
    const renamed = Map.groupBy([...fresh.values()].filter((card) => card.kind && !keys.has(card.key)), (card) => card.path);
    this.cards = this.cards.map((card) => {
      if (!isOwn(card)) return card;
      const next = fresh.get(card.key) ?? renamed.get(card.path)?.shift();
      if (next && ticks.has(card.digest) && own.some(({ result }) => isSame(result, next.after))) ticks.add(next.digest);
      return next ? { ...next, slot: card.slot } : { ...card, isDone: true };
    });
    saveTicks();
  }

  drop(digests) {
    const stays = (card) => !card.isDone && !digests.includes(card.digest);
    this.cards = this.cards.filter(stays);
    this.latest = { ...this.latest, cards: this.latest.cards?.filter(stays) };
  }
}

const isSame = (one, other) => one?.id && other && ["id", "rev", "text"].every((name) => one[name] === other[name]);

// Its room is always there, so that an announcement moves nothing.
export function newsBar(snapshot, remark = "What changes meanwhile is announced here.") {
  const { news } = snapshot;
  const takeIn = () => {
    snapshot.takeIn();
    redraw();
  };
  return h(`div.news${news ? ".has-news" : ""}`, {},
    h("span", { "aria-live": "polite" }, news ? `${count(news, "update")} since this list was shown.` : remark),
    news > 0 && button("Take in", "t", takeIn, "plain"));
}

// A card that is dealt with keeps its place, and loses its controls.
export function listed(card, look, ...children) {
  const controls = children.pop();
  return h(`article.card.item.${look}${card.isDone ? ".done" : ""}`, { tabindex: 0, "data-id": card.slot }, children,
    card.isDone ? h("p.settled", {}, "✓ Dealt with") : controls);
}

export const beyond = ({ list }, advice = "They follow once these are dealt with.") => list.total > list.cards.length &&
  h("p.remark", {}, `This list has the first ${list.cards.length.toLocaleString("en")} of ${list.total.toLocaleString("en")}. ${advice}`);
