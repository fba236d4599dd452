"""What a hit may claim: the right row, the right time, the right speaker, and an honest score."""

import pytest

from tests.support import SOFTWARE_NOTES, TODAY, texts

pytestmark = pytest.mark.usefixtures("each_backend")


async def test_code_finds_its_own_row_and_no_other(folder, memory):
    rows = "".join(f"| PX-{1000 + n} | Bracket {n} | {n + 3} |\n" for n in range(45))
    folder.write("memory/parts.md", f"# Parts\n\n| Code | Name | Stock |\n| --- | --- | --- |\n{rows}")
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "Parts are ordered on Mondays.")
    for n in range(45):
        hit = (await memory.search(f"PX-{1000 + n}"))[0]
        assert (hit.path, hit.start_line, hit.end_line) == ("memory/parts.md", 5 + n, 5 + n)
    assert hit.heading == "Parts > Code | Name | Stock" and hit.score > 0.7
    for query in ("PX-9999", "stock of PX-9999"):
        assert "PX-" not in str(texts(await memory.search(query)))


async def test_ended_relation_is_marked_and_one_that_starts_later_is_left_out(folder, memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    folder.note(
        "memory/entities/An.md",
        "works_at [[Acme]] (2024-03-01 to 2026-01-10)",
        "works_at [[Sao Travel]] (2026-01-10)",
        "works_at [[Lotus]] (2027-01-01)",
    )

    async def found(query):
        return [
            (hit.start_line, hit.status)
            for hit in await memory.search(query, as_of=TODAY)
            if hit.type == "relation"
        ]

    assert await found("where did An work in 2025?") == [(1, "ended")]
    assert (await found("Acme"))[0] == (1, "ended")
    assert await found("where does An work?") == [(2, "active"), (1, "ended")]
    assert await found("who works at a company?") == [(2, "active")]
    assert "[ended] An works at Acme" in await memory.context("Acme", as_of=TODAY)


async def test_heading_alone_is_no_hit_and_a_repeated_line_is_one(folder, memory):
    folder.write("MEMORY.md", "# Kiln\n# Studio\n- The kiln is fired on Fridays.\n")
    folder.log(2, "The kiln is fired on Fridays.")
    assert texts(await memory.search("kiln")) == ["The kiln is fired on Fridays."]


async def test_equal_words_that_are_different_facts_all_stay(folder, mw):
    folder.write("memory/a.md", "# Staging\n- Port 443\n# Production\n- Port 443\n")
    for day in ("2026-06-01", "2026-06-02"):
        await mw.remember("Ran the nightly backup job.", type="episodic", at=day)
    assert (len(await mw.search("port")), len(await mw.search("backup"))) == (2, 2)


TALK = [
    "User: Which neighbourhood in Porto is the liveliest?",
    "Assistant: For a hotel in Porto I recommend the Ribeira district, where many hotels face the river.",
    "User: I can't sleep in rooms with street noise when I travel.",
    "Assistant: Understood. Finding a good hotel takes time, and I can help you find a hotel anywhere.",
    "User: My sister plays the violin.",
    "Assistant: That is a lovely instrument.",
]


async def test_request_reaches_the_users_words_and_the_assistants_stay_findable(folder, memory):
    folder.log(5, *TALK)
    found = texts(await memory.search("Find me a hotel in Lisbon", as_of=TODAY))
    assert found.index(TALK[2]) < min(found.index(TALK[1]), 2)
    for query in ("Which district did you recommend?", "What did the assistant say about Ribeira?"):
        assert texts(await memory.search(query, as_of=TODAY))[0] == TALK[1]


@pytest.mark.parametrize("strategy", ["hybrid", "keyword"])
async def test_line_on_the_topic_scores_lower_than_an_answer(folder, memory, strategy):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "The office wifi is called Harbour.")
    answer = (await memory.search("What is the office wifi called?", strategy=strategy))[0]
    topical = (
        await memory.search("Who pays the invoice for the office wifi?", strategy=strategy, min_score=0)
    )[0]
    assert answer.id == topical.id and topical.score < 0.7 < answer.score
