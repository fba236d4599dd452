import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.text.language import accented_share, is_foreign
from memweave.text.tokenizer import simplified


@pytest.mark.parametrize(
    "line",
    [
        "Văn phòng mới ở Đà Nẵng.",
        "Deploy lên staging bằng Docker mỗi thứ Ba",
        "Khach hang khong thich cho doi lau",
        "用Valkey做缓存",
        "前端的包管理器用 yarn。",
        "预算",
        "Мы перенесли серверы в Казань.",
        "Die Straße zum Büro ist gesperrt und wir bleiben hier.",
        "Nous utilisons Valkey pour le cache.",
    ],
)
def test_line_in_another_language_is_foreign(line):
    assert is_foreign(line)


@pytest.mark.parametrize(
    "line",
    [
        "Meeting with 王小明",
        "Call 王小明",
        "王小明 and 李娜 own the billing service.",
        "Nguyễn Văn An moved to Đà Nẵng.",
        "Owner: Trần Thị Mai",
        "Lunch was phở at the café.",
        "Flight to Los Angeles via Rio de Janeiro",
        "Ludwig van der Rohe el al.",
        "run long hang test on main",
        "🎉 2026-01-10 https://example.com/a",
        "",
    ],
)
def test_foreign_name_or_word_does_not_make_a_line_foreign(line):
    assert not is_foreign(line)


@pytest.mark.parametrize(
    ("text", "share"),
    [
        ("kho hang o dau", 0),
        ("Khi nao hop voi anh Minh?", 0),
        ("kho hàng ở đâu", 1),
        ("Who sang that long song?", 1),
        ("the cat can hang on", 1),
        ("Anh and Minh own the billing service", 1),
    ],
)
def test_vietnamese_without_accents_is_told_from_english(text, share):
    assert accented_share(text) == share


@given(st.text() | st.text("aáưnhg 预算é-1"))
def test_any_text_gets_an_answer(text):
    assert 0 <= accented_share(text) <= 1 and is_foreign(text) in (True, False)
    assert len("".join(map(simplified, text))) == len(text)
