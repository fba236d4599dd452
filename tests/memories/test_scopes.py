import datetime as dt

import pytest

from memweave import MemoryNotFoundError, ScopeError, StorageError
from tests.support import WordCounts, texts

pytestmark = pytest.mark.usefixtures("each_backend")

OWNERS = {
    "shared": {},
    "ans": {"user": "an"},
    "binhs": {"user": "binh"},
    "coders": {"agent": "coder"},
    "pairs": {"user": "an", "agent": "coder"},
}
SEEN = [
    ({}, {"shared"}),
    ({"user": "an"}, {"shared", "ans"}),
    ({"user": "An"}, {"shared"}),
    ({"user": "' OR 1=1 --"}, {"shared"}),
    ({"agent": "coder"}, {"shared", "coders"}),
    ({"user": "an", "agent": "coder"}, {"shared", "ans", "coders", "pairs"}),
    ({"all_scopes": True}, set(OWNERS)),
]


@pytest.mark.parametrize("kind", ["semantic", "episodic"])
async def test_every_way_of_reading_keeps_the_scope(folder, open_memory, kind):
    memory = await open_memory(WordCounts(), require_user=False)
    folder.git("init")
    stored = {
        name: await memory.remember(f"Kiln {name}.", type=kind, **owner) for name, owner in OWNERS.items()
    }
    await memory.commit()

    async def quietly(call):
        try:
            return await call
        except (StorageError, MemoryNotFoundError):
            return ""

    for scope, expected in SEEN:
        readings = [
            *[
                await memory.search("kiln", strategy=way, min_score=0, **scope)
                for way in ("keyword", "vector")
            ],
            await memory.list_memories(**scope),
            await memory.context("kiln", **scope),
            await memory.context(**scope),
            [await quietly(memory.get(item.path, **scope)) for item in stored.values()],
            [await quietly(memory.history(item.id, **scope)) for item in stored.values()],
        ]
        assert [{name for name in OWNERS if f"Kiln {name}." in str(seen)} for seen in readings] == [
            expected
        ] * 7
    related = (await memory.remember("Kiln.", user="binh")).related
    assert related and {item.user for item in related} <= {None, "binh"}


async def test_caller_changes_only_its_own(folder, mw):
    shared, private = await mw.remember("Shared."), await mw.remember("Private.", user="an")
    before = folder.snapshot()
    for target, scope, error in (
        (shared, {"user": "an"}, ScopeError),
        (private, {}, MemoryNotFoundError),
        (private, {"user": "binh"}, MemoryNotFoundError),
        (private, {"user": "an", "agent": "coder"}, ScopeError),
    ):
        for call in (
            mw.update(target.id, "x", **scope),
            mw.forget(target.id, **scope),
            mw.purge(target.id, **scope),
            mw.remember("x", replaces=target.id, **scope),
        ):
            with pytest.raises(error):
                await call
    assert folder.snapshot() == before
    assert (await mw.update(private.id, "Mended.", all_scopes=True)).user == "an"


async def test_agent_may_change_what_it_shared(mw):
    stored = await mw.remember("Rolled back.", user="an", agent="coder", shared=True, type="episodic")
    assert texts(await mw.search("rolled", user="an", agent="reviewer")) == ["[episodic] Rolled back."]
    with pytest.raises(ScopeError):
        await mw.forget(stored.id, user="an", agent="reviewer")
    assert (await mw.forget(stored.id, user="an", agent="coder")).status == "forgotten"


@pytest.mark.parametrize("strategy", ["hybrid", "keyword", "vector"])
@pytest.mark.slow
async def test_my_three_weak_matches_beat_anothers_two_thousand(open_memory, strategy):
    memory = await open_memory(WordCounts())
    await memory.remember_many([f"Coffee order {number}." for number in range(2000)], user="binh")
    mine = await memory.remember_many(
        [f"On {day} I walked past a coffee shop." for day in ("Monday", "Friday", "Sunday")], user="an"
    )
    assert {
        hit.id for hit in await memory.search("coffee order", user="an", strategy=strategy, min_score=0)
    } == {m.id for m in mine}


async def test_line_typed_into_a_private_file_or_under_a_private_line_is_private(folder, mw):
    stored = await mw.remember("One.", user="an")
    folder.write(stored.path, folder.read(stored.path) + "- Kiln typed.\n\n```\nkiln code\n```\n")
    folder.write("MEMORY.md", "- Two. <!-- mem id=two user=an -->\n  - Kiln nested.\n")
    assert await mw.search("kiln") == [] and len(await mw.search("kiln", user="an")) == 3
    await mw.purge("two", user="an")
    assert "Two" not in folder.read("MEMORY.md") and await mw.search("kiln") == []


