import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.text.encoding import NotTextError, decode
from memweave.workspace.splice import Lines


@given(
    st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], exclude_characters="\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
)
def test_unicode_text_is_decoded_exactly(text, encoding):
    decoded = decode(text.encode(encoding))
    assert (decoded.text, decoded.warning) == (text, None)


@pytest.mark.parametrize(
    "text",
    [
        "- Plain words.\n" * 30_000 + "- Huế comes late.\n",
        "\x1b[32m- Green.\x1b[0m\n",
        "- Before a crash.\n" + "\0" * 400,
        "%PDF-1.4 is what the printer takes.\n",
        '<meta charset="gb2312">\n- 好吃\n',
    ],
    ids=["long", "coloured", "zeros", "magic number", "declared"],
)
def test_valid_utf8_is_read_as_it_is(text):
    decoded = decode(text.encode())
    assert (decoded.text, decoded.warning) == (text, None)


@given(st.binary())
def test_any_bytes_are_refused_or_kept_whole_by_a_write(data):
    with contextlib.suppress(NotTextError):
        assert Lines(data).spliced({}) == data


def test_cut_off_character_is_refused_with_its_line():
    with pytest.raises(NotTextError, match="damaged utf-8 text at line 2"):
        decode("- Một.\n- Huế".encode()[:-1])
