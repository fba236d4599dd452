"""One project is one memory, and git neither takes nor destroys what was said in it."""

import hashlib
import json
import os
import shutil
import stat
import subprocess

import pytest

from memweave.workspace.trust import user_record
from tests.agents.conftest import Project, Talk
from tests.support import Folder, run_cli, run_mem, start_mem

FACT = "The staging database is called tortoise."
QUESTION = "What is the staging database called?"
OLD_TURN = f"- [episodic] User: {FACT} <!-- mem id=k3v9x2ab at=2026-06-01T09:30+00:00 src=old via=chat -->\n"
OLD_RULES = "# Conversations that memweave recorded stay on this machine.\n*.chat.md\n/.gitignore\n"

pytestmark = pytest.mark.usefixtures("no_model")


@pytest.fixture(params=["project", "global"])
def flags(request, project):
    """Sets the project up in one of the two ways, and gives its hooks' flags."""
    flags = ["--global"] if request.param == "global" else []
    commit_all(project)
    run_cli("setup", "claude", *flags)
    return flags


def commit_all(folder):
    folder.git("add", "-A")
    folder.git("commit", "-qm", "Work", "--allow-empty")


def worktree(project, place):
    project.git("worktree", "add", "-q", "-b", place.name, str(place))
    return Folder(place)


def listed(monkeypatch, folder):
    monkeypatch.chdir(folder)
    return [memory["text"] for memory in run_cli("list", "--json").json()]


def in_git(folder):
    return folder.git("log", "--all", "-p", "--format=%B") + folder.git("diff", "--cached")


@pytest.mark.parametrize("place", ["../feature", ".claude/worktrees/feature"])
@pytest.mark.parametrize("is_committed", [False, True])
def test_worktree_shares_the_memory_which_outlives_it(project, flags, monkeypatch, place, is_committed):
    if is_committed:
        commit_all(project)
    Talk("claude", project.root, "main", *flags).exchange(FACT)
    other = worktree(project, (project.root / place).resolve())
    talk = Talk("claude", other.root, "there", *flags)
    assert "tortoise" in talk.exchange(QUESTION, "We also keep a walrus cache.")
    monkeypatch.chdir(other.root)
    run_cli("remember", "Deploys need the heron token.")
    assert "heron" in Talk("claude", project.root, "next", *flags).start()
    assert other.git("status", "--porcelain", "--ignored") == ""
    monkeypatch.chdir(project.root)
    project.git("worktree", "remove", "--force", str(other.root))
    assert {"Assistant: We also keep a walrus cache.", "Deploys need the heron token."} <= set(
        listed(monkeypatch, project.root)
    )


def test_setup_in_a_worktree_puts_the_memory_in_the_main_one(project, tmp_path, monkeypatch):
    commit_all(project)
    other = worktree(project, tmp_path / "feature")
    monkeypatch.chdir(other.root)
    assert run_cli("setup", "claude", "--json").json()["workspace"] == str(project.root)
    other.write("retry.py", "sleep(60)\n")
    assert not run_cli("remember", FACT, "--cite", "retry.py:1", "--json").json()["stale"]
    assert listed(monkeypatch, project.root) == [FACT]


def test_worktrees_of_a_bare_repository_share_the_memory(project, tmp_path, monkeypatch):
    commit_all(project)
    project.git("clone", "-q", "--bare", ".", str(tmp_path / "bare.git"))
    bare = Folder(tmp_path / "bare.git")
    first, second = (worktree(bare, tmp_path / name) for name in ("first", "second"))
    monkeypatch.chdir(first.root)
    run_cli("setup", "claude")
    monkeypatch.chdir(second.root)
    run_cli("remember", FACT)
    assert listed(monkeypatch, first.root) == [FACT]


def test_check_and_a_range_are_about_the_worktree_and_its_own_notes_are_named(project, tmp_path, monkeypatch):
    run_cli("setup", "claude")
    commit_all(project)
    other = worktree(project, tmp_path / "feature")
    monkeypatch.chdir(other.root)
    assert run_cli("search", "heron").stderr == ""
    other.write("memory/new.md", "- A heron.\n<<<<<<< HEAD\n")
    commit_all(other)
    assert "memory/new.md" in run_cli("check", status=1).stdout
    assert "heron" in run_cli("diff", "HEAD~1..HEAD").stdout
    for command in (["search", "heron"], ["commit"]):
        assert "1 note that this worktree has changed" in run_cli(*command).stderr
    assert "heron" in run_cli("search", "heron", "-w", ".").stdout


