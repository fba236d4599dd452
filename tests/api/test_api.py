"""The API as programs use it."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import memweave
from memweave import MemoryConfig, MemWeave, SyncMemWeave
from tests.support import SOFTWARE_NOTES, WordCounts, texts


def test_errors_keep_their_family():
    assert issubclass(memweave.ConfigError, ValueError)
    assert issubclass(memweave.StrategyError, memweave.SearchError)
    for name in ("ConfigError", "StorageError", "EmbeddingError", "SearchError"):
        assert issubclass(getattr(memweave.exceptions, name), memweave.MemWeaveError)


async def test_program_indexes_searches_and_reports(folder):
    folder.note("memory/MEMORY.md", *SOFTWARE_NOTES)
    config = MemoryConfig(workspace_dir=str(folder.root), query=memweave.QueryConfig(max_results=1))
    assert MemoryConfig.from_dict(config.to_dict()) == config
    async with MemWeave(config, embedding_provider=WordCounts()) as memory:
        assert (await memory.index()).chunks_created == 3
        [hit] = await memory.search("Valkey cache", min_score=0.0)
        [file], status = await memory.files(), await memory.status()
    assert (hit.path, hit.start_line, hit.source) == ("memory/MEMORY.md", 2, "memory")
    assert (file.chunks, file.is_evergreen, status.search_mode, status.dirty) == (3, True, "hybrid", False)
    assert config.resolved_db_path.is_file() and config.memory_dir.is_dir()


async def test_many_calls_at_once_answer_as_one_alone(folder, open_memory):
    for number in range(20):
        folder.note(f"memory/{number}.md", f"Kiln k{number}x is hot.")
    memory = await open_memory(provider := WordCounts())
    searches = [memory.search(f"k{number}x") for number in range(20)]
    *found, _, _, _ = await asyncio.gather(*searches, memory.index(), memory.status(), memory.files())
    assert found == [await memory.search(f"k{number}x") for number in range(20)]
    assert [hits[0].path for hits in found] == [f"memory/{number}.md" for number in range(20)]
    assert len(provider.embedded) == 20


async def test_cancelled_searches_leave_the_memory_usable(folder, keyword_memory):
    for steps in range(40):
        folder.note("MEMORY.md", f"Kiln {steps} is hot.")
        search = asyncio.create_task(keyword_memory.search("kiln"))
        await asyncio.sleep(steps / 4000)
        search.cancel()
        await asyncio.wait([search])
        assert texts(await keyword_memory.search("kiln")) == [f"Kiln {steps} is hot."]


async def test_event_loop_runs_no_file_read_sql_or_model(folder, open_memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    memory, called = await open_memory(), set()

    def watch(frame, event, function):
        owner = type(getattr(function, "__self__", None)).__module__
        if event == "c_call" and (owner == "apsw" or function.__name__ == "scandir"):
            called.add(function.__qualname__)
        if event == "call" and frame.f_code.co_name in ("read_bytes", "read_note", "embed", "fuse", "_load"):
            called.add(frame.f_code.co_name)

    sys.setprofile(watch)  # for this thread alone, which is the loop's
    try:
        assert await memory.search("Valkey", rerank=True)
        await asyncio.gather(memory.rebuild_index(), memory.doctor(), memory.get("MEMORY.md"))
    finally:
        sys.setprofile(None)
    assert called == set()


async def test_close_lets_go_of_the_index(folder):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    log = folder.root / ".memweave/index.sqlite-wal"  # SQLite deletes it when the last connection closes
    async with MemWeave(MemoryConfig(workspace_dir=folder.root), embedding_provider=WordCounts()) as memory:
        await memory.search("Valkey")
        assert log.exists()
    assert not log.exists()


async def test_sync_wrapper_works_from_threads_and_inside_a_loop(folder):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    with SyncMemWeave(MemoryConfig(workspace_dir=folder.root)) as memory, ThreadPoolExecutor(3) as threads:
        assert [hits[0].start_line for hits in threads.map(memory.search, ["deploy", "Valkey", "Loki"])] == [
            1,
            2,
            3,
        ]
        assert memory.status().chunks == 3


def test_sync_wrapper_has_every_method():
    assert {name for name in vars(MemWeave) if name[0] != "_"} <= set(vars(SyncMemWeave))
