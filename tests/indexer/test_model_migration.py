"""An index of an earlier default model moves to the present one, and can be searched meanwhile."""

import asyncio
import json
import os
import signal
import threading

import pytest

from memweave.core.names import DEFAULT_MODEL, EARLIER_DEFAULTS, MINILM_MODEL
from memweave.embeddings.download import QUIETLY, model_folder
from memweave.embeddings.embedder import Embedder
from memweave.embeddings.onnx import MINILM
from tests.servers import failure, scripted_server
from tests.support import SOFTWARE_NOTES, Folder, run_mem, run_python_until_killed, texts

ALLERGY = "Dana is allergic to peanuts."
CASH = "Khách hàng ở Việt Nam thích trả tiền mặt."
NOTES = (ALLERGY, CASH, *SOFTWARE_NOTES)
NUTS, WHO_PAYS = "nut intolerance", "Which customers like to pay in cash?"

KILLED_AFTER_ONE_BATCH = """
import os, signal, sys
from memweave import SyncMemWeave, load_config
from memweave.indexer.vectors import VectorIndexer
embed = VectorIndexer._embed
async def embed_and_die(*arguments):
    await embed(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
VectorIndexer._embed = embed_and_die
SyncMemWeave(load_config(sys.argv[1], {"embedding.batch_size": 1})).index()
"""


@pytest.fixture
def index_with(folder, open_memory):
    async def index(model=MINILM_MODEL, **settings):
        folder.note("MEMORY.md", *NOTES)
        async with await open_memory(embedding__model=model, **settings) as earlier:
            await earlier.index()

    return index


@pytest.fixture
def without_the_default(tmp_path):
    """The variables of a machine that has only the earlier model, and whose hub is down."""
    earlier = model_folder(MINILM, QUIETLY).parent.parent
    os.symlink(earlier, Folder(tmp_path / "hub").root / earlier.name)
    with scripted_server() as hub:
        hub.page = lambda path: failure(503, "down")
        places = {"HF_HUB_CACHE": str(tmp_path / "hub"), "XDG_CACHE_HOME": str(tmp_path)}
        yield hub, places | {"HF_ENDPOINT": hub.address}


async def model_of(memory):
    return (await memory.status()).model


@pytest.mark.usefixtures("each_backend")
@pytest.mark.parametrize("earlier", EARLIER_DEFAULTS)
async def test_search_keeps_the_old_vectors_and_index_moves_them_once(
    index_with, open_memory, earlier, caplog
):
    await index_with(earlier)
    memory, other = await open_memory(), await open_memory()
    assert texts(await other.search(NUTS))[0] == ALLERGY and await model_of(other) == earlier
    assert "`mem index` moves it" in caplog.text
    assert any("`mem index` moves it" in finding.message for finding in await memory.doctor())

    assert (await memory.index()).embeddings_computed == len(NOTES)
    assert f"moving the index from the model {earlier} to {DEFAULT_MODEL}" in caplog.text
    assert texts(await other.search(WHO_PAYS))[0] == CASH and await model_of(other) == DEFAULT_MODEL
    assert (await other.index()).embeddings_computed == 0
    assert {finding.status for finding in await memory.doctor()} == {"ok"}


@pytest.mark.parametrize("named", EARLIER_DEFAULTS)
async def test_model_that_the_user_named_stays_with_its_vectors(index_with, open_memory, named, caplog):
    await index_with(named)
    memory = await open_memory(embedding__model=named)
    assert (await memory.index()).embeddings_computed == 0 and await model_of(memory) == named
    assert caplog.text == ""


async def test_auto_means_the_default(folder, open_memory):
    folder.write("memweave.toml", '[embedding]\nmodel = "auto"\n')
    folder.note("MEMORY.md", ALLERGY)
    await (memory := await open_memory()).index()
    assert await model_of(memory) == DEFAULT_MODEL


