import json
import os
import shutil
import sys
import tomllib

import numpy as np
import pytest

from memweave import ConfigError
from memweave.core.names import DEFAULT_MODEL, MINILM_MODEL, MULTILINGUAL_MINILM_MODEL, choose_model
from memweave.embeddings.download import QUIETLY, model_folder
from memweave.embeddings.onnx import BUILT_IN, MINILM, MULTILINGUAL_MINILM, OnnxEmbeddings
from tests.servers import scripted_server
from tests.support import REPOSITORY, SOFTWARE_NOTES, Folder, WordCounts, run_mem, texts

SAMPLES = [*SOFTWARE_NOTES, "Văn phòng ở Đà Nẵng", "用Valkey做缓存", "x", "Many words here. " * 60]


@pytest.fixture(scope="module")
def model():
    return OnnxEmbeddings(MINILM_MODEL, None, QUIETLY)


@pytest.mark.extra
def test_english_vectors_match_sentence_transformers(model):
    from sentence_transformers import SentenceTransformer

    expected = SentenceTransformer(f"sentence-transformers/{MINILM_MODEL}").encode(SAMPLES)
    np.testing.assert_allclose(model.embed(SAMPLES, query=False), expected, atol=1e-4)


@pytest.mark.extra
@pytest.mark.parametrize(("name", "least"), [(DEFAULT_MODEL, 0.995), (MULTILINGUAL_MINILM_MODEL, 0.98)])
def test_quantised_vectors_match_sentence_transformers(name, least):
    from sentence_transformers import SentenceTransformer

    asked = tomllib.loads((REPOSITORY / "benchmarks/off_topic.toml").read_text("utf-8"))
    samples = [
        *SAMPLES[:-1],
        "Nhiều chữ ở đây. " * 20,
        *(text for listed in asked.values() for text in listed),
    ]
    expected = (
        SentenceTransformer(BUILT_IN[name].repository).float().encode(samples, normalize_embeddings=True)
    )
    cosines = (OnnxEmbeddings(name, None, QUIETLY).embed(samples, query=False) * expected).sum(axis=1)
    print(f"cosines: least {cosines.min():.4f}, mean {cosines.mean():.4f}")
    assert cosines.min() >= least


@pytest.mark.extra
async def test_vectors_that_the_extra_made_in_version_1_are_kept(folder, open_memory, monkeypatch):
    folder.note("MEMORY.md", *SAMPLES)
    with monkeypatch.context() as patch:
        patch.setattr("memweave.core.names._BUILT_IN", {})
        earlier = await open_memory(embedding__model=MULTILINGUAL_MINILM_MODEL)
        assert (await earlier.index()).embeddings_computed and (await earlier.status()).provider != "onnx"
    assert (
        await (await open_memory(embedding__model=MULTILINGUAL_MINILM_MODEL)).index()
    ).embeddings_computed == 0


@pytest.mark.extra
async def test_model_with_prefixes_runs_through_the_extra(folder, open_memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "Dana is allergic to peanuts.")
    memory = await open_memory(embedding__model="intfloat/e5-small-v2")
    assert texts(await memory.search("nut intolerance", min_score=0))[0] == "Dana is allergic to peanuts."
    assert await memory.search("photosynthesis in ferns") == []
    assert (await memory.status()).provider == "sentence-transformers"


@pytest.mark.parametrize("name", BUILT_IN)
def test_vector_does_not_depend_on_its_batch(name):
    model = OnnxEmbeddings(name, None, QUIETLY)
    alone = [model.embed([text], query=False)[0] for text in SAMPLES]
    np.testing.assert_allclose(model.embed(SAMPLES, query=False), alone, atol=1e-6)


def test_text_past_the_models_limit_still_counts(model):
    filler = "The report is long. " * 52
    cats, tax, asked = model.embed(
        [filler + "cats purr " * 50, filler + "income tax " * 50, "kittens"], query=False
    )
    assert cats @ asked > tax @ asked + 0.05


