"""An exchange is stored alike by the hooks and by an import, and `sessions` gives it back."""

import datetime as dt
import json

import pytest

from memweave import MemWeave
from memweave.integrations.tools import MemoryTools
from memweave.workspace.settings import load_config
from tests.agents.conftest import Talk
from tests.support import run_cli

pytestmark = pytest.mark.usefixtures("no_model")

KEY = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
REFUSED = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file "
    "edit, the new_string was NOT written to the file). To tell you how to proceed, the user said:\n"
)
PLAN = "# Plan\n- Read the rates.\n- Round once.\n- Test it."


class Logged(Talk):
    """A session of Claude Code that also writes its log."""

    def __init__(self, project, log):
        super().__init__("claude", project.root, log.stem)
        self.log = log

    def payload(self, event, **fields):
        return super().payload(event, transcript_path=str(self.log), **fields)

    def write(self, role, content, /, **more):
        record = {"type": role, "sessionId": self.name, "cwd": str(self.folder), "gitBranch": "tax"}
        record |= {
            "timestamp": dt.datetime.now(dt.UTC).isoformat(),
            "message": {"role": role, "content": content},
        }
        with self.log.open("a") as file:
            print(json.dumps(record | more), file=file)

    def call(self, tool, error=None, output="ok", **arguments):
        self.write(
            "assistant",
            [
                {"type": "text", "text": "One moment."},
                {"type": "tool_use", "id": "c", "name": tool, "input": arguments},
            ],
        )
        self.write(
            "user",
            [
                {
                    "type": "tool_result",
                    "tool_use_id": "c",
                    "content": error or output,
                    "is_error": bool(error),
                }
            ],
        )
        return "" if error and error.startswith(REFUSED) else self.use(tool, error, **arguments)

    def prompt(self, text):
        self.ask(text)
        self.write("user", text)

    def reply(self, text):
        self.write("assistant", [{"type": "text", "text": text}])
        self.answer(text)


@pytest.fixture
def talk(project, tmp_path):
    project.git("symbolic-ref", "HEAD", "refs/heads/tax")
    run_cli("setup", "claude")
    return Logged(project, tmp_path / "talk-1.jsonl")


@pytest.fixture
def worked(project, talk):
    run_cli("remember", "Rates are kept in basis points.", "--path", "src/")
    talk.prompt("Add the Swiss rates. <private>for Zermatt</private>")
    talk.call("ExitPlanMode", plan=PLAN)
    talk.call("Read", output=f"{REFUSED}only a file's text", file_path=str(project.root / "src/old.py"))
    talk.call("Edit", file_path=str(project.root / "src/tax.py"))
    talk.call("Edit", "<tool_use_error>No match.</tool_use_error>", file_path=str(project.root / "src/no.py"))
    talk.call("Write", file_path="/tmp/scratch.py")
    talk.call(
        "Bash",
        f"Exit code 1\nnoise\nerror: cannot reach Zermatt with {KEY}\n",
        command=f"sync --token {KEY}\nmore",
    )
    talk.reply("The Swiss rates are in the table.")
    talk.prompt("Now round them.")
    talk.call("Edit", f"{REFUSED}round only the total", file_path=str(project.root / "src/cart.py"))
    assert "memory_remember" in talk.call("Edit", file_path=str(project.root / "src/total.py"))
    talk.call("Bash", f"{REFUSED}not now", command="git push")
    talk.send("end")
    return talk


def exchanges(*flags):
    [session] = run_cli("sessions", "talk-1", "--json", *flags).json()
    return [
        {key: value for key, value in one.items() if key not in ("at", "ids")} for one in session["exchanges"]
    ]


