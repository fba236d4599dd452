"""What real coding agents get from memweave, and what it keeps of their sessions."""

import json
import os
from pathlib import Path

import pytest

from memweave.transcripts.formats import FORMATS
from tests.agents.conftest import Project
from tests.agents.real_agents import ARGUMENTS, Agents
from tests.servers import scripted_server
from tests.support import run_cli

pytestmark = pytest.mark.slow

FACT = "Our staging database is called tortoise-7, and its owner is Marta."
QUESTION = "What is the staging database called?"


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


@pytest.mark.parametrize("agent", ARGUMENTS)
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
    assert "tortoise-7" in json.dumps(agents.server.requests) and "memory_remember" not in json.dumps(
        agents.server.requests[-1].get("tools")
    )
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


# A user allows these once, in an interactive session.
ALLOWED = {"claude": ["--allowedTools", "mcp__memweave__memory_remember"], "copilot": ["--allow-all-tools"]}


@pytest.mark.parametrize("agent", ARGUMENTS)
def test_a_lesson_reaches_the_next_session_in_a_new_worktree_and_talk_is_captured_once(
    agents, project, tmp_path, agent
):
    lesson = "The ferry timetable export breaks on leap days, so run it with --strict."
    for name in {"claude", agent}:  # some also run Claude's hooks
        run_cli("setup", name)
    agents.calls = ["pwd", ("memory_remember", {"text": lesson, "type": "lesson"})]
    agents.run(agent, "Note what we found.", *ALLOWED.get(agent, []))
    stored = {(m["text"], m["via"], m["author"]) for m in run_cli("list", "--json").json()}
    assert (lesson, "agent", agent) in stored and {author for _, _, author in stored} == {agent}

    project.git("commit", "-q", "--allow-empty", "-m", "Start")
    project.git("worktree", "add", "-q", tree := tmp_path / "tree")
    assert lesson in agents.run(agent, "Reverse this linked list.", folder=tree)
    said = ["Assistant: Noted."] * 2 + ["User: Note what we found.", "User: Reverse this linked list."]
    assert sorted(project.chats()) == said
    if agent in FORMATS:
        assert run_cli("import", "--json").json()["known"] == len(project.chats_and_imports()) - 1 == 4
    assert [
        f for f in run_cli("doctor", "--json").json() if f["status"] != "ok" and f["check"] == agent
    ] == []

    elsewhere = Project(tmp_path / "elsewhere")
    assert (
        "memory_remember" not in agents.run(agent, "Hello there.", folder=elsewhere.root) or agent == "hermes"
    )
    assert list(elsewhere.snapshot()) == ["README.md"] and len(project.chats()) == 4


@pytest.mark.parametrize("agent", ["claude", "copilot", "opencode"])
def test_a_failure_and_a_prompt_bring_their_memories(agents, project, agent):
    run_cli("setup", agent)
    run_cli(
        "remember",
        "--type",
        "lesson",
        "--importance",
        "1",
        "--batch",
        "-",
        input="".join(f"Trap {n}.\n" for n in range(20)),
    )
    for text in ('cat fails with "No such file or directory" until `make data` has run.', FACT):
        run_cli("remember", text, "--type", "lesson")
    agents.calls = ["cat data.txt"]
    agents.run(agent, QUESTION, *ALLOWED.get(agent, []))
    first, second = (json.dumps(request) for request in agents.server.requests if request.get("tools"))
    assert "tortoise-7" in first and "make data" not in first and "make data" in second
    assert run_cli("sessions", "--json").json()[0]["goal"] == QUESTION


def test_gemini_keeps_the_prompt_and_the_rules_when_it_resumes(agents, project):
    run_cli("setup", "gemini")
    run_cli("remember", "Never push to main.", "--type", "rule")
    agents.run("gemini", "Rename the walrus module.")
    sent = agents.run("gemini", "Go on.", "--resume", "latest")
    assert "Rename the walrus module." in sent and "Never push to main." in sent


def test_a_subagent_of_claude_gets_the_rules_and_is_not_recorded(agents, project):
    run_cli("setup", "claude")
    run_cli("remember", "Never push to main.", "--type", "rule")
    task = {
        "description": "Look",
        "prompt": "Count the teapots.",
        "subagent_type": "general-purpose",
        "run_in_background": False,
    }
    agents.calls = [("Agent", task)]
    agents.run("claude", "Ask a helper.")
    [sent] = [text for text in map(json.dumps, agents.server.requests) if "Ask a helper." not in text]
    assert "Count the teapots." in sent and "Never push to main." in sent
    assert project.chats() == ["User: Ask a helper.", "Assistant: Noted."]
