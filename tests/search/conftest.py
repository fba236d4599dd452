import pytest

from benchmarks.corpus import computing_once

_vectors = {}


@pytest.fixture(autouse=True)
def vectors_computed_once():
    """These tests repeat their texts, on two backends."""
    with computing_once(_vectors):
        yield
