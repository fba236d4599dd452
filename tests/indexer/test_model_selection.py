"""The model "auto": when a workspace moves to the multilingual model, and what works meanwhile."""

import asyncio
import json
import os
import threading

import pytest

from memweave.core.names import DEFAULT_MODEL as ENGLISH
from memweave.core.names import MULTILINGUAL_MODEL as MULTILINGUAL
from memweave.embeddings import onnx
from memweave.embeddings.embedder import Embedder
from memweave.indexer import indexer, vectors
from tests.servers import failure, scripted_server
from tests.support import SOFTWARE_NOTES, Folder, run_mem, texts

ALLERGY = "Dana is allergic to peanuts."
CASH = "Khách hàng ở Việt Nam thích trả tiền mặt."
ASKED = "Which customers like to pay in cash?"


def write(folder, english, foreign):
    folder.note(
        "memory/en.md",
        *[ALLERGY, *(f"Ticket {n} was closed by Nguyễn Văn An." for n in range(english))][:english],
    )
    folder.note(
        "memory/vi.md", *[CASH, *(f"Đơn hàng số {n} đã được giao." for n in range(foreign))][:foreign]
    )


async def model_of(memory):
    return (await memory.status()).model


async def until(condition):
    async with asyncio.timeout(120):
        while not await condition():
            await asyncio.sleep(0.02)


@pytest.mark.parametrize(
    ("english", "foreign", "model"),
    [
        (3, 0, ENGLISH),
        (2, 2, ENGLISH),
        (1, 2, MULTILINGUAL),
        (20, 19, ENGLISH),
        (80, 20, MULTILINGUAL),
        (81, 20, ENGLISH),
    ],
)
async def test_share_of_foreign_lines_decides(folder, memory, english, foreign, model):
    write(folder, english, foreign)
    result = await memory.index()
    assert await model_of(memory) == model and result.embeddings_computed == english + foreign


@pytest.mark.usefixtures("each_backend")
async def test_workspace_moves_once_and_never_back(folder, open_memory, caplog):
    memory, other = await open_memory(), await open_memory()
    write(folder, 1, 0)
    assert texts(await other.search("nut intolerance")) == [ALLERGY]
    await memory.remember_many([CASH, "Văn phòng mới ở Đà Nẵng."])
    assert (
        await model_of(memory) == MULTILINGUAL
        and "67% of this memory is not in English; moving" in caplog.text
    )
    assert texts(await other.search(ASKED))[0] == CASH
    (folder.root / "memory/facts.md").unlink()
    for step in (other.index, (await open_memory()).rebuild_index, memory.index):
        await step()
        assert await model_of(await open_memory()) == MULTILINGUAL
    assert len(caplog.records) == 1 and {f.status for f in await memory.doctor()} == {"ok"}


async def test_explicit_model_stays_and_its_index_is_carried_over_by_auto(folder, open_memory):
    write(folder, 1, 3)
    fixed = await open_memory(embedding__model=ENGLISH)
    await fixed.index()
    assert await model_of(fixed) == ENGLISH and CASH not in texts(await fixed.search(ASKED))
    assert any('embedding.model to "auto"' in finding.message for finding in await fixed.doctor())
    assert texts(await (await open_memory()).search(ASKED))[0] == CASH


async def test_machine_that_only_reads_uses_the_model_of_the_index(folder, open_memory, postgres, tmp_path):
    shared = {
        "backend": "postgres",
        "database_url": postgres.url(),
        "workspace_id": f"languages-{tmp_path.name}",
    }
    writer = await open_memory(**shared)
    reader = await open_memory(root=Folder(tmp_path / "reader").root, postgres__read_only=True, **shared)
    write(folder, 1, 0)
    await writer.index()
    assert texts(await reader.search("nut intolerance")) == [ALLERGY] and await model_of(reader) == ENGLISH
    write(folder, 1, 3)
    await writer.index()
    assert texts(await reader.search(ASKED))[0] == CASH and await model_of(reader) == MULTILINGUAL


