"""No user's memory goes to git or to another user by default, and what was purged stays so."""

import asyncio
import json
import os
import pty

import pytest

from memweave import UntrustedError, UserRequiredError
from memweave.integrations.tools import MemoryTools
from tests.support import Folder, run_cli, start_mem


@pytest.fixture
def clone(folder):
    folder.git("init", "-q", "-b", "main")
    folder.git("remote", "add", "origin", "https://example.com/team.git")
    folder.write("memweave.toml", 'layout = "memory"\n')
    return folder


def in_git(folder):
    folder.git("add", "-A")
    folder.git("commit", "-qm", "All", "--allow-empty")
    return folder.git("log", "--all", "-p", "--format=%B")


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


class Model:
    """Takes each message for a fact about a place. While `held` is set, it waits for `released`."""

    def __init__(self):
        self.asked, self.released = asyncio.Event(), asyncio.Event()
        self.released.set()

    async def complete(self, messages, *, tool=None):
        material = json.loads(messages[-1]["content"])
        self.asked.set()
        await self.released.wait()
        if "new_messages" in material:
            return json.dumps({"facts": list(map(self.fact, material["new_messages"]))})
        return '{"decisions": []}' if "facts" in material else f"- {json.dumps(material)}"

    def fact(self, said):
        link = {"source": "An", "relation": "sees", "target": said["text"].split()[-1]}
        return {"message": said["message"], "text": said["text"], "relations": [link]}


@pytest.fixture
async def learner(mw):
    await mw.close()
    mw.language_model = Model()
    return mw


@pytest.mark.usefixtures("each_backend")
async def test_nothing_of_a_user_reaches_git_in_a_clone(clone, learner, caplog):
    mw, an = learner, {"user": "an"}
    await mw.remember("An agent's note.", agent="coder")
    await mw.remember("The team's event.", type="episodic")
    fact = await mw.remember("heron fact", **an)
    event = await mw.remember("heron event", type="episodic", **an)
    await mw.update(event.id, "heron proposal", pending=True, **an)
    await mw.remember("heron pending replacement", replaces=event.id, pending=True, **an)
    later = await mw.remember("heron replacement", replaces=event.id, **an)
    await mw.remember("heron in a named file", file="memory/notes.md", **an)
    await mw.remember("heron of an agent", agent="coder", **an)
    await mw.resolve(fact.id, later.id, False, reason="heron reason", **an)
    await mw.set_preference("an", "bird", "heron")
    await mw.learn(said("I saw a heron", "I saw another heron"), conversation="birds", **an)
    await mw.close()
    assert caplog.text.count("private memories are kept in") == 1
    assert (await mw.preferences("an"), len((await mw.graph(**an)).relations)) == ({"bird": "heron"}, 1)
    exported = await mw.export("an")
    await mw.commit()
    history = in_git(clone)
    assert "heron" not in history and "users/an" not in history and "An agent's note." in history
    await mw.purge(**an)
    assert not [file for file in clone.root.rglob("*") if file.is_file() and b"heron" in file.read_bytes()]
    await mw.remember_many(map(json.loads, exported.splitlines()))
    assert await mw.search("heron file", **an) and "heron" not in in_git(clone)


@pytest.mark.parametrize("why", ["the setting", "it tracks such files", "it has no remote"])
async def test_user_is_committed_and_commit_says_so(clone, open_memory, caplog, why):
    if why == "it tracks such files":
        clone.write("memory/users/bo.md", "---\nuser: bo\n---\n- Bo has a kiln.\n")
        in_git(clone)
    elif why == "it has no remote":
        clone.git("remote", "remove", "origin")
    mw = await open_memory(embedding__model="none", commit_private=why == "the setting" or None)
    await mw.remember("A heron.", user="an")
    await mw.commit()
    assert "heron" in clone.git("show") and "are now in git" in caplog.text


async def test_tracked_note_about_users_is_no_private_file(clone, mw):
    clone.note("memory/users/personas.md", "Our users are potters.")
    in_git(clone)
    clone.note("memory/users/ideas.md", "Potters like blue.")
    await mw.remember("A heron.", user="an")
    assert "heron" not in (history := in_git(clone)) and "like blue" in history


