"""A search reflects the disk as it is when the search starts."""

import os
import shutil

import pytest

from tests.support import REPOSITORY, SOFTWARE_NOTES, TODAY, WordCounts, places, texts

pytestmark = pytest.mark.usefixtures("each_backend")


async def test_edit_shows_in_the_next_search(folder, memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "Database: PostgreSQL")
    assert texts(await memory.search("which database?"))[0] == "Database: PostgreSQL"
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "Database: CockroachDB")
    assert texts(await memory.search("which database?"))[0] == "Database: CockroachDB"
    assert await memory.search("PostgreSQL", strategy="keyword") == []


async def test_edit_of_the_same_length_and_time_is_seen(folder, keyword_memory):
    file = folder.note("MEMORY.md", "The door code is 1234.")
    before = file.stat()
    await keyword_memory.index()
    folder.note("MEMORY.md", "The door code is 5678.")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert texts(await keyword_memory.search("door code")) == ["The door code is 5678."]


async def test_moved_renamed_and_deleted_text_is_where_it_is_now(folder, keyword_memory):
    folder.note("memory/a.md", "The kiln is hot.")
    await keyword_memory.index()
    file = folder.note("memory/a.md", "A new first line.", "The kiln is hot.")
    assert places(await keyword_memory.search("kiln")) == [("memory/a.md", 2)]
    file = file.rename(file.with_name("b.md"))
    assert places(await keyword_memory.search("kiln")) == [("memory/b.md", 2)]
    file.unlink()
    assert await keyword_memory.search("kiln") == []


async def test_one_new_line_costs_one_embedding_and_a_rename_none(folder, open_memory):
    memory = await open_memory(provider := WordCounts())
    folder.note("memory/a.md", *SOFTWARE_NOTES)
    first = await memory.index()
    assert (first.files_indexed, first.chunks_created, first.embeddings_computed) == (1, 3, 3)
    file = folder.note("memory/a.md", "One more.", *SOFTWARE_NOTES)
    second = await memory.index()
    assert (second.embeddings_computed, second.embeddings_cached) == (1, 3)
    file.rename(file.with_name("b.md"))
    third = await memory.index()
    assert (third.files_deleted, third.embeddings_computed) == (1, 0)
    assert (await memory.index()).files_skipped == 1
    assert (await memory.index(force=True)).files_indexed == 1
    assert len(provider.embedded) == 4


async def test_results_are_the_same_after_the_index_is_deleted(folder, memory):
    shutil.copytree(
        REPOSITORY / "sample_memory",
        folder.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".memweave"),
    )
    queries = ("which database do we use?", "payment errors", "退款", "Đà Nẵng", "latest release")

    async def answers():
        return [await memory.search(query, min_score=0, max_results=20, as_of=TODAY) for query in queries]

    await memory.index()
    folder.note("memory/architecture-extra.md", "Payments are retried three times.")
    before = await answers()
    shutil.rmtree(folder.root / ".memweave")
    assert await answers() == before and all(before)


async def test_search_can_be_told_not_to_look_at_the_disk(folder, open_memory):
    memory = await open_memory(embedding__model="none", sync__on_search=False)
    folder.note("MEMORY.md", "The kiln is hot.")
    assert await memory.search("kiln") == [] and (await memory.status()).dirty
    await memory.index()
    assert await memory.search("kiln") and not (await memory.status()).dirty


async def test_provider_of_the_same_size_is_never_mixed_with_the_old(folder, open_memory, caplog):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    await (await open_memory(WordCounts("old"))).index()
    memory = await open_memory(provider := WordCounts("new"))
    hit = (await memory.search(SOFTWARE_NOTES[0], strategy="vector"))[0]
    assert hit.vector_score == pytest.approx(1) and len(provider.embedded) == 3
    assert "re-embedding" in caplog.text


async def test_change_of_model_re_embeds_with_a_notice(folder, open_memory, caplog):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    await (await open_memory(WordCounts())).index()
    assert (await (await open_memory()).index()).embeddings_computed == 3
    assert "changed from WordCounts to granite-embedding-97m-multilingual-r2" in caplog.text


async def test_change_of_chunk_size_cuts_the_files_again(folder, open_memory):
    folder.write("MEMORY.md", "One short sentence here. " * 20)
    assert (await (await open_memory(embedding__model="none")).index()).chunks_created == 1
    small = await open_memory(embedding__model="none", chunking__tokens=12, chunking__overlap=0)
    assert (await small.index()).chunks_created >= 10


async def test_indexing_drops_unused_vectors_and_keeps_those_of_moved_lines(folder, open_memory):
    memory = await open_memory(WordCounts())
    file = folder.note("memory/a.md", "First.", "Second.")
    await memory.index()
    folder.note(file, "Second.", "Third.")
    assert (await memory.index()).embeddings_computed == 1
    assert (await memory.status()).cache_entries == 2


async def test_files_are_as_fresh_as_a_search(folder, keyword_memory):
    await keyword_memory.index()
    folder.note("memory/a.md", "First.", "Second.")
    assert [(file.path, file.chunks) for file in await keyword_memory.files()] == [("memory/a.md", 2)]
