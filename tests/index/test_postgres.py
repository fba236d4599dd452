import asyncio
import itertools
import random
import shutil
import socket
import sys

import pytest

from benchmarks.postgres_server import PASSWORD, PostgresServer
from memweave import ConfigError, IndexUnavailableError, ReadOnlyError, StorageError
from memweave.core.filters import Filters
from memweave.index.postgres import reader as view
from memweave.index.postgres import schema, vectors
from memweave.index.postgres.index import PostgresIndex
from tests.index.test_large import LINES
from tests.parts import started
from tests.support import REPOSITORY, SOFTWARE_NOTES, TODAY, Folder, WordCounts, run_mem, start_mem, texts

NUMBERS = itertools.count()


@pytest.fixture
def database(postgres):
    postgres.sql(f"CREATE DATABASE {(name := f'test{next(NUMBERS)}')}")
    return name


@pytest.fixture
def connect(open_memory, postgres, database):
    base = {"backend": "postgres", "database_url": postgres.url(database), "workspace_id": "team"}
    return lambda provider=None, **settings: open_memory(provider or WordCounts(), **base | settings)


@pytest.fixture
def other(tmp_path):
    return Folder(tmp_path / "other")


@pytest.mark.parametrize("model", ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"])
async def test_both_backends_give_the_same_results(folder, open_memory, postgres, model):
    shutil.copytree(
        REPOSITORY / "sample_memory",
        folder.root,
        dirs_exist_ok=True,
        ignore=shutil.ignore_patterns(".memweave"),
    )
    server = {"backend": "postgres", "database_url": postgres.url()}
    both = [await open_memory(embedding__model=model, **settings) for settings in ({}, server)]
    for query in ("which database do we use?", "OPS-0712", "退款", "da nang", "what changed in June"):
        ours, theirs = [
            await memory.search(query, min_score=0, max_results=10, as_of=TODAY) for memory in both
        ]
        assert ours == theirs != []


@pytest.mark.parametrize("terms", [3, 20])
async def test_sql_scores_keywords_as_a_whole_read_does(folder, connect, monkeypatch, terms):
    chance = random.Random(terms)
    words = [f"w{one}{other}" for one in "bcdfgh" for other in "bcdfghklmn"]
    lines = (" ".join(chance.choices(words, k=5 + n % 40)) for n in range(120))
    folder.note("memory/2026-01-01.md", *lines)  # a name with no keyword, whose length the two count apart
    await (memory := await connect()).index()
    async with (await memory._opened()).index.view(Filters()) as snapshot:
        read = await snapshot.by_keyword(asked := chance.sample(words, terms), 10)
        monkeypatch.setattr(view, "SMALL_SCOPE_CHUNKS", 0)
        assert await snapshot.by_keyword(asked, 10) == read and len(read) == 10


async def test_hnsw_is_built_after_the_load_and_used(folder, connect, postgres, database, monkeypatch):
    folder.note("memory/a.md", *LINES)
    memory = await connect(postgres__m=8, postgres__ef_construction=32)
    await memory.index()
    [(definition,)] = postgres.sql("SELECT indexdef FROM pg_indexes WHERE indexname LIKE 'hnsw%'", database)
    assert "vector_cosine_ops" in definition and "m='8', ef_construction='32'" in definition
    plans, rows = [], view.rows

    async def explained(db, query, values=None):
        plans.extend(line for (line,) in await rows(db, f"EXPLAIN {query}", values))
        return await rows(db, query, values)

    monkeypatch.setattr(view, "rows", explained)
    assert texts(await memory.search(LINES[7]))[0] == LINES[7]
    assert any("Index Scan using hnsw_" in line for line in plans)


async def test_workspace_never_reads_or_prunes_another(folder, other, connect):
    folder.note("MEMORY.md", "Our kiln.", "Same line.")
    other.note("MEMORY.md", "Their kiln.", "Same line.")
    ours, theirs = (
        await connect(),
        await connect(root=other.root, workspace_id="x'; --", sync__on_search=False),
    )
    await theirs.index()
    assert texts(await ours.search("kiln")) == ["Our kiln."]
    (folder.root / "MEMORY.md").unlink()
    for step in (ours.index(force=True), ours.purge(), ours.rebuild_index()):
        await step
    [hit] = await theirs.search("kiln")
    assert (hit.snippet, bool(hit.vector_score), (await theirs.status()).cache_entries) == (
        "- Their kiln.",
        True,
        2,
    )


async def test_second_checkout_reads_and_cannot_erase(folder, other, connect):
    early = await connect(root=other.root)
    assert await early.search("kiln") == []  # coming first with no files claims nothing
    first = await connect()
    stored = await first.remember("The kiln is hot.", user="an")
    await first.set_preference("an", "currency", "VND")
    other.note("MEMORY.md", "An outdated kiln.")
    second = await connect(root=other.root)
    for read in (second.search("kiln", user="an"), second.context(user="an"), second.export("an")):
        with pytest.raises(ReadOnlyError, match="differ from the indexed ones"):
            await read
    before = other.snapshot()
    for call in (
        second.index(),
        second.rebuild_index(),
        second.remember("x"),
        second.purge(user="an"),
    ):
        with pytest.raises(ReadOnlyError, match="--take-over"):
            await call
    assert await first.list_memories(user="an") == [stored] and other.snapshot() == before
    assert "error" in {finding.status for finding in await second.doctor()}
    await second.rebuild_index(take_over=True)
    reader = await connect(postgres__read_only=True)
    assert texts(await reader.search("kiln", user="an")) == ["An outdated kiln."]


async def test_machines_that_mount_one_folder_all_write_and_a_copy_does_not(
    folder, other, connect, monkeypatch
):
    replicas = []
    for host in ("one", "two"):
        monkeypatch.setattr(socket, "gethostname", lambda host=host: host)
        replicas.append(await connect(workspace_id=None))
        await replicas[-1].remember(f"Kiln {host} is hot.", user="an")
    assert len(await replicas[0].search("kiln", user="an")) == 2
    assert len({(await replica.status()).db_path for replica in replicas}) == 1
    await (await connect()).index()
    shutil.copytree(folder.root, other.root, dirs_exist_ok=True)
    copy = await connect(root=other.root)
    assert len(await copy.search("kiln", user="an")) == 2
    with pytest.raises(ReadOnlyError):
        await copy.remember("Mine.", user="an")


async def test_export_is_the_same_on_a_machine_that_only_reads(folder, other, connect):
    writer = await connect()
    old = await writer.remember("Lives in Huế.", user="an", metadata={"n": 1}, ttl="7d")
    new = await writer.remember("Lives in Vinh.", user="an", replaces=old.id, paths=["src"])
    await writer.update(new.id, "Lives in Vinh city.", user="an", pending=True)
    await writer.remember("Likes tea.", user="an", agent="cook")
    await writer.remember("Not hers.", user="bo")
    await writer.set_preference("an", "currency", "VND")
    folder.write(
        "memory/entities/users/an/An.md",
        "---\nuser: an\nkind: person\naliases: [Annie]\n---\n- works_at [[Acme]]\n",
    )
    expected = await writer.export("an")
    assert expected.count("\n") == 7 and await (await connect(root=other.root)).export("an") == expected
    folder.write("memory/table.md", "---\nuser: an\n---\n| a | b |\n| - | - |\n| kiln | hot |\n")
    await writer.index()
    assert "| kiln | hot |" in await (await connect(root=other.root)).export("an")


async def test_reader_with_no_files_on_a_replica_or_a_select_only_role(
    folder, other, connect, postgres, database, caplog
):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    expected = await (await connect()).search("Valkey")
    grants = (
        "GRANT USAGE ON SCHEMA memweave TO reader; GRANT SELECT ON ALL TABLES IN SCHEMA memweave TO reader"
    )
    postgres.sql(f"CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'; {grants}", database)
    with PostgresServer(copy_of=postgres) as replica:
        for settings in (
            {"database_url": replica.url(database)},
            {"database_url": postgres.url(database, "reader")},
            {"postgres__read_only": True},
        ):
            reader = await connect(root=other.root, **settings)
            assert await reader.search("Valkey") == expected != []
            with pytest.raises(ReadOnlyError, match="only"):
                await reader.remember("x")
            await reader.close()
    assert other.snapshot() == {}
    [hit] = await (await connect(WordCounts("another model"), root=other.root)).search("Valkey")
    assert hit.vector_score is None and "set embedding.model as it is where" in caplog.text


async def test_readers_see_a_whole_index_during_rebuilds(folder, other, connect, postgres, database):
    folder.note("memory/a.md", *(f"Kiln {number} is hot." for number in range(40)))
    writer, reader, seen = await connect(), await connect(root=other.root), set()
    await writer.index()
    for _ in range(3):
        rebuilding = asyncio.create_task(writer.rebuild_index())
        while not rebuilding.done():
            seen.add(
                sum(
                    hit.vector_score is not None
                    for hit in await reader.search("kiln", max_results=99, min_score=0)
                )
            )
        await rebuilding
    assert seen == {40} and postgres.sql("SELECT count(*) FROM memweave.chunks", database) == [(40,)]


async def test_change_that_is_sent_again_after_its_commit_counts_once(folder, connect, monkeypatch):
    folder.note("memory/facts.md", *(f"{line} <!-- mem id=m{n} -->" for n, line in enumerate(LINES[:800])))
    memory, write = await connect(), PostgresIndex._write
    await memory.index()

    async def twice(*arguments, **options):
        await write(*arguments, **options)
        return await write(*arguments, **options)

    monkeypatch.setattr(PostgresIndex, "_write", twice)
    await memory.remember("The kiln is hot.")
    assert len(await memory.list_memories()) == (await memory.status()).chunks == 801


async def test_dropped_schema_comes_back_from_the_files(connect, postgres, database):
    memory = await connect()
    stored = await memory.remember("The kiln is hot.", user="an", metadata={"a": 1})
    postgres.sql("DROP SCHEMA memweave CASCADE", database)
    assert await memory.list_memories(user="an") == [stored]


def test_processes_that_start_at_once_migrate_once(tmp_path, postgres, database):
    variables = {"MEMWEAVE_DATABASE_URL": postgres.url(database), "MEMWEAVE_EMBEDDING_MODEL": "none"}
    folders = [Folder(tmp_path / str(number)) for number in range(4)]
    processes = [
        start_mem("--backend", "postgres", "-w", each.root, "remember", "One.", env=variables)
        for each in folders
    ]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 4
    assert postgres.sql("SELECT version FROM memweave.migrations", database) == [(schema.VERSION,)]


async def test_later_migration_runs_and_a_newer_schema_is_left_alone(folder, connect, monkeypatch):
    stored = await (first := await connect()).remember("One.")
    await first.close()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "_STEPS", {schema.VERSION: "CREATE TABLE later ()"})
        patch.setattr(schema, "VERSION", schema.VERSION + 1)
        assert await (await connect(sync__on_search=False)).list_memories() == [stored]
    with pytest.raises(StorageError, match="a newer memweave"):
        await connect()


