"""What a search finds, with the real model."""

import asyncio
import datetime as dt
import itertools
import os
import threading

import pytest

from memweave import ConfigError
from memweave.core.concurrency import off_loop
from memweave.index.postgres.reader import PostgresView
from memweave.index.sqlite.reader import SqliteView
from tests.support import SOFTWARE_NOTES, WordCounts, places, texts

pytestmark = pytest.mark.usefixtures("each_backend")

IDENTIFIERS = {
    "OPS-0712": "OPS-0712 was the outage in March.",
    "OPS-0713": "OPS-0713 was the outage in March.",
    "app/db.py": "Connections are opened in app/db.py only.",
    "@acme/ui": "Buttons come from @acme/ui these days.",
    "retry_with_backoff": "Wrap each call in `retry_with_backoff`.",
    "v2.4.10": "The leak was fixed in v2.4.10.",
    "v2.4.1": "The leak came with v2.4.1.",
    "C++": "The solver is written in C++.",
    "useSeatMap": "The useSeatMap hook caches the deck.",
}


async def test_error_code_is_found_by_keyword_and_paraphrase_by_meaning(folder, memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "E4031 means a declined card.", "Dana is allergic to peanuts.")
    assert texts(await memory.search("E4031"))[0] == "E4031 means a declined card."
    assert texts(await memory.search("nut intolerance"))[0] == "Dana is allergic to peanuts."
    assert await memory.search("nut intolerance", strategy="keyword") == []


@pytest.mark.parametrize("strategy", ["hybrid", "keyword"])
async def test_identifier_finds_its_own_line_first(folder, memory, strategy):
    decoys = ("The app has a db and a ui.", "Retry with a backoff.", "Acme ops use C.")
    folder.note("MEMORY.md", *decoys, *reversed(IDENTIFIERS.values()))
    for (name, line), form in itertools.product(IDENTIFIERS.items(), ("{}", '"{}"', "`{}`")):
        assert texts(await memory.search(form.format(name), strategy=strategy))[:1] == [line]


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ("db.py", "app/db.py"),
        ("backoff", "retry_with_backoff"),
        ("0712", "OPS-0712"),
        ("seat map", "useSeatMap"),
    ],
)
async def test_identifier_is_found_by_a_part(folder, keyword_memory, part, name):
    folder.note("MEMORY.md", *IDENTIFIERS.values())
    assert texts(await keyword_memory.search(part))[:1] == [IDENTIFIERS[name]]


async def test_query_syntax_is_only_text(folder, memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "We don't use title:x in NEAR( queries.")
    for query in ('"', "*", "a AND", "-", "'; DROP TABLE chunks; --", "\0", "\ud800", "^a", "{terms}: b", ""):
        scores = [hit.score for hit in await memory.search(query, min_score=0)]
        assert len(scores) == (4 if query.strip("\0\ud800") else 0)
        assert all(0 <= score <= 1 for score in scores)
    for query in ("NEAR(", "title:x", "don't"):
        assert places(await memory.search(query, strategy="keyword"))[0] == ("MEMORY.md", 4)


@pytest.mark.parametrize("strategy", ["hybrid", "keyword"])
async def test_three_words_of_ten_are_enough(folder, memory, strategy):
    folder.note("MEMORY.md", *SOFTWARE_NOTES, "Refunds take five working days.")
    hits = await memory.search(
        "how many working days should angry customers expect for refunds", strategy=strategy
    )
    assert texts(hits)[0] == "Refunds take five working days."


@pytest.mark.parametrize("others", [2, pytest.param(2999, marks=pytest.mark.slow)])
@pytest.mark.slow
async def test_rare_token_passes_the_default_threshold(folder, memory, others):
    parts = ("api", "cache", "queue", "login", "search", "mail", "billing", "export", "admin", "proxy")
    verbs = ("Fixed", "Reviewed", "Deployed", "Tested", "Reverted", "Profiled")
    lines = (f"{verbs[n % 6]} {parts[n // 6 % 10]} build {n // 60}." for n in range(others))
    folder.note("MEMORY.md", "The regression came in with 9f3c2ab last spring.", *lines)
    await memory.index()
    assert places(await memory.search("9f3c2ab"))[0] == ("MEMORY.md", 1)
    assert await memory.search("photosynthesis in ferns") == []


async def test_unrelated_query_returns_nothing_and_says_how_near_it_came(folder, memory):
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    hits = await memory.search("photosynthesis in ferns")
    assert hits == []
    assert 0 <= hits.best_score < hits.min_score == 0.35


