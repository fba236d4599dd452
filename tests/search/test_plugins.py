from dataclasses import replace

import pytest

from memweave import SearchError, StrategyError
from tests.support import SOFTWARE_NOTES, WordCounts, texts

pytestmark = pytest.mark.usefixtures("each_backend")


class Shout:
    async def apply(self, rows, query, **kwargs):
        return [replace(row, text=row.text.upper() + kwargs.get("ending", "")) for row in rows]


class Broken:
    async def apply(self, *_, **__):
        raise KeyError("oops")


@pytest.fixture
async def memory(folder, open_memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    return await open_memory(WordCounts())


async def test_extra_keywords_reach_a_postprocessor_and_are_an_error_without_one(memory):
    with pytest.raises(SearchError, match="did you mean max_results"):
        await memory.search("Valkey", max_result=1)
    memory.register_postprocessor(Shout())
    assert texts(await memory.search("Valkey", ending="!"))[0] == SOFTWARE_NOTES[1].upper() + "!"


async def test_unknown_or_failing_plugin_is_named(memory):
    with pytest.raises(StrategyError, match="hybrid, keyword, vector"):
        await memory.search("Valkey", strategy="fuzzy")
    memory.register_postprocessor(Broken())
    with pytest.raises(SearchError, match=r"Broken failed.*oops"):
        await memory.search("Valkey")
