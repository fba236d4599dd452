"""Real coding agents, each with an empty home and a scripted model on loopback."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from tests.parts import unfit

KEPT_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "HF_HUB_CACHE")
ARGUMENTS = {  # what precedes the prompt
    "claude": ["-p"],
    "codex": ["exec", "--trust", "--dangerously-bypass-hook-trust"],
    "copilot": ["-p"],
    "gemini": ["-p"],
    "hermes": ["chat", "-Q", "-q"],
    "opencode": ["run"],
}
SHELLS = {  # the tool that runs a command, and its argument
    "claude": ("Bash", "command"),
    "codex": ("exec_command", "cmd"),
    "copilot": ("bash", "command"),
    "gemini": ("run_shell_command", "command"),
    "hermes": ("terminal", "command"),
    "opencode": ("bash", "command"),
}
OUR_TOOLS = {
    "claude": "mcp__memweave__{}",
    "codex": "{}",
    "copilot": "memweave-{}",
    "gemini": "mcp_memweave_{}",
    "hermes": "{}",
    "opencode": "memweave_{}",
}


def events(*sent, named=False):
    names = [f"event: {event['type']}\n" if named else "" for event in sent]
    texts = [event if isinstance(event, str) else json.dumps(event) for event in sent]
    lines = (f"{name}data: {text}\n\n" for name, text in zip(names, texts, strict=True))
    return 200, "".join(lines).encode(), ("Content-Type", "text/event-stream")


def gemini_reply(text, call):
    parts = (
        [{"text": "Let me note that."}, {"functionCall": {"name": call[1], "args": call[2]}}]
        if call
        else [{"text": text}]
    )
    return events({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]})


def responses_reply(text, call):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if call:
        item = {
            "type": "function_call",
            "call_id": call[0],
            "name": call[1],
            "arguments": json.dumps(call[2]),
        }
        item |= {"namespace": "mcp__memweave"} if call[1].startswith("memory_") else {}
    done = {"type": "response.completed", "response": {"id": "r"}}
    return events({"type": "response.output_item.done", "item": item}, done)


def anthropic_reply(text, call):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call[2])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{time.monotonic_ns()}", "type": "message", "role": "assistant", "model": "m"}
    return events(
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if call else "end_turn"},
            "usage": usage,
        },
        {"type": "message_stop"},
        named=True,
    )


def chat_reply(text, call, is_streamed):
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[1], "arguments": json.dumps(call[2])}
        message = {
            "role": "assistant",
            "tool_calls": [{"index": 0, "id": call[0], "type": "function", "function": function}],
        }
    choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
    reply = {
        "id": "r",
        "created": 1,
        "model": "m",
        "choices": [choice | {"delta" if is_streamed else "message": message}],
    }
    return events(reply, "[DONE]") if is_streamed else (200, reply)


class Agents:
    def __init__(self, server, home, project):
        self.server, self.project, self.answer, self.agent = server, project, "Noted.", ""
        self.calls = []  # what the model does before it answers: a command, or a tool's name and arguments
        server.answer, address = self.reply, server.address.removesuffix("/v1")
        home.write(
            ".codex/config.toml",
            'model = "m"\nmodel_provider = "t"\n\n'
            f'[model_providers.t]\nname = "t"\nbase_url = "{server.address}"\n'
            "\n[analytics]\nenabled = false\n\n[features]\nplugins = false\n",
        )
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"name": "gemini-2.5-flash"},
        }
        quiet = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
        home.write(".gemini/settings.json", json.dumps(settings | quiet))
        model = f"model:\n  provider: custom\n  default: m\n  base_url: {server.address}\n  api_key: x\n"
        home.write(
            ".hermes/config.yaml", f"{model}  context_length: 200000\nsecurity:\n  tirith_enabled: false\n"
        )
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": server.address},
            "models": {"m": {}},
        }
        # Never a program from PATH, which may be the developer's own.
        self.folder = os.environ.get("AGENTS_BIN", "")
        for name in ARGUMENTS:
            if not (self.folder and Path(self.folder, name).exists() and shutil.which("node")):
                unfit("the agents", f"AGENTS_BIN does not hold {name}, or node is not on PATH")
        self.variables = {name: os.environ[name] for name in KEPT_VARIABLES} | {
            "PATH": os.pathsep.join([self.folder, str(Path(shutil.which("node")).parent), os.defpath]),
            # The scripted server refuses to be a proxy, so no agent reaches anything else.
            **dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY"), address),
            "NO_PROXY": "127.0.0.1,localhost",
            "ANTHROPIC_BASE_URL": address,
            "ANTHROPIC_API_KEY": "x",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "COPILOT_PROVIDER_BASE_URL": server.address,
            "COPILOT_MODEL": "m",
            "COPILOT_OFFLINE": "true",
            "GEMINI_API_KEY": "x",
            "GOOGLE_GEMINI_BASE_URL": address,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "npm_config_offline": "true",  # OpenCode installs a package for plugins, which ours does not use
            "OPENCODE_CONFIG_CONTENT": json.dumps({"model": "t/m", "provider": {"t": provider}}),
            **{f"OPENCODE_DISABLE_{name}": "1" for name in ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS")},
        }

    def reply(self, request):
        call = self.calls.pop(0) if self.calls and request.get("tools") else None  # others ask for a title
        if isinstance(call, str):
            tool, key = SHELLS[self.agent]
            call = (
                tool,
                {key: call} | ({"description": "Run it"} if self.agent in ("copilot", "opencode") else {}),
            )
        elif call and call[0].startswith("memory_"):
            call = OUR_TOOLS[self.agent].format(call[0]), call[1]
        call = call and (f"call_{time.monotonic_ns()}", *call)
        if "contents" in request:
            return gemini_reply(self.answer, call)
        if "input" in request:
            return responses_reply(self.answer, call)
        if self.agent == "claude":
            return anthropic_reply(self.answer, call)
        return chat_reply(self.answer, call, request.get("stream"))

    def run(self, agent, prompt, *flags, folder=None):
        """Hold one conversation, and return all that its model was sent."""
        self.agent, folder = agent, folder or self.project.root
        self.server.requests.clear()
        done = subprocess.run(
            [Path(self.folder, agent), *ARGUMENTS[agent], prompt, *flags],
            cwd=folder,
            env=self.variables | {"PWD": str(folder)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert self.outliving() == []
        return json.dumps(self.server.requests)

    def outliving(self):
        """Our processes that the agent started, and that are still there a moment after it has gone."""
        mark, deadline = f"HOME={self.variables['HOME']}\0".encode(), time.monotonic() + 10
        while True:
            found = []
            for process in Path("/proc").glob("[0-9]*"):
                try:
                    command = (process / "cmdline").read_bytes()
                    found += [command] * (b"/mem\0" in command and mark in (process / "environ").read_bytes())
                except OSError:
                    continue
            if not found or time.monotonic() > deadline:
                return found
            time.sleep(0.1)