async def test_what_was_stored_before_the_remote_came_stays_out(folder, mw):
    folder.git("init", "-q")
    await mw.remember("A heron.", user="an")
    await mw.set_preference("an", "bird", "heron")
    event = await mw.remember("An egret.", user="an", type="episodic")
    await mw.remember("The team's event.", type="episodic", shared=True)
    folder.git("remote", "add", "origin", "https://example.com/team.git")
    await mw.commit()
    assert "team's event" in folder.git("show") and "egret" not in folder.git("show")
    updated = await mw.update(event.id, "A grey heron.", user="an")
    assert (updated.id, updated.date, updated.type, updated.user) == (event.id, event.date, "episodic", "an")
    assert "heron" not in in_git(folder) and len(await mw.search("heron", user="an")) == 2


async def test_merge_does_not_bring_a_purged_line_back(clone, mw):
    clone.write("memory/.gitattributes", "*.md merge=union\n")
    gone = await mw.remember("A heron.", file="memory/facts.md")
    in_git(clone)
    clone.git("switch", "-qc", "other")
    await mw.remember("A kiln.", file="memory/facts.md")
    in_git(clone)
    clone.git("switch", "-q", "main")
    await mw.purge(gone.id)
    in_git(clone)
    clone.git("merge", "-q", "other")
    assert "heron" in clone.read("memory/facts.md")
    assert [memory.text for memory in await mw.list_memories()] == ["A kiln."] and not await mw.search(
        "heron"
    )
    await mw.purge()
    assert "heron" not in clone.read("memory/facts.md")
    await mw.restore(gone.id, rev="other")
    assert len(await mw.search("heron")) == 1


@pytest.mark.usefixtures("each_backend")
class TestOmittedUser:
    async def test_is_warned_of_with_one_user_and_refused_with_two(self, mw, folder, caplog, tmp_path):
        log = Folder(tmp_path).write("log.json", json.dumps(said("Hello.")))
        await mw.remember("For nobody yet.")
        await mw.remember("A kiln.", user="an")
        assert caplog.text == ""
        shared = await mw.remember("For everyone.")
        assert "names no user" in caplog.text
        await mw.remember("A wheel.", user="bo")
        before = folder.snapshot()
        writes = [
            lambda **say: mw.remember("A heron.", user=None, **say),
            lambda **say: mw.remember("A heron.", agent="coder", **say),
            lambda **say: mw.remember_many(["An egret."], **say),
            lambda **say: mw.update(shared.id, "For all.", **say),
            lambda **say: mw.learn(said("Hello."), **say),
            lambda **say: mw.import_history(log, **say),
        ]
        others = [
            lambda: mw.set_preference(None, "a", 1),
            lambda: MemoryTools(mw).call("memory_remember", {"text": "x"}),
        ]
        for write in (*writes, *others):
            with pytest.raises(UserRequiredError, match="shared=True"):
                await write()
        assert folder.snapshot() == before and await mw.search("everyone")
        for write in writes:
            await write(shared=True)
            await write(all_scopes=True)

    async def test_is_refused_in_the_batch_that_brings_the_second_user(self, mw):
        with pytest.raises(UserRequiredError):
            await mw.remember_many([{"text": "A kiln.", "user": name} for name in ("an", "bo", None)])

    async def test_is_allowed_to_the_owner_and_to_a_signing_agent(self, mw, mem, open_memory):
        await mw.remember_many([{"text": "A kiln.", "user": name} for name in ("an", "bo")])
        await MemoryTools(mw, author="claude").call("memory_remember", {"text": "One."})
        await MemoryTools(mw).call("memory_remember", {"text": "Two.", "shared": True})
        await (await open_memory(embedding__model="none", require_user=False)).remember("Three.")
        await asyncio.to_thread(mem, "remember", "Four.")
        assert len(await mw.list_memories()) == 4


