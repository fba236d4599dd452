"""What an application with many users needs."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memweave import ConfigError, MemoryNotFoundError, UserRequiredError
from memweave.core.filters import meets_all, split, stored
from memweave.indexer import change_tracker
from tests.support import Folder, WordCounts, texts

pytestmark = pytest.mark.usefixtures("each_backend")


def said(text):
    return [{"role": "user", "content": text}]


async def test_require_user_refuses_every_call_that_names_nobody(folder, open_memory):
    memory = await open_memory(embedding__model="none", require_user=True)
    name = (await memory.remember("Shared.", all_scopes=True)).id
    before = folder.snapshot()
    calls = {
        **dict.fromkeys(
            ("context", "list_memories", "conflicts", "prune", "purge", "graph", "preferences"), ()
        ),
        **dict.fromkeys(("export", "tidy", "distill", "import_history"), ()),
        **dict.fromkeys(("search", "remember", "show", "forget", "approve", "versions", "history"), (name,)),
        "get": ("memory/facts.md",),
        "update": (name, "x"),
        "resolve": (name, name, True),
        "learn": (said("x"),),
        "set_preference": (None, "a", 1),
        "remember_many": ([{"text": "a", "user": "an"}, "b"],),
        "unset_preference": (None, "a"),
    }
    for method, arguments in calls.items():
        with pytest.raises(UserRequiredError, match="require_user"):
            await getattr(memory, method)(*arguments)
    with pytest.raises(UserRequiredError):
        await memory.remember("An agent is no user.", agent="bot")
    assert folder.snapshot() == before and texts(await memory.search("shared", user="an")) == ["Shared."]


async def test_pages_neither_skip_nor_repeat_while_others_write(folder, mw):
    folder.note("memory/typed.md", *(f"Typed {n}." for n in range(9)))
    await mw.remember_many([f"Fact {n}." for n in range(20)], user="an")
    folder.write("memory/a copy.md", folder.read("memory/users/an.md"))
    steady = await mw.list_memories(user="an", after="")
    doomed = await mw.remember_many([f"Doomed {n}." for n in range(8)], user="an", at="2020-01-01")
    seen, after = [], ""
    while page := await mw.list_memories(user="an", after=after, limit=4):
        seen, after = seen + page, page[-1].id
        if doomed and (going := doomed.pop()).id != after:
            await mw.purge(going.id, user="an")
        await mw.remember(f"Old news {len(seen)}.", user="an", at="2019-01-01", file="memory/typed.md")
        if page[-1].text.startswith("Typed"):
            await mw.forget(after)
    assert len(steady) == 29 and len({m.id for m in seen}) == len(seen)
    assert [m.id for m in seen if m.text.startswith(("Fact", "Typed"))] == [m.id for m in steady]
    with pytest.raises(MemoryNotFoundError):
        await mw.list_memories(user="bo", after=steady[-1].id)


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({"n": {"gte": 3, "lt": 10}}, "bc"),
        ({"n": {"gt": 9}}, "d"),
        ({"n": {"eq": 3.0}}, "b"),
        ({"n": {"ne": 3}}, "acde"),
        ({"n": {"in": [1, "3"]}, "day": {"lte": "2026-01-31"}}, "a"),
        ({"n": {"nin": [1, 3, 4.5]}}, "de"),
        ({"tags": {"contains": "lò"}}, "ac"),
        ({"tags": {"contains": "%' OR 1"}}, ""),
        ({"size": {"w": 1}}, "e"),
    ],
)
async def test_operators_filter_inside_the_query(mw, wanted, expected):
    kinds = {
        "a": {"n": 1, "day": "2026-01-15", "tags": ["lò", "x"]},
        "b": {"n": "3", "day": "2026-02-01", "tags": ["lò nung"]},
        "c": {"n": 4.5, "tags": "cái lò"},
        "d": {"n": 10},
        "e": {"n": "many", "size": {"w": 1}},
    }
    await mw.remember_many([{"text": f"kiln {name}", "metadata": values} for name, values in kinds.items()])
    await mw.remember_many(
        [f"kiln kiln {n}" for n in range(300)], metadata={"n": 3}, namespace="crowd", user="bo"
    )
    listed = await mw.list_memories(metadata=wanted)
    assert "".join(memory.text[-1] for memory in listed) == expected
    assert {hit.id for hit in await mw.search("kiln", metadata=wanted, min_score=0)} == {m.id for m in listed}


async def test_a_mistyped_operator_is_never_silent(mw, mem, caplog):
    await mw.remember("Kiln.", metadata={"n": 5})
    for wrong in ({"gte": 3, "lts": 9}, {"in": 3}, {"gt": None}):
        with pytest.raises(ConfigError, match="metadata filter 'n'"):
            await mw.search("kiln", metadata={"n": wrong})
    assert await mw.list_memories(metadata={"n": {"$gte": 3}}) == [] and "did you mean gte" in caplog.text
    assert "Kiln." in (await asyncio.to_thread(mem, "list", "--meta", 'n={"gte": 3}')).stdout
    assert "no operator" in (await asyncio.to_thread(mem, "list", "--meta", 'n={"gtee": 3}')).stderr


VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.text(max_size=5), st.lists, max_leaves=4)


@given(VALUES, VALUES)
def test_each_value_equals_itself_and_ne_is_the_opposite(value, other):
    def meets(condition):
        return meets_all(split({"k": condition})[1], {"k": stored(value)})

    assert meets({"eq": value}) and meets({"in": [other, value]})
    assert meets({"ne": other}) != meets({"eq": other})


async def test_purging_a_conversation_leaves_all_else(folder, mw):
    for user, name in (("an", "ticket"), ("an", "ticket 2"), ("bo", "ticket")):
        await mw.learn(said(f"{user} wrote in {name}!"), conversation=name, user=user)
    await mw.learn(said("an told the bot."), conversation="ticket", user="an", agent="bot")
    assert (await mw.purge(conversation="ticket")).memories == ()
    with pytest.raises(ConfigError, match="conversation"):
        await mw.purge(conversation="", user="an")
    await mw.purge(conversation="ticket", user="an")
    left = b"".join(folder.snapshot().values())
    assert [text in left for text in (b"an wrote in ticket!", b"the bot", b"ticket 2!", b"bo wrote")] == [
        0,
        0,
        1,
        1,
    ]
    assert "memory/conversations/users/an/ticket.md" not in folder.snapshot()


async def test_an_export_loads_again_as_it_was(folder, tmp_path, mw, mem):
    user = "Ân/../x"
    old = await mw.remember("Lives in Huế.\nSecond line \u2028.", user=user, metadata={"n": [1]}, ttl="1y")
    await mw.remember("Lives in Vinh.", user=user, replaces=old.id, reason="has moved", pinned=True)
    await mw.remember("Waits.", user=user, agent="bot", pending=True, namespace="shop", type="decision")
    await mw.learn(said("Hello there."), conversation="c", user=user)
    await mw.set_preferences(user, {"Decimals": 2, "none": None})
    folder.write(
        "memory/entities/m.md",
        f"---\ntitle: Mom\nkind: person\nuser: {user}\n---\n- likes [[Tea]]\n- [x] Call\n",
    )
    await mw.remember("Not hers.", user="bo")
    await mw.remember("Shared.", shared=True)
    exported = await mw.export(user=user)
    assert "Not hers" not in exported and "Shared" not in exported and await mw.users() == ["bo", user]

    other, batch = Folder(tmp_path / "other"), tmp_path / "an.jsonl"
    batch.write_text((await asyncio.to_thread(mem, "export", "--user", user)).stdout, encoding="utf-8")
    for _ in range(2):
        await asyncio.to_thread(
            mem, "remember", "--batch", batch, "-w", other.root, env={"MEMWEAVE_EMBEDDING_MODEL": "none"}
        )
    again = (await asyncio.to_thread(mem, "export", "--user", user, "-w", other.root)).stdout

    def comparable(text):
        return sorted(
            json.dumps(json.loads(line) | {"path": ""}, sort_keys=True) for line in text.splitlines()
        )

    assert comparable(again) == comparable(exported) and len(comparable(again)) == 10


@pytest.mark.slow
async def test_a_large_workspace_stays_fresh_without_scans_and_purges_in_place(
    folder, open_memory, monkeypatch
):
    for n in range(320):
        lines = "".join(f"- Order {n}-{k} of the kiln.\n" for k in range(17))
        folder.write(f"memory/users/u{n}.md", f"---\nuser: u{n}\n---\n{lines}")
    memory = await open_memory(WordCounts())
    await memory.index()
    secret = await memory.remember("Zyzzyva quokka.", user="u7")
    for _ in range(8):
        assert texts(await memory.search("zyzzyva", user="u7"))[0] == secret.text
    scans, scan = [], change_tracker.FileIndexer._scan
    monkeypatch.setattr(change_tracker.FileIndexer, "_scan", lambda self: scans.append(1) or scan(self))

    folder.write("memory/users/u9.md", "- Now shared: marmalade.\n")
    (folder.root / "memory/users/u8.md").rename(folder.root / "memory/users/moved.md")
    assert texts(await memory.search("marmalade", user="u7"))[0] == "Now shared: marmalade."
    assert {m.path for m in await memory.list_memories(user="u8") if m.user} == {"memory/users/moved.md"}
    await memory.purge(secret.id, user="u7")
    await memory.purge(user="u8")
    assert len(scans) <= 2 and "u8" not in await memory.users()  # an event that is late costs a scan
    assert not any(b"yzzyva" in file.read_bytes() for file in folder.root.rglob("*") if file.is_file())
    folder.note("memory/new/folder.md", "Gooseberry.")
    assert texts(await memory.search("gooseberry", user="u7"))[0] == "Gooseberry."
