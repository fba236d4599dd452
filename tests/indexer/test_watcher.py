import asyncio
import errno
import os
import shutil
import signal

import pytest

from memweave.indexer import change_tracker
from memweave.workspace import workspace as workspace_folder
from tests.support import WordCounts, start_mem, texts


async def eventually(check):
    async with asyncio.timeout(90):
        while not await check():
            await asyncio.sleep(0.05)


@pytest.fixture
def watch(open_memory):
    async def watching(**settings):
        memory = await open_memory(WordCounts(), sync__watch_debounce_ms=20, **settings)
        await memory.start_watching()
        return memory

    return watching


def finds(memory, query, expected):
    async def check():
        return texts(await memory.search(query, strategy="keyword")) == expected

    return check


@pytest.mark.parametrize("path", ["memory/deep/a.md", "MEMORY.md"])
async def test_save_by_renaming_is_followed(folder, watch, path):
    folder.note("memory/other.md", "Other.")
    file = folder.note(path, "The kiln is cold.")
    memory = await watch(sync__on_search=False)
    await eventually(finds(memory, "kiln", ["The kiln is cold."]))
    folder.note(f"{path}.tmp", "The kiln is hot.").rename(file)
    await eventually(finds(memory, "kiln", ["The kiln is hot."]))
    assert (await memory.status()).watcher_active
    await memory.stop_watching()
    assert not (await memory.status()).watcher_active


async def test_checkout_of_500_files_is_followed_while_searches_answer(folder, watch, open_memory):
    folder.git("init", "-b", "cold")
    for branch in ("cold", "hot"):
        folder.git("checkout", "-B", branch)
        for number in range(500):
            folder.note(
                f"memory/{branch if number % 2 else 'both'}/{number}.md", f"Kiln {number} is {branch}."
            )
        if branch == "hot":
            shutil.rmtree(folder.root / "memory/cold")
        folder.git("add", "-A")
        folder.git("commit", "-m", branch)
    await watch()
    reader = await open_memory(WordCounts(), sync__on_search=False)

    async def all_are(word):
        hits = await reader.search("kiln", max_results=1000, min_score=0)
        return len(hits) == 500 and all(word in hit.snippet and hit.vector_score for hit in hits)

    await eventually(lambda: all_are("hot"))
    await asyncio.to_thread(folder.git, "checkout", "cold")
    await eventually(lambda: all_are("cold"))


async def test_polling_takes_over_when_no_watches_are_left(folder, watch, monkeypatch, caplog):
    def exhausted(self):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    monkeypatch.setattr("watchdog.observers.api.BaseObserver.start", exhausted)
    folder.note("memory/a.md", "The kiln is cold.")
    memory = await watch(sync__on_search=False)
    await eventually(finds(memory, "kiln", ["The kiln is cold."]))
    folder.note("memory/a.md", "The kiln is hot.")
    await eventually(finds(memory, "kiln", ["The kiln is hot."]))
    assert "by polling" in caplog.text


@pytest.mark.parametrize("path", ["memory/a.md", "memory/new{}/deep/a.md", "MEMORY.md", "memory/linked/a.md"])
async def test_watching_search_sees_an_edit_at_once(folder, open_memory, tmp_path, path):
    folder.note("memory/other.md", "Other.")
    (tmp_path / "far").mkdir()
    (folder.root / "memory/linked").symlink_to(tmp_path / "far")
    memory = await open_memory(embedding__model="none", sync__watch_debounce_ms=60_000, trust=True)
    await memory.start_watching()
    for number in range(10):
        folder.note(path.format(number), f"Kiln k{number}x.")
        assert texts(await memory.search(f"k{number}x")) == [f"Kiln k{number}x."]
    shutil.rmtree(folder.root / ".memweave")
    assert await memory.search("k9x")
    shutil.rmtree(folder.root / "memory")
    folder.note("memory/b.md", "Zeppelin.")
    assert await memory.search("zeppelin")


async def test_reading_starts_no_indexing_and_a_watching_search_needs_no_scan(folder, watch, monkeypatch):
    file = folder.note("memory/a.md", "The kiln is hot.")
    memory, scan, scans = await watch(), workspace_folder.Workspace.scan, []
    monkeypatch.setattr(workspace_folder.Workspace, "scan", lambda self: scans.append(1) or scan(self))

    async def quiet():
        scans.clear()
        for _ in range(5):
            file.read_bytes()
            assert await memory.search("kiln")
            await asyncio.sleep(0.05)
        return not scans

    await eventually(quiet)


def test_watch_command_reports_and_ends_on_ctrl_c(folder):
    folder.note("memory/a.md", "One.")
    heeded = {
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    }  # a background job ignores it
    with start_mem("-w", folder.root, "watch", "--embedding-model", "none", **heeded) as process:
        try:
            assert "Watching" in process.stdout.readline() and "Indexed 1 of 1" in process.stdout.readline()
            folder.note("memory/b.md", "Two.")
            assert "Indexed 1 of 2" in process.stdout.readline()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


@pytest.mark.parametrize("sign", ["no events at all", "a network mount"])
async def test_edits_are_seen_where_events_do_not_come(folder, watch, monkeypatch, tmp_path, sign):
    dispatch, device = change_tracker.Events.dispatch, folder.root.stat().st_dev
    if sign == "a network mount":  # it reports this machine's changes, such as the marker, but no others
        mounts = tmp_path / "mountinfo"
        mounts.write_text(f"36 25 {os.major(device)}:{os.minor(device)} / /mnt rw - nfs4 host:/notes rw\n")
        monkeypatch.setattr(change_tracker, "_MOUNTS", mounts)
    local = ".memweave-sync" if sign == "a network mount" else "\0"
    monkeypatch.setattr(
        change_tracker.Events, "dispatch", lambda self, e: local in e.src_path and dispatch(self, e)
    )
    monkeypatch.setattr("memweave.indexer.watcher.DISTRUST_SECONDS", 3600)
    folder.note("memory/a.md", "The kiln is cold.")
    memory = await watch(sync__on_search=False)
    await eventually(finds(memory, "kiln", ["The kiln is cold."]))
    folder.note("memory/a.md", "The kiln is hot.")
    await eventually(finds(memory, "kiln", ["The kiln is hot."]))
