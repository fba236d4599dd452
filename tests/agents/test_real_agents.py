"""The real Codex CLI and Gemini CLI, each with an empty home and a scripted model on loopback."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.parts import unfit
from tests.servers import scripted_server
from tests.support import run_cli

pytestmark = pytest.mark.slow

FACT = "Our staging database is called tortoise-7, and its owner is Marta."
QUESTION = "What is the staging database called?"
KEPT_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "HF_HUB_CACHE")


def events(*sent):
    return (
        200,
        "".join(f"data: {json.dumps(event)}\n\n" for event in sent).encode(),
        ("Content-Type", "text/event-stream"),
    )


class Agents:
    def __init__(self, server, home, project):
        self.server, self.project, self.answer = server, project, "Noted."
        self.calls = []  # what the model does before it answers: a command, or a tool's name and arguments
        server.answer = self.reply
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
        # Never a program from PATH, which may be the developer's own.
        self.folder = os.environ.get("AGENTS_BIN", "")
        for name in ("codex", "gemini"):
            if not (self.folder and Path(self.folder, name).exists() and shutil.which("node")):
                unfit(name, "AGENTS_BIN does not hold it")
        self.variables = {name: os.environ[name] for name in KEPT_VARIABLES} | {
            "PATH": os.pathsep.join([self.folder, str(Path(shutil.which("node")).parent), os.defpath]),
            "GEMINI_API_KEY": "x",
            "GOOGLE_GEMINI_BASE_URL": server.address.removesuffix("/v1"),
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def reply(self, request):
        text, call = self.answer, self.calls.pop(0) if self.calls else None
        if "contents" in request:
            parts = [{"text": "Let me note that." if call else text}]
            if call:
                name, arguments = (
                    ("run_shell_command", {"command": call})
                    if isinstance(call, str)
                    else (f"mcp_memweave_{call[0]}", call[1])
                )
                parts.append({"functionCall": {"name": name, "args": arguments}})
            return events(
                {"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}
            )
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        if call:
            named = (
                {"name": "exec_command"}
                if isinstance(call, str)
                else {"namespace": "mcp__memweave", "name": call[0]}
            )
            arguments = json.dumps({"cmd": call} if isinstance(call, str) else call[1])
            item = {
                "type": "function_call",
                "call_id": f"call-{len(self.calls)}",
                "arguments": arguments,
                **named,
            }
        done = {"type": "response.completed", "response": {"id": "r"}}
        return events({"type": "response.output_item.done", "item": item}, done)

    def run(self, agent, prompt, *flags):
        """Hold one conversation, and return all that its model was sent."""
        words = {
            "codex": ["exec", "--trust", "--dangerously-bypass-hook-trust", *flags],
            "gemini": [*flags, "-p"],
        }
        self.server.requests.clear()
        done = subprocess.run(
            [Path(self.folder, agent), *words[agent], prompt],
            cwd=self.project.root,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stderr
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


@pytest.fixture
def agents(home, project):
    with scripted_server() as server:
        yield Agents(server, home, project)


@pytest.mark.parametrize(("first", "second"), [("codex", "gemini"), ("gemini", "codex")])
def test_what_was_said_reaches_the_next_conversation_and_the_other_agent(agents, project, first, second):
    for agent in (first, second):
        run_cli("setup", agent)
    run_cli("remember", "Never push to main.", "--type", "procedural")
    said = f"Good morning. {FACT}"
    sent = agents.run(first, f"{said} <private>I am job hunting.</private>")
    assert "Never push to main." in sent
    assert project.chats() == [f"User: {said}", "Assistant: Noted."]

    project.git("checkout", "-q", "-b", "other")  # so that only recall on the prompt can bring it
    assert "tortoise-7" not in agents.run(first, "Reverse this linked list.")
    for agent in (first, second):
        sent = agents.run(agent, QUESTION)
        assert "tortoise-7" in sent and "via chat" in sent and "job hunting" not in sent
    assert {m["author"] for m in run_cli("list", "--json").json() if m["via"]} == {first, second}

    imported = run_cli("import", "--json").json()
    assert (imported["imported"], imported["known"], imported["files"]) == (0, 8, {first: 3, second: 1})
    assert [f for f in run_cli("doctor", "--json").json() if f["status"] != "ok"] == []
    assert "chats" not in project.git("status", "--porcelain", "--untracked-files=all")


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_tool_call_is_signed_and_only_the_final_answer_is_captured(agents, project, agent):
    run_cli("setup", agent)
    agents.calls = ["pwd", ("memory_remember", {"text": "The cache is Valkey."})]
    agents.run(agent, "Please note which cache we use.")
    assert project.chats() == ["User: Please note which cache we use.", "Assistant: Noted."]
    [fact] = [m for m in run_cli("list", "--json").json() if m["via"] == "agent"]
    assert (fact["text"], fact["author"], fact["agent"]) == ("The cache is Valkey.", agent, None)
    assert run_cli("import", "--json").json()["imported"] == 0


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_agent_distils_with_its_own_login_and_without_hooks(agents, project, monkeypatch, agent):
    run_cli("setup", agent, "--global")
    agents.run(agent, f"{FACT} See @README.md")
    agents.answer = json.dumps({"facts": [{"text": "The staging database is tortoise-7.", "message": 0}]})
    agents.server.requests.clear()
    own = Path(os.environ["HOME"], ".memweave/default")
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", agents.variables)
        [fact] = run_cli("distill", "--with", agent, "--json", "-w", own).json()["memories"]
    assert (fact["status"], fact["via"], fact["author"]) == ("pending", "model", agent)
    assert len(agents.server.requests) == 1 and "tortoise-7" in json.dumps(agents.server.requests)
    assert len(run_cli("list", "--json", "-w", own).json()) == 2 and agents.outliving() == []
    assert sorted(project.snapshot()) == ["README.md"] and not (project.root / ".memweave").exists()


@pytest.mark.parametrize("agent", ["codex", "gemini"])
def test_error_that_comes_again_becomes_a_lesson_that_the_next_session_gets(agents, project, agent):
    error = "codegen: cannot lock the schema cache"
    lesson = f'The build fails with "{error}" while the dev server runs. Stop that first.'
    project.write("generate.sh", f"echo '{error}' >&2; exit 3\n")
    run_cli("setup", agent)
    # The project allows its own script, as a user would once. Our tools get no such help.
    flags = (
        ["--allowed-tools", "run_shell_command(sh)"] if agent == "gemini" else ["-s", "danger-full-access"]
    )

    releases = iter(range(3))

    def sent_after_the_failure(*later):
        agents.calls = ["sh generate.sh", *later]
        agents.run(agent, f"Generate the client, for release {next(releases)}.", *flags)
        before, after = map(json.dumps, agents.server.requests[:2])
        assert after.count(error) > before.count(error)
        return before, after

    assert "has now come up" not in sent_after_the_failure()[1]
    before, after = sent_after_the_failure(
        ("memory_remember", {"text": lesson, "type": "lesson", "importance": 0.1})
    )
    assert "has now come up in 2 sessions" in after and "has now come up" not in before
    assert [m["text"] for m in run_cli("list", "--type", "lesson", "--json").json()] == [lesson]
    # Among this many weightier lessons, the briefing has no room for it.
    fillers = "".join(f"Trap {n} is about the printer.\n" for n in range(20))
    run_cli("remember", "--type", "lesson", "--importance", "1", "--batch", "-", input=fillers)
    before, after = sent_after_the_failure()
    assert "Stop that first" in after and "Stop that first" not in before and "has now come up" not in after

    captured = [m["failed"] for m in run_cli("list", "--json").json() if m["failed"]]
    run_cli("import", "--user", "copy")
    imported = [
        m["failed"] for m in run_cli("list", "--json", "--user", "copy").json() if m["user"] and m["failed"]
    ]
    assert imported == captured == [[f"sh generate.sh → {error}"]] * 3


def test_another_hooks_order_to_go_on_is_not_the_users(agents, project):
    order = json.dumps({"decision": "deny", "reason": "Run the linter before you stop."})
    project.write("nag.sh", f"grep -q '\"stop_hook_active\": *true' || echo '{order}'\n")
    hooks = {"AfterAgent": [{"hooks": [{"type": "command", "command": "sh nag.sh"}]}]}
    project.write(".gemini/settings.json", json.dumps({"hooks": hooks}))
    run_cli("setup", "gemini")
    assert "Run the linter" in agents.run("gemini", "Rename the module.")
    run_cli("import")
    assert set(project.chats_and_imports()) == {"User: Rename the module.", "Assistant: Noted."}
