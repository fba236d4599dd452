"""Branches, pull requests and partial commits, with real git."""

import asyncio
import random
import subprocess

import pytest

from benchmarks.branches import simulate
from memweave import ConfigError, MemoryNotFoundError, ScopeError, StorageError
from memweave.integrations.tools import MemoryTools
from tests.support import Folder

TOKEN = "ghp_" + "a1B2c3D4e5F6" * 3


@pytest.fixture(autouse=True)
def repository(folder, monkeypatch, clean_environment):
    monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")
    folder.git("init", "-b", "main")
    folder.git("config", "user.name", "Test")
    folder.git("config", "user.email", "test@example.com")


def commit_all(folder):
    folder.git("add", "-A")
    folder.git("commit", "-m", "All")


async def texts(mw, **scope):
    return sorted(memory.text for memory in await mw.list_memories(**scope))


@pytest.mark.slow
def test_five_clones_lose_double_and_revive_nothing(tmp_path):
    counts = simulate(tmp_path, clones=5, rounds=100, seed=1, newest=8)  # edits that often collide
    assert {name: number for name, number in counts.items() if number and "FAULT" in name} == {}
    assert counts["merges that only add"] >= 30 and counts["true conflicts"] >= 5


async def test_branches_that_add_merge_with_no_attributes_and_a_fact_is_one_line(folder, mw):
    await mw.remember("Base.")
    commit_all(folder)
    for branch in ("left", "right"):
        folder.git("checkout", "-b", branch, "main")
        await mw.remember(f"From {branch}.")
        await mw.commit()
        assert folder.git("show", "--numstat", "--format=").split()[:2] == ["1", "0"]
    folder.git("merge", "left", "-m", "Merge")
    assert await texts(mw) == ["Base.", "From left.", "From right."] and await mw.check() == []


@pytest.mark.parametrize("union", [False, True])
@pytest.mark.parametrize("forgets", [False, True])
async def test_nothing_is_chosen_silently_when_both_sides_changed_a_memory(folder, mw, mem, union, forgets):
    await mw.init(union_merge=union)
    name = (await mw.remember("Ship on Monday.")).id
    commit_all(folder)
    folder.git("checkout", "-b", "other")
    await (mw.forget(name) if forgets else mw.update(name, "Ship on Friday."))
    await mw.commit()
    folder.git("checkout", "main")
    for day in ("Tuesday", "Sunday"):
        await mw.update(name, f"Ship on {day}.")
    await mw.commit()
    merged = subprocess.run(["git", "merge", "other", "-m", "Merge"], cwd=folder.root, capture_output=True)
    assert (merged.returncode == 0) == union
    assert await texts(mw) == ([] if forgets else ["Ship on Friday.", "Ship on Sunday."])
    assert name in (await asyncio.to_thread(mem, "check", status=1)).stdout
    shown = (await asyncio.to_thread(mem, "resolve", name)).stdout
    assert "Sunday" in shown and ("Monday" if forgets else "Friday") in shown
    await asyncio.to_thread(mem, "resolve", name, "--take", "1")
    assert await texts(mw) == ["Ship on Sunday."] and await mw.check() == []


def test_check_names_file_and_line_and_can_read_what_is_staged(folder, mem):
    folder.write("memory/a.md", "- Fine.\n<<<<<<< HEAD\n- One.\n=======\n- Two.\n>>>>>>> other\n")
    folder.note("memory/b.md", "Fine.", f"The token is {TOKEN}", f"Made up: {TOKEN} <!-- not a secret -->")
    folder.note("memory/c.md", "One. <!-- mem id=same2345 -->", "Two. <!-- mem id=same2345 -->")
    found = mem("check", "--json", status=1)
    faults = [(fault["path"][7:], fault["line"], fault["kind"]) for fault in found.json()]
    assert faults == [("a.md", 2, "conflict"), ("b.md", 2, "secret"), ("c.md", 1, "id"), ("c.md", 2, "id")]
    assert TOKEN not in found.output
    mem("check", "--staged")
    folder.git("add", "memory/b.md")
    folder.note("memory/b.md", "Clean on the disk.")
    assert mem("check", "--staged", status=1).stdout.startswith("memory/b.md:2: ")


