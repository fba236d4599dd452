import asyncio
import random
import sqlite3

import apsw
import pytest
from rank_bm25 import BM25Okapi

from memweave import MemoryConfig, MemWeave, MemWeaveError, StorageError
from memweave.core.filters import Filters
from tests.support import SOFTWARE_NOTES, WordCounts, run_python, start_mem, texts

INDEX = ".memweave/index.sqlite"


async def test_fts5_ranks_as_rank_bm25_does(folder, keyword_memory):
    chance = random.Random(7)
    vocabulary = [f"w{letter}{other}" for letter in "bcdfghklmn" for other in "bcdfghklmn"]
    # The file's name gives no keyword, so both sides see the same tokens.
    folder.note(
        "memory/2026-01-01.md",
        *(" ".join(chance.choices(vocabulary, k=chance.randint(3, 25))) for _ in range(300)),
    )
    await keyword_memory.index()
    async with (await keyword_memory._opened()).index.view(Filters()) as view:
        chunks = await view.load(await view.newest(300))
        reference = BM25Okapi([chunk.terms.split() for chunk in chunks], k1=1.2, b=0.75)
        for _ in range(25):
            query = chance.sample(vocabulary, 3)
            scores = dict(zip((chunk.id for chunk in chunks), reference.get_scores(query), strict=True))
            ranked = [scores[chunk] for chunk in await view.by_keyword(query, 20)]
            assert ranked == pytest.approx(sorted(scores.values(), reverse=True)[:20])


async def test_matches_kept_in_memory_rank_as_fts5_does_through_edits(folder, keyword_memory, monkeypatch):
    chance = random.Random(11)
    vocabulary = [f"w{letter}{other}" for letter in "bcdf" for other in "bcdfg"]
    monkeypatch.setattr("memweave.index.sqlite.cache._SEARCHES_FIRST", 0)
    monkeypatch.setattr("memweave.index.sqlite.cache._MOST_STALE", 150)
    index = (await keyword_memory._opened()).index
    for _ in range(14):
        lines = (" ".join(chance.choices(vocabulary, k=chance.randint(1, 12))) for _ in range(40))
        owner = chance.choice(["", "---\nuser: an\n---\n"])
        body = f"{owner}# {chance.choice(vocabulary)}\n" + "".join(f"- {line}\n" for line in lines)
        folder.write(f"memory/{chance.randrange(5)}.md", body)
        await keyword_memory.index()
        for filters in (Filters(), Filters(user="an")):
            query, answers = chance.sample(vocabulary, 3), []
            for few in (0, 10**9):
                monkeypatch.setattr("memweave.index.sqlite.cache.FEW_MATCHES", few)
                async with index.view(filters) as view:
                    answers.append(await view.by_keyword(query, 10))
            assert answers[0] == answers[1]
    assert index._kept.postings._terms


async def test_vectors_kept_in_memory_rank_as_sqlite_vec_does_through_edits(mw):
    await mw.remember_many(SOFTWARE_NOTES)
    for user in ("an", "bo"):
        await mw.remember(f"The cache of {user} is in Valkey.", user=user)
        asked = [await mw.search("where is the cache?", user=user, strategy="vector") for _ in range(8)]
        assert texts(asked[0]) == texts(asked[-1]) and user in asked[-1][0].snippet
        assert [hit.score for hit in asked[-1]] == pytest.approx([hit.score for hit in asked[0]], abs=1e-5)
    assert "of an " not in str(texts(asked[-1]))


async def test_doctor_finds_no_damage_in_an_index_that_changed_since_it_last_looked(mw):
    for number in range(3):
        await mw.remember(f"Fact number {number}.")
        assert [finding for finding in await mw.doctor() if finding.status == "error"] == []


def garbage(path):
    path.write_bytes(b"not a database" * 500)


def torn(path):
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))


def truncated(path):
    path.write_bytes(path.read_bytes()[:9000])


def from_a_newer_version(path):
    apsw.Connection(str(path)).pragma("user_version", 999)


def from_version_0_2(path):
    path.unlink()
    with sqlite3.connect(path) as db:
        db.executescript(
            "CREATE TABLE chunks (id); CREATE TABLE files (path); CREATE TABLE embedding_cache (hash)"
        )
    db.close()


