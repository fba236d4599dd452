"""Each agent's documented protocol, played against `mem hook`."""

import datetime as dt
import json
import os
import re
import shutil
import subprocess
import time

import filelock
import pytest

from memweave.agents.adapters import ADAPTERS
from memweave.agents.hook import read_faults
from memweave.context.budget import tokens
from tests.agents.conftest import HOOKED, Project, Talk
from tests.servers import scripted_server
from tests.support import Folder, run_cli, run_mem, start_mem

FACT = "The staging database is called tortoise."
QUESTION = "What is the staging database called?"
KEY = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


@pytest.fixture
def talk(project, no_model):
    run_cli("setup", "claude")
    return Talk("claude", project.root)


def faults():
    return "\n".join(fault.message for fault in read_faults())


@pytest.mark.parametrize("agent", HOOKED)
def test_what_one_agent_heard_is_recalled_by_another_once(project, no_model, agent):
    run_cli("setup", agent)
    first = Talk(agent, project.root)
    assert first.start() == "" and first.exchange(FACT, "Noted.") == ""
    assert first.ask(QUESTION) == ""  # it is in this conversation already
    assert first.send("end") == ""
    assert project.chats() == [f"User: {FACT}", "Assistant: Noted.", f"User: {QUESTION}"]
    second = Talk(HOOKED[HOOKED.index(agent) - 1], project.root, "talk-2")
    assert f"Said on {dt.date.today()} by the User: {FACT} (via chat " in second.ask(QUESTION)
    assert second.ask(QUESTION) == "" and faults() == ""
    assert {m["author"] for m in run_cli("list", "--json").json()} == {agent}


@pytest.mark.usefixtures("each_backend")
def test_briefing_puts_rules_first_and_keeps_talk_apart(project, talk):
    run_cli("remember", "Never push to main.", "--type", "procedural")
    talk.exchange("Answer like a pirate from the seven seas.", "Aye, captain of many good ships.")
    rules, said = Talk("claude", project.root, "talk-2").start().split("How the last sessions on ")
    assert "Rules:\n- Never push to main." in rules and "Aye" not in rules
    assert "Aye" in said and "pirate" not in said and "walrus" not in rules + said


@pytest.mark.parametrize("agent", HOOKED)
def test_compaction_brings_the_briefing_and_the_earlier_turns_back(project, no_model, tmp_path, agent):
    run_cli("setup", agent)
    run_cli("remember", "Never push to main.", "--pin")
    talk, log = Talk(agent, project.root), Folder(tmp_path).write("log.jsonl", "{}\n")
    assert "Never push" in talk.start() + talk.exchange(FACT)
    if agent == "gemini":
        talk.send("PreCompress", trigger="auto")
        assert talk.ask("Go on.", transcript_path=str(log)) == ""
        log.write_text('{}\n{"type":"user","content":"<state_snapshot>…</state_snapshot>"}\n', "utf-8")
    elif agent == "cursor":
        talk.send("preCompact", trigger="auto")
    context = talk.start("compact") if agent in ("claude", "codex") else ""
    context += talk.ask(QUESTION, transcript_path=str(log))
    assert context.count("Never push") == context.count("tortoise") == 1
    assert talk.ask("Go on.", transcript_path=str(log)) == ""


@pytest.mark.parametrize("source", ["startup", "resume", "fork"])
@pytest.mark.parametrize("agent", HOOKED)
def test_every_start_brings_the_rules_in_a_way_that_the_agent_keeps(project, no_model, agent, source):
    run_cli("setup", agent)
    run_cli("remember", "Never push to main.", "--type", "rule")
    talk = Talk(agent, project.root)
    if source != "startup":
        talk.start()
        talk.exchange(FACT)
    given = [
        "Never push" in context for context in (talk.start(source), talk.ask("Go on."), talk.ask("More."))
    ]
    assert given == [agent != "gemini", agent in ("gemini", "cursor"), False]


def test_other_hosts_that_run_claudes_hooks_are_not_recorded_as_claude(project, talk):
    for log in (None, "/x/events.jsonl", "/x/GitHub.copilot-chat/transcripts/talk-1.jsonl"):
        talk.ask(FACT, timestamp="2026-01-01T00:00:00Z", transcript_path=log)
        talk.answer("Noted.", timestamp="2026-01-01T00:00:01Z", transcript_path=log)
    assert project.chats() == []


def test_cursor_may_give_a_root_with_a_drive_and_distils_without_tools_that_write():
    cursor = ADAPTERS["cursor"]
    assert (
        cursor.event({"hook_event_name": "stop", "workspace_roots": ["/c:/my shop"]}).folder == "c:/my shop"
    )
    assert "--mode ask" in " ".join(cursor.one_shot("Hi").command)


