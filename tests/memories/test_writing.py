import asyncio
import codecs
import datetime as dt
import re
import subprocess
import sys

import pytest

from memweave import ConfigError, MemoryConfig, MemoryNotFoundError, StorageError
from tests.support import texts

pytestmark = pytest.mark.usefixtures("each_backend")

FACTS = "memory/facts.md"


async def listed(memory, **options):
    return [item.text for item in await memory.list_memories(**options)]


async def test_fact_is_one_readable_line_and_is_recalled(folder, memory):
    stored = await memory.remember(
        "We cache with Valkey.", type="decision", importance=0.8, metadata={"ticket": "A 1"}
    )
    mark = rf"<!-- mem id={stored.id} at=\S+ importance=0.8 meta.ticket=A%201 -->"
    line = rf"- \[decision\] We cache with Valkey. {mark}\n"
    assert re.fullmatch(line, folder.read(FACTS))
    [hit] = await memory.search("what is our cache?")
    assert (hit.id, hit.type, hit.date, hit.snippet) == (
        stored.id,
        "decision",
        stored.date,
        "- [decision] We cache with Valkey.",
    )
    assert await memory.list_memories() == [stored]
    assert await memory.search(stored.id, strategy="keyword") == []


async def test_update_keeps_id_and_place_and_forget_strikes(folder, mw):
    first, second = await mw.remember_many(["We cache with Redis.", "We ship on Fridays."])
    changed = await mw.update(first.id, "We cache with Valkey.", reason="licence")
    assert (changed.id, changed.rev, changed.start_line, changed.reason) == (first.id, 2, 1, "licence")
    assert (await mw.update(first.id, "We cache with Valkey.")).rev == 2
    assert (await mw.forget(second.id)).status == "forgotten" == (await mw.forget(second.id)).status
    assert "- ~~We ship on Fridays.~~ <!--" in folder.read(FACTS)
    assert await listed(mw) == ["We cache with Valkey."]
    assert await listed(mw, status="forgotten") == ["We ship on Fridays."]
    assert await mw.search("Redis Fridays") == []
    with pytest.raises(ConfigError, match="was forgotten"):
        await mw.update(second.id, "We ship on Mondays.")


async def test_typed_bullet_is_a_memory_like_any_other(folder, mw):
    folder.write(
        "MEMORY.md",
        "# Plan\n\n* [ ] Call the bank <!-- mine -->\n  1. [x] Find the number\n* Same\n* Same\n\nA "
        "paragraph.\n",
    )
    call, number, same, twin = await mw.list_memories()
    assert (
        await listed(mw, tasks="open") == ["Call the bank"]
        and number.task == "done"
        and call.type == "semantic"
    )
    await mw.update(call.id, "Call the\nother bank")
    await mw.forget(same.id)
    await mw.update((await mw.search("paragraph"))[0].id, "A better paragraph.")
    assert re.sub(r"id=\w+", "id", folder.read("MEMORY.md")) == (
        "# Plan\n\n* [ ] Call the\n  other bank <!-- mine --> <!-- mem id rev=2 -->\n  1. [x] Find the "
        "number\n"
        "* ~~Same~~ <!-- mem id rev=2 -->\n* Same\n\nA better paragraph. <!-- mem id rev=2 -->\n"
    )
    assert [item.id for item in await mw.list_memories()][:3] == [call.id, number.id, twin.id]


async def test_unknown_keys_survive_a_rewrite(folder, mw):
    folder.note(FACTS, "Old. <!-- mem id=abc colour=deep%20blue -->")
    await mw.update("abc", "New.")
    assert folder.read(FACTS) == "- New. <!-- mem id=abc rev=2 colour=deep%20blue -->\n"


async def test_related_memory_can_be_replaced_with_no_language_model(folder, memory):
    old = await memory.remember("We cache with Redis.", type="decision", pinned=True)
    await memory.remember("Grandma turns ninety in June.")
    new = await memory.remember("We cache with Valkey.")
    assert [item.id for item in new.related] == [old.id]
    again = await memory.remember("We cache with Valkey.", replaces=old.id, reason="licence")
    [struck] = await memory.list_memories(status="forgotten")
    assert (again.id, again.pinned, struck.id, struck.replaced_by, struck.reason) == (
        new.id,
        True,
        old.id,
        new.id,
        "licence",
    )
    assert texts(await memory.search("cache")) == ["[decision] We cache with Valkey."]