@pytest.mark.usefixtures("each_backend")
def test_capture_and_import_store_the_same_exchanges(project, worked):
    first, second = captured = exchanges()
    [failure] = first.pop("failed")
    assert (
        failure.startswith("sync --token [REDACTED")
        and "→ error: cannot reach [private] with [REDACTED" in failure
    )
    answer = f"{PLAN}\n\nThe Swiss rates are in the table."
    assert first == {
        "prompt": "Add the Swiss rates.",
        "answer": answer,
        "refusals": [],
        "branch": "tax",
        "files": ["src/tax.py"],
    }
    assert (second["refusals"], second["files"], second["answer"]) == (
        ["round only the total", "not now"],
        ["src/total.py"],
        "",
    )
    captured = exchanges()
    assert run_cli("import", worked.log, "--json").json()["imported"] == 0
    run_cli("import", worked.log, "--namespace", "copy")
    assert exchanges("--namespace", "copy") == captured
    assert not any(
        word in file.read_bytes()
        for file in project.root.rglob("*.*")
        if file.is_file()
        for word in (KEY.encode(), b"Zermatt")
    )


def test_purging_a_session_takes_its_failures_too(project, worked):
    run_cli("purge", "--conversation", "talk-1")
    assert not any(
        b"cannot reach" in file.read_bytes() for file in project.root.rglob("*.*") if file.is_file()
    )


def test_sessions_are_listed_by_day_branch_and_file(worked):
    def listed(*flags):
        return [session["id"] for session in run_cli("sessions", "--json", *flags).json()]

    today = dt.date.today()
    for flags in ([], ["--since", today], ["--branch", "tax"], ["--path", "src"], ["--path", "total.*"]):
        assert listed(*flags) == ["talk-1"]
    for flags in (["--until", today - dt.timedelta(1)], ["--branch", "main"], ["--path", "src/cart.py"]):
        assert listed(*flags) == []
    printed = run_cli("sessions").stdout
    assert "Goal: Add the Swiss rates." in printed and "Outcome: The Swiss rates are" in printed
    opened = run_cli("sessions", "talk-1").stdout
    assert "basis points" in opened and "a reminder, after a correction" in opened and "not now" in opened
    assert "no session 'nope'" in run_cli("sessions", "nope", status=1).stderr


async def test_tool_lists_and_opens_only_the_sessions_of_its_scope(project, talk):
    talk.write("user", "Why is the sitemap empty?")
    talk.write("assistant", "SITE_URL was unset in preview builds.")
    async with MemWeave(load_config(project.root)) as memory:
        await memory.import_history([talk.log], user="an")
        assert await MemoryTools(memory, user="bo").call("memory_sessions") == {"sessions": []}
        tools = MemoryTools(memory, user="an")
        [listed] = (await tools.call("memory_sessions", {"branch": "tax"}))["sessions"]
        [opened] = (await tools.call("memory_sessions", {"id": listed["id"]}))["sessions"]
        [hit] = (await tools.call("memory_search", {"query": "sitemap"}))["results"]
    assert opened["exchanges"][0]["answer"] == listed["outcome"] == "SITE_URL was unset in preview builds."
    assert hit["answer"] == f"Assistant: {listed['outcome']}"


def test_a_days_question_is_answered_from_its_sessions(project, talk):
    day = dt.datetime.now().astimezone() - dt.timedelta(2)
    talk.write("user", "Why is the sitemap empty?", timestamp=day.isoformat())
    talk.write("assistant", "SITE_URL was unset in preview builds.", timestamp=day.isoformat())
    run_cli("import", talk.log)
    question, later = f"What did I do on {day:%A}?", Talk("claude", project.root, "talk-2")
    for context in (run_cli("context", question).stdout, later.ask(question)):
        assert "on tax, session talk-1. User: Why is the sitemap empty? Assistant: SITE_URL" in context
    assert later.ask("What did I do yesterday?") == ""
    assert "SITE_URL" in later.start("clear")


