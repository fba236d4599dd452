import random

import pytest

from memweave.core.records import Work
from memweave.markdown.mark import read_fields, read_mark, with_values, write_mark
from memweave.text.errors import error_lines, signature


def signatures(output):
    return [signature(line) for line in error_lines(f"Exit code 1\n{output}")]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a.py:1:1: E501 Line too long (120 > 110)", "src/b.py:77:111: E501 Line too long (131 > 110)"),
        (
            "a.go:3:2: `f.Close` is not checked (errcheck)\n\tf.Close() // cannot fail here",
            "b.go:9:1: it is not checked (errcheck)",
        ),
        (
            "/a.js\n  3:7  error  'x' is never used  no-unused-vars",
            "  9:1  warning  'y' is never used  no-unused-vars",
        ),
        ("fatal: unable to read 53647ba1", "fatal: unable to read 0c9e11ff"),
        (
            "ModuleNotFoundError: No module named 'yaml'",
            "Traceback:\nModuleNotFoundError: No module named 'toml'",
        ),
        ("错误：无法连接到数据库 10.0.0.1", "错误：无法连接到数据库 10.0.0.2"),
    ],
)
def test_one_error_at_other_places_has_one_signature(one, other):
    assert signatures(one) == signatures(other) != [""]
    assert signatures(one) != signatures("x.py:1:1: F401 `os` imported but unused")


@pytest.mark.parametrize(
    "output",
    [
        "E   AssertionError: cannot be empty\n1 failed in 0.2s",
        "--- FAIL: TestCart (0.0s)\n    cart_test.go:12: total is missing the tax",
        "./cart.go:4:2: undefined: total\n[build] ERROR task failed",
        "a.ts(3,5): error TS2345: Argument of type 'A' is not assignable",
        "error[E0502]: cannot borrow `v` as mutable",
        "CONFLICT (content): Merge conflict in a.go\nAutomatic merge failed; fix conflicts and then commit",
    ],
)
def test_faults_of_the_code_under_work_are_recorded_but_no_traps(output):
    assert signatures(output) == [""]


def test_any_work_survives_its_mark():
    rng, pieces = random.Random(27), [*"ab ,%\"'<>→`=\t\n\u2028é", "-->", "%2C", "why=", "数"]
    for _ in range(500):
        a, b, c, d = ("x" + "".join(rng.choices(pieces, k=rng.randrange(9))) for _ in range(4))
        work = Work(a, (b, c), (Work.failure(c, d), Work.failure(a, b)))
        values, warnings = read_fields(read_mark(write_mark(with_values({}, **work._asdict()))), None)
        assert Work(**values) == work and warnings == []
        assert Work.error_of(work.failed[0]) == " ".join(d.split())
        assert len(error_lines(a * 50 + "\n" + d)) <= 3
