"""After `purge`, the text is in no file or table of ours, whatever else was running or was killed."""

import asyncio
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import apsw
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from memweave import MemoryNotFoundError, SyncMemWeave, load_config
from tests.support import Folder, WordCounts, run_python_until_killed, texts

both_backends = pytest.mark.usefixtures("each_backend")
SECRET = "The zeppelin is moored at Quuxport."


@pytest.fixture
def stored(request):
    """All bytes under a folder, and on PostgreSQL a dump of the schema."""
    if "each_backend" in request.fixturenames:
        request.getfixturevalue("each_backend")
    if os.environ.get("MEMWEAVE_BACKEND") == "postgres":  # other tests' rows may hold the same words
        request.getfixturevalue("postgres").sql("DROP SCHEMA IF EXISTS memweave CASCADE")

    def read(root):
        data = b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file())
        if os.environ.get("MEMWEAVE_BACKEND") == "postgres":
            data += request.getfixturevalue("postgres").dump()
        return data.lower()

    return read


class Paused(WordCounts):
    def __init__(self):
        super().__init__()
        self.reached, self.go_on = asyncio.Event(), asyncio.Event()

    async def embed_batch(self, texts):
        self.reached.set()
        await self.go_on.wait()
        return await super().embed_batch(texts)


@both_backends
@pytest.mark.parametrize("job", ["rebuild_index", "index"])
async def test_purge_during_a_rebuild_or_an_embedding_run(folder, open_memory, stored, job):
    memory, model = await open_memory(embedding__model="none"), Paused()
    secret, _ = await memory.remember_many([SECRET, "The kiln is hot."])
    other = await open_memory(model)
    running = asyncio.create_task(getattr(other, job)())
    await model.reached.wait()
    assert b"zeppelin" in stored(folder.root)
    await memory.purge(secret.id)
    assert b"zeppelin" not in stored(folder.root)
    model.go_on.set()
    await running
    assert b"zeppelin" not in stored(folder.root) and (await other.status()).cache_entries == 1
    assert texts(await other.search("kiln zeppelin", min_score=0)) == ["The kiln is hot."]


KILLED = """
import os, signal, sys
from memweave import SyncMemWeave, load_config
from tests.support import WordCounts
root, steps, job = sys.argv[1], int(sys.argv[2]), sys.argv[3]
def count(frame, event, argument):
    global steps
    if frame.f_code.co_name in ("_publish", "embed_batch", "erase_traces", "copy_from", "swap", "reread"):
        steps -= 1
        if steps < 0:
            os.kill(os.getpid(), signal.SIGKILL)
import threading
threading.settrace(count)
with SyncMemWeave(load_config(root, {"progress": False}), embedding_provider=WordCounts()) as mem:
    eval(job)
"""


@both_backends
@pytest.mark.parametrize("job", ["mem.rebuild_index()", "mem.remember('More.')"])
async def test_purge_after_a_killed_rebuild_or_write(folder, open_memory, stored, job):
    memory = await open_memory(WordCounts())
    secret = await memory.remember(SECRET)
    assert run_python_until_killed(KILLED, folder.root, 0, job) == -signal.SIGKILL
    await memory.purge(secret.id)
    assert b"zeppelin" not in stored(folder.root)


@both_backends
async def test_killed_purge_is_named_and_completed_by_the_next_write(folder, open_memory, stored):
    memory = await open_memory(WordCounts())
    await memory.remember_many([SECRET, {"text": "A zeppelin landed.", "type": "episodic"}], user="an")
    # The marker, the journal and the first of the two files are saved.
    assert run_python_until_killed(KILLED, folder.root, 3, "mem.purge(user='an')") == -signal.SIGKILL
    assert sum(b"eppelin" in data for path, data in folder.snapshot().items() if path.endswith(".md")) == 1
    assert "a purge was interrupted" in str(await memory.doctor())
    await memory.remember("The kiln is hot.")
    assert b"zeppelin" not in stored(folder.root)


@both_backends
async def test_purge_after_the_folder_moved(folder, open_memory, stored, tmp_path):
    memory = await open_memory(WordCounts())
    secret = await memory.remember(SECRET)
    await memory.close()
    moved = folder.root.rename(tmp_path / "moved")
    await (await open_memory(WordCounts(), root=moved)).purge(secret.id)
    assert b"zeppelin" not in stored(moved)


async def test_copy_in_a_living_postgres_workspace_is_named_and_kept(folder, open_memory, postgres, tmp_path):
    shared = {"backend": "postgres", "database_url": postgres.url(), "embedding__model": "none"}
    memory = await open_memory(**shared)
    copied = await memory.remember("The gondola is red.")
    other = await open_memory(root=shutil.copytree(folder.root, tmp_path / "twin"), **shared)
    await other.index()
    assert "the PostgreSQL workspace twin-" in (await memory.purge(copied.id)).notice
    assert (await other.status()).chunks == 1


