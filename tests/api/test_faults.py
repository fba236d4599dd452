"""The disk and other programs misbehave, and the Markdown stays whole."""

import errno
import os
import resource

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

from benchmarks.soak import soak
from memweave import StorageError
from memweave.workspace import folder as reading
from memweave.workspace import saving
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
    monkeypatch.setattr(saving.os, "fsync", fsync)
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
    file, prepare = folder.note("memory/facts.md", "Deleted on purpose."), saving._prepare

    def deleting(item):
        prepare(item)
        if item.old:
            file.unlink()

    monkeypatch.setattr(saving, "_prepare", deleting)
    await keyword_memory.remember("The kiln is hot.")
    assert [memory.text for memory in await keyword_memory.list_memories()] == ["The kiln is hot."]
