// Choosing whose view of the memory to see.

import { read } from "./api.js";
import { h, route } from "./dom.js";

export const scopeOf = (user, agent) => JSON.stringify([user ?? null, agent ?? null]);

export const scopeName = (user, agent) => [user && `user ${user}`, agent && `agent ${agent}`].filter(Boolean).join(", ");

// The last choice also holds for the next search, from whichever view that starts.
export const chosenScope = () => sessionStorage.getItem("scope") ?? "";

export const withScopes = async (reading) => Object.assign(...await Promise.all([reading, read("scopes")]));

export function scopeChooser(view, parameters, scopes) {
  const choices = new Map([["", "The owner: every scope"], [scopeOf(), "Anyone: shared only"],
    ...scopes.map(([user, agent]) => [scopeOf(user, agent), scopeName(user, agent)])]);
  const chosen = parameters.scope ?? "";
  if (!choices.has(chosen)) choices.set(chosen, chosen);
  const onchange = ({ target }) => {
    sessionStorage.setItem("scope", target.value);
    location.assign(route(view, { ...parameters, scope: target.value }));
  };
  return h("label.chooser", {}, "View as", h("select", { onchange },
    [...choices].map(([value, name]) => h("option", { value, selected: value === chosen }, name))));
}
