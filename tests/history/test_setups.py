"""Repositories as people set them up: hooks, filters, SHA-256, submodules and links. All use real git."""

import asyncio
import os
import shutil
import subprocess
import sys

import pytest

from memweave import ConfigError, GitError, StorageError
from memweave.history import repository
from memweave.workspace import git as process
from tests.support import Folder, run_cli, run_mem

FACTS = "memory/facts.md"
ROT13 = "tr A-Za-z N-ZA-Mn-za-m"


def new_repository(root, *options):
    made = Folder(root)
    made.git("init", "-b", "main", *options)
    return made


def hook(folder, name, script):
    folder.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def told(changes):
    return [(change.kind, change.text) for change in changes]


def plain(folder):
    return new_repository(folder.root)


def sha256(folder):
    return new_repository(folder.root, "--object-format=sha256")


def filtered(folder):
    plain(folder).write(".git/info/attributes", "*.md filter=scramble\n")
    # The stored form is longer than the file, as an encrypted one is.
    folder.git("config", "filter.scramble.clean", f"echo HEADER; {ROT13}")
    folder.git("config", "filter.scramble.smudge", f"sed 1d | {ROT13}")
    return folder


def hooked(folder):
    for name in ("pre-commit", "commit-msg", "post-commit"):
        hook(plain(folder), name, "echo checking; git diff --cached --name-only -- '*.md'")
    return folder


def customised(folder):
    plain(folder).write(".git/info/attributes", "*.md -diff\n")
    settings = {
        "core.autocrlf": "true",
        "color.ui": "always",
        "log.showRoot": "false",
        "log.follow": "true",
        "log.showSignature": "true",
        "diff.renames": "copies",
        "status.showUntrackedFiles": "no",
        "status.branch": "true",
        "i18n.logOutputEncoding": "UTF-16",
    }
    for setting in settings.items():
        folder.git("config", *setting)
    return folder


def worktree(folder):
    main = new_repository(folder.root.parent / "main")
    main.git("commit", "--allow-empty", "-m", "Start")
    main.git("worktree", "add", str(folder.root))
    return folder


def submodule(folder):
    origin = new_repository(folder.root.parent / "origin")
    origin.git("commit", "--allow-empty", "-m", "Start")
    plain(folder).git("-c", "protocol.file.allow=always", "submodule", "add", str(origin.root), "memory")
    folder.git("commit", "-m", "Add the submodule")
    return Folder(folder.root / "memory")


def link_within(folder):
    (folder.root / "memory").symlink_to(Folder(plain(folder).root / "docs/[notes]").root)
    return folder


def only_the_target(folder):
    other = new_repository(folder.root.parent / "other")
    (folder.root / "memory").symlink_to(Folder(other.root / "notes").root)
    run_cli("trust", "-w", folder.root)
    return other


def link_to_another(folder):
    return only_the_target(plain(folder))


SETUPS = [sha256, filtered, hooked, customised, worktree, submodule]
SETUPS += [link_within, link_to_another, only_the_target]


@pytest.mark.parametrize("setup", SETUPS)
async def test_every_review_command_works(folder, open_memory, setup, caplog):
    holder = setup(folder)
    mw = await open_memory(embedding__model="none")
    cache, day = await mw.remember_many(["We cache with Redis.", "We ship on Fridays."])
    added = [("added", cache.text), ("added", day.text)]
    assert told(await mw.diff()) == added
    first, as_first = await mw.commit(), folder.read(cache.path)
    assert holder.git("rev-parse", "HEAD").strip() == first.rev
    assert await mw.diff() == [] and await mw.commit() is None

    await mw.update(cache.id, "We cache with Valkey.")
    changed = [("changed", "We cache with Valkey.")]
    assert told(await mw.diff()) == changed
    second = await mw.commit("Café")
    assert await mw.log() == [second, first] and second.message == "Café"
    assert told(first.changes) == added and told(await mw.diff(first.rev)) == changed
    assert [commit.rev for commit in await mw.history(cache.id)] == [second.rev, first.rev]

    await mw.forget(day.id)
    assert (await mw.restore(day.id)).text == day.text and await mw.diff() == []
    assert (await mw.revert(second.rev)).rev and await mw.diff() == []
    assert folder.read(cache.path).replace("\r\n", "\n") == as_first

    await mw.purge(day.id)
    await mw.commit()
    story = [change for commit in await mw.history(day.id) for change in commit.changes]
    assert told(story) == [("forgotten", day.text), ("added", day.text)]
    assert not caplog.text


