import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.parsers import CHECKS, WORDS

INPUTS = st.lists(st.sampled_from(WORDS).map(str.encode) | st.binary(max_size=3), max_size=14).map(b"".join)


@pytest.mark.parametrize("name", CHECKS)
@settings(max_examples=300)
@given(INPUTS)
def test_parser_holds_for_any_input(name, data):
    CHECKS[name](data)
