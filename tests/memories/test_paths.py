"""The files that a memory applies to."""

import pytest

from memweave import ConfigError
from memweave.workspace.citations import applies_to


@pytest.mark.parametrize(
    ("glob", "fitting", "other"),
    [
        ("src/db", "src/db/a/b.py", "src/dbx/b.py"),
        ("src/db/", "src/db/b.py", "lib/src/db/b.py"),
        ("*.sql", "db/2026/a.sql", "db/a.sqlite"),
        ("src/*.py", "src/a.py", "src/b/a.py"),
        ("src/**/*.py", "src/a.py", "tests/a.py"),
        ("app/[id]/page.tsx", "app/[id]/page.tsx", "app/i/page.tsx"),
        ("!tài liệu/#1.md", "!tài liệu/#1.md", "tài liệu/1.md"),
    ],
)
def test_patterns(glob, fitting, other):
    assert applies_to([glob], fitting) and not applies_to([glob], other)


async def test_paths_are_stored_changed_inherited_and_never_stale(folder, mw):
    stored = await mw.remember("Keep it sorted.", paths=["./src\\a,b.py", folder.root / "db"])
    assert stored.paths == ("src/a,b.py", "db") and not (await mw.show(stored.id)).stale
    assert (await mw.remember("Keep it sorted.", paths=["ui/"])).paths == ("src/a,b.py", "db", "ui/")
    proposal = await mw.update(stored.id, paths=["api/"], pending=True)
    assert (await mw.approve(proposal.id)).paths == ("api/",)
    successor = await mw.remember("Keep it reversed.", replaces=stored.id)
    assert successor.paths == ("api/",) and (await mw.update(successor.id, paths=[])).paths == ()


@pytest.mark.parametrize(
    "paths", [["../other"], ["/etc/passwd"], [""], ["a\nb"], [5], ["*a" * 9], ["a"] * 51]
)
async def test_bad_paths_are_refused(folder, mw, paths):
    with pytest.raises(ConfigError, match="path"):
        await mw.remember("Keep it sorted.", paths=paths)
    assert folder.snapshot() == {}
