import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from memweave.core.names import DEFAULT_MODEL
from memweave.embeddings.download import QUIETLY, model_folder
from memweave.embeddings.onnx import GRANITE
from memweave.embeddings.tokenizer import TableTokenizer, Tokenizer, write_table

PIECES = [
    "Đà Nẵng",
    "用Valkey做缓存",
    "예산에서",
    "деплой",
    "don't",
    " ",
    "  ",
    "\n",
    "1234567",
    "getUserId()",
    "🙂",
    "e\u0301",
]


@pytest.fixture(scope="module")
def tokenizers(tmp_path_factory):
    file, table = model_folder(GRANITE, QUIETLY) / "tokenizer.json", tmp_path_factory.mktemp(DEFAULT_MODEL)
    write_table(file, table)
    whole = TableTokenizer(table)
    whole.ids("long " * 10_000)  # past its budget, it loads all tokens
    return Tokenizer(file), table, whole


@settings(max_examples=200)
@given(text=st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=12).map("".join))
@example(text="a <|endoftext|> b <|startoftext|>")
def test_table_gives_the_ids_of_the_models_own_tokenizer(tokenizers, text):
    original, table, whole = tokenizers
    assert TableTokenizer(table).ids(text) == whole.ids(text) == original.ids(text)
    assert (whole.start, whole.end) == (original.start, original.end)