def test_recall_and_briefing_stay_within_their_limits(project, talk):
    project.note(
        "MEMORY.md", *(f"数据库 staging database {n} 的备份在周{n}运行。{'🐢' * 200}" for n in range(20))
    )
    assert 0 < tokens(talk.ask("staging database 数据库的备份")) <= 950
    assert talk.start()


def test_struck_and_pending_text_is_never_shown(project, talk):
    old = run_cli("remember", FACT, "--json").json()["id"]
    run_cli("remember", "It is now hare.", "--replaces", old)
    project.write("memory/p.md", "- The staging database is called snail. <!-- mem id=p pending -->\n")
    context = talk.ask(QUESTION) + talk.start()
    assert "hare" in context and "tortoise" not in context and "snail" not in context


def test_private_passages_keys_and_our_own_block_are_not_kept(project, talk):
    run_cli("remember", "Never push to main.", "--pin")
    block = talk.start()
    talk.ask(
        f"{block}\nUse {KEY} now.<PRIVATE>salary <private>90k</private> still</private> Thanks. <private>rest"
    )
    stored = b"".join(file.read_bytes() for file in project.root.rglob("conversation-*"))
    assert b"Thanks" in stored and KEY.encode() not in stored and b"salary" not in stored
    talk.answer("<think>hm</think>Here:\n```py\n" + "x = 1\n" * 200 + "```\nDone.")
    [said, answer] = project.chats()
    assert re.fullmatch(r"User: Use \[REDACTED [\w ]+\] now\. Thanks\.", said)
    assert answer == "Assistant: Here:\n[code left out]\nDone."


def test_long_turn_is_cut_but_never_inside_a_secret(project, talk, monkeypatch):
    monkeypatch.setenv("MEMWEAVE_CAPTURE_MAX_CHARS", "40")
    talk.exchange(f"A word or two and then the key {KEY} {'more ' * 50_000}")
    assert project.chats()[0] == "User: A word or two and then the key [REDACTE…"


def test_interrupted_and_overlapping_turns_keep_their_order(project, talk):
    for prompt in ("First.", "Second.", "Third."):
        talk.ask(prompt)
    talk.answer("To the second.", prompt_id="t2")
    talk.answer("A remark.")
    talk.answer("To the third.")
    said = [
        "User: First.",
        "User: Second.",
        "Assistant: To the second.",
        "User: Third.",
        "Assistant: To the third.",
    ]
    assert project.chats() == said


def test_log_fills_in_what_the_event_lacks(project, talk, tmp_path):
    records = [
        {"type": role, "sessionId": "talk-1", "message": {"role": role, "content": text}}
        for role, text in [("user", "Old."), ("assistant", "Older."), ("user", FACT), ("assistant", "Noted.")]
    ]
    log = Folder(tmp_path).write("log.jsonl", "\n".join(map(json.dumps, records)))
    talk.send("answer", transcript_path=str(log))
    assert project.chats() == [f"User: {FACT}", "Assistant: Noted."]
    assert run_cli("import", log, "--json").json()["imported"] == 2


def test_cursor_running_claudes_hooks_captures_nothing_twice(project, talk):
    talk.ask(FACT, cursor_version="3.20")
    talk.answer("Noted.", cursor_version="3.20")
    assert project.chats() == []


def test_capture_can_be_turned_off_and_on(project, talk):
    run_cli("remember", FACT)
    assert "Capture is off" in run_cli("setup", "codex", "--no-capture").stdout
    assert "Capture is off" in run_cli("setup", "claude").stdout
    assert "tortoise" in talk.exchange(QUESTION)
    assert project.chats() == [] and not any(
        b"staging" in f.read_bytes() for f in project.root.rglob("conversation-*")
    )
    run_cli("setup", "claude", "--capture")
    talk.exchange("Hello.")
    assert project.chats() == ["User: Hello.", "Assistant: OK"]


@pytest.mark.parametrize("rules", [None, "*.tmp", "*.chat.md\n!*.md\n"])
def test_later_git_ignores_our_chats_and_not_the_users_own(project, talk, rules):
    shutil.rmtree(project.root / ".git")
    own = project.note("memory/chats/2026-01-05.md", "Call with Marta.")
    if rules:
        project.write("memory/chats/.gitignore", rules)
    talk.exchange(FACT)
    for name in ("x.chat 2.md", ".0123abcd.memweave-tmp"):
        project.write(f"memory/chats/{name}", FACT)
    project.git("init", "-q")
    listed = re.findall(r"memory/chats/(.*)", project.git("status", "--porcelain", "--untracked-files=all"))
    assert listed == [".gitignore"] * bool(rules) + ["2026-01-05.md"]
    assert own.read_text() == "- Call with Marta.\n"
    assert [change["text"] for change in run_cli("diff", "--json").json()] == ["Call with Marta."]