@pytest.mark.parametrize("has_global_too", [False, True])
def test_renamed_repository_keeps_its_memory_and_a_new_one_inherits_nothing(
    project, flags, tmp_path, monkeypatch, has_global_too
):
    if has_global_too:
        run_cli("setup", "codex", "--global")
    Talk("claude", project.root, "a", *flags).exchange(FACT)
    renamed = project.root.rename(tmp_path / "boutique")
    assert "tortoise" in Talk("claude", renamed, "b", *flags).ask(QUESTION)
    assert f"User: {FACT}" in listed(monkeypatch, renamed)
    new = Project(project.root)
    monkeypatch.chdir(new.root)
    run_cli("setup", "claude", *flags)
    talk = Talk("claude", new.root, "c", *flags)
    assert talk.start() + talk.ask(QUESTION) == "" and listed(monkeypatch, new.root) == []


def test_copy_of_a_repository_has_its_own_files(project, tmp_path, monkeypatch):
    run_cli("setup", "claude")
    copy = shutil.copytree(project.root, tmp_path / "copy")
    Talk("claude", copy).exchange(FACT)
    assert project.chats() == [] and f"User: {FACT}" in listed(monkeypatch, copy)


def test_submodule_has_the_memory_of_its_project(project, flags, tmp_path, monkeypatch):
    library = Project(tmp_path / "library")
    commit_all(library)
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    Talk("claude", project.root / "lib", "a", *flags).exchange(FACT)
    assert listed(monkeypatch, project.root) == listed(monkeypatch, project.root / "lib") != []


@pytest.mark.parametrize("goes_to", ["another project", "a deleted folder"])
def test_session_stays_with_the_project_in_which_it_started(project, flags, tmp_path, monkeypatch, goes_to):
    other, talk = Project(tmp_path / "clinic"), Talk("claude", project.root, "a", *flags)
    talk.ask(FACT)
    talk.folder = other.root if goes_to == "another project" else tmp_path / "gone"
    talk.answer("Noted.")
    talk.exchange("And more.")
    assert listed(monkeypatch, project.root)[:3] == [f"User: {FACT}", "Assistant: Noted.", "User: And more."]
    assert listed(monkeypatch, other.root) == []


def test_commands_use_the_hooks_memory_after_a_global_setup(project, tmp_path, monkeypatch):
    run_cli("setup", "claude", "--global")
    before, other = project.snapshot(), Project(tmp_path / "clinic")
    Talk("claude", project.root, "a", "--global").exchange(FACT)
    run_cli("remember", "Deploys need the heron token.")
    assert "tortoise" in run_cli("search", QUESTION).stdout
    assert "heron" in Talk("claude", project.root, "b", "--global").start()
    assert project.snapshot() == before and not (project.root / ".memweave").exists()
    assert listed(monkeypatch, other.root) == []


def test_agent_cannot_read_another_projects_chat(project, tmp_path):
    run_cli("setup", "claude", "--global")
    Talk("claude", project.root, "a", "--global").exchange(FACT)
    path = run_cli("list", "--json").json()[0]["path"]

    def read_from(folder):
        opening = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "t", "version": "1"},
        }
        call = {"name": "memory_get", "arguments": {"path": path}}
        messages = [
            {"id": 1, "method": "initialize", "params": opening},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": call},
        ]
        with start_mem("mcp", "--author", "claude", "--global", cwd=folder, stdin=subprocess.PIPE) as server:
            server.stdin.writelines(json.dumps({"jsonrpc": "2.0"} | message) + "\n" for message in messages)
            server.stdin.flush()
            return json.loads([server.stdout.readline() for _ in range(2)][-1])["result"]

    assert "tortoise" in read_from(project.root)["structuredContent"]["text"]
    refusal = read_from(Project(tmp_path / "clinic").root)
    assert refusal["isError"] and "tortoise" not in str(refusal)