@pytest.mark.parametrize("setup", [submodule, link_to_another])
async def test_files_in_two_repositories_are_committed_in_each(folder, open_memory, setup):
    holder, mw = setup(folder), await open_memory(embedding__model="none")
    folder.note("MEMORY.md", "Outer.")
    inner = await mw.remember("Inner.")
    assert told((await mw.commit()).changes) == [("added", "Inner."), ("added", "Outer.")]
    assert folder.git("show", "--name-only", "--format=").split() == ["MEMORY.md"]
    assert holder.git("show", "--name-only", "--format=").strip().endswith(inner.path.removeprefix("memory/"))
    assert len(await mw.log()) == 2
    await mw.revert(folder.git("rev-parse", "HEAD").strip())
    assert [memory.text for memory in await mw.list_memories()] == ["Inner."]


async def test_submodule_is_compared_from_the_recorded_commit(folder, open_memory, caplog):
    inner, mw = submodule(folder), await open_memory(embedding__model="none")
    inner.git("checkout", "--detach")
    await mw.remember("One.")
    await mw.commit()
    assert "on no branch" in caplog.text
    assert told(await mw.diff(folder.git("rev-parse", "HEAD").strip())) == [("added", "One.")]
    folder.git("submodule", "deinit", "--force", "memory")
    await mw.remember("Two.")
    assert await mw.commit() is None and "not checked out" in caplog.text


@pytest.mark.parametrize("refused", [False, True])
async def test_link_that_is_not_followed_is_named(folder, open_memory, caplog, monkeypatch, refused):
    other = link_to_another(folder)
    if refused:
        monkeypatch.setattr(repository, "follow_memory_link", lambda workspace: None)
    else:
        shutil.rmtree(other.root / ".git")
    other.note("notes/a.md", "Behind the link.")
    folder.note("MEMORY.md", "Outer.")
    mw = await open_memory(embedding__model="none")
    assert told((await mw.commit()).changes) == [("added", "Outer.")]
    assert "no usable git repository" in caplog.text


@pytest.mark.parametrize("has_identity", [True, False])
async def test_hooks_see_what_they_see_under_plain_git(folder, mw, tmp_path, has_identity):
    plain(folder).git("config", "user.useConfigOnly", "true")
    if has_identity:
        folder.git("config", "user.name", "An")
        folder.git("config", "user.email", "an@example.com")
    seen = tmp_path / "seen"
    for name in ("pre-commit", "post-commit", "post-index-change", "reference-transaction"):
        hook(folder, name, f"env | grep ^GIT_ | cut -d= -f1 >> '{seen}'")
    hook(folder, "commit-msg", "git diff --cached --name-only -- '*.md' | grep -q facts")
    await mw.remember("One.")
    assert (await mw.commit()).author == ("An" if has_identity else "memweave")
    os.utime(folder.root / FACTS, (1, 1))  # `git diff` would now refresh the index, and run a hook
    await mw.diff()
    ours = set(seen.read_text().split())
    seen.unlink()
    await mw.remember("Two.")
    folder.git("commit", "-m", "Plain", FACTS)
    usual = set(seen.read_text().split()) - {"GIT_CONFIG_PARAMETERS"}
    assert ours - usual == (set() if has_identity else {"GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"})


@pytest.mark.parametrize("has_commits", [True, False])
@pytest.mark.parametrize(
    ("script", "cause"),
    [("seq 999; echo not today; exit 1", "not today"), ("exit 1", "a hook"), ("sleep 900", "did not finish")],
)
async def test_failed_hook_leaves_the_index_as_it_was(folder, mw, monkeypatch, script, cause, has_commits):
    plain(folder)
    if has_commits:
        folder.git("commit", "--allow-empty", "-m", "Start")
    folder.note("memory/staged.md", "Staged by the user.")
    folder.git("add", "memory/staged.md")
    await mw.remember("One.")
    before = folder.git("status", "--porcelain"), folder.snapshot()
    hook(folder, "pre-commit", script)
    with monkeypatch.context() as patch, pytest.raises(GitError, match=cause):
        if "sleep" in script:
            patch.setattr(process, "TIMEOUT_SECONDS", 3)
        await mw.commit()
    assert (folder.git("status", "--porcelain"), folder.snapshot()) == before
    hook(folder, "pre-commit", "exit 0")
    assert len((await mw.commit()).changes) == 2


@pytest.mark.parametrize(("name", "status"), [("pre-commit", "?? memory/\n"), ("post-commit", "")])
async def test_cancelling_stops_a_hook(folder, mw, tmp_path, name, status):
    started = tmp_path / "started"
    hook(plain(folder), name, f"touch '{started}'; sleep 900")
    await mw.remember("One.")
    committing = asyncio.ensure_future(mw.commit())
    while not (started.exists() or committing.done()):
        await asyncio.sleep(0.01)
    committing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await committing
    assert folder.git("status", "--porcelain", "memory") == status
    assert not list(folder.root.glob(".git/*.lock"))