async def test_foreign_question_over_english_notes_borrows_the_model_if_it_is_here(
    folder, open_memory, monkeypatch
):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, ALLERGY)
    memory = await open_memory()
    assert (
        texts(await memory.search("Ai bị dị ứng đậu phộng?")) == [ALLERGY]
        and await model_of(memory) == ENGLISH
    )
    monkeypatch.setattr(vectors, "is_at_hand", lambda *_, **__: False)
    assert await (await open_memory()).search("Ai bị dị ứng đậu phộng?") == []


@pytest.mark.usefixtures("each_backend")
@pytest.mark.parametrize("held", ["load", "documents"])
async def test_search_answers_by_meaning_during_the_download_and_the_embedding(
    folder, memory, monkeypatch, held
):
    write(folder, 1, 0)
    await memory.index()
    reached, released, real = threading.Event(), threading.Event(), getattr(Embedder, held)

    def load(self):
        reached.set(), released.wait(120), real(self)

    async def documents(self, passages):
        if self.name == MULTILINGUAL:
            reached.set(), await asyncio.to_thread(released.wait, 120)
        return await real(self, passages)

    async def has_moved():
        return await model_of(memory) == MULTILINGUAL

    monkeypatch.setattr(Embedder, held, {"load": load, "documents": documents}[held])
    monkeypatch.setattr(vectors, "is_at_hand", lambda *_, **__: False)
    write(folder, 1, 3)
    try:
        await memory.search("anything")
        assert await asyncio.to_thread(reached.wait, 120)
        assert texts(await memory.search("nut intolerance")) == [ALLERGY] and not await has_moved()
        assert texts(await memory.search("tiền mặt"))[0] == CASH
    finally:
        released.set()
    await until(has_moved)
    assert texts(await memory.search(ASKED))[0] == CASH


async def test_closing_does_not_wait_for_a_download(folder, memory, monkeypatch):
    released = threading.Event()
    monkeypatch.setattr(Embedder, "load", lambda self: released.wait(600))
    monkeypatch.setattr(vectors, "is_at_hand", lambda *_, **__: False)
    write(folder, 1, 3)
    await memory.search("anything")
    await asyncio.wait_for(memory.close(), 60)
    released.set()


async def test_large_workspace_is_not_embedded_again_inside_one_search(
    folder, open_memory, monkeypatch, caplog
):
    write(folder, 1, 5)
    await (await open_memory(embedding__model=ENGLISH)).index()
    monkeypatch.setattr(indexer, "_SMALL_BACKLOG", 3)
    memory = await open_memory(embedding__background_download=False)
    assert texts(await memory.search("nut intolerance")) == [ALLERGY] and "`mem index`" in caplog.text
    assert any("run `mem index`" in finding.message for finding in await memory.doctor())
    assert (await memory.index()).embeddings_computed == 6 and await model_of(memory) == MULTILINGUAL


@pytest.mark.slow
def test_only_index_downloads_and_all_works_offline(folder, mem, tmp_path):
    english = onnx.MINILM.folder.parent.parent
    os.symlink(english, Folder(tmp_path / "hub").root / english.name)
    write(folder, 1, 3)
    with scripted_server() as hub:
        hub.page = lambda path: failure(503, "down")
        offline = {
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ENDPOINT": hub.address,
            "XDG_CACHE_HOME": str(tmp_path),
        }

        def run(*words):
            out, err = run_mem("-w", folder.root, *words, "--json", env=offline)
            return json.loads(out), err

        [hit], said = run("search", "nut intolerance")
        assert ALLERGY in hit["snippet"] and "`mem index`" in said and "480 MB" in said and hub.fetched == []
        result, said = run("index")
        assert (
            result["embeddings_pending"] == 0
            and "480 MB" in said
            and "cannot download" in said
            and hub.fetched
        )
        mem("index")  # where the model is at hand
        hub.fetched.clear()
        hits, said = run("search", "tiền mặt")
        assert CASH in hits[0]["snippet"] and "`mem index` downloads it" in said and hub.fetched == []
        assert run("stats")[0]["model"] == MULTILINGUAL
