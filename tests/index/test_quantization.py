import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave.index.quantization import compacted, distances, expanded, rounded


def unit_vectors(seed, dimensions, peak=0):
    floats = np.random.default_rng(seed).standard_normal((8, dimensions))
    floats[:, 0] += peak
    return (floats / np.linalg.norm(floats, axis=1, keepdims=True)).astype(np.float32)


@given(st.integers(0, 2**32), st.integers(1, 1600), st.sampled_from([0, -5, 5]))
def test_cosines_survive_at_any_length(seed, dimensions, peak):
    vectors = unit_vectors(seed, dimensions, peak)
    small = compacted([row.tobytes() for row in vectors])
    assert {len(vector) for vector in small} == {dimensions + 3 * -(-dimensions // 8)}
    assert distances(small, vectors[0].tobytes()) == pytest.approx(1 - vectors @ vectors[0], abs=1e-3)


@given(st.integers(0, 2**32))
def test_a_vector_that_is_stored_again_stays_the_same(seed):
    once = rounded([row.tobytes() for row in unit_vectors(seed, 384)])
    assert rounded(once) == once


def test_a_vector_of_zeros_stays_zeros():
    assert expanded(compacted([bytes(40)]), 10) == [bytes(40)]
