import pytest

pytestmark = pytest.mark.usefixtures("each_backend")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("We cache with Valkey.", "We cache with Valkey."),
        ("We cache with Valkey.", "  we cache  with valkey"),
        ("下季度的预算已经批准。", "下季度的预算已经批准"),
        ("User prefers dark mode in the code editor.", "The user prefers dark mode in the code editor."),
    ],
)
async def test_same_fact_returns_the_existing_memory(folder, memory, first, second):
    stored = await memory.remember(first)
    before = folder.snapshot()
    again = await memory.remember(second)
    assert (again.id, again.duplicate, stored.duplicate) == (
        stored.id,
        True,
        False,
    ) and folder.snapshot() == before


async def test_close_vector_alone_never_makes_a_duplicate(memory):
    differing = [
        *(
            f"The limit is {number} requests per minute for the public API."
            for number in ("100", "200", "1.00", "-100")
        ),
        *("下季度的预算已经批准", "下季度的预算已经取消"),
        *("Dana is allergic to nuts.", "Dana is not allergic to nuts.", "Dina is allergic to nuts."),
        *("The web service calls the billing service.", "The billing service calls the web service."),
        *(
            "Alert if load > 5.",
            "Alert if load < 5.",
            "We use C.",
            "We use C++.",
            "Chúng tôi bán.",
            "Chúng tôi bàn.",
        ),
        *("The flag is -v.", "The flag is -V.", "The size is 5 Mb.", "The size is 5 MB."),
    ]
    assert [text for text in differing if (await memory.remember(text)).duplicate] == []


async def test_other_scope_day_or_metadata_is_no_duplicate(mw):
    ways = [
        *({"user": "an"}, {"user": "binh"}, {"agent": "an"}, {"user": "an", "namespace": "work"}),
        *({"type": "episodic", "at": day} for day in ("2026-01-01", "2026-01-02")),
        *({"metadata": {"ticket": number}} for number in (1, 2)),
    ]
    first = [(await mw.remember("Ran the backup.", all_scopes=True, **way)).id for way in ways]
    assert len(set(first)) == len(ways)
    assert [
        item.id
        for item in await mw.remember_many(
            [{"text": "Ran the backup."} | way for way in ways], all_scopes=True
        )
    ] == first


async def test_forgotten_or_expired_fact_can_be_remembered_anew(mw):
    await mw.forget((await mw.remember("The kiln is hot.")).id)
    assert not (await mw.remember("The kiln is hot.", expires="2020-01-01")).duplicate
    assert not (await mw.remember("The kiln is hot.")).duplicate


async def test_repeat_keeps_what_it_adds(mw):
    stored = await mw.remember("The kiln is hot.", ttl="1d")
    again = await mw.remember("The kiln is hot.", pinned=True, importance=0.9, metadata={"a": 1})
    assert (again.id, again.pinned, again.importance, again.expires, again.metadata) == (
        stored.id,
        True,
        0.9,
        None,
        {"a": 1},
    )


async def test_repeat_of_a_typed_bullet_or_within_a_batch_adds_no_line(folder, mw):
    folder.note("MEMORY.md", "The kiln is hot.")
    stored = await mw.remember_many(["The kiln is hot.", "New.", {"text": "New.", "pinned": True}])
    assert [item.duplicate for item in stored] == [True, False, True]
    assert [(item.text, item.pinned) for item in await mw.list_memories()] == [
        ("The kiln is hot.", False),
        ("New.", True),
    ]


def test_repeat_sets_the_type_and_never_clears_the_expiry(mem):
    first = mem("remember", "We cache with Valkey.", "--ttl", "7d", "--json").json()
    again = mem("remember", "We cache with Valkey.", "--ttl", "7d", "--type", "decision", "--json").json()
    assert (again["id"], again["duplicate"], again["type"]) == (first["id"], True, "decision")
    assert mem("remember", "We cache with Valkey.", "--ttl", "7d", "--json").json()["type"] == "decision"
    assert (
        again["expires"] and mem("update", first["id"], "--ttl", "never", "--json").json()["expires"] is None
    )