@pytest.mark.parametrize("rebuild", [True, False])
@pytest.mark.parametrize(
    "damage", [garbage, torn, truncated, from_a_newer_version, from_version_0_2, lambda path: path.unlink()]
)
async def test_unusable_index_is_replaced(folder, open_memory, damage, rebuild):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    memory = await open_memory(WordCounts())
    expected = await memory.search("Valkey")
    await memory.close()
    damage(folder.root / INDEX)
    if rebuild:
        assert (await memory.rebuild_index()).chunks_created == 3
    assert await memory.search("Valkey") == expected != []


async def test_file_at_a_mistyped_db_path_is_left_alone(folder):
    file = folder.write("thesis.md", "Years of work. " * 100)
    with pytest.raises(StorageError, match="left alone"):
        await MemWeave(MemoryConfig(workspace_dir=folder.root, db_path=file)).open()
    assert folder.read("thesis.md") == "Years of work. " * 100


async def test_readers_see_a_whole_index_during_rebuilds(folder, open_memory):
    for number in range(40):
        folder.note(f"memory/{number}.md", f"Kiln {number} is hot.")
    writer, reader = await open_memory(WordCounts()), await open_memory(WordCounts(), sync__on_search=False)
    await writer.index()

    async def rebuild():
        for _ in range(4):
            await writer.rebuild_index()

    rebuilding, seen = asyncio.create_task(rebuild()), set()
    while not rebuilding.done():
        hits = await reader.search("kiln", max_results=99, min_score=0)
        seen.add(sum(hit.vector_score is not None for hit in hits))
    await rebuilding
    assert seen == {40}


async def test_failed_rebuild_keeps_the_old_index(folder, open_memory):
    class Stuck(WordCounts):
        async def embed_batch(self, texts):
            started.set()
            await asyncio.Event().wait()

    started = asyncio.Event()
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    reader = await open_memory(embedding__model="none", sync__on_search=False)
    await reader.index()
    rebuilding = asyncio.create_task((await open_memory(Stuck())).rebuild_index())
    await started.wait()
    rebuilding.cancel()
    await asyncio.wait([rebuilding])
    assert texts(await reader.search("Valkey")) == [SOFTWARE_NOTES[1]]
    assert not list(folder.root.glob(f"{INDEX}.new*"))


async def test_three_processes_index_at_once(folder, open_memory):
    for turn in range(2):
        processes = []
        for name in "abc":
            folder.note(f"memory/{name}{turn}.md", *(f"Fact {name}{turn} number {n}." for n in range(20)))
            processes.append(start_mem("-w", folder.root, "index"))
        for process in processes:
            _, errors = process.communicate()
            assert process.returncode == 0 and "warning" not in errors, errors
    status = await (await open_memory()).status()
    assert (status.files, status.chunks, status.embeddings_pending, status.dirty) == (6, 120, 0, False)


async def test_failed_open_raises_and_lets_the_process_exit(folder):
    folder.write(".memweave", "a file is in the way")
    with pytest.raises(MemWeaveError, match="a file is in the way"):
        async with MemWeave(MemoryConfig(workspace_dir=folder.root)):
            pass
    program = """
import asyncio, sys, memweave
async def main():
    async with memweave.MemWeave(memweave.MemoryConfig(workspace_dir=sys.argv[1])): pass
try: asyncio.run(main())
except memweave.MemWeaveError: print("refused")
"""
    assert run_python(program, folder.root) == "refused\n"


def test_vectors_need_no_sqlite3_module(folder):
    folder.note("MEMORY.md", "Dana is allergic to peanuts.")
    program = """
import sys
sys.modules["sqlite3"] = sys.modules["_sqlite3"] = None
import memweave
with memweave.SyncMemWeave(memweave.MemoryConfig(workspace_dir=sys.argv[1])) as memory:
    print(memory.search("nut intolerance", strategy="vector")[0].snippet)
"""
    assert "peanuts" in run_python(program, folder.root)


async def test_git_ignores_the_index_and_doctor_reports_a_tracked_one(folder, keyword_memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    folder.git("init")
    await keyword_memory.index()
    folder.git("add", "-A")
    assert folder.git("ls-files").split() == ["MEMORY.md"]
    assert {finding.status for finding in await keyword_memory.doctor()} == {"ok"}
    folder.git("add", "-f", INDEX)
    assert any("git rm -r --cached .memweave" in finding.message for finding in await keyword_memory.doctor())
