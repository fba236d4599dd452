"""Taking back from the command line: forgotten and replaced memories, decisions, and commits."""

import random

import pytest

from memweave import ConfigError, GitError, MemoryNotFoundError
from memweave.api.lifecycle import with_store
from memweave.history import review
from memweave.history.diff import fingerprint
from memweave.history.merges import unsettled
from memweave.history.uncommitted import Uncommitted
from tests.support import Folder

HOME = "memory/home.md"


def commit_all(folder):
    for command in (["init"], ["add", "-A"], ["commit", "-m", "Notes"]):
        folder.git(*command)


@pytest.mark.parametrize("state", ["no git", "never committed", "committed struck"])
async def test_restore_brings_back_one_memory_alone(folder, memory, state):
    if state != "no git":
        folder.git("init")
    old, gone = [await memory.remember(text, pinned=True) for text in ("Lives in Huế.", "Owns a cat.")]
    before = folder.read(old.path).splitlines()
    await memory.remember("Lives in Paris.", replaces=old.id)
    await memory.forget(gone.id, reason="A mistake")
    if state == "committed struck":
        commit_all(folder)
    struck = folder.read(old.path).splitlines()
    back = await memory.restore(old.id)
    assert (back.status, back.replaced_by, back.pinned) == ("active", None, True)
    assert folder.read(old.path).splitlines()[-2:] == struck[-2:]
    await memory.restore(gone.id)
    assert folder.read(old.path).replace(" rev=3", "").splitlines() == [*before, struck[-1]]
    assert folder.read(old.path).count("rev=3") == 2 * (state == "committed struck")


async def test_a_rejected_proposal_comes_back_as_a_proposal(memory):
    kept = await memory.remember("Lives in Huế.")
    proposal = await memory.forget(kept.id, pending=True)
    await memory.forget(proposal.id)
    assert (await memory.restore(proposal.id)).status == "pending"


async def test_a_proposal_to_forget_does_not_strike_words_that_were_typed_since(folder, memory):
    kept = await memory.remember("Lives in Huế.")
    proposal = await memory.forget(kept.id, pending=True)
    folder.write(kept.path, folder.read(kept.path).replace("Huế", "Vinh", 1))
    with pytest.raises(ConfigError, match="has changed since"):
        await memory.approve(proposal.id)


def test_decisions_are_listed_and_taken_back(folder, mem):
    folder.note(
        HOME, *(f"Lives in {town}. <!-- mem id={town.lower()}1 -->" for town in ("Hue", "Vinh", "Paris"))
    )
    mem("resolve", "hue1", "vinh1", "--replace", "--reason", "Moved")
    mem("resolve", "vinh1", "paris1", "--keep-both")
    listed = mem("conflicts", "--decided").output
    assert "Reason: Moved" in listed and listed.index("Both memories hold") < listed.index("replaces the old")
    for pair in (("vinh1", "hue1"), ("vinh1", "paris1")):
        assert "taken back" in mem("resolve", *pair, "--undo").output
    assert "No decisions" in mem("conflicts", "--decided").output and "~~" not in folder.read(HOME)
    assert "there is no decision" in mem("resolve", "hue1", "vinh1", "--undo", status=1).output


async def test_decisions_stay_within_their_scope(memory):
    old, new = [await memory.remember(f"Lives in {town}.", user="an") for town in ("Huế", "Vinh")]
    await memory.resolve(old.id, new.id, True, user="an")
    assert len(await memory.resolutions(user="an")) == 1 and await memory.resolutions(user="binh") == []
    with pytest.raises(MemoryNotFoundError):
        await memory.unresolve(old.id, new.id, user="binh")


@pytest.mark.parametrize("deleted", [0, 1])
async def test_one_of_two_equal_lines_is_restored_under_its_own_heading(folder, memory, deleted):
    sections = [f"# {name}\n\n- Port 443.\n- Host {name}.\n\n" for name in ("Staging", "Production")]
    folder.write(HOME, whole := "".join(sections))
    commit_all(folder)
    sections[deleted] = sections[deleted].replace("- Port 443.\n", "")
    folder.write(HOME, "".join(sections))
    [change] = await memory.diff()
    await memory.restore(change.id)
    assert folder.read(HOME) == whole


async def test_commit_by_id_takes_both_halves_of_a_replacement(folder, memory):
    old = await memory.remember("Lives in Huế.")
    commit_all(folder)
    new = await memory.remember("Lives in Paris.", replaces=old.id)
    await memory.remember("Owns a cat.")
    assert {change.id for change in (await memory.commit(ids=[old.id])).changes} == {old.id, new.id}