@pytest.mark.usefixtures("each_backend")
@pytest.mark.parametrize("held", ["load", "documents"])
async def test_running_server_moves_the_index_and_answers_meanwhile(
    folder, index_with, open_memory, monkeypatch, held
):
    await index_with()
    reached, released, real = threading.Event(), threading.Event(), getattr(Embedder, held)

    def load(self):
        reached.set(), released.wait(120), real(self)

    async def documents(self, passages):
        if self.name == DEFAULT_MODEL:
            reached.set(), await asyncio.to_thread(released.wait, 120)
        return await real(self, passages)

    monkeypatch.setattr(Embedder, held, {"load": load, "documents": documents}[held])
    memory = await open_memory()
    try:
        await memory.start_watching()
        assert await asyncio.to_thread(reached.wait, 120)
        await memory.remember("The boiler was serviced by a plumber.")
        assert texts(await memory.search(NUTS))[0] == ALLERGY and await model_of(memory) == MINILM_MODEL
    finally:
        released.set()
    async with asyncio.timeout(120):
        while await model_of(memory) != DEFAULT_MODEL:
            await asyncio.sleep(0.02)
    assert texts(await memory.search(WHO_PAYS))[0] == CASH
    assert "boiler" in (await memory.search("Ai đã sửa nồi hơi?"))[0].snippet


async def test_closing_does_not_wait_for_a_download(index_with, open_memory, monkeypatch):
    await index_with()
    reached, released = threading.Event(), threading.Event()
    monkeypatch.setattr(Embedder, "load", lambda self: (reached.set(), released.wait(600)))
    memory = await open_memory()
    await memory.start_watching()
    assert await asyncio.to_thread(reached.wait, 120)
    await asyncio.wait_for(memory.close(), 60)
    released.set()


@pytest.mark.usefixtures("each_backend")
async def test_kill_during_the_move_loses_no_finished_vector(folder, index_with, open_memory):
    folder.note("memory/tickets.md", *(f"Ticket {number} was closed." for number in range(15)))
    await index_with()
    assert run_python_until_killed(KILLED_AFTER_ONE_BATCH, folder.root) == -signal.SIGKILL
    memory = await open_memory()
    assert texts(await memory.search(NUTS))[0] == ALLERGY and await model_of(memory) == MINILM_MODEL
    assert (await memory.index()).embeddings_computed == 20 - 8 and await model_of(memory) == DEFAULT_MODEL


@pytest.mark.slow
async def test_offline_machine_keeps_its_old_vectors(folder, index_with, without_the_default):
    await index_with()
    hub, offline = without_the_default

    def run(*words):
        out, err = run_mem("-w", folder.root, *words, "--json", env=offline)
        return json.loads(out), err

    hits, said = run("search", NUTS)
    assert ALLERGY in hits[0]["snippet"] and "`mem index` moves it" in said and hub.fetched == []
    for command in ("index", "rebuild-index"):
        result, said = run(command)
        assert result["embeddings_pending"] == 0 and "cannot download" in said
        assert ALLERGY in run("search", NUTS)[0][0]["snippet"]


@pytest.mark.slow
async def test_postgres_reader_follows_the_move_or_says_that_it_lacks_the_model(
    index_with, open_memory, postgres, tmp_path, monkeypatch, without_the_default
):
    shared = {"BACKEND": "postgres", "DATABASE_URL": postgres.url(), "WORKSPACE_ID": tmp_path.name}
    for name, value in shared.items():
        monkeypatch.setenv(f"MEMWEAVE_{name}", value)
    await index_with()
    elsewhere = Folder(tmp_path / "reader").root
    reader = await open_memory(root=elsewhere, postgres__read_only=True)
    assert texts(await reader.search(NUTS))[0] == ALLERGY and await model_of(reader) == MINILM_MODEL
    await (await open_memory()).index()
    assert texts(await reader.search(WHO_PAYS))[0] == CASH and await model_of(reader) == DEFAULT_MODEL

    offline = without_the_default[1] | {"MEMWEAVE_POSTGRES_READ_ONLY": "1"}
    out, said = run_mem("-w", elsewhere, "search", "peanuts", env=offline)
    assert ALLERGY in out and DEFAULT_MODEL in said and "keyword" in said
