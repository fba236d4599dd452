import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.text.display import printable
from memweave.text.fingerprint import fact_key
from memweave.text.tokenizer import normalize, terms


@pytest.mark.parametrize(
    ("one", "other"),
    [("deployed", "Deploying"), ("bought", "buy"), ("hoà", "hòa"), ("Dana’s", "dana"), ("ＡＰＩ", "api")],
)
def test_forms_of_a_word_share_a_term(one, other):
    assert terms(one)[0] == terms(other)[0]


@given(st.text())
def test_terms_hold_no_blank_and_ignore_the_normal_form(text):
    found = terms(text)
    assert " ".join(found).split() == found
    assert terms(unicodedata.normalize("NFD", text)) == found


def test_text_cannot_drive_a_terminal():
    assert printable("a\x1b[2J\x9b\u202eb\tc\n") == "a\ufffd[2J\ufffd\ufffdb\tc\n"


def test_long_text_is_normalised_as_a_whole_would_be():
    text = unicodedata.normalize("NFD", "Việt Nam, Đà Nẵng 한국어 ") * 500
    assert normalize(text) == unicodedata.normalize("NFC", text)


@given(st.text("abAB19 \n-_./:@+#',!*`<", max_size=40).filter(terms))
def test_the_short_cuts_for_ascii_agree_with_the_general_way(text):
    invisible = "\u00ad"
    assert terms(text) == terms(text + invisible) and fact_key(text) == fact_key(text + invisible)
