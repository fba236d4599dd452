"""Scores mean the same with any model, whatever the level of its cosines."""

import numpy as np
import pytest

from memweave.core.names import DEFAULT_MODEL, MINILM_MODEL
from memweave.embeddings.download import QUIETLY
from memweave.embeddings.onnx import OnnxEmbeddings
from tests.support import SOFTWARE_NOTES, WordCounts, texts

ALLERGY = "Dana is allergic to peanuts."


class Crowded:
    """A real model with a direction added that all its vectors share, as many hosted models have."""

    def __init__(self, shared):
        self.model, self.shared = OnnxEmbeddings(MINILM_MODEL, None, QUIETLY), shared

    async def embed_query(self, text):
        return (await self.embed_batch([text]))[0]

    async def embed_batch(self, texts):
        return np.pad(self.model.embed(texts, query=False), ((0, 0), (0, 1)), constant_values=self.shared)


@pytest.mark.parametrize("model", [DEFAULT_MODEL, 0, 1, 3])
async def test_threshold_and_related_memories_hold_for_any_level_of_cosines(open_memory, model):
    memory = await open_memory(None if model == DEFAULT_MODEL else Crowded(model))
    await memory.remember_many([*SOFTWARE_NOTES, ALLERGY])
    assert texts(await memory.search("nut intolerance")) == [ALLERGY]
    assert await memory.search("photosynthesis in ferns") == []
    stored = await memory.remember("Dana can eat nuts again.")
    assert stored.related[0].text == ALLERGY and len(stored.related) < 3


@pytest.mark.parametrize("cache", ["kept", "damaged"])
async def test_scale_is_measured_once_on_a_machine(folder, open_memory, monkeypatch, tmp_path, cache):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    first, second = WordCounts(), WordCounts()
    before = await (await open_memory(first)).search("Valkey")
    if cache == "damaged":
        next(tmp_path.glob("cache/*/scales-*/*")).write_text("[0.1")
    assert await (await open_memory(second)).search("Valkey") == before != []
    assert (first.was_calibrated, second.was_calibrated) == (True, cache == "damaged")
