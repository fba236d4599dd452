import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support import Folder, run_cli

EVENTS = {
    "claude": {"start": "SessionStart", "prompt": "UserPromptSubmit", "answer": "Stop", "end": "SessionEnd"},
    "gemini": {"start": "SessionStart", "prompt": "BeforeAgent", "answer": "AfterAgent", "end": "SessionEnd"},
    "cursor": {
        "start": "sessionStart",
        "prompt": "beforeSubmitPrompt",
        "answer": "afterAgentResponse",
        "end": "sessionEnd",
    },
}
EVENTS["codex"] = EVENTS["claude"]
HOOKED = tuple(EVENTS)  # the agents whose events `Talk` can play
ANSWER_KEYS = {"gemini": "prompt_response", "cursor": "text"}
TURN_KEYS = {"claude": "prompt_id", "codex": "turn_id", "cursor": "generation_id", "gemini": "unused"}


@pytest.fixture(autouse=True)
def always_at_home(home):
    """Every test here may set an agent up."""


@pytest.fixture
def no_model(monkeypatch):
    monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = Project(tmp_path / "my shop")
    monkeypatch.chdir(folder.root)
    return folder


class Project(Folder):
    def __init__(self, root):
        super().__init__(root)
        self.git("init", "-q")
        self.write("README.md", "# Shop\n\nThe walrus sells teapots.\n")

    def chats(self):
        return [m["text"] for m in run_cli("list", "--json", "-w", self.root).json() if m["via"] == "chat"]

    def chats_and_imports(self):
        return [m["text"] for m in run_cli("list", "--json", "-w", self.root).json() if m["via"]]


class Talk:
    """One conversation, as an agent reports it to its hooks."""

    def __init__(self, agent, folder, name="talk-1", *flags):
        self.agent, self.folder, self.name, self.flags, self.turn = agent, Path(folder), name, flags, 0

    def payload(self, event, **fields):
        if self.agent == "cursor":
            where = {
                "conversation_id": self.name,
                "workspace_roots": [str(self.folder)],
                "cursor_version": "3",
            }
        else:
            where = {"session_id": self.name, "cwd": str(self.folder)}
        named = {
            "hook_event_name": EVENTS[self.agent].get(event, event),
            TURN_KEYS[self.agent]: f"t{self.turn}",
        }
        return json.dumps({**named, "transcript_path": None, **where, **fields})

    def send(self, event, **fields):
        """The context that the agent would add, after checking that the reply keeps to its protocol."""
        printed = run_cli("hook", self.agent, *self.flags, input=self.payload(event, **fields))
        assert printed.stderr == "" and len(printed.stdout) < 30_000
        if not printed.stdout:
            return ""
        reply = printed.json()
        if self.agent == "cursor":
            assert reply.pop("continue", None) is (True if event == "prompt" else None)
            [(key, context)] = reply.items()
            assert key == "additional_context"
        else:
            context = reply["hookSpecificOutput"].pop("additionalContext")
            assert reply == {"hookSpecificOutput": {"hookEventName": EVENTS[self.agent].get(event, event)}}
        assert 0 < len(context.encode()) < 10_000
        return context

    def start(self, source="startup"):
        return self.send("start", source=source)

    def ask(self, prompt, **fields):
        self.turn += 1
        return self.send("prompt", prompt=prompt, **fields)

    def answer(self, text, **fields):
        assert (
            self.send("answer", **{ANSWER_KEYS.get(self.agent, "last_assistant_message"): text}, **fields)
            == ""
        )

    def use(self, tool, error=None, **arguments):
        """A tool call of Claude Code, which has failed if it has an `error`."""
        event, outcome = ("PostToolUseFailure", {"error": error}) if error else ("PostToolUse", {})
        return self.send(event, tool_name=tool, tool_input=arguments, **outcome)

    def exchange(self, prompt, answer="OK"):
        context = self.ask(prompt)
        self.answer(answer)
        return context


def through_shell(command, given, folder, **variables):
    return subprocess.run(
        command,
        shell=True,
        input=given,
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=60,
    )