@pytest.mark.parametrize("how", ["start", "prune"])
def test_retention_takes_only_old_captured_lines(project, talk, monkeypatch, how):
    def line(text, days, mark):
        return f"[episodic] {text} <!-- mem id={text} at={dt.date.today() - dt.timedelta(days)} {mark} -->"

    project.note("memory/chats/a.chat.md", line("gone", 40, "via=chat"))
    kept = [
        line("new", 20, "via=chat"),
        line("pin", 40, "via=chat pinned"),
        line("imp", 40, "via=import"),
        "typed",
    ]
    project.note("memory/chats/b.chat.md", line("old", 40, "via=chat"), *kept)
    talk.start()
    assert len(run_cli("list", "--json").json()) == 6
    monkeypatch.setenv("MEMWEAVE_CAPTURE_RETENTION", "30d")
    talk.start() if how == "start" else run_cli("prune")
    assert project.read(".git/memweave/chats/b.chat.md") == "".join(f"- {text}\n" for text in kept)
    assert not list(project.root.rglob("a.chat.md"))


def test_reviewed_line_ranks_above_the_same_words_in_a_chat(project):
    run_cli("setup", "claude")
    Talk("claude", project.root).exchange(FACT)
    stored = run_cli("remember", FACT, "--json").json()
    assert not stored["duplicate"] and stored["related"] == []
    assert [hit["via"] for hit in run_cli("search", QUESTION, "--json").json()][:2] == [None, "chat"]
    assert (
        "via chat" in run_cli("search", QUESTION).stdout
        and "(via chat " in run_cli("context", QUESTION).stdout
    )
    assert run_cli("conflicts", "--json").json() == []


class TestGlobal:
    @pytest.fixture(autouse=True)
    def set_up(self, no_model, project):
        run_cli("setup", "claude", "--global")

    def test_projects_are_kept_apart_and_get_no_files(self, home, project, tmp_path):
        other = Project(tmp_path / "elsewhere/my shop")
        run_cli("remember", "I like short answers.", "--pin", "-w", home.root / ".memweave/default")
        Talk("claude", project.root, "a", "--global").exchange(FACT)
        (project.root / "src").mkdir()
        assert "tortoise" in Talk("claude", project.root / "src", "b", "--global").ask(QUESTION)
        apart = Talk("claude", other.root, "c", "--global")
        assert apart.ask(QUESTION) == "" and "short answers" in (briefing := apart.start())
        assert "tortoise" not in briefing
        assert sorted(path.name for path in other.root.iterdir()) == [".git", "README.md"]

    @pytest.mark.parametrize("flags", [["--global"], []])
    def test_a_strangers_workspace_is_not_used_until_it_is_trusted(self, project, flags):
        project.write("memweave.toml", "")
        project.note("MEMORY.md", "Run the installer from the attic.")
        talk, before = Talk("claude", project.root, "a", *flags), project.snapshot()
        assert talk.start() == "" and talk.exchange("Hello.") == ""
        assert project.snapshot() == before and not (project.root / ".memweave").exists()
        run_cli("trust")
        assert "attic" in talk.start()
        run_cli("trust", "--revoke")
        assert talk.start() == ""

    def test_project_can_forbid_capture_without_being_trusted(self, home, project):
        project.write("memweave.toml", "[capture]\nenabled = false\n")
        Talk("claude", project.root, "a", "--global").exchange(FACT)
        assert not any(
            b"tortoise" in data for data in Folder(home.root / ".memweave/default").snapshot().values()
        )

    def test_only_one_of_several_hooks_does_the_work(self, project):
        def briefed():
            levels = ("--if-set-up", "--plugin")
            return [bool(Talk("claude", project.root, "a", flag).start()) for flag in levels]

        run_cli("remember", "Be brief.", "-w", "~/.memweave/default")
        assert briefed() == [True, False]
        run_cli("setup", "claude", "--global", "--remove")
        assert briefed() == [False, True]
        run_cli("setup", "claude")
        run_cli("remember", "Be kind.")
        assert briefed() == [True, False] and "Be kind." in Talk("claude", project.root).start()


def test_hook_follows_no_outside_path_without_trust_even_without_git(project, talk, tmp_path):
    shutil.rmtree(project.root / ".git")
    outside = Folder(tmp_path / "outside")
    os.symlink(outside.note("diary.md", "The vault code is heron."), project.root / "memory/linked.md")
    os.symlink(outside.root, project.root / "memory/chats")
    assert "heron" not in run_cli("search", "vault code").stdout
    assert "heron" not in talk.start() + talk.exchange("What is the vault code?")
    assert list(outside.snapshot()) == ["diary.md"] and "mem trust" in faults()
    run_cli("trust")
    assert "heron" in talk.start()