class TestMem0:
    @pytest.fixture
    def export(self, tmp_path):
        def written(*owners):
            records = [{"id": f"m{n}", "memory": f"Fact {n}.", **owner} for n, owner in enumerate(owners)]
            return Folder(tmp_path).write("mem0.json", json.dumps({"results": records}))

        return written

    async def held(self, mw):
        return {memory.text: memory.user for memory in await mw.list_memories(all_scopes=True)}

    async def test_nobody_gets_another_users_memory(self, mw, export):
        done = await mw.import_history(
            export({"user_id": "an"}, {"user_id": "dee"}, {"run_id": "r"}), user="dee"
        )
        assert await self.held(mw) == {"Fact 1.": "dee"} and list(done.skipped.values()) == [2]

    async def test_one_users_export_may_get_another_name(self, mw, export):
        await mw.import_history(export({"user_id": "u1"}, {"user_id": "u1"}), user="dee")
        assert await self.held(mw) == {"Fact 0.": "dee", "Fact 1.": "dee"}

    async def test_it_imports_with_require_user_and_a_run_is_not_shared(self, open_memory, export):
        mw = await open_memory(embedding__model="none", require_user=True)
        await mw.import_history(export({"user_id": "an"}, {"user_id": "bo"}, {"run_id": "r7"}))
        assert await self.held(mw) == {"Fact 0.": "an", "Fact 1.": "bo", "Fact 2.": "run:r7"}

    @pytest.mark.parametrize("owner", [{}, {"user_id": "an"}])
    async def test_a_run_is_purged_as_a_conversation(self, folder, mw, export, owner):
        await mw.import_history(export(owner | {"run_id": "r7"}, owner | {"run_id": "r8"}))
        await mw.purge(conversation="r7", user=owner.get("user_id", "run:r7"))
        assert list(await self.held(mw)) == ["Fact 1."] and "Fact 0." not in str(folder.snapshot())

    async def test_purged_user_does_not_return_with_the_export_but_may_come_back(self, mw, export):
        await mw.import_history(file := export({"user_id": "an"}, {"user_id": "bo"}))
        await mw.purge(user="an")
        assert (await mw.import_history(file)).imported == 0
        await mw.remember("Fact 0.", user="an")
        assert await self.held(mw) == {"Fact 0.": "an", "Fact 1.": "bo"}


@pytest.mark.parametrize("what", [{"user": "an"}, {"user": "an", "conversation": "birds"}])
async def test_purge_while_learn_waits_for_the_model(folder, learner, open_memory, what):
    model, other = learner.language_model, await open_memory(embedding__model="none")
    model.released.clear()
    running = asyncio.create_task(
        learner.learn(said("I saw a heron", "And a heron"), user="an", conversation="birds")
    )
    bystander = asyncio.create_task(learner.learn(said("I saw an egret"), user="bo"))
    await model.asked.wait()
    await other.purge(**what)
    model.released.set()
    assert "purged" in (await running).failures[0].cause and not (await bystander).failures
    await learner.close()
    assert not any(b"heron" in data for data in folder.snapshot().values())
    assert (await learner.learn(said("I am back with a kiln"), user="an", conversation="birds")).operations


async def test_summary_that_is_under_way_does_not_bring_a_purged_fact_back(folder, learner):
    model = learner.language_model
    done = await learner.learn(said("I saw a heron"), user="an", conversation="birds")
    await learner.close()
    model.asked.clear()
    await learner.learn(said("I saw an egret"), user="an", conversation="birds")
    model.released.clear()
    await learner.purge(done.operations[0].id, user="an")
    model.released.set()
    await learner.close()
    assert not any(b"heron" in data for data in folder.snapshot().values())


async def test_purge_while_distill_waits_for_the_model(folder, learner):
    folder.note(
        "memory/chats/a.chat.md",
        "[episodic] User: I saw a heron <!-- mem id=a at=2026-06-01 src=c via=chat -->",
    )
    learner.language_model.released.clear()
    running = asyncio.create_task(learner.distill())
    await learner.language_model.asked.wait()
    await learner.purge(conversation="c")
    learner.language_model.released.set()
    assert (await running).failures and not any(b"heron" in data for data in folder.snapshot().values())