async def test_server_killed_during_indexing_and_while_a_memory_is_written(
    folder, open_memory, postgres, caplog
):
    class Killing(WordCounts):
        async def embed_batch(self, texts):
            if len(self.embedded) == 128:
                server.kill()
                self.restart = asyncio.create_task(asyncio.to_thread(server.start))
            return await super().embed_batch(texts)

    folder.note("memory/a.md", *LINES[:300])
    with started("PostgreSQL", PostgresServer) as server:
        settings = {"backend": "postgres", "database_url": server.url()}
        memory = await open_memory(provider := Killing(), postgres__timeout=60, **settings)
        result = await memory.index()
        await provider.restart
        assert (result.embeddings_computed, result.embeddings_pending) == (300, 0)
        assert await memory.search(LINES[5]) == await (await open_memory(WordCounts())).search(LINES[5])

        server.kill()
        offline = await open_memory(provider, **settings)
        stored, again = await offline.remember("The kiln is hot."), await offline.remember("The kiln is hot.")
        assert not stored.indexed and stored.id == again.id and folder.read(stored.path).count("kiln") == 1
        assert "will be indexed later" in caplog.text
        with pytest.raises(IndexUnavailableError, match="start the server"):
            await offline.search("kiln")
        server.start()
        assert [(await each.search("kiln"))[0].id for each in (memory, offline)] == [stored.id] * 2
    assert PASSWORD not in caplog.text