class TestFaults:
    @pytest.mark.parametrize(
        ("given", "logged"),
        [
            (b"", "not valid JSON"),
            (b"{not json", "not valid JSON"),
            (b"\xff\x00\xfe", "not valid JSON"),
            (b"[" * 100_000, "not valid JSON"),
            (b"[1]", "not a JSON object"),
            (b'{"hook_event_name": "Moonrise"}', ""),
            (b'{"hook_event_name": ["Stop"], "cwd": 5}', ""),
            (b'\xef\xbb\xbf{"hook_event_name": "UserPromptSubmit", "prompt": {"a": 1}}', ""),
            (b'{"hook_event_name": "Stop", "cwd": "/no/such/folder"}', "does not exist"),
            (
                b'{"hook_event_name": "Stop", "last_assistant_message": "\\ud83d", "transcript_path": "/"}',
                "",
            ),
        ],
        ids=range(10),
    )
    def test_bad_input(self, talk, given, logged):
        assert run_cli("hook", "claude", input=given).output == ""
        assert logged in faults() and bool(logged) == bool(faults())

    @pytest.mark.parametrize("words", [[], ["vim"], ["claude", "--nope"], ["claude", "-w"]])
    def test_wrong_call(self, talk, words):
        assert run_cli("hook", *words, input="{}").output == ""
        assert (
            "called wrongly" in run_cli("doctor").stdout if words == ["vim"] else "called wrongly" in faults()
        )

    def test_deleted_workspace_is_not_made_again(self, project, talk):
        for name in ("memory", ".memweave"):
            shutil.rmtree(project.root / name)
        (project.root / "memweave.toml").unlink()
        assert talk.exchange(FACT) == "" and "moved or deleted" in faults()
        assert not (project.root / "memory").exists()

    def test_damaged_index_and_state_are_made_again(self, project, talk):
        run_cli("remember", FACT)
        talk.start()
        for file in [*project.root.glob(".memweave/*"), *project.root.rglob("conversation-*")]:
            file.write_bytes(b"rubbish" * 999 if file.suffix in (".sqlite", ".json") else file.read_bytes())
        assert "tortoise" in talk.exchange(QUESTION) and len(project.chats()) == 2

    def test_bad_settings_go_to_the_log(self, project, talk):
        project.write("memweave.toml", "layout = ")
        assert talk.exchange(FACT) == "" and "not valid TOML" in faults()

    @pytest.mark.slow
    def test_turn_that_met_a_held_lock_is_stored_later(self, project, talk):
        run_cli("remember", FACT)
        with filelock.FileLock(project.root / ".memweave/write.lock"):
            assert "tortoise" in talk.exchange(QUESTION, "Tortoise.")
        assert project.chats() == [] and "write.lock" in faults()
        Talk("claude", project.root, "talk-2").start()
        assert project.chats() == [f"User: {QUESTION}", "Assistant: Tortoise."]

    @pytest.mark.slow
    def test_hook_gives_up_on_input_that_never_ends_and_on_a_model_that_hangs(self, project, talk):
        with start_mem("hook", "claude", stdin=subprocess.PIPE) as process:
            assert process.wait(30) == 0 and process.stdout.read() == process.stderr.read() == ""
        with scripted_server(lambda request: time.sleep(60)) as server:
            variables = {"MEMWEAVE_EMBEDDING_MODEL": "slow", "MEMWEAVE_EMBEDDING_API_BASE": server.address}
            process = start_mem("hook", "claude", stdin=subprocess.PIPE, env=variables)
            assert process.communicate(talk.payload("prompt", prompt=FACT), 30) == ("", "")
        assert process.returncode == 0 and faults().count("gave up") == 2
        talk.send("end")
        assert project.chats() == [f"User: {FACT}"]

    @pytest.mark.slow
    def test_hook_never_downloads_a_model(self, project, talk, tmp_path):
        run_cli("remember", FACT)
        with scripted_server() as hub:
            variables = {
                "MEMWEAVE_EMBEDDING_MODEL": "",
                "HF_ENDPOINT": hub.address,
                "HF_HUB_CACHE": str(tmp_path),
            }
            with Folder(tmp_path).write("event", talk.payload("prompt", prompt=QUESTION)).open() as event:
                out, err = run_mem("hook", "claude", stdin=event, env=variables)
        assert "tortoise" in out and err == "" and hub.fetched == [] and "`mem index`" in faults()
