// memweave for OpenCode. It hands each event to `mem hook opencode`, in the form that Claude Code uses.
import { spawn } from "node:child_process";

const HOOK = __HOOK__;
const SERVER = __SERVER__;
const SECONDS = 10;

export const Memweave = async ({ directory }) => {
  const sessions = new Map();
  const running = new Set();

  const send = (name, session, fields = {}) => {
    const done = new Promise((resolve) => {
      const child = spawn(HOOK[0], HOOK.slice(1), { stdio: ["pipe", "pipe", "ignore"], timeout: 1000 * SECONDS });
      const pieces = [];
      child.stdout.on("data", (piece) => pieces.push(piece));
      child.on("error", () => resolve(""));
      child.on("close", () => resolve(Buffer.concat(pieces).toString()));
      child.stdin.on("error", () => {});
      child.stdin.end(JSON.stringify({ hook_event_name: name, session_id: session, cwd: directory, ...fields }));
    })
      .then((reply) => JSON.parse(reply).hookSpecificOutput.additionalContext)
      .catch(() => "")
      .finally(() => running.delete(done));
    running.add(done);
    return done;
  };

  const stateOf = (id) => sessions.get(id) ?? sessions.set(id, {}).get(id);

  // The briefing goes into the system prompt, where no compaction reaches it.
  const briefing = (id) => {
    const state = stateOf(id);
    return (state.briefing ??= send(state.isSubagent ? "SubagentStart" : "SessionStart", id, { source: "resume" }));
  };

  return {
    config: async (config) => {
      config.mcp = { memweave: { type: "local", command: SERVER }, ...config.mcp };
    },
    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const text = sessionID && (await briefing(sessionID));
      if (text) system.push(text);
    },
    "chat.message": async ({ sessionID }, { message, parts }) => {
      await briefing(sessionID);
      if (stateOf(sessionID).isSubagent) return;
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      // `opencode run` puts quotes around an argument that has spaces.
      const prompt = typed.map((part) => part.text.replace(/^"([^"]* [^"]*)"$/, "$1")).join("\n");
      const text = await send("UserPromptSubmit", sessionID, { prompt, prompt_id: message.id });
      if (text && typed.length) parts.push({ ...typed[0], id: `${parts.at(-1).id}m`, text, synthetic: true });
    },
    "tool.execute.after": async ({ tool, sessionID, args }, result) => {
      if (stateOf(sessionID).isSubagent || !new RegExp(`^(${__TOOLS__})$`).test(tool)) return;
      const failure = result.metadata?.exit ? { error: result.output } : {};
      const text = await send("PostToolUse", sessionID, { tool_name: tool, tool_input: args, ...failure });
      if (text) result.output += `\n\n${text}`;
    },
    "experimental.text.complete": async ({ sessionID }, { text }) => {
      stateOf(sessionID).answer = text;
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created") stateOf(properties.info.id).isSubagent = Boolean(properties.info.parentID);
      if (type !== "session.idle" && type !== "session.compacted") return;
      const state = stateOf(properties.sessionID);
      const answer = state.answer;
      state.answer = "";
      if (type === "session.compacted") {
        state.briefing = state.isSubagent ? state.briefing : send("SessionStart", properties.sessionID, { source: "compact" });
      } else if (!state.isSubagent) {
        await send("Stop", properties.sessionID, { last_assistant_message: answer });
      }
    },
    dispose: async () => {
      await Promise.all(running);
    },
  };
};