async def test_many_searches_share_a_small_pool(folder, connect):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    memory = await connect(postgres__pool_size=2)
    found = await asyncio.gather(*(memory.search("Valkey") for _ in range(32)), memory.remember("More."))
    assert {hits[0].start_line for hits in found[:-1]} == {2}


@pytest.mark.parametrize(
    ("address", "advice"),
    [
        (lambda server: "", "set MEMWEAVE_DATABASE_URL"),
        (lambda server: server.url(password="hunter22"), "check the user and password"),
        (lambda server: server.url("absent"), "create it"),
        (lambda server: server.url(password="hunter22@x"), "%40"),
        (lambda server: server.url(password="hunter22%zz"), "is not an address"),
    ],
)
def test_bad_address_gets_advice_and_shows_no_password(folder, postgres, address, advice):
    arguments = ("-w", folder.root, "--backend", "postgres", "--debug", "stats")
    out, err = run_mem(*arguments, env={"DATABASE_URL": address(postgres)}, status=1)
    assert advice in err and "hunter22" not in out + err and PASSWORD not in out + err


async def test_reports_show_no_password(connect):
    memory = await connect()
    assert "workspace team" in (shown := str([await memory.status(), await memory.doctor(), memory.config]))
    assert PASSWORD not in shown


async def test_missing_or_old_pgvector_gets_advice(connect, postgres, database, monkeypatch):
    postgres.sql(f"CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}'")
    with pytest.raises(ConfigError, match="as a superuser, run CREATE EXTENSION vector"):
        await connect(database_url=postgres.url(database, "plain"))
    with monkeypatch.context() as patch:
        patch.setattr(schema, "_ENABLE", "CREATE EXTENSION not_installed")  # the server's own error for that
        with pytest.raises(ConfigError, match="the server has no pgvector"):
            await connect()
    postgres.sql(
        "CREATE EXTENSION vector; UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'",
        database,
    )
    with pytest.raises(ConfigError, match=r"0\.7\.4 is too old"):
        await connect()


