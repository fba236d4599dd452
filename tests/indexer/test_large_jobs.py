"""The faster ways of a large job give what the plain ways give."""

import shutil

import apsw
import pytest

from memweave.indexer.parse_pool import Parser
from tests.support import REPOSITORY


def stored_rows(folder):
    db = apsw.Connection(str(folder.root / ".memweave/index.sqlite"))
    query = "SELECT path, position, fingerprint FROM {} c JOIN files f ON f.id = c.file ORDER BY 1, 2"
    return [db.execute(query.format(table)).fetchall() for table in ("chunks", "records")]


@pytest.mark.parametrize("workers_start", [True, False])
async def test_workers_parse_as_this_process_does(folder, keyword_memory, monkeypatch, workers_start):
    shutil.copytree(REPOSITORY / "tests/compatibility/workspace_1_0/memory", folder.root / "memory")
    folder.write("memory/binary.md", b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 8)
    folder.write(".obsidian/daily-notes.json", '{"format": "DD-MM-YYYY"}')
    folder.note("memory/03-04-2024.md", "Dated by the vault's own format.")
    alone = await keyword_memory.index()
    expected, parsed_here, parse = stored_rows(folder), [], Parser._parse

    monkeypatch.setattr("memweave.indexer.parse_pool.LARGE_JOB_BYTES", 0)
    monkeypatch.setattr("memweave.indexer.parse_pool.usable_cores", lambda: 2)
    monkeypatch.setattr(Parser, "_parse", lambda *given: parsed_here.append(given[1].path) or parse(*given))
    if not workers_start:
        monkeypatch.setattr("memweave.indexer.parse_pool._WORKER", "raise SystemExit(1)")
    together = await keyword_memory.rebuild_index()
    assert stored_rows(folder) == expected and together.files_failed == alone.files_failed == 1
    assert (set(parsed_here) <= {"memory/binary.md"}) == workers_start
