"""Floors under our own question sets, a little below what docs/benchmarks.md reports."""

import pytest

from benchmarks.notes_set import HELD_OUT, TUNING, notes
from benchmarks.recall import Table, first_is_right
from benchmarks.systems import Memweave

pytestmark = pytest.mark.usefixtures("each_backend")


@pytest.mark.parametrize(
    ("sets", "floors"),
    [
        (TUNING, {"unchanged": 0.85, "off-topic": 0.9, "identifier": 1, "period": 1}),
        (HELD_OUT, {"off-topic": 0.9, "identifier": 1}),
    ],
)
@pytest.mark.slow
def test_right_line_comes_first(tmp_path, sets, floors):
    scores = Table("", [notes(name) for name in sets], first_is_right).scores(Memweave({}, {}), tmp_path)
    by_kind = {column.rpartition(" ")[0]: score for column, score in scores.items()}
    assert {kind: by_kind[kind] for kind in floors if by_kind[kind] < floors[kind]} == {}