async def test_wide_vectors_use_half_precision_up_to_pgvectors_limit(
    folder, connect, postgres, database, monkeypatch
):
    class Wide(WordCounts):
        async def embed_query(self, text):
            return await super().embed_query(text) * self.times

        async def embed_batch(self, texts):
            return [await self.embed_query(text) for text in texts]

    monkeypatch.setattr(vectors, "EXACT_UP_TO", 10)
    folder.note("memory/a.md", *LINES[:100])
    Wide.times = 24
    assert texts(await (await connect(Wide())).search(LINES[3], strategy="vector"))[0] == LINES[3]
    assert postgres.sql(
        "SELECT count(*) FROM pg_indexes WHERE indexdef LIKE '%halfvec(3072)%'", database
    ) == [(1,)]
    Wide.times = 32
    with pytest.raises(ConfigError, match="4,096 dimensions, and pgvector indexes at most 4,000"):
        await (await connect(Wide())).index()


async def test_missing_extra_gets_advice(open_memory, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("memweave.index.postgres")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ConfigError, match=r"pip install .\.\[postgres\]"):
        await open_memory(backend="postgres")


async def test_empty_folder_with_the_indexers_name_does_not_empty_the_index(folder, other, connect):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    indexer = await connect(postgres__checkout="main")
    expected = texts(await indexer.search("Valkey"))
    stranger = await connect(root=other.root, postgres__checkout="main")
    assert texts(await stranger.search("Valkey")) == expected != []
    calls = (stranger.index(), stranger.remember("x"), stranger.rebuild_index())
    for call in (*calls, stranger.rebuild_index(take_over=True)):
        with pytest.raises(ReadOnlyError):
            await call
    reader = await connect(root=other.root, postgres__read_only=True)
    assert texts(await reader.search("Valkey")) == expected
    (folder.root / "MEMORY.md").unlink()  # the indexer itself may delete its last file
    assert await indexer.search("Valkey") == await reader.search("Valkey") == []


async def test_new_clone_with_the_indexers_name_goes_on_indexing(folder, other, connect):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    await (await connect(postgres__checkout="main")).index()
    other.note("MEMORY.md", "The kiln is blue.")
    assert await (await connect(root=other.root, postgres__checkout="main")).search("kiln")