@both_backends
@pytest.mark.parametrize("by_id", [True, False])
async def test_line_in_an_ignored_file_is_named_and_leaves_the_index(folder, open_memory, stored, by_id):
    memory = await open_memory(WordCounts())
    secret = await memory.remember(SECRET, user="an", file="memory/old.md")
    folder.write(".memweaveignore", "memory/old.md\n")
    removal = await memory.purge(secret.id if by_id else None, user="an")
    assert removal.memories == () and removal.unreached[0] == "memory/old.md, which is ignored"
    assert b"zeppelin" not in stored(folder.root / ".memweave")
    with pytest.raises(MemoryNotFoundError):
        await memory.purge(secret.id, user="bo")


async def test_other_lines_that_repeat_it_are_named_within_the_scope(mw):
    secret = await mw.remember(SECRET, user="an")
    quoting = await mw.remember(f"An said: {SECRET}", user="an", type="episodic")
    await mw.remember(SECRET, user="bo")
    named, _ = (await mw.purge(secret.id, user="an")).unreached
    assert named == f"{quoting.path}, where the memory {quoting.id} repeats it"


async def test_reader_that_pins_the_log_is_named(folder, open_memory, stored):
    memory = await open_memory(embedding__model="none", lock_timeout=0.2)
    secret = await memory.remember(SECRET)
    reader = apsw.Connection(str(folder.root / ".memweave/index.sqlite"))
    reader.execute("BEGIN; SELECT * FROM chunks").fetchall()
    assert "another process is still reading" in (await memory.purge(secret.id)).notice
    reader.close()
    await memory.purge()
    assert b"zeppelin" not in stored(folder.root)


@both_backends
@pytest.mark.parametrize(
    "copy", ["facts (conflicted copy 2026-03-02).md", "facts.sync-conflict-20260302-101500-ABC.md"]
)
@pytest.mark.parametrize("typed", [True, False])
async def test_conflicted_copy_brings_nothing_back(folder, mw, stored, copy, typed):
    folder.note("memory/facts.md", "Kept.", *[SECRET] * typed)
    secret, before = await mw.remember(SECRET), folder.read("memory/facts.md")
    await mw.forget(secret.id)
    folder.write(f"memory/{copy}", f"{before}- Only in the copy.\n")
    assert await mw.search("zeppelin") == [] and "zeppelin" not in await mw.context()
    assert {memory.text for memory in await mw.list_memories()} == {"Kept.", "Only in the copy."}
    assert f"memory/{copy} is a conflicted copy of memory/facts.md" in str(await mw.doctor())
    await mw.purge()
    assert b"zeppelin" not in stored(folder.root)


@both_backends
@pytest.mark.slow
def test_no_sequence_of_writes_rebuilds_and_kills_leaves_a_purged_marker(stored):
    numbers = iter(range(10**6))

    class Machine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.root = Folder(Path(tempfile.mkdtemp()) / "workspace").root
            self.memory = SyncMemWeave(
                load_config(self.root, {"progress": False}), embedding_provider=WordCounts()
            )
            self.live, self.purged = {}, []
            self.remember("semantic")

        @rule(kind=st.sampled_from(["semantic", "episodic"]))
        def remember(self, kind):
            marker = f"zq{next(numbers)}x"
            self.live[self.memory.remember(f"Marker {marker} here.", type=kind).id] = marker

        @precondition(lambda self: self.live)
        @rule(killed_after=st.none() | st.integers(0, 3))
        def purge(self, killed_after):
            memory_id = next(iter(self.live))
            if killed_after is not None:
                run_python_until_killed(KILLED, self.root, killed_after, f"mem.purge({memory_id!r})")
            with suppress(*[MemoryNotFoundError] * (killed_after is not None)):
                self.memory.purge(memory_id)
            self.purged.append(self.live.pop(memory_id))
            self.check()

        @rule(job=st.sampled_from(["mem.rebuild_index()", "mem.remember('More.')"]), steps=st.integers(0, 2))
        def kill(self, job, steps):
            run_python_until_killed(KILLED, self.root, steps, job)

        @rule()
        def rebuild(self):
            self.memory.rebuild_index()

        def check(self):
            data = stored(self.root)
            assert [marker for marker in self.purged if marker.encode() in data] == []
            assert [marker for marker in self.live.values() if marker.encode() not in data] == []

        def teardown(self):
            if self.live:
                self.purge(None)
            self.memory.close()
            shutil.rmtree(self.root.parent)

    run_state_machine_as_test(Machine, settings=settings(max_examples=8, stateful_step_count=8))