async def test_model_is_read_from_a_folder(folder, open_memory, tmp_path):
    shutil.copytree(model_folder(MINILM, QUIETLY), tmp_path / "model")
    folder.note("MEMORY.md", "Dana is allergic to peanuts.")
    memory = await open_memory(embedding__model=str(tmp_path / "model"))
    assert texts(await memory.search("nut intolerance")) == ["Dana is allergic to peanuts."]
    with pytest.raises(ConfigError, match="does not exist"):
        await open_memory(embedding__model=str(tmp_path / "absent"))


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["new", "damaged", "unwritable"])
def test_folder_of_plain_weights_runs_without_the_extra(folder, tmp_path, monkeypatch, cache):
    copy = Folder(tmp_path / "model")
    for name in MULTILINGUAL_MINILM.files:
        os.symlink(model_folder(MULTILINGUAL_MINILM, QUIETLY) / name, copy.root / name)
    copy.write("modules.json", '[{"path": "", "type": "models.Transformer"}]')
    expected = OnnxEmbeddings(MULTILINGUAL_MINILM_MODEL, None, QUIETLY).embed(SAMPLES, query=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    assert choose_model(str(copy.root), None, folder.root).provider == "onnx"
    if cache == "unwritable":
        (tmp_path / "cache").write_text("a file is in the way")
    elif cache == "damaged":
        OnnxEmbeddings("own", copy.root, QUIETLY).loaded()
        os.truncate(next(tmp_path.rglob("weights")), 100)
    np.testing.assert_allclose(
        OnnxEmbeddings("own", copy.root, QUIETLY).embed(SAMPLES, query=False), expected
    )


@pytest.fixture
def model_copy(tmp_path):
    (tmp_path / "model/onnx").mkdir(parents=True)
    for name in MINILM.files:
        os.symlink(model_folder(MINILM, QUIETLY) / name, tmp_path / "model" / name)
    return Folder(tmp_path / "model")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda states: states[0]),
        ({"embedding_dimension": 384, "pooling_mode": "cls"}, lambda states: states[0]),
        ({"pooling_mode": "mean"}, lambda states: states.mean(0)),
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "weightedmean"}, lambda states: np.arange(1, len(states) + 1) @ states),
        ({"pooling_mode": ["max", "mean"]}, lambda states: np.hstack([states.max(0), states.mean(0)])),
    ],
)
def test_folder_is_pooled_as_its_configuration_says(model, model_copy, config, expected):
    model_copy.write("1_Pooling/config.json", json.dumps(config))
    model_copy.write("sentence_bert_config.json", '{"max_seq_length": null}')
    tokenizer = model.loaded().tokenizer
    ids = np.array([[*tokenizer.start, *tokenizer.ids(SAMPLES[0]), *tokenizer.end]])
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    wanted = expected(model.loaded().session.run(None, inputs)[0][0])
    [vector] = OnnxEmbeddings("own", model_copy.root, QUIETLY).embed(SAMPLES[:1], query=False)
    np.testing.assert_allclose(vector, wanted / np.linalg.norm(wanted), atol=1e-4)


def test_unknown_pooling_is_named_wherever_the_folder_keeps_it(model_copy):
    model_copy.write("modules.json", '[{"path": "2_Pool", "type": "sentence_transformers.models.Pooling"}]')
    model_copy.write("2_Pool/config.json", '{"pooling_mode": "median"}')
    with pytest.raises(ConfigError, match=r"2_Pool.*'median' is none of cls"):
        OnnxEmbeddings("own", model_copy.root, QUIETLY).loaded()


def test_failed_download_gives_keyword_results_and_vectors_come_later(folder, tmp_path):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    search = ("-w", folder.root, "search", "Valkey", "--json")
    with scripted_server() as hub:  # it has no files to give
        offline = {"HF_HUB_CACHE": str(tmp_path / "empty"), "HF_ENDPOINT": hub.address}
        offline["XDG_CACHE_HOME"] = str(tmp_path / "cache")
        out, err = run_mem(*search, env=offline)
    assert "cannot download" in err and json.loads(out)[0]["vector_score"] is None
    assert json.loads(run_mem(*search)[0])[0]["vector_score"] > 0


async def test_missing_extra_is_named(folder, open_memory, monkeypatch):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    memory = await open_memory(embedding__model="all-mpnet-base-v2")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(ConfigError, match="sentence-transformers extra"):
        await memory.search("Valkey")


async def test_text_that_a_provider_refuses_stops_no_other(folder, open_memory, caplog):
    class Picky(WordCounts):
        async def embed_batch(self, texts):
            if any("Loki" in text or len(text) < 40 for text in texts):
                raise ValueError("not that one")
            return await super().embed_batch(texts)

    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    result = await (await open_memory(Picky())).index()
    assert (result.embeddings_computed, result.embeddings_pending) == (2, 1)
    assert "not that one" in caplog.text
