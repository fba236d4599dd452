import json

import pytest

from memweave import ConfigError, GitError, StorageError
from memweave.workspace.git import Git
from tests.support import Folder, run_mem

FACTS = "memory/facts.md"


@pytest.fixture(params=["", "tools/agent notes"], ids=["root", "subfolder"])
def folder(tmp_path, request):
    repository = Folder(tmp_path / "repository")
    repository.git("init", "-b", "main")
    workspace = Folder(repository.root / request.param)
    workspace.repository = repository
    return workspace


def told(changes):
    return [(change.kind, change.text) for change in changes]


async def test_history_and_log_ask_git_no_more_for_a_longer_past(folder, mw, monkeypatch):
    async def commands_after(commits):
        for number in commits:
            folder.note(FACTS, *(f"Fact {n}. <!-- mem id=fact{n:04} -->" for n in range(number + 1)))
            folder.git("add", "-A")
            folder.git("commit", "-m", "More")
        new, asked, run = await mw.remember("Never committed."), [], Git._wait
        with monkeypatch.context() as patch:
            patch.setattr(Git, "_wait", lambda *given: asked.append(given[2]) or run(*given))
            assert [commit.rev for commit in await mw.history(new.id)] == [None]
            assert len(await mw.history("fact0001")) == 1 and len(await mw.log(2)) == 2
        return len(asked)

    assert await commands_after(range(4)) >= await commands_after(range(4, 16)) > 0


async def test_diff_lists_memories_and_git_shows_one_line_for_one_fact(folder, mw):
    folder.note("MEMORY.md", "Database: PostgreSQL 15", "Moves away.", "Deleted by hand.")
    old, gone = await mw.remember_many(["We cache with Redis.", "We ship on Fridays."])
    assert len(await mw.diff()) == 5
    first = await mw.commit()
    assert await mw.diff() == [] and await mw.commit() is None
    await mw.remember("A new fact.")
    assert folder.git("diff", "--numstat", "--relative", "memory/").split() == ["1", "0", FACTS]
    await mw.update(old.id, "We cache with Valkey.")
    await mw.forget(gone.id)
    await mw.remember("Untracked.", user="an")
    folder.note("MEMORY.md", "Database: PostgreSQL 16")
    folder.note("memory/moved.md", "Moves away.")
    expected = [
        ("changed", "Database: PostgreSQL 16"),
        ("forgotten", "Deleted by hand."),
        ("changed", "We cache with Valkey."),
        ("forgotten", "We ship on Fridays."),
        ("added", "A new fact."),
        ("added", "Untracked."),
    ]
    assert told(await mw.diff()) == expected
    second = await mw.commit()
    assert (
        second.message.startswith("Memory: add 2, change 2, forget 2\n") and "Untracked" not in second.message
    )
    assert told(await mw.diff(first.rev)) == expected
    assert await mw.log() == [second, first]


async def test_commit_leaves_other_work_alone(folder, mw):
    await mw.remember("One.")
    folder.note("memory/[odd] *name?.md", "Two.")
    for path in ("app.py", "README.md"):
        folder.repository.write(path, "x")
    folder.write("memory/picture.png", "x")
    folder.repository.git("add", "app.py")
    await mw.commit("My words")
    assert folder.git("show", "--name-only", "--relative", "--format=%s").splitlines() == [
        "My words",
        "",
        "memory/[odd] *name?.md",
        FACTS,
    ]
    assert folder.repository.git("diff", "--cached", "--name-only").split() == ["app.py"]
    (folder.root / FACTS).unlink()
    assert told((await mw.commit()).changes) == [("forgotten", "One.")]
    folder.repository.git("commit", "-m", "Code")
    assert len(await mw.log()) == 2


async def test_history_follows_a_memory_from_typed_to_purged(folder, mw):
    folder.note(FACTS, "We cache with Redis.")
    [typed] = await mw.list_memories()
    for step in (
        mw.index(),
        mw.remember("Unrelated."),
        mw.update(typed.id, "We cache with Valkey.", reason="licence"),
    ):
        await step
        await mw.commit()
    await mw.forget(typed.id)
    story = [
        ("forgotten", "We cache with Valkey."),
        ("changed", "We cache with Valkey."),
        ("added", "We cache with Redis."),
    ]
    history = await mw.history(typed.id)
    assert told(change for commit in history for change in commit.changes) == story
    assert history[0].rev is None and history[1].changes[0].after.reason == "licence"
    await mw.purge()
    await mw.commit()
    assert told(change for commit in await mw.history(typed.id) for change in commit.changes) == story