@pytest.mark.parametrize("way", ["merge", "rebase"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_a_typed_line_that_both_sides_changed_fails_the_check_until_decided(folder, mw, way, ending):
    def state(hour, room):
        folder.write(HOME, f"- Standup is at {hour}.{ending}- It is in room {room}.{ending}")
        commit_all(folder)

    folder.write("memory/.gitattributes", "*.md merge=union\n")
    state("nine", 1)
    folder.git("switch", "-c", "other")
    state("noon", 1)
    folder.git("switch", "-")
    state("ten", 2)
    folder.git(way, "other")
    [fault] = await mw.check()
    assert "both sides of a merge changed this line" in fault.message
    ids = [memory.id for memory in await mw.list_memories() if "Standup" in memory.text]
    await mw.resolve(*ids, False)
    assert await mw.check() == []


@pytest.mark.parametrize(("by_hand", "faults"), [("noon", 2), ("nine", 0)])
async def test_an_edit_by_hand_is_a_version_though_it_raised_no_revision(folder, mw, by_hand, faults):
    def state(hour, mark, room):
        folder.note(HOME, f"Standup is at {hour}. <!-- mem id=sta23456{mark} -->", f"Room {room}.")
        commit_all(folder)

    folder.write("memory/.gitattributes", "*.md merge=union\n")
    state("nine", "", 1)
    folder.git("switch", "-c", "other")
    state(by_hand, "", 2)
    folder.git("switch", "-")
    state("ten", " rev=2", 1)
    folder.git("merge", "other")
    assert folder.read(HOME).count("sta23456") == 2 and len(await mw.check()) == faults
    found = await with_store(mw, review.with_git, lambda h: unsettled(h, h.notes_on_disk([HOME])))
    assert any("Standup" in part.memory.text for part in found.leftovers) == (not faults)


@pytest.mark.parametrize("way", [("merge",), ("rebase",), ("merge", "--squash")])
@pytest.mark.parametrize(
    ("old", "new"), [("", ""), (" <!-- mem id=sta23456 rev=2 -->", " <!-- mem id=sta23456 rev=3 -->")]
)
async def test_a_line_that_one_side_changed_settles_itself(folder, mw, way, old, new):
    def state(standup, room):
        folder.note(HOME, f"Standup is at {standup}", f"The room is number {room}.")
        commit_all(folder)

    async def recalled():
        return sorted(memory.text for memory in await mw.list_memories())

    folder.write("memory/.gitattributes", "*.md merge=union\n")
    state(f"nine.{old}", 1)
    folder.git("switch", "-c", "other")
    state(f"ten.{new}", 1)
    folder.git("switch", "-")
    state(f"nine.{old}", 2)
    folder.git(*way, "other")
    before = folder.snapshot()
    assert folder.read(HOME).count("\n") == 4
    assert await recalled() == ["Standup is at ten.", "The room is number 2."]
    await mw.rebuild_index()
    assert await recalled() == ["Standup is at ten.", "The room is number 2."]
    assert await mw.check() == [] and folder.snapshot() == before
    for memory in await mw.list_memories():
        await mw.update(memory.id, pinned=True)
    assert await recalled() == ["Standup is at ten.", "The room is number 2."]
    for memory in await mw.list_memories():
        await mw.forget(memory.id)
    assert await recalled() == []


async def shown(memory):
    def fingerprints(history):
        drafts = [Uncommitted(history, git) for git in history.repositories]
        return [
            mark
            for d in drafts
            for mark in (*map(fingerprint, d.changes), *(f.fingerprint for f in d.file_changes))
        ]

    return await with_store(memory, review.with_git, fingerprints)


async def test_two_repositories_are_committed_and_taken_back_together(folder, memory):
    inner = Folder(folder.root / "memory")
    inner.note("a.md", "Inner.")
    folder.note("MEMORY.md", "Outer.")
    folder.write(".gitignore", "memory/\n")
    for repository in (inner, folder):
        commit_all(repository)
    inner.note("a.md", "Inner.", "More.")
    folder.note("MEMORY.md", "Outer.", "Further.")

    async def fails_whole(work, commits):
        lock = folder.write(".git/index.lock", "")
        with pytest.raises(GitError, match=r"index\.lock"):
            await work()
        lock.unlink()
        for repository in (inner, folder):
            assert repository.git("rev-list", "--count", "HEAD") == f"{commits}\n"
            assert repository.git("diff", "--cached") == ""
        return await work()

    chosen = set(await shown(memory))
    made = await fails_whole(lambda: with_store(memory, review.commit_shown, None, chosen), 1)
    await fails_whole(lambda: with_store(memory, review.take_commits_back, [c.rev for c in made]), 2)
    assert set(await shown(memory)) == chosen


@pytest.mark.parametrize("seed", range(6))
async def test_cards_committed_in_any_order_add_up_to_the_files(folder, memory, seed):
    chance = random.Random(seed)
    files = {
        f"memory/{name}.md": [
            line
            for title in "AB"
            for line in (
                f"# {title}",
                *(f"- {name}{title}{n} <!-- mem id={name}{title}{n} -->" for n in range(3)),
            )
        ]
        for name in "xy"
    }

    def save():
        for path, lines in files.items():
            folder.write(path, "".join(f"{line}\n" for line in lines))

    save()
    commit_all(folder)
    for number in range(5):
        source, target = chance.choice([*files.values()]), chance.choice([*files.values()])
        line = source.pop(chance.choice([n for n, text in enumerate(source) if text[0] == "-"]))
        arriving = chance.choice([[line], [line.replace(" <", "! <")], [], [line, f"- New {number}."]])
        place = chance.randrange(1, len(target) + 1)
        target[place:place] = arriving
    save()
    before = folder.snapshot()
    while marks := await shown(memory):
        assert await with_store(memory, review.commit_shown, None, {chance.choice(marks)})
    assert folder.git("status", "--short") == "" and folder.snapshot() == before