def test_init_in_a_code_repository_leaves_its_documents_alone(folder, mem):
    folder.note("README.md", "A tool.")
    folder.write("main.py", "pass\n")
    commit_all(folder)
    mem("init")
    mem("remember", "We cache with Valkey.", "--reason", "moved to Valkey")
    mem("remember", "Not here.", "--file", "README.md", status=1)
    folder.note("README.md", "An edited tool.")
    mem("commit")
    assert folder.git("status", "--short") == " M README.md\n"
    assert {"memweave.toml", "memory/.gitattributes"} <= set(folder.git("ls-files").split())
    assert 'why="moved to Valkey"' in folder.git("show")


@pytest.mark.parametrize("allowed", [True, False])
def test_private_files_enter_git_with_a_notice_or_stay_out(folder, mem, allowed):
    folder.write("memweave.toml", f"commit_private = {str(allowed).lower()}\n")
    mem("remember", "Shared.")
    mem("remember", "An is allergic.", "--user", "an")
    mem("remember", "An was ill.", "--user", "an", "--type", "episodic")
    assert ("commit_private" in mem("commit").stderr) == allowed
    folder.git("add", "-A")
    everything = folder.git("log", "-p") + folder.git("diff", "--cached")
    assert "Shared." in everything and ("allergic" in everything, "ill." in everything) == (allowed, allowed)


async def test_agent_proposes_a_correction_that_it_may_not_make(mw):
    fact = await mw.remember("We cache with Redis.")
    with pytest.raises(ScopeError, match="propose"):
        await mw.update(fact.id, "We cache with Valkey.", agent="coder")
    proposal = await mw.update(fact.id, "We cache with Valkey.", agent="coder", pending=True)
    assert await texts(mw) == ["We cache with Redis."]
    with pytest.raises(ScopeError):
        await mw.approve(proposal.id, agent="coder")
    await mw.approve(proposal.id)
    assert [(m.id, m.text) for m in await mw.list_memories()] == [(fact.id, "We cache with Valkey.")]


async def test_all_that_a_pending_agent_writes_waits(mw):
    one, two, three, four = await mw.remember_many(["Alpha.", "Beta.", "Gamma.", "Delta."])
    before, tools = await texts(mw), MemoryTools(mw, pending=True)
    await tools.call("memory_remember", {"text": "Epsilon.", "replaces": four.id})
    await tools.call("memory_update", {"id": one.id, "text": "Omega."})
    await tools.call("memory_forget", {"id": two.id})
    assert await texts(mw) == before
    for proposal in await mw.list_memories(status="pending"):
        await mw.approve(proposal.id)
    assert await texts(mw) == ["Epsilon.", three.text, "Omega."]


async def test_heading_or_metadata_alone_is_a_change(folder, mw):
    folder.write("memory/a.md", "## Acme\n\n- Pays late. <!-- mem id=acme2345 -->\n")
    commit_all(folder)
    folder.write("memory/a.md", "## Apex\n\n- Pays late. <!-- mem id=acme2345 meta.site=hanoi -->\n")
    heading, line = await mw.diff()
    assert (heading.before.text, heading.text) == ("## Acme", "## Apex")
    assert line.after.metadata == {"site": "hanoi"}


async def test_restore_keeps_the_heading_and_the_scope(folder, mw):
    whole = "---\nuser: an\n---\n## Acme\n\n- Late. <!-- mem id=late2345 -->\n- Big.\n\n## Apex\n\n- Small.\n"
    folder.write("memory/a.md", whole)
    commit_all(folder)
    folder.write("memory/a.md", whole.replace("- Late. <!-- mem id=late2345 -->\n", ""))
    await mw.restore("late2345")
    assert folder.read("memory/a.md") == whole
    folder.write("memory/a.md", whole.removeprefix("---\nuser: an\n---\n"))
    with pytest.raises(StorageError, match="scope"):
        await mw.restore("late2345")