async def test_revert_undoes_one_commit_and_keeps_later_ones(folder, mw):
    changed, forgotten, purged = await mw.remember_many(["Redis.", "Fridays.", "Purged."])
    await mw.commit()
    await mw.update(changed.id, "Valkey.")
    await mw.forget(forgotten.id)
    await mw.purge(purged.id)
    await mw.remember("Wrong.")
    bad = await mw.commit()
    await mw.remember("Later.")
    await mw.commit()
    assert (await mw.revert(bad.rev)).rev and await mw.diff() == []
    assert {item.text for item in await mw.list_memories()} == {"Redis.", "Fridays.", "Purged.", "Later."}
    with pytest.raises(ConfigError, match="already undone"):
        await mw.revert(bad.rev)
    await mw.revert("HEAD")
    assert {item.text for item in await mw.list_memories()} == {"Valkey.", "Later.", "Wrong."}


async def test_revert_refuses_what_has_changed_since_and_leaves_other_edits_uncommitted(folder, mw):
    stored = await mw.remember("One.")
    first = await mw.commit()
    await mw.remember("Two.")
    second = await mw.commit()
    await mw.update(stored.id, "Uno.")
    before = folder.snapshot()
    with pytest.raises(StorageError, match="has changed since"):
        await mw.revert(first.rev)
    assert folder.snapshot() == before
    assert (await mw.revert(second.rev)).rev is None
    assert [item.text for item in await mw.list_memories()] == ["Uno."]


async def test_session_is_one_commit_of_its_own_files(folder, mw):
    folder.note("memory/draft.md", "Not the agent's.")
    async with mw.session("nightly run") as session:
        await mw.remember("One.")
        await mw.remember("Two.", type="episodic")
    assert session.commit.message.startswith("nightly run: add 2") and len(await mw.log()) == 1
    with pytest.raises(KeyError):
        async with mw.session("failing run"):
            await mw.remember("Three.")
            raise KeyError
    assert told(await mw.diff()) == [("added", "Not the agent's."), ("added", "Three.")]


async def test_two_branches_merge_with_nothing_lost_or_doubled(folder, mw):
    await mw.init()
    both, tied = await mw.remember_many(["Both edit this.", "A tie."])
    folder.git("add", "-A")
    folder.git("commit", "-m", "Start")
    for branch in ("left", "right"):
        folder.git("checkout", "-b", branch, "main")
        for scope in ({}, {"type": "episodic"}, {"user": "an"}):
            await mw.remember(f"From {branch} {[*scope]}.", **scope)
        await mw.update(both.id, f"Edited on {branch}.")
        await mw.update(tied.id, f"Tied on {branch}.")
        if branch == "left":
            await mw.update(both.id, "Edited twice.")
        await mw.commit()
    folder.git("merge", "left", "-m", "Merge")
    added = [f"From {branch} {keys}." for branch in ("left", "right") for keys in ([], ["type"], ["user"])]
    merged = [item.text for item in await mw.list_memories(user="an")]
    assert sorted(merged) == sorted(
        [*added, "Edited twice.", "Edited on right.", "Tied on left.", "Tied on right."]
    )
    assert len(await mw.list_memories()) == len(merged) - 2
    assert [f.message for f in await mw.doctor() if f.status != "ok" and tied.id in f.message]
    await mw.update(tied.id, "Settled.")
    await mw.resolve(both.id, take=1)
    assert [finding.message for finding in await mw.doctor() if finding.status != "ok"] == []


async def test_revision_is_never_an_option(folder, mw, tmp_path):
    await mw.remember("One.")
    await mw.commit()
    for rev in (f"--output={tmp_path}/x", "nonsense", "a\0b"):
        with pytest.raises(ConfigError, match="no commit"):
            await mw.diff(rev)


async def test_all_else_works_outside_a_repository(open_memory, tmp_path, caplog):
    memory = await open_memory(root=tmp_path / "plain", embedding__model="none")
    async with memory.session("run") as session:
        await memory.remember("One.")
    assert session.commit is None and "not committed" in caplog.text
    with pytest.raises(GitError, match="git init"):
        await memory.diff()


def test_all_else_works_without_git(folder):
    options = {
        "env": {"PATH": "", "MEMWEAVE_EMBEDDING_MODEL": "none", "MEMWEAVE_WORKSPACE": str(folder.root)}
    }
    run_mem("remember", "The kiln is hot.", **options)
    assert len(json.loads(run_mem("search", "kiln", "--json", **options)[0])) == 1
    assert "git is not installed" in run_mem("diff", status=1, **options)[1]