async def test_source_and_dates_filter_before_the_best_are_taken(folder, open_memory):
    folder.note("memory/2026-01-05.md", *(f"The deploy failed, try {n}." for n in range(300)))
    folder.note("memory/team/2026-03-01.md", "Someone mentioned a deploy at lunch, among other things.")
    memory = await open_memory(WordCounts())
    only = [("memory/team/2026-03-01.md", 1)]
    assert places(await memory.search("deploy failed", min_score=0, source_filter="team")) == only
    assert places(await memory.search("deploy failed", min_score=0, since=dt.date(2026, 3, 1))) == only
    early = await memory.search("lunch deploy", min_score=0, until=dt.date(2026, 1, 5))
    assert {hit.path for hit in early} == {"memory/2026-01-05.md"}


async def test_mmr_puts_something_new_second(folder, memory):
    repeats = ("The deploy failed on Monday.", "On Monday the deploy failed.", "The deploy failed Monday.")
    folder.note("MEMORY.md", *repeats, "A full disk can make any deploy fail.")
    assert texts(await memory.search("deploy failed"))[1] in repeats
    assert texts(await memory.search("deploy failed", mmr_lambda=0.3))[1] not in repeats


async def test_snippet_shows_the_part_that_matched(folder, open_memory):
    folder.write("MEMORY.md", "Nothing much here. " * 20 + "The zeppelin is grounded. " + "Nor here. " * 20)
    memory = await open_memory(embedding__model="none", query__snippet_max_chars=60)
    [hit] = await memory.search("zeppelin")
    assert "zeppelin is grounded" in hit.snippet and len(hit.snippet) <= 60


async def test_explanation_names_the_parts_of_the_score(folder, memory):
    folder.note("memory/2026-01-05.md", *SOFTWARE_NOTES)
    hit = (
        await memory.search("which cache", explain=True, decay_half_life_days=10, as_of=dt.date(2026, 1, 15))
    )[0]
    assert hit.explanation["keyword"] > 0 and hit.explanation["meaning"] > 0
    assert hit.explanation["age"] == 0.5
    assert hit.score == pytest.approx(hit.explanation["relevance"] / 2, abs=1e-5)


async def test_weights_choose_between_words_and_meaning(folder, open_memory):
    folder.note("MEMORY.md", "My automobile would not start.", "Add the car icon to the trouble ticket form.")
    by_words = await open_memory(query__hybrid__vector_weight=0.0)
    by_meaning = await open_memory(query__hybrid__vector_weight=1.0)
    query = "car engine trouble"
    assert places(await by_words.search(query))[0] == ("MEMORY.md", 2)
    assert places(await by_meaning.search(query))[0] == ("MEMORY.md", 1)


async def test_keyword_side_runs_while_the_query_is_embedded(folder, open_memory, monkeypatch):
    view = PostgresView if os.environ["MEMWEAVE_BACKEND"] == "postgres" else SqliteView
    folder.note("MEMORY.md", *SOFTWARE_NOTES)
    keywords_done, by_keyword = threading.Event(), view.by_keyword
    embedding = threading.Event()

    async def observed(self, *arguments):
        assert await off_loop(lambda: embedding.wait(30))
        found = await by_keyword(self, *arguments)
        keywords_done.set()
        return found

    class Waiting(WordCounts):
        async def embed_query(self, text):
            if text == "Valkey":
                embedding.set()
                assert await asyncio.to_thread(keywords_done.wait, 30)
            return await super().embed_query(text)

    monkeypatch.setattr(view, "by_keyword", observed)
    hit = (await (await open_memory(Waiting())).search("Valkey"))[0]
    assert hit.vector_score > 0 and hit.text_score > 0


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"max_results": 0}, "max_results"),
        ({"max_results": 10_001}, "10,000"),
        ({"min_score": float("nan")}, "min_score"),
        ({"mmr_lambda": 2}, "mmr_lambda"),
        ({"decay_half_life_days": 0}, "decay_half_life_days"),
        ({"as_of": "soon"}, "as_of"),
        ({"since": dt.date(2026, 2, 1), "until": dt.date(2026, 1, 1)}, "after until"),
        ({"query": "x" * 10_001}, "limit is 10,000"),
        ({"query": None}, "the query"),
    ],
)
async def test_bad_argument_is_named(keyword_memory, arguments, named):
    with pytest.raises(ConfigError, match=named):
        await keyword_memory.search(**{"query": "cache"} | arguments)