async def test_later_of_two_written_facts_is_shown_with_the_first(memory):
    await memory.remember("The upload limit is 10 MB.", at="2026-01-05")
    await memory.remember("The upload limit was raised to 100 MB.", at="2026-03-05")
    hit = (await memory.search("The upload limit is 10 MB."))[0]
    assert "10 MB" in hit.snippet and "100 MB" in hit.later[0].snippet
    assert "100 MB" in (await memory.search("What is the upload limit now?"))[0].snippet


async def test_episode_goes_to_the_local_days_file(folder, open_memory, monkeypatch):
    instant = dt.datetime(2026, 1, 9, 17, 30, tzinfo=dt.UTC)
    monkeypatch.setattr(MemoryConfig, "now", lambda self: instant.astimezone(self.zone()))
    memory = await open_memory(embedding__model="none", timezone="Asia/Ho_Chi_Minh")
    stored = await memory.remember("Deployed.", type="episodic")
    assert stored.path == "memory/2026-01-10.md" and "at=2026-01-10T00:30+07:00" in folder.read(stored.path)


@pytest.mark.parametrize("settings", [None, "[query]\nmax_results = 3\n", 'layout = "auto"\n'])
async def test_first_write_leaves_a_vaults_notes_found(folder, open_memory, settings):
    folder.note("ideas/kiln.md", "The kiln is hot.")
    if settings:
        folder.write("memweave.toml", settings)
    writer, running = await open_memory(embedding__model="none"), await open_memory(embedding__model="none")
    await writer.remember("The kiln is blue.")
    for memory in (writer, running, await open_memory(embedding__model="none")):
        assert {hit.path for hit in await memory.search("kiln")} == {"ideas/kiln.md", FACTS}


@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [
        (b"", "utf-8", "\r\n"),
        (b"", "utf-8", "\r"),
        (codecs.BOM_UTF8, "utf-8", "\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\r\n"),
        (b"", "cp1252", "\r\n"),
    ],
)
async def test_write_keeps_encoding_line_ends_mode_and_link(folder, mw, mark, encoding, newline):
    before = mark + f"- Café \f crème.  {newline}- Last".encode(encoding)
    (real := folder.write("elsewhere/real.md", before)).chmod(0o640)
    (folder.root / "memory").mkdir()
    (folder.root / FACTS).symlink_to(real)
    stored = await mw.remember("Thé 好吃.", metadata={"nơi": "Huế"})
    assert (stored.text, stored.metadata) == ("Thé 好吃.", {"nơi": "Huế"})
    after = real.read_bytes()
    assert after.startswith(before + f"{newline}- Thé".encode(encoding)) and after.endswith(
        f"-->{newline}".encode(encoding)
    )
    assert (folder.root / FACTS).is_symlink() and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "ending",
    [
        "```py\ncode",
        "<!-- unclosed\n- Mine.",
        "<div>\ntext\n</div>",
        "| a |\n|---|\n| b |",
        "> quote",
        "---\nx: y",
        "- a\n  - b\n\n\n",
    ],
)
async def test_write_after_any_ending_is_its_own_memory(folder, mw, ending):
    folder.write(FACTS, ending)
    stored = await mw.remember("The kiln is hot.", user="an", file=FACTS)
    assert folder.read(FACTS).startswith(ending) and stored.user == "an"
    assert await mw.search("kiln") == [] and texts(await mw.search("kiln", user="an")) == ["The kiln is hot."]