async def test_line_gains_nothing_from_one_that_its_reader_may_not_see(folder, mw):
    folder.write(
        "MEMORY.md",
        "- Zeppelin plans. <!-- mem user=an -->\n  - Kiln. <!-- mem user=binh -->\n\n## Zeppelin <!-- mem "
        "user=an -->\n- Kiln too.\n",
    )
    assert await mw.search("zeppelin", user="binh", min_score=0) == []
    assert (
        "Zeppelin"
        not in str(await mw.search("kiln", user="binh")) + (await mw.get("MEMORY.md", user="binh")).text
    )


@pytest.mark.parametrize(
    "content",
    [
        "- Kiln. <!-- mem user= -->",
        "- Kiln. <!-- mem user = an -->",
        "- Kiln. <!-- mem user: an -->",
        '- Kiln. <!-- mem user="an" -->',
        "- Kiln. <!-- mem user=%ff -->",
        "- Kiln. <!-- mem user=an user=binh -->",
        "- Kiln. <!-- mem user=an --> <!-- mem user=binh -->",
        "- Kiln. <!-- mem id=abc user=an",
        "---\nuser: an\ntitle: *Draft*\n---\n- Kiln.",
        "---\nuser: [an, binh]\n---\n- Kiln.",
        "---\nuser:\n---\n- Kiln.",
        "---\nuser:an\n---\n- Kiln.",
        "---\nuser: an\n\n- Kiln.",
    ],
)
async def test_scope_that_cannot_be_read_hides_the_line_and_warns(folder, mw, caplog, content):
    folder.write("MEMORY.md", content)
    assert await mw.search("kiln") == await mw.search("kiln", user="an") == await mw.list_memories() == []
    assert "MEMORY.md:" in caplog.text and "hidden until its scope can be read" in caplog.text
    with pytest.raises(StorageError):
        await mw.get("MEMORY.md")


@pytest.mark.parametrize(
    "content",
    [
        "- Kiln. <!--mem User=an-->",
        "- Kiln. <!— mem user=an —>",
        "- Kiln. <!-- mem id=abc\n  user=an -->",
        "- Kiln.\n<!-- mem user=an -->",
        "- <!-- mem user=an --> Kiln.",
        "- Kiln ` <!-- mem user=an -->\n  and ` more",
        "    - Kiln. <!-- mem user=an -->",
        "| Kiln | <!-- mem user=an -->\n|---|\n| a |",
        "---\nUser: 'an'\n---\nKiln.",
        "<<<<<<< HEAD\n- Kiln. <!-- mem user=an -->\n=======\n- Other.\n>>>>>>> side",
    ],
)
async def test_scope_is_read_as_people_type_it(folder, mw, content):
    folder.write("MEMORY.md", content)
    assert await mw.search("kiln") == [] and [hit.user for hit in await mw.search("kiln", user="an")] == [
        "an"
    ]


async def test_mark_in_code_is_an_example(folder, mw):
    folder.write(
        "MEMORY.md", "- Kiln `<!-- mem user=an -->`.\n\n```\n- Kiln code <!-- mem user=an -->\n```\n"
    )
    assert len(await mw.search("kiln")) == 2


async def test_write_into_another_scopes_file_is_refused(mw):
    theirs = await mw.remember("One.", user="an")
    for scope in ({}, {"user": "binh"}):
        with pytest.raises(StorageError, match="another scope"):
            await mw.remember("Two.", file=theirs.path, **scope)


async def test_namespace_type_metadata_and_dates_only_narrow(mw):
    one = await mw.remember(
        "Kiln one.", namespace="work", type="Decision", metadata={"n": 5, "đội": "A'1"}, at="2026-03-01"
    )
    two = await mw.remember("Kiln two.", metadata={"n": 6}, at="2026-01-01")
    for narrowing in (
        {"namespace": "work"},
        {"type": "decision"},
        {"metadata": {"n": "5", "đội": "A'1"}},
        {"since": dt.date(2026, 2, 1)},
    ):
        assert [hit.id for hit in await mw.search("kiln", **narrowing)] == [one.id]
        assert await mw.list_memories(**narrowing) == [one]
    assert await mw.list_memories() == [two, one] and await mw.list_memories(limit=1) == [one]
