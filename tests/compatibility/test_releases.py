"""What was stored with a release opens whole."""

import gzip
import json
import shutil
from pathlib import Path

import apsw
import pytest

from memweave.core.names import DEFAULT_MODEL, MINILM_MODEL
from memweave.types import to_json
from tests.compatibility.recorder import NAMES
from tests.support import texts

HERE = Path(__file__).parent
RELEASES = {"1_0": MINILM_MODEL, "1_1": MINILM_MODEL, "2_0": DEFAULT_MODEL}  # each with its index's model


async def contents(memory):
    statuses = ("active", "forgotten", "pending")
    listed = [
        m for s in statuses for m in await memory.list_memories(status=s, all_scopes=True, as_of="2026-06-17")
    ]
    return to_json(
        {
            "memories": listed,
            "preferences": [await memory.preferences(user) for user in (None, "an", "Đức/2")],
            "graph": await memory.graph(history=True, all_scopes=True),
        }
    )


def holds(now, then):
    """Later versions may add fields."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.usefixtures("each_backend")
@pytest.mark.parametrize("release", RELEASES)
async def test_workspace_opens_whole_and_unchanged(folder, open_memory, release, caplog):
    shutil.copytree(HERE / f"workspace_{release}", folder.root, dirs_exist_ok=True)
    before, memory = folder.snapshot(), await open_memory()
    then = json.loads((HERE / f"workspace_{release}.json").read_bytes())
    assert holds(await contents(memory), then)
    assert folder.snapshot() == before and caplog.text == ""

    said = [{"role": "user", "content": "I fired the kiln.", "timestamp": "2026-06-01T10:00"}]
    assert (await memory.learn(said, user="an", conversation="turns")).messages_skipped == 1
    [proposal] = await memory.list_memories(status="pending", user="an")
    await memory.approve(proposal.id, user="an")
    assert [link.target for link in (await memory.graph("An", user="an")).relations] == ["Bến Nghé"]


def recorded(release, kind):
    return gzip.decompress((HERE / f"index_{release}.{kind}.gz").read_bytes())


def sqlite_columns(file):
    query = """SELECT t.name, c.name, c.type FROM sqlite_schema t LEFT JOIN pragma_table_info(t.name) c
    ORDER BY 1, 2"""
    return apsw.Connection(str(file)).execute(query).fetchall()


POSTGRES_COLUMNS = """
    SELECT table_name::text, column_name || data_type FROM information_schema.columns
    WHERE table_schema = 'memweave'
    UNION SELECT tablename, indexdef FROM pg_indexes WHERE schemaname = 'memweave' AND indexdef !~ 'hnsw'
    ORDER BY 1, 2"""


@pytest.mark.parametrize("backend", ["sqlite", "postgres"])
@pytest.mark.parametrize("release", RELEASES)
async def test_index_that_a_release_wrote_is_kept_with_its_vectors(
    request, folder, open_memory, monkeypatch, tmp_path, release, backend, caplog
):
    shutil.copytree(HERE / f"workspace_{release}", folder.root, dirs_exist_ok=True)
    fresh, settings = {"db_path": tmp_path / "fresh.sqlite"}, {}
    if backend == "sqlite":
        index = folder.write(".memweave/index.sqlite", recorded(release, "sqlite"))
    else:
        server = request.getfixturevalue("postgres")
        for name, value in (NAMES | {"MEMWEAVE_BACKEND": backend}).items():
            monkeypatch.setenv(name, value)
        old, new = f"old_{release}", f"new_{release}"
        for database in (old, new):
            server.sql(f"CREATE DATABASE {database}")
        server.sql(recorded(release, "sql").decode(), old)
        fresh, settings = {"database_url": server.url(new)}, {"database_url": server.url(old)}
    named = {"embedding__model": RELEASES[release]}
    kept, rebuilt = await open_memory(**settings, **named), await open_memory(**fresh, **named)
    assert (await kept.status()).cache_entries > 10
    embedded = [(await memory.index()).embeddings_computed for memory in (kept, rebuilt)]
    assert embedded[0] < embedded[1] / 2  # only lines that are now read differently
    assert holds(await contents(kept), json.loads((HERE / f"workspace_{release}.json").read_bytes()))
    for query in ("Where does An work?", "kiln"):
        found = [
            await memory.search(query, max_results=50, min_score=0, all_scopes=True)
            for memory in (kept, rebuilt)
        ]
        assert texts(found[0])[0] == texts(found[1])[0]
        # The stored vectors may come from another processor, whose rounding swaps lines that nearly tie.
        scores = [{(hit.path, hit.start_line): hit.score for hit in hits} for hits in found]
        assert scores[0] == pytest.approx(scores[1], abs=0.01)
    if backend == "sqlite":
        assert sqlite_columns(index) == sqlite_columns(fresh["db_path"])
    else:
        assert server.sql(POSTGRES_COLUMNS, old) == server.sql(POSTGRES_COLUMNS, new)
    assert caplog.text == ""

    by_default, moves = await open_memory(**settings), RELEASES[release] != DEFAULT_MODEL
    assert (await by_default.index()).embeddings_computed == (embedded[1] if moves else 0)
    assert ("moving the index" in caplog.text) == moves
    assert (await by_default.status()).model == DEFAULT_MODEL
    hit = (await by_default.search("kiln", all_scopes=True))[0]
    assert "kiln" in hit.snippet and hit.vector_score


async def test_list_of_added_files_moves_to_the_users_configuration(folder, open_memory, tmp_path, mem):
    outside = folder.note(tmp_path / "outside.md", "The glaze is blue.")
    folder.note("memory/a.md", "The kiln is hot.")
    folder.note("docs/b.md", "The wheel is red.")
    stored = folder.write(".memweave/index.sqlite.added", f'{json.dumps(str(outside))}\n"docs/b.md"\n"torn')
    mem("trust")
    assert not stored.exists()
    shutil.rmtree(folder.root / ".memweave")
    files = await (await open_memory(embedding__model="none")).files()
    assert {file.path for file in files} == {"memory/a.md", "docs/b.md", outside.as_posix()}


async def test_settings_file_with_removed_settings_opens_with_a_warning(folder, open_memory, caplog):
    removed = "evergreen_patterns = []\n[cache]\nmax_entries = 5\n[flush]\nmodel = 'gpt-4o'\n"
    folder.write("memweave.toml", f"{removed}[vector]\nenabled = false\n[query]\nmax_results = 2\n")
    memory = await open_memory()
    assert ((await memory.status()).model, memory.config.query.max_results) == (None, 2)
    assert caplog.text.count("is no longer a setting") == 4 and "memweave.toml: flush.model" in caplog.text
