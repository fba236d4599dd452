from dataclasses import replace

import pytest

from memweave import SearchError, StrategyError
from memweave.search.retrieval import RawSearchRow
from tests.support import SOFTWARE_NOTES, WordCounts, texts

pytestmark = pytest.mark.usefixtures("each_backend")


class LastLine:
    async def search(self, db, query, query_vec, model, limit, *, source_filter=None):
        self.seen = (query, len(query_vec), source_filter)
        chunk = (await db.load(await db.newest(limit)))[-1]
        return [
            RawSearchRow(
                str(chunk.id), chunk.path, chunk.source, chunk.start_line, chunk.end_line, chunk.text, 0.9
            )
        ]


class Shout:
    async def apply(self, rows, query, **kwargs):
        return [replace(row, text=row.text.upper() + kwargs.get("ending", "")) for row in rows]


class Broken:
    async def search(self, *_, **__):
        raise KeyError("oops")

    apply = search


@pytest.fixture
async def memory(folder, open_memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    return await open_memory(WordCounts())


async def test_own_strategy_gets_the_query_its_vector_and_the_index(memory):
    memory.register_strategy("last", strategy := LastLine())
    assert texts(await memory.search("anything", strategy="last", source_filter="memory")) == [
        SOFTWARE_NOTES[-1]
    ]
    assert strategy.seen == ("anything", 128, "memory")


async def test_extra_keywords_reach_a_postprocessor_and_are_an_error_without_one(memory):
    with pytest.raises(SearchError, match="did you mean max_results"):
        await memory.search("Valkey", max_result=1)
    memory.register_postprocessor(Shout())
    assert texts(await memory.search("Valkey", ending="!"))[0] == SOFTWARE_NOTES[1].upper() + "!"


async def test_unknown_or_failing_plugin_is_named(memory):
    with pytest.raises(StrategyError, match="hybrid, keyword, vector"):
        await memory.search("Valkey", strategy="fuzzy")
    memory.register_strategy("broken", Broken())
    with pytest.raises(StrategyError, match=r"broken failed.*oops"):
        await memory.search("Valkey", strategy="broken")
    memory.register_postprocessor(Broken())
    with pytest.raises(SearchError, match=r"Broken failed.*oops"):
        await memory.search("Valkey")