async def test_editors_save_during_a_write_is_kept(folder, mw, monkeypatch):
    from memweave.workspace import atomic

    folder.note(FACTS, "One.")
    prepare, saves = atomic._prepare, ["Two."]

    def interrupted(item):
        prepare(item)
        if saves:
            folder.note(FACTS, "One.", saves.pop())

    monkeypatch.setattr(atomic, "_prepare", interrupted)
    await mw.remember("Three.")
    assert await listed(mw) == ["One.", "Two.", "Three."]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"text": " \n"}, "not empty"),
        ({"text": "x" * 100_001}, "limit is 100,000"),
        ({"ttl": "soon"}, "such as 90s"),
        ({"ttl": "7"}, "such as 90s"),
        ({"ttl": "-1d"}, "such as 90s"),
        ({"ttl": "9999999y"}, "such as 90s"),
        ({"importance": 5}, "importance"),
        ({"user": ""}, "user must be"),
        ({"user": "a\nb"}, "user must be"),
        ({"type": "a]b"}, "type must be"),
        ({"type": "X"}, "type must be"),
        ({"metadata": {"a": {1}}}, "metadata must be"),
        ({"at": "never"}, "at must be"),
        ({"usr": "an"}, "did you mean user"),
        ({"file": "../outside.md"}, "outside the workspace"),
        ({"file": "memory/out/a.md"}, "outside the workspace"),
        ({"file": "memory/a.txt"}, "would not find"),
        ({"file": ".git/a.md"}, "would not find"),
        ({"file": "docs/a.md"}, "would not find"),
    ],
)
async def test_bad_input_is_named_and_changes_nothing(folder, mw, tmp_path, arguments, named):
    folder.note(FACTS, "One.")
    (folder.root / "memory/out").symlink_to(tmp_path)
    before = folder.snapshot()
    with pytest.raises(ConfigError, match=named):
        await mw.remember(**{"text": "Fine."} | arguments)
    with pytest.raises(ConfigError, match=f"memory 2: .*{named}"):
        await mw.remember_many(["Good.", {"text": "Fine."} | arguments])
    assert folder.snapshot() == before and [path.name for path in tmp_path.iterdir()] == ["workspace"]


async def test_unknown_id_is_named(mw):
    for call in (
        mw.forget("nope"),
        mw.update("nope", "x"),
        mw.purge("nope"),
        mw.remember("x", replaces="nope"),
    ):
        with pytest.raises(MemoryNotFoundError, match="'nope'"):
            await call
    assert await listed(mw) == []


async def test_write_that_could_not_be_found_or_would_do_harm_is_refused(folder, mw, tmp_path):
    folder.write("memory/locked.md", "- One.\n").chmod(0o444)
    (profile := folder.root / ".profile").write_text("x")
    (folder.root / FACTS).symlink_to(profile)
    folder.write(".memweaveignore", "users/\n")
    for options, named in (
        ({"file": "memory/locked.md"}, "read-only"),
        ({}, "not Markdown"),
        ({"user": "an"}, "never be found"),
    ):
        with pytest.raises(StorageError, match=named):
            await mw.remember("Two.", **options)
    assert profile.read_text() == "x"


async def test_any_user_name_gets_a_safe_file_of_its_own(folder, mw):
    names = [
        "an",
        "An",
        "AN",
        "../x",
        "/etc",
        "a/b",
        "a_b",
        ".",
        "..",
        "con",
        "2026-01-01",
        "Đức",
        "李明",
        "no",
        "'q'",
        "a b",
    ]
    stored = [await mw.remember("A fact.", user=name) for name in names]
    assert len({item.path.lower() for item in stored}) == len(names)
    assert all(re.fullmatch(r"memory/users/\w[\w+-]*\.md", item.path) for item in stored)
    for name in names:
        assert [item.user for item in await mw.list_memories(user=name)] == [name]


async def test_tasks_at_once_lose_nothing(mw):
    await asyncio.gather(*(mw.remember(f"Fact {number % 20}.") for number in range(40)))
    assert sorted(await listed(mw)) == sorted(f"Fact {number}." for number in range(20))


WRITER = """
import sys, memweave
config = memweave.MemoryConfig(workspace_dir=sys.argv[1], embedding=memweave.EmbeddingConfig("none"))
with memweave.SyncMemWeave(config) as memory:
    print(memory.remember("Everyone says this.").id)
    for number in range(100):
        memory.remember(f"Writer {sys.argv[2]} says {number}.")
"""


@pytest.mark.slow
async def test_eight_processes_write_a_hundred_each_into_one_file(folder, mw):
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, folder.root, str(n)], stdout=subprocess.PIPE)
        for n in range(8)
    ]
    shared_ids = {writer.communicate()[0] for writer in writers}
    assert [writer.returncode for writer in writers] == [0] * 8 and len(shared_ids) == 1
    expected = ["Everyone says this.", *(f"Writer {w} says {n}." for w in range(8) for n in range(100))]
    assert sorted(re.findall(r"^- (.*) <!--", folder.read(FACTS), re.MULTILINE)) == sorted(expected)
    assert sorted(await listed(mw)) == sorted(expected)