async def test_commit_does_not_wait_for_a_hooks_background_job(folder, mw, tmp_path):
    gate = tmp_path / "gate"
    os.mkfifo(gate)
    hook(plain(folder), "post-commit", f"cat '{gate}' &")
    await mw.remember("One.")
    assert (await mw.commit()).rev
    gate.write_text("")


def test_git_gets_neither_our_input_nor_our_terminal(folder, tmp_path):
    seen, requests = tmp_path / "seen", tmp_path / "requests"
    hook(plain(folder), "pre-commit", f"'{sys.executable}' -c 'import os; print(os.getsid(0))' > '{seen}'")
    folder.note(FACTS, "One.")
    run_mem("-w", folder.root, "commit")
    assert int(seen.read_text()) != os.getsid(0)  # a terminal belongs to a session
    requests.write_text("For the server.")
    folder.git("config", "alias.probe", "!cat")
    code = "from memweave.workspace.git import Git; print(Git('.').query('probe'), input())"
    with requests.open() as given:
        out = subprocess.check_output([sys.executable, "-c", code], stdin=given, cwd=folder.root, text=True)
    assert out == "b'' For the server.\n"


async def test_revert_never_deletes_a_file_whose_earlier_version_it_cannot_read(folder, mw):
    plain(folder).note("memory/real.md", "One.")
    (folder.root / FACTS).symlink_to("real.md")
    await mw.commit()
    (folder.root / FACTS).unlink()
    folder.note(FACTS, "One.", "Two.")
    await mw.commit()
    with pytest.raises(StorageError, match="git revert"):
        await mw.revert("HEAD")
    assert folder.read(FACTS) == "- One.\n- Two.\n"


async def test_variables_of_a_calling_hook_are_not_obeyed(folder, mw, tmp_path, monkeypatch):
    plain(folder)
    other = new_repository(tmp_path / "other")
    await mw.remember("One.")
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DIR", str(other.root / ".git"))
        patch.setenv("GIT_INDEX_FILE", str(other.root / ".git/index"))
        patch.setenv("GIT_LITERAL_PATHSPECS", "1")
        await mw.commit()
    assert folder.git("ls-files").split() == [FACTS] and other.git("ls-files") == ""


async def test_staged_change_that_was_taken_back_is_no_change(folder, mw):
    plain(folder).note(FACTS, "One.")
    await mw.commit()
    folder.note(FACTS, "Two.")
    new = folder.note("memory/new.md", "New.")
    folder.git("add", "memory")
    folder.note(FACTS, "One.")
    new.unlink()
    assert await mw.diff() == [] and await mw.commit() is None


async def test_many_files_and_odd_names(folder, mw):
    plain(folder)
    names = [*map(str, range(60)), "line\nbreak", " space", ":(top)x", "tab\tnote", "ghi chú"]
    for number, name in enumerate(names):
        folder.note(f"memory/{name}.md", f"Fact {number}.")
    made = await mw.commit()
    assert len(made.changes) == len(names) and await mw.log() == [made]
    assert all([await mw.history(change.id) for change in made.changes if not change.path[7].isdigit()])


async def test_revisions_are_read_as_git_reads_them(folder, mw):
    plain(folder).git("config", "i18n.commitEncoding", "ISO-8859-1")
    await mw.remember("One.")
    assert (await mw.commit("Première")).message == "Première"
    folder.git("tag", "-a", "v1", "-m", "Tag")
    await mw.remember("Two.")
    await mw.commit()
    for rev in (":/Premi", "v1", "HEAD~", "v1..HEAD", "v1...HEAD", "v1.."):
        assert told(await mw.diff(rev)) == [("added", "Two.")]
    for rev in ("^HEAD", "v1..nothing", "HEAD^{tree}", "HEAD@{99}", "0" * 40, ""):
        with pytest.raises(ConfigError, match="no commit"):
            await mw.diff(rev)


async def test_revert_at_the_edge_of_a_shallow_clone_deletes_nothing(folder, open_memory, tmp_path):
    origin = new_repository(tmp_path / "origin")
    for name in ("a", "b"):
        origin.note(f"memory/{name}.md", name)
        origin.git("add", "-A")
        origin.git("commit", "-m", name)
    folder.git("clone", "--depth=1", origin.root.as_uri(), ".")
    with pytest.raises(GitError, match="unshallow"):
        await (await open_memory(embedding__model="none")).revert("HEAD")
    assert folder.snapshot() == origin.snapshot()


async def test_damaged_repository_is_not_taken_for_none(folder, mw):
    plain(folder).write(".git/config", "[broken\n")
    with pytest.raises(GitError, match="bad config"):
        await mw.diff()
