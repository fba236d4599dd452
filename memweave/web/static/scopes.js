// Choosing whose view of the memory to see.

import { read } from "./api.js";
import { h, route } from "./dom.js";

export const scopeOf = (user, agent) => JSON.stringify([user ?? null, agent ?? null]);

export const scopeName = (user, agent) => [user && `user ${user}`, agent && `agent ${agent}`].filter(Boolean).join(", ");

export async function scopeChooser(view, parameters) {
  const { scopes } = await read("scopes");
  const choices = new Map([["", "The owner: every scope"], [scopeOf(), "Anyone: shared only"],
    ...scopes.map(([user, agent]) => [scopeOf(user, agent), scopeName(user, agent)])]);
  const chosen = parameters.scope ?? "";
  if (!choices.has(chosen)) choices.set(chosen, chosen);
  const onchange = ({ target }) => location.assign(route(view, { ...parameters, scope: target.value }));
  return h("label.chooser", {}, "View as", h("select", { onchange, "data-control": "scope" },
    [...choices].map(([value, name]) => h("option", { value, selected: value === chosen }, name))));
}
