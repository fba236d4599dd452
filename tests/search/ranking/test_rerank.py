import pytest

from memweave.config import DEFAULT_RERANKER
from memweave.embeddings.cross_encoder import Reranker
from memweave.embeddings.download import QUIETLY
from memweave.exceptions import ModelUnavailableError
from tests.support import SOFTWARE_NOTES, texts

QUESTION = "How many people live in Berlin?"
ECHO = "Someone asked how many people live in Berlin."
ANSWER = "Berlin has a population of 3.7 million registered inhabitants."


async def test_cross_encoder_favours_the_answer_over_an_echo(folder, memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, ECHO, ANSWER)
    hits = await memory.search(QUESTION, rerank=True, explain=True)
    gains = dict(zip(texts(hits), (hit.explanation["rerank"] for hit in hits), strict=True))
    assert gains[ANSWER] > gains[ECHO] > 1
    assert await memory.search("photosynthesis in ferns", rerank=True) == []


async def test_query_that_the_reranker_cannot_read_keeps_its_order(folder, memory, caplog):
    folder.note("MEMORY.md", "下季度的预算已经批准", "预算会议在周五")
    assert await memory.search("预算", rerank=True) == await memory.search("预算") != []
    assert "only English" in caplog.text


async def test_missing_reranker_leaves_the_results(folder, keyword_memory, monkeypatch, caplog):
    def offline(*_, **__):
        raise ModelUnavailableError("cannot download the reranker")

    monkeypatch.setattr("memweave.embeddings.cross_encoder.model_folder", offline)
    folder.note("MEMORY.md", ANSWER)
    assert texts(await keyword_memory.search("Berlin", rerank=True)) == [ANSWER]
    assert "not reranked" in caplog.text


@pytest.mark.extra
def test_logits_match_sentence_transformers():
    from sentence_transformers import CrossEncoder

    passages = [ECHO, ANSWER, *SOFTWARE_NOTES, "Berlin is large. " * 300]
    expected = CrossEncoder(DEFAULT_RERANKER).predict([(QUESTION, passage) for passage in passages])
    assert Reranker(DEFAULT_RERANKER, QUIETLY).logits(QUESTION, passages) == pytest.approx(expected, abs=0.25)


@pytest.mark.extra
async def test_another_cross_encoder_runs_through_the_extra(folder, open_memory, tmp_path):
    from sentence_transformers import CrossEncoder

    CrossEncoder(DEFAULT_RERANKER).save(str(tmp_path / "model"))
    folder.note("MEMORY.md", ANSWER)
    memory = await open_memory(query__rerank__enabled=True, query__rerank__model=str(tmp_path / "model"))
    assert (await memory.search(QUESTION, explain=True))[0].explanation["rerank"] > 1
