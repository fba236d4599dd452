import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.search.query import read_question
from memweave.text.language import english_share, is_vietnamese
from memweave.text.tokenizer import simplified
from tests.support import TODAY


@pytest.mark.parametrize(
    ("line", "share"),
    [
        ("Văn phòng mới ở Đà Nẵng.", 0),
        ("用Valkey做缓存", 0),
        ("Мы перенесли серверы в Казань.", 0),
        ("Nguyễn Văn An moved to Đà Nẵng.", 1),
        ("🎉 2026-01-10 https://example.com/a", 1),
        ("", 1),
    ],
)
def test_foreign_names_leave_a_line_english(line, share):
    assert english_share(line) == share


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_vietnamese_is_told_from_other_accented_languages(form):
    lines = ("Kho hàng ở đâu?", "Où est le café?", "¿Dónde está?", "Die Tür", "预算")
    assert [line for line in lines if is_vietnamese(unicodedata.normalize(form, line))] == [lines[0]]


@pytest.mark.parametrize(
    ("query", "about"),
    [("disk I/O errors", ""), ("sed -i flags", ""), ("my.cnf settings", ""), ("What should I eat?", "user")],
)
def test_letter_i_alone_is_no_personal_request(query, about):
    assert (read_question(query, TODAY).about or "") == about


@given(st.text() | st.text("aáưnhg 预算é-1"))
def test_any_text_gets_an_answer(text):
    assert 0 <= english_share(text) <= 1
    assert len("".join(map(simplified, text))) == len(text)