@pytest.mark.parametrize("left_an_index", [False, True])
def test_read_makes_no_workspace_and_two_repositories_get_two_memories(tmp_path, monkeypatch, left_an_index):
    code = Folder(tmp_path / "code")
    projects = [Project(code.root / name) for name in ("shop", "clinic")]
    monkeypatch.chdir(code.root)
    for command in (["stats"], ["search", "walrus"], ["list"], ["context"], ["doctor"]):
        run_cli(*command)
    assert sorted(path.name for path in code.root.iterdir()) == ["clinic", "shop"]
    if left_an_index:  # as a read with version 1.1 did
        (code.root / ".memweave").mkdir()
    for project in projects:
        monkeypatch.chdir(project.root)
        assert run_cli("setup", "claude", "--json").json()["workspace"] == str(project.root)


def test_git_neither_cleans_nor_takes_a_turn(project):
    run_cli("setup", "claude")
    talk = Talk("claude", project.root)
    talk.exchange(FACT)
    talk.ask("A heron waits for its answer.")
    project.git("clean", "-fdXq")
    talk.answer("Noted.")
    chats = project.root / ".git/memweave/chats"
    assert run_cli("stats", "--json").json()["personal_dir"] == str(chats.parent)
    assert project.chats() == [
        f"User: {FACT}",
        "Assistant: OK",
        "User: A heron waits for its answer.",
        "Assistant: Noted.",
    ]
    [file] = chats.iterdir()
    for name in ("x.chat 2.md", ".0123abcd.memweave-tmp"):
        shutil.copy(file, chats / name)
    run_cli("commit")
    commit_all(project)
    assert "tortoise" not in in_git(project)


def test_turn_in_the_personal_folder_is_read_edited_and_purged_like_any_line(project, tmp_path):
    commit_all(project)
    run_cli("setup", "claude")
    Talk("claude", project.root).exchange(FACT)
    [hit] = run_cli("search", "tortoise", "--json").json()
    file = project.root / hit["path"]
    file.write_text(file.read_text().replace("tortoise", "heron"))
    other = worktree(project, tmp_path / "feature").root
    assert all("heron" in run_cli("get", hit["path"], "-w", root).stdout for root in (project.root, other))
    assert "is indexed" in run_cli("doctor", hit["path"]).stdout
    run_cli("purge", hit["id"])
    assert project.chats() == ["Assistant: OK"]