def test_search_and_context_give_an_exchange_whole_and_in_order(talk):
    talk.exchange("Why is the feed empty?", "The token had expired.")
    talk.exchange("And the sitemap, why is that sitemap empty?", "SITE_URL was unset.")
    assert (
        run_cli("search", "token expired", "--json").json()[0]["question"]["snippet"]
        == "User: Why is the feed empty?"
    )
    assert "Assistant: SITE_URL was unset." in run_cli("search", "sitemap").stdout
    context = run_cli("context", "empty sitemap feed").stdout
    places = [context.index(word) for word in ("feed", "token", "sitemap", "SITE_URL")]
    assert places == sorted(places)


@pytest.mark.parametrize(
    "sent",
    [
        '<teammate-message teammate_id="a">Merge it.</teammate-message>',
        "Another Claude session sent a message:\n"
        '<cross-session-message from="a">Merge it.</cross-session-message>\nBe careful.',
        "<persisted-output>Too large.</persisted-output>",
        "[SYSTEM NOTIFICATION - NOT USER INPUT]\nThe job has ended.",
        "Operation stopped by hook: the branch is locked",
    ],
)
def test_what_a_harness_sent_is_not_the_users(project, talk, sent):
    talk.prompt(sent)
    talk.reply("Noted.")
    run_cli("import", talk.log)
    assert project.chats_and_imports() == ["Assistant: Noted."]


def test_a_subagents_prompt_is_not_the_users(project, talk):
    codex = Talk("codex", project.root)
    codex.ask("Review the tests.")
    codex.ask("You are a reviewer.", agent_id="a1")
    codex.answer("They are fine.")
    assert project.chats() == ["User: Review the tests.", "Assistant: They are fine."]


def test_import_keeps_commands_queued_prompts_and_real_answers(project, talk):
    def queue(operation, content=None):
        talk.write("queue-operation", None, operation=operation, content=content)

    named = "<command-message>debug</command-message>\n<command-name>/debug</command-name>\n"
    talk.write("user", f"{named}<command-args>the hooks are slow</command-args>")
    for prompt in ("Only here.", "Here and later."):
        queue("enqueue", prompt)
    queue("remove")
    talk.write("assistant", "They load the model.")
    talk.write(
        "assistant",
        None,
        message={"role": "assistant", "model": "<synthetic>", "content": "No response requested."},
    )
    queue("dequeue")
    talk.write("user", "Here and later.")
    queue("enqueue", "Taken back.")
    queue("popAll")
    run_cli("import", talk.log)
    said = [
        "User: /debug the hooks are slow",
        "User: Only here.",
        "Assistant: They load the model.",
        "User: Here and later.",
    ]
    assert project.chats_and_imports() == said


def test_import_doubles_nothing_that_version_1_1_stored(project, talk):
    plan, at = PLAN + "\n- Another step." * 300, dt.datetime.now(dt.UTC).isoformat(timespec="minutes")
    cut = f"{plan[:1999].rstrip()}…".replace("\n", "\n  ")
    project.note(
        "memory/chats/2026-01-01-claude-x.chat.md",
        f"[episodic] User: {cut} <!-- mem id=abcd2345 at={at} src=talk-1 via=import -->",
    )
    talk.write("user", plan)
    talk.call("Bash", f"{REFUSED}not now", command="git push")
    assert run_cli("import", talk.log, "--json").json()["imported"] == 1
    assert exchanges()[0]["refusals"] == ["not now"]


def test_codex_and_cursor_report_failures_in_their_own_ways(project, talk):
    call, error = {"tool_input": {"command": "make"}}, "make: cannot open the jobserver pipe"
    codex, cursor = Talk("codex", project.root, "a"), Talk("cursor", project.root, "b")
    codex.ask("Build it.")
    codex.send("PostToolUse", tool_name="Bash", tool_response=error, **call)
    codex.send("PostToolUse", tool_name="apply_patch", tool_input={"command": "*** Update File: a.c\n+x"})
    codex.answer("Built.")
    assert run_cli("sessions", "--json").json()[0]["files"] == ["a.c"]
    for code in (0, 2):
        output = json.dumps({"exitCode": code, "output": error})
        assert (error in cursor.send("postToolUse", tool_name="Shell", tool_output=output, **call)) == bool(
            code
        )
