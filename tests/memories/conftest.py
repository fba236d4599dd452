import pytest


@pytest.fixture
def mw(keyword_memory):
    """Most of writing needs no model."""
    return keyword_memory
