"""Past the size at which vector search is no longer exact."""

import random

import pytest

from memweave.core.filters import Filters
from memweave.core.records import QueryVector, Scale
from tests.support import WordCounts, texts

pytestmark = pytest.mark.usefixtures("each_backend")

CHANCE = random.Random(3)
WORDS = [f"w{a}{b}" for a in "bcdfghklmnp" for b in "bcdfghklmnp"]
LINES = [" ".join(CHANCE.sample(WORDS, 8)) for _ in range(6000)]


async def nearest(memory, text, filters, limit=10):
    runtime = await memory._opened()
    query = QueryVector(
        (await runtime.index.spaces())[0], await runtime.indexer.embedder.query(text), Scale()
    )
    async with runtime.index.view(filters) as view:
        ids = await view.by_vector(query, 50)
        chunks = {chunk.id: chunk.text[2:] for chunk in await view.load(ids)}
        return [chunks[chunk] for chunk in ids[:limit]]


@pytest.mark.slow
async def test_large_index_finds_the_nearest_follows_edits_and_fills_a_small_scope(folder, open_memory):
    for number in range(60):
        folder.note(f"memory/{number}.md", *LINES[100 * number : 100 * number + 100])
    mine = [f"private note {word}" for word in WORDS[:6]]  # 0.1% of the rows, and far from the queries
    memory = await open_memory(WordCounts())
    await memory.index()
    for line in LINES[::300]:
        assert (await nearest(memory, line, Filters()))[0] == line
    await memory.remember_many(mine, user="an", namespace="own")
    assert sorted(await nearest(memory, LINES[0], Filters(user="an", namespace="own"))) == sorted(mine)
    assert not set(mine) & set(await nearest(memory, mine[0], Filters()))
    assert (await nearest(memory, mine[0], Filters(user="an")))[0] == mine[0]

    for number in range(8):
        new = " ".join(WORDS[number::15])  # of known words: HNSW may miss a vector that is near no other
        folder.note(f"memory/{number}.md", new)
        assert texts(await memory.search(new, strategy="vector"))[0] == new
        found = await nearest(memory, LINES[100 * number], Filters(), 50)
        assert len(found) == 50 and LINES[100 * number] not in found
    await memory.rebuild_index()
    assert (await nearest(memory, LINES[-1], Filters()))[0] == LINES[-1]


async def test_search_answers_before_a_large_backlog_is_embedded_and_index_resumes(
    folder, open_memory, caplog
):
    folder.note("memory/a.md", *LINES[:2500], "zeppelin")
    memory = await open_memory(provider := WordCounts())
    assert texts(await memory.search("zeppelin"))[0] == "zeppelin"
    pending = (await memory.status()).embeddings_pending
    assert (
        pending > 2000
        and f"{pending:,} chunks can so far be found by keyword only; `mem index`" in caplog.text
    )
    result = await memory.index()
    assert (result.embeddings_computed, result.embeddings_pending, len(provider.embedded)) == (
        pending,
        0,
        2501,
    )


async def test_unchanged_folder_is_not_compared_file_by_file(folder, open_memory, monkeypatch):
    monkeypatch.setattr("memweave.workspace.discovery._CLOCK_TICK_NS", 0)
    folder.note("memory/a.md", "The kiln is hot.")
    memory = await open_memory(embedding__model="none")
    await memory.index()
    with monkeypatch.context() as patch:
        patch.delattr(type((await memory._opened()).index), "stamps")
        assert await memory.search("kiln")
    for change, expected in (
        (lambda: folder.note("memory/a.md", "The kiln is cold."), ["The kiln is cold."]),
        (lambda: folder.write(".memweaveignore", "a.md"), []),
        (lambda: (folder.root / ".memweaveignore").unlink(), ["The kiln is cold."]),
        (lambda: (folder.root / "memory/a.md").unlink(), []),
    ):
        change()
        assert texts(await memory.search("kiln")) == texts(await memory.search("kiln")) == expected
