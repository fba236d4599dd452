"""The disk and other programs misbehave, and the Markdown stays whole."""

import asyncio
import errno
import os
import resource
import shutil

import pytest
from filelock import FileLock
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.soak import soak
from memweave import StorageError
from memweave.workspace import atomic
from memweave.workspace import workspace as reading
from tests.parts import program
from tests.support import run_mem, texts


@pytest.mark.slow
def test_kills_at_random_moments_lose_nothing(folder):
    assert soak(folder.root, rounds=6, seed=1)["acknowledged changes"] > 0


def room_for(size):
    """As a full disk does, the system refuses to let a file grow."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))}


@pytest.mark.parametrize("size", [0, 1000, 40_000])
def test_no_room_is_named_and_the_next_command_works(folder, mem, size):
    folder.write("memweave.toml", "[embedding]\nmodel = 'none'\n")
    folder.note("memory/facts.md", *(f"The kiln fired load {n}." for n in range(2000)))
    mem("index")
    before = folder.snapshot()
    _, error = run_mem("-w", folder.root, "remember", "The glaze is blue.", status=1, **room_for(size))
    assert "Traceback" not in error and "--debug" not in error and "cannot" in error
    assert folder.snapshot() == before
    mem("remember", "The glaze is blue.")
    assert "glaze is blue" in mem("search", "glaze").stdout


async def test_disk_that_fills_between_two_files_changes_neither(folder, keyword_memory, monkeypatch):
    def fsync(descriptor, left=[1]):  # noqa: B006
        if not left:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        left.pop()

    folder.note("memory/facts.md", "One.")
    before = folder.snapshot()
    monkeypatch.setattr(atomic.os, "fsync", fsync)
    with pytest.raises(StorageError, match="No space left on device; nothing was changed"):
        await keyword_memory.remember_many(["Two.", {"text": "Three.", "type": "episodic"}])
    assert folder.snapshot() == before


@pytest.mark.parametrize("indexed", [False, True])
def test_read_only_workspace_is_searched_and_a_write_is_refused(folder, mem, tmp_path, indexed):
    folder.note("memory/facts.md", "The kiln is hot.")
    if indexed:
        mem("index")
    folder.note("memory/later.md", "The oven is warm.")
    before, paths = folder.snapshot(), [folder.root, *folder.root.rglob("*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    # Root obeys modes only without this capability.
    obedient = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    options = {
        "through": obedient,
        "env": {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HF_HUB_CACHE": HF_HUB_CACHE},
    }

    assert "The oven is warm." in run_mem("-w", folder.root, "search", "a heated stove", **options)[0]
    assert "Permission denied" in run_mem("-w", folder.root, "remember", "New.", status=1, **options)[1]
    assert folder.snapshot() == before and {folder.root, *folder.root.rglob("*")} == set(paths)


async def test_file_that_vanishes_between_scan_and_read_is_left_out(
    folder, keyword_memory, monkeypatch, caplog
):
    def vanishing(location, *arguments):
        if location.endswith("gone.md"):
            os.unlink(location)
        return open(location, *arguments)

    folder.note("memory/gone.md", "The kiln is cold.")
    folder.note("memory/here.md", "The kiln is hot.")
    monkeypatch.setattr(reading, "open", vanishing, raising=False)
    assert texts(await keyword_memory.search("kiln")) == ["The kiln is hot."] and caplog.text == ""


async def test_file_deleted_during_a_write_is_not_brought_back(folder, keyword_memory, monkeypatch):
    file, prepare = folder.note("memory/facts.md", "Deleted on purpose."), atomic._prepare

    def deleting(item):
        prepare(item)
        if item.old:
            file.unlink()

    monkeypatch.setattr(atomic, "_prepare", deleting)
    await keyword_memory.remember("The kiln is hot.")
    assert [memory.text for memory in await keyword_memory.list_memories()] == ["The kiln is hot."]


async def test_held_lock_gives_a_notice_and_then_an_error(folder, open_memory, caplog):
    memory = await open_memory(embedding__model="none", lock_timeout=2.3)
    with FileLock(folder.root / ".memweave/write.lock"):
        writes = (memory.remember(f"Fact {number}.") for number in range(3))
        errors = await asyncio.gather(*writes, return_exceptions=True)
    assert ["raise lock_timeout" in str(error) for error in errors] == [True] * 3
    assert caplog.text.count("waiting up to 2.3 s for another process") == 1  # the queued ones did not wait
    assert folder.snapshot() == {} and (await memory.remember("Now.")).indexed


@pytest.mark.usefixtures("each_backend")
async def test_search_answers_while_an_indexer_is_stopped(folder, open_memory, caplog):
    folder.note("memory/a.md", "The kiln is hot.")
    memory = await open_memory(embedding__model="none", lock_timeout=0.2)
    await memory.index()
    folder.note("memory/b.md", "The kiln is cold.")
    with (
        FileLock(folder.root / ".memweave/index.sqlite.lock"),
        FileLock(folder.root / ".memweave/postgres.lock"),
    ):
        assert texts(await memory.search("kiln")) == ["The kiln is hot."]
    assert "the latest changes to the files are not in these results" in caplog.text


@pytest.mark.parametrize("size", [0, 40_000])
def test_search_answers_on_a_full_disk(folder, mem, size):
    folder.note("memory/facts.md", "The kiln is hot.")
    mem("index")
    folder.note("memory/more.md", *(f"Load {n} was fired." for n in range(500)))
    found, warnings = run_mem("-w", folder.root, "search", "how warm is the oven?", **room_for(size))
    assert "The kiln is hot." in found and "are not in these results" in warnings


@pytest.mark.usefixtures("each_backend")
@pytest.mark.parametrize("fate", ["moved", "deleted"])
async def test_workspace_that_goes_away_is_not_made_again(folder, open_memory, tmp_path, fate):
    memory = await open_memory(embedding__model="none", sync__watch_debounce_ms=0)
    await memory.start_watching()
    await memory.remember("The kiln is hot.")
    moved = folder.root.rename(tmp_path / "moved")
    if fate == "deleted":
        shutil.rmtree(moved)
    for call in (lambda: memory.search("kiln"), lambda: memory.remember("New."), memory.rebuild_index):
        with pytest.raises(StorageError, match="moved or deleted"):
            await call()
    await memory.close()
    assert not folder.root.exists()