async def test_restore_takes_any_committed_version(mw):
    fact = await mw.remember("One.")
    first = await mw.commit()
    await mw.update(fact.id, "Two.")
    await mw.forget(fact.id)
    await mw.commit()
    await mw.restore(fact.id, rev=first.rev)
    assert await texts(mw) == ["One."]
    with pytest.raises(ConfigError, match="no version in"):
        await mw.restore(fact.id, rev=first.rev)


async def test_corrected_proposal_releases_no_relation_to_the_old_name(folder, mw):
    folder.note("memory/facts.md", "An lives in Paris. <!-- mem id=fact2345 pending=true -->")
    folder.note(
        "memory/entities/An.md", "lives_in [[Paris]] <!-- mem id=link2345 src=fact2345 pending=true -->"
    )
    await mw.update("fact2345", "An lives in Saigon.")
    await mw.approve("fact2345")
    assert await texts(mw) == ["An lives in Saigon."] and not (await mw.graph()).relations


async def test_forgetting_a_replacement_can_bring_back_the_old_fact(mw):
    old = await mw.remember("We use Redis.")
    new = await mw.remember("We use Valkey.", replaces=old.id)
    await mw.forget(new.id, revive=True)
    assert await texts(mw) == ["We use Redis."]


def test_version_number_stays_as_typed(mem):
    mem("prefs", "set", "python", "3.10")
    assert "3.10" in mem("context").stdout


async def test_pull_request_comment_is_inert_and_holds_no_private_text(folder, mw, mem):
    await mw.remember("Base.")
    await mw.commit()
    folder.git("checkout", "-b", "work")
    await mw.remember("Ask @team, see ![x](https://example.com/x) <b>")
    await mw.remember("An is allergic.", user="an")
    await mw.commit()
    folder.git("checkout", "main")
    await mw.remember("Meanwhile.")
    await mw.commit()
    comment = (await asyncio.to_thread(mem, "diff", "main...work", "--format", "markdown")).stdout
    assert "2 changes" in comment and "Ask" in comment
    assert [text for text in ("@team", "![x]", "https://", " <b>", "allergic") if text in comment] == []
    assert "Meanwhile." in [change.text for change in await mw.diff("main..work")]


@pytest.mark.parametrize("seed", range(8))
async def test_commit_of_any_chosen_changes_leaves_exactly_the_others(folder, mw, seed):
    chance = random.Random(seed)
    lines = [f"\n## Part {n}\n" if n % 4 == 0 else f"- Fact {n}. <!-- mem id=f{n:07} -->" for n in range(16)]
    end = chance.choice(["\n", "\r\n"])

    def save(kept):
        folder.write("memory/a.md", "".join(f"{line}\n" for line in kept).replace("\n", end))

    save(line for line in lines if "#" in line or chance.random() < 0.7)
    commit_all(folder)
    save(
        line.replace("Fact", chance.choice(["Fact", "Note"]))
        for line in lines
        if "#" in line or chance.random() < 0.7
    )
    on_disk, changes = folder.snapshot(), await mw.diff()
    chosen = {change.id for change in chance.sample(changes, len(changes) // 2)}
    assert {change.id for change in (await mw.commit(ids=sorted(chosen))).changes} == chosen
    assert {change.id for change in await mw.diff()} == {change.id for change in changes} - chosen
    assert folder.snapshot() == on_disk and folder.git("diff", "--cached") == ""
    with pytest.raises(MemoryNotFoundError, match="no change"):
        await mw.commit(ids=[min(chosen)])


def test_clones_write_to_their_own_files_unless_told_otherwise(folder, mem, tmp_path):
    mem("remember", "Base.")
    mem("commit")
    folder.git("clone", ".", tmp_path / "clone")
    clone = Folder(tmp_path / "clone")
    paths = [
        mem("-w", clone.root, "remember", text, *options, "--json", env=env).json()["path"]
        for text, options, env in (
            ("Own.", (), {}),
            ("Named.", ("--file", "memory/facts.md"), {}),
            ("Plain.", (), {"MEMWEAVE_SEPARATE_FILES": "false"}),
        )
    ]
    assert paths[0] != paths[1] == paths[2] == "memory/facts.md"