class TestWhatVersionOneStored:
    @pytest.fixture(autouse=True)
    def old_chats(self, project):
        project.write("memweave.toml", 'layout = "memory"\n')
        project.write("memory/chats/.gitignore", OLD_RULES)
        project.write("memory/chats/2026-06-01-claude-abcdefgh.chat.md", OLD_TURN)

    @pytest.mark.parametrize("step", [["setup", "claude"], ["remember", "Hello."], ["commit"]])
    def test_is_read_in_place_and_moved_by_a_write(self, project, step):
        for name in ("x.chat 2.md", ".0123abcd.memweave-tmp"):
            project.write(f"memory/chats/{name}", OLD_TURN.replace("k3v9x2ab", "p7d2m4qe"))
        before = project.snapshot()
        assert "tortoise" in run_cli("search", QUESTION).stdout
        run_cli("purge", "k3v9x2ab", "--dry-run")
        assert project.snapshot() == before
        assert "moved 3 files" in run_cli(*step).stderr
        assert project.read(".git/memweave/chats/2026-06-01-claude-abcdefgh.chat.md") == OLD_TURN
        assert not (project.root / "memory/chats").exists() and project.chats() == [f"User: {FACT}"] * 2
        commit_all(project)
        assert "tortoise" not in in_git(project)

    def test_tracked_chats_and_the_users_own_notes_stay(self, project):
        project.note("memory/chats/marta.md", "Call with Marta.")
        project.git("add", "-f", "memory/chats/2026-06-01-claude-abcdefgh.chat.md")
        before = project.snapshot()
        run_cli("remember", "Hello.")
        assert before.items() <= project.snapshot().items()

    def test_chats_of_other_worktrees_come_too_and_replace_none(self, project, tmp_path):
        commit_all(project)
        other = worktree(project, tmp_path / "feature")
        heron = OLD_TURN.replace("tortoise", "heron").replace("k3v9x2ab", "p7d2m4qe")
        other.write("memory/chats/2026-06-01-claude-abcdefgh.chat.md", heron)
        run_cli("setup", "claude")
        project.git("worktree", "remove", "--force", str(other.root))
        assert sorted(text.split()[-1] for text in project.chats()) == ["heron.", "tortoise."]

    def test_move_that_was_killed_after_its_copy_is_finished(self, project):
        project.write(".git/memweave/chats/2026-06-01-claude-abcdefgh.chat.md", OLD_TURN)
        run_cli("remember", "Hello.")
        assert project.chats() == [f"User: {FACT}"]

    def test_its_setup_and_its_waiting_prompt_hold(self, project, tmp_path):
        record = {"project": str(project.root), "workspace": str(project.root), "agents": {"claude": {}}}
        Folder(tmp_path).write(user_record("agents", project.root), json.dumps(record))
        run_cli("setup", "codex", "--global")
        waiting = [["user", "A heron waits.", "2026-06-01T10:00:00+00:00", ""]]
        project.write(
            ".memweave/conversation-0.json", json.dumps({"agent": "claude", "id": "x", "waiting": waiting})
        )
        Talk("claude", project.root).start()
        assert "User: A heron waits." in project.chats()
        assert "tortoise" in Talk("claude", project.root.rename(tmp_path / "boutique"), "b").ask(QUESTION)

    def test_its_global_namespace_goes_to_the_repository(self, home, tmp_path):
        other = Project(tmp_path / "clinic")
        name = f"clinic-{hashlib.sha256(str(other.root).encode()).hexdigest()[:6]}"
        run_cli("setup", "claude", "--global")
        run_cli("remember", FACT, "--namespace", name, "-w", home.root / ".memweave/default")
        assert "tortoise" in Talk("claude", other.root, "a", "--global").ask(QUESTION)

    def test_its_global_namespace_of_a_worktree_joins_the_repositorys(self, home, tmp_path):
        commit_all(other := Project(tmp_path / "clinic"))
        feature = worktree(other, tmp_path / "feature").root
        name = f"feature-{hashlib.sha256(str(feature).encode()).hexdigest()[:6]}"
        run_cli("setup", "claude", "--global")
        run_cli("remember", FACT, "--namespace", name, "-w", home.root / ".memweave/default")
        assert "tortoise" not in Talk("claude", other.root, "a", "--global").ask(QUESTION)
        Talk("claude", other.root, "b", "--global").start()
        assert "tortoise" in Talk("claude", other.root, "c", "--global").ask(QUESTION)


def test_archive_cannot_pass_for_another_projects_worktree(project, tmp_path):
    run_cli("setup", "claude")
    Talk("claude", project.root).exchange(FACT)
    archive = Folder(tmp_path / "archive")
    archive.write(".git", f"gitdir: {project.root / '.git'}\n")
    found = run_cli("search", QUESTION, "-w", archive.root)
    assert "tortoise" not in found.stdout and "mem trust" in found.stderr


@pytest.mark.parametrize("has_git", [True, False])
def test_other_accounts_can_read_no_private_file(project, tmp_path, has_git):
    if not has_git:
        shutil.rmtree(project.root / ".git")
    old = project.write("memory/users/bo.md", "---\nuser: bo\n---\n- Bo has a heron.\n")
    shared = project.note("memory/facts.md", "For everyone.")
    mask = os.umask(0)
    try:
        run_mem("setup", "claude")
        for words in (["--user", "an"], ["--user", "an", "--type", "episodic"], ["--agent", "coder"]):
            run_mem("remember", f"A heron, {words}.", *words)
        run_cli("prefs", "set", "bird", "heron", "--user", "an")
        talk = Talk("claude", project.root)
        talk.exchange("A heron was said.")
        talk.ask("A heron waits.")
        run_cli("hook", "claude", input="heron")
        run_cli("rebuild-index")
    finally:
        os.umask(mask)
    files = [file for file in tmp_path.rglob("*") if file.is_file()]
    telling = [file for file in files if b"heron" in file.read_bytes() or file.name == "hooks.log"]
    assert {file.suffix for file in telling} >= {".md", ".json", ".log", ".sqlite"} and old in telling
    assert [file for file in telling if stat.S_IMODE(file.stat().st_mode) & 0o077] == []
    assert shared.stat().st_mode & 0o004
