"""Age, and time in the query."""

import datetime as dt

import pytest

from tests.support import SOFTWARE_NOTES, TODAY, places, texts

pytestmark = pytest.mark.usefixtures("each_backend")


async def test_two_year_old_fact_is_found_at_default_settings(folder, memory):
    folder.log(730, "The spare key is under the blue flowerpot.")
    folder.log(1, *SOFTWARE_NOTES)
    assert "flowerpot" in (await memory.search("where is the spare key?", as_of=TODAY))[0].snippet


async def test_dated_files_fade_and_others_do_not(folder, keyword_memory):
    dated = ["memory/log/2026-04-10.md", "memory/2026-04-10-standup.md"]
    lasting = ["memory/2026-13-45.md", "memory/2027-01-01.md", "MEMORY.md"]
    for number, path in enumerate(dated + lasting):
        folder.note(path, f"The kiln {number} is hot.")
    folder.write("memory/typed.md", "---\ndate: 2026-04-10\n---\n- The kiln is hot.")
    folder.write("memory/2026-04-10-kept.md", "---\nevergreen: true\n---\n- The kiln is warm.")
    hits = await keyword_memory.search(
        "kiln", as_of=dt.date(2026, 5, 10), decay_half_life_days=30, explain=True, max_results=9, min_score=0
    )
    assert {hit.path: hit.explanation["age"] for hit in hits} == {
        **dict.fromkeys([*dated, "memory/typed.md"], 0.5),
        **dict.fromkeys([*lasting, "memory/2026-04-10-kept.md"], 1),
    }


async def test_age_reorders_and_never_hides(folder, keyword_memory):
    folder.log(3000, "The kiln is hot.")
    [hit] = await keyword_memory.search("kiln", as_of=TODAY, decay_half_life_days=30)
    assert hit.score < 0.01


async def test_near_tie_goes_to_the_newer_note(folder, memory):
    folder.log(200, "Tried the new ramen place.")
    folder.log(2, "Tried the new ramen place.")
    assert [hit.date for hit in await memory.search("ramen", as_of=TODAY)] == [TODAY - dt.timedelta(2)]


@pytest.mark.parametrize(
    ("query", "days_ago"),
    [
        ("deploy in March", 90),
        ("deploy last week", 7),
        ("deploy yesterday", 1),
        ("deploy tuần trước", 7),
        ("deploy thang 3", 90),
        ("昨天的deploy", 1),
        ("上个月 deploy", 30),
    ],
)
async def test_named_period_comes_first(folder, memory, query, days_ago):
    for age in (0, 1, 7, 30, 90, 200):
        folder.log(age, "The deploy went well.")
    assert (await memory.search(query, as_of=TODAY))[0].date == TODAY - dt.timedelta(days_ago)


async def test_period_alone_lists_its_notes(folder, memory):
    folder.log(1, "Painted the fence.")
    folder.log(0, "Baked bread.")
    folder.log(9, "Mended the roof.")
    assert texts(await memory.search("what happened yesterday?", as_of=TODAY)) == ["Painted the fence."]


async def test_update_of_another_thing_does_not_displace_the_answer(folder, memory):
    folder.log(300, "The staging database host is db-stg-1.")
    folder.log(3, "The production database host changed to db-prod-7.")
    hits = await memory.search("What is the staging database host?", as_of=TODAY)
    assert places(hits)[0] == (f"memory/{TODAY - dt.timedelta(300)}.md", 1)
