import datetime as dt

import pytest

from tests.support import TODAY, WordCounts

pytestmark = pytest.mark.usefixtures("each_backend")


async def test_expired_memory_is_never_returned_and_prune_removes_it(folder, mw):
    gone = await mw.remember("Kiln gone.", expires="2020-01-01", pinned=True)
    soon, theirs = (
        await mw.remember("Kiln soon.", ttl="7d"),
        await mw.remember("Old.", expires="2020-01-01", user="an"),
    )
    readings = [
        await mw.search("kiln"),
        await mw.list_memories(),
        await mw.context("kiln"),
        await mw.get(gone.path),
    ]
    assert all("Kiln soon" in str(seen) and "Kiln gone" not in str(seen) for seen in readings)
    assert await mw.search("kiln", as_of=soon.date + dt.timedelta(8)) == []
    before = folder.snapshot()
    assert (await mw.prune(dry_run=True, all_scopes=True)).memories == (
        gone,
        theirs,
    ) and folder.snapshot() == before
    assert (await mw.prune()).memories == (gone,)
    assert folder.read(gone.path).count("\n") == 1 and "Old." in folder.read(theirs.path)


async def test_age_limit_takes_one_type_and_spares_pins(mw):
    old = {"type": "episodic", "at": "2020-01-01"}
    first, *kept = await mw.remember_many(
        [
            {"text": "Old."} | old,
            {"text": "Pinned.", "pinned": True} | old,
            {"text": "Fact.", "at": "2020-01-02"},
            {"text": "New.", "type": "episodic"},
        ]
    )
    assert (await mw.prune(max_age={"episodic": "30d"})).memories == (first,)
    assert [item.id for item in await mw.list_memories()] == [item.id for item in kept]


async def test_repeats_on_disk_are_folded(folder, mw):
    marked = "at=2026-01-01T10:00+00:00"
    folder.note(
        "memory/facts.md",
        f"Kiln. <!-- mem id=a {marked} -->",
        f"kiln <!-- mem id=b {marked} pinned=true -->",
        f"Kiln. <!-- mem id=c {marked} user=an -->",
        "Old. <!-- mem id=d -->",
        "New. <!-- mem id=d rev=2 -->",
    )
    folder.write("MEMORY.md", "# A\n- Port 443\n- Port 443\n# B\n- Port 443\n")
    assert (await mw.prune()).memories == ()
    removed = (await mw.prune(duplicates=True, all_scopes=True)).memories
    assert sorted((item.path, item.start_line) for item in removed) == [
        ("MEMORY.md", 3),
        ("memory/facts.md", 1),
        ("memory/facts.md", 4),
    ]


async def test_importance_weighs_in_ranking_and_an_episodes_wears_off(mw):
    plain, vital = await mw.remember_many(
        ["The kiln is red.", {"text": "The kiln is hot.", "importance": 0.9}]
    )
    assert [hit.id for hit in await mw.search("kiln")] == [vital.id, plain.id]
    await mw.remember("Fired pots.", type="episodic", importance=0.8, at=TODAY)
    weights = [
        (await mw.list_memories(type="episodic", as_of=TODAY + dt.timedelta(days)))[0].effective_importance
        for days in (0, 7, 97)
    ]
    assert weights == pytest.approx([0.8, 0.8, 0.4])


async def test_purge_leaves_no_byte_of_a_user(folder, open_memory):
    memory = await open_memory(WordCounts())
    kept = [
        await memory.remember("Shared log.", type="episodic"),
        await memory.remember("Fact of Binh.", user="binh"),
    ]
    await memory.remember("Zeppelin episode.", user="quux", type="episodic", metadata={"zeppelin": 1})
    await memory.remember("Zeppelin with an agent.", user="quux", agent="coder")
    changed = await memory.remember("Zeppelin at first.", user="quux")
    await memory.update(changed.id, "Zeppelin later.", user="quux")
    await memory.forget(changed.id, user="quux")
    await memory.set_preference("quux", "vehicle", "zeppelin")
    removal = await memory.purge(user="quux")
    assert (len(removal.memories), len(removal.files_deleted)) == (4, 3) and "git's history" in removal.notice
    stored = {path: path.read_bytes().lower() for path in folder.root.rglob("*") if path.is_file()}
    assert [path for path, data in stored.items() if b"zeppelin" in data or b"quux" in data] == []
    assert {item.id for item in await memory.list_memories(all_scopes=True)} == {item.id for item in kept}
    assert (await memory.status()).cache_entries == 2


async def test_purge_alone_takes_only_what_was_forgotten(folder, mw):
    folder.note(
        "memory/facts.md",
        "~~Struck by a person.~~",
        "Kept.",
        "Old. <!-- mem id=a -->",
        "~~Gone.~~ <!-- mem id=a rev=2 -->",
    )
    await mw.purge()
    assert folder.read("memory/facts.md") == "- ~~Struck by a person.~~\n- Kept.\n"
