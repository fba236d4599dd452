"""Values and lines of JSON that are too long."""

import io
import json
import zipfile
from collections import Counter

import pytest

from memweave import StorageError
from memweave.core.validation import MAX_FILE_BYTES, MAX_LOG_LINE_CHARS
from memweave.transcripts import json_stream
from memweave.transcripts.json_stream import Reading, Source

NAMED = f"limit of {MAX_LOG_LINE_CHARS:,} characters"
TOO_MANY = MAX_LOG_LINE_CHARS + 200_000
SHAPES = {
    "string": ('[{"role": "user", "content": "', "a", '"}]'),
    "key": ('{\n "', "a", '": 1}'),
    "number": ('{"results": [1.', "1", "]}"),
    "space": ("[", " ", "]"),
    "unclosed": ('["', "a", ""),
    "one line": ('{"messages": [{"role": "user", "content": "', "a", '"}]}'),
}


@pytest.fixture(autouse=True)
def no_model(monkeypatch, clean_environment):
    monkeypatch.setenv("MEMWEAVE_EMBEDDING_MODEL", "none")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["chat.json", "export.zip"])
def test_import_names_the_file_and_the_limit(tmp_path, mem, shape, name):
    before, unit, after = SHAPES[shape]
    file, text = tmp_path / name, before + unit * TOO_MANY + after
    if name == "export.zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("chat.json", text)
    else:
        file.write_text(text)
    said = mem("import", file, status=1).output
    assert NAMED in said and "chat.json" in said


def test_refusal_comes_after_few_pieces_and_before_the_end():
    """The parser's work is the number of pieces times the value's length."""

    class Counted(io.StringIO):
        pieces = 0

        def read(self, size):
            self.pieces += 1
            return super().read(size)

    text = Counted('["' + "a" * 2 * MAX_LOG_LINE_CHARS + '"]')
    with pytest.raises(json_stream._TooLongError):
        list(json_stream._items(text))
    assert text.pieces < 30 and text.tell() < TOO_MANY


def test_values_up_to_the_limit_are_read_however_many_there_are(tmp_path):
    values = ["é" * MAX_LOG_LINE_CHARS, "short", "b" * MAX_LOG_LINE_CHARS]
    (file := tmp_path / "a.json").write_text(json.dumps(values, ensure_ascii=False), "utf-8")
    assert list(Reading(Source(file, 0), Counter())) == values


def test_records_before_a_long_value_and_around_a_long_line_are_kept(tmp_path):
    values, skipped = [{"n": 1}, {"n": "a" * TOO_MANY}, {"n": 3}], Counter()
    (lines := tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, values)))
    assert list(Reading(Source(lines, 0), skipped)) == [{"n": 1}, {"n": 3}]
    assert skipped == {f"lines of over {MAX_LOG_LINE_CHARS:,} characters": 1}
    (document := tmp_path / "a.json").write_text(json.dumps(values))
    records = iter(Reading(Source(document, 0), skipped))
    assert next(records) == {"n": 1}
    with pytest.raises(StorageError, match=NAMED):
        next(records)


@pytest.mark.parametrize("command", [["learn"], ["remember", "--batch"]], ids=" ".join)
@pytest.mark.parametrize("shape", ["string", "one line"])
def test_learn_and_batch_name_their_limit(tmp_path, mem, command, shape):
    before, unit, after = SHAPES[shape]
    (file := tmp_path / "chat.json").write_text(before + unit * MAX_FILE_BYTES + after)
    assert "limit of 32 MiB" in mem(*command, file, status=1).output
