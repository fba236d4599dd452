// Remember and search through the HTTP API. docs/http-api.md says how to generate the types and run this.
import type { components, paths } from "./memweave.js";

type Post<P extends keyof paths> = Exclude<paths[P]["post"], undefined>;
type Json<T> = T extends { content: { "application/json": infer Value } } ? Value : never;
type Body<P extends keyof paths> = Post<P> extends { requestBody: infer B } ? Json<B> : never;
type Answer<P extends keyof paths> = Post<P> extends { responses: { 200: infer R } } ? Json<R> : never;

declare const process: { env: Record<string, string | undefined> };
const address = process.env.MEMWEAVE_URL ?? "http://127.0.0.1:8770";

async function post<P extends keyof paths>(path: P, body: Body<P>, headers = {}): Promise<Answer<P>> {
  const authorization = `Bearer ${process.env.MEMWEAVE_API_TOKEN}`;
  const response = await fetch(address + path, {
    method: "POST",
    headers: { authorization, "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  if (!response.ok) {
    const { error }: components["schemas"]["Error"] = await response.json();
    throw new Error(`${error.code}: ${error.message}`);
  }
  return response.json();
}

const once = { "idempotency-key": crypto.randomUUID() }; // send the same key again if you retry
const stored = await post("/v1/memories", { text: "An is allergic to peanuts.", user: "an" }, once);
const { results } = await post("/v1/search", { query: "What can An not eat?", user: "an" });
console.log(`Stored ${stored.id}; found ${results[0].snippet}`);