class TestRepeatedTurns:
    PLACES = ("I am in Hanoi", "in Hue", "in Hanoi", "I am in Hanoi")

    async def turns(self, mw):
        return [memory.text.partition(": ")[2] for memory in await mw.list_memories(user="an")]

    async def test_are_all_learned_once(self, mw):
        for _ in range(2):
            await mw.learn(said(*self.PLACES), user="an")
        assert await self.turns(mw) == list(self.PLACES)

    async def test_are_all_learned_from_a_call_each_but_a_retry_is_not(self, mw):
        for text in self.PLACES:
            for _ in range(2):
                await mw.learn(
                    [*said(text), {"role": "assistant", "content": "OK"}], user="an", conversation="c"
                )
        assert await self.turns(mw) == [text for place in self.PLACES for text in (place, "OK")]


class TestPurgeOfAWholeUser:
    @pytest.fixture(autouse=True)
    def stored(self, mem, monkeypatch):
        monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")
        mem("remember", "A kiln.", "--user", "an")
        mem("forget", mem("remember", "A heron.", "--user", "an", "--json").json()["id"], "--user", "an")

    @pytest.mark.parametrize("unset", [[], [""]])
    def test_unset_variable_erases_nothing(self, mem, folder, unset):
        before = folder.snapshot()
        mem("purge", *unset, "--user", "an", status=1 if unset else 2, input="y\n")
        assert folder.snapshot() == before

    @pytest.mark.parametrize(("typed", "left"), [("y", []), ("n", ["an"]), ("", ["an"])])
    def test_terminal_asks(self, mem, folder, typed, left):
        keyboard, terminal = pty.openpty()
        with start_mem("-w", folder.root, "purge", "--user", "an", stdin=terminal) as process:
            os.write(keyboard, f"{typed}\n".encode())
            assert "Erase all 2 memories of the user an" in process.communicate(timeout=60)[1]
        os.close(keyboard)
        os.close(terminal)
        assert mem("users", "--json").json() == left

    def test_yes_and_forgotten(self, mem):
        assert [
            m["text"] for m in mem("purge", "--user", "an", "--forgotten", "--json").json()["memories"]
        ] == ["A heron."]
        assert [m["text"] for m in mem("purge", "--user", "an", "--yes", "--json").json()["memories"]] == [
            "A kiln."
        ]


async def test_purge_stops_at_a_link_that_it_may_not_follow(folder, mw, tmp_path):
    outside = Folder(tmp_path / "outside")
    outside.write("an.md", "---\nuser: an\n---\n- A heron.\n")
    await mw.remember("A kiln.", user="an", type="episodic")
    (folder.root / "memory/users").symlink_to(outside.root)
    for stopped in (mw.purge(user="an"), mw.remember("A wheel.", user="an")):
        with pytest.raises(UntrustedError, match="mem trust"):
            await stopped
    assert len(await mw.list_memories(user="an")) == 1
    await asyncio.to_thread(run_cli, "trust", "-w", folder.root)
    assert len((await mw.purge(user="an")).memories) == 2 and outside.snapshot() == {}


async def test_workspaces_in_subfolders_have_personal_folders_that_follow_a_rename(clone, open_memory):
    async def texts(name):
        async with await open_memory(root=clone.root / name, embedding__model="none") as mw:
            return [memory.text for memory in await mw.list_memories(user="an")]

    for name in ("app", "app/bot"):
        await (await open_memory(root=clone.root / name, embedding__model="none")).remember(name, user="an")
    assert [await texts(name) for name in (".", "app", "app/bot")] == [[], ["app"], ["app/bot"]]
    (clone.root / "app").rename(clone.root / "service")
    findings = await (await open_memory(embedding__model="none")).doctor()
    assert sum("moved or deleted" in finding.message for finding in findings) == 2
    assert [await texts(name) for name in ("service", "service/bot")] == [["app"], ["app/bot"]]
