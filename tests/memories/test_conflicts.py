"""Nominating changed facts, and deciding once."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from memweave import ConfigError, MemoryNotFoundError, ScopeError
from memweave.integrations.tools import MemoryTools
from tests.support import SOFTWARE_NOTES, texts

pytestmark = pytest.mark.usefixtures("each_backend")
OLD, NEW = "Standup is at 9:30 every morning.", "We pushed the morning sync to ten."
ASKED = "What time is standup?"


@pytest.fixture
def mem(mem):
    """The command starts an event loop of its own, so it needs another thread."""
    with ThreadPoolExecutor(1) as thread:
        yield lambda *arguments, **options: thread.submit(mem, *arguments, **options).result()


@pytest.fixture
async def pair(memory):
    await memory.remember_many(SOFTWARE_NOTES, at="2026-01-01")
    return await memory.remember(OLD, at="2026-01-10"), await memory.remember(NEW, at="2026-03-02")


async def listed(memory, **scope):
    return [(conflict.old.text, conflict.new.text) for conflict in await memory.conflicts(**scope)]


async def test_change_in_other_words_is_shown_beside_the_old_fact_everywhere(memory, mem, pair):
    old, new = pair
    assert new.related[0].id == old.id and (await listed(memory))[0] == (OLD, NEW)
    hit = (await memory.search(ASKED))[0]
    assert (hit.id, [note.id for note in hit.later]) == (old.id, [new.id])
    assert f"{old.id})\n  - later: {NEW} (2026-03-02 {new.id})\n" in await memory.context(ASKED)
    assert f"{OLD}\n    later, 2026-03-02, {new.id}: {NEW}\n" in mem("search", ASKED).stdout
    assert mem("search", ASKED, "--json").json()[0]["later"][0]["date"] == "2026-03-02"
    [first, *_] = (await MemoryTools(memory).call("memory_search", {"query": ASKED}))["results"]
    assert [(note["id"], note["date"]) for note in first["later"]] == [(new.id, "2026-03-02")]
    assert (await memory.search(ASKED, as_of="2026-02-01"))[0].later == ()


async def test_old_words_lead_through_any_chain_and_history_shows_the_rest(memory, pair):
    old, new = pair
    await memory.resolve(old.id, new.id, replace=True, reason="moved")
    last = await memory.remember("Nobody meets before lunch any more.", replaces=new.id)
    await memory.rebuild_index()
    hits = await memory.search(ASKED)
    assert hits[0].id == last.id and "Standup" not in str(hits) + await memory.context(ASKED)
    past = {hit.id: (hit.status, hit.replaced_by) for hit in await memory.search(ASKED, history=True)}
    assert (past[old.id], past[last.id]) == (("replaced", new.id), ("active", None))
    await memory.forget(last.id)
    assert set(texts(await memory.search(ASKED, min_score=0))) == set(SOFTWARE_NOTES)
    assert last.id not in {hit.id for hit in await memory.search("lunch", history=True, min_score=0)}


async def test_circle_of_replacements_and_a_private_successor_lead_nowhere(folder, keyword_memory):
    folder.note(
        "memory/facts.md",
        "~~The kiln is red.~~ <!-- mem id=a by=b -->",
        "~~The kiln is blue.~~ <!-- mem id=b by=a -->",
        "~~The kiln is green.~~ <!-- mem id=c by=d -->",
        "It was sold. <!-- mem id=d user=an -->",
    )
    assert await keyword_memory.search("kiln") == []
    assert texts(await keyword_memory.search("kiln", user="an")) == ["It was sold."]


async def test_list_numbers_make_no_two_lines_alike(folder, keyword_memory):
    folder.write("memory/2026-01-05.md", "1. Deploys run weekly.\n")
    folder.write("memory/2026-02-05.md", "1. Lunch is free.\n")
    assert [hit.later for hit in await keyword_memory.search("deploys")] == [()]
    assert await keyword_memory.conflicts() == []


async def test_both_hold_is_asked_once_and_survives_a_rebuild_and_a_merge(folder, memory, pair):
    old, new = pair
    await memory.init()
    for command in (
        ["init", "-b", "main"],
        ["add", "-A"],
        ["commit", "-m", "Start"],
        ["checkout", "-b", "side"],
    ):
        folder.git(*command)
    for _ in range(2):
        await memory.resolve(old.id, new.id, replace=False)
    assert len((await memory.commit()).changes) == 1
    folder.git("checkout", "main")
    for weight in (0.6, 0.7):
        await memory.update(new.id, importance=weight)
    await memory.commit()
    folder.git("merge", "side")
    await memory.rebuild_index()
    assert (OLD, NEW) not in await listed(memory) and (await memory.search(ASKED))[0].later == ()
    assert len(await memory.list_memories()) == 5 and "both hold" not in await memory.context()
    await memory.purge(old.id)
    assert old.id not in folder.read("memory/resolved/shared.md")


@pytest.mark.parametrize(
    ("old", "new", "asked"),
    [
        ("The release branch is cut on Thursday.", "The release branch is cut on Monday.", "release"),
        (
            "Phí giao hàng nội thành là 20 nghìn.",
            "Phí giao hàng nội thành tăng lên 25 nghìn.",
            "phí giao hàng",
        ),
        ("每日站会在上午九点半开始。", "每日站会改到上午十点开始。", "站会"),
    ],
)
@pytest.mark.parametrize("model", ["none", "all-MiniLM-L6-v2"])
async def test_typed_lines_are_paired_and_replaced_in_any_language(
    folder, open_memory, model, old, new, asked
):
    memory = await open_memory(embedding__model=model)
    folder.note("MEMORY.md", old, *SOFTWARE_NOTES)
    folder.log(3, new)
    [conflict] = [found for found in await memory.conflicts() if found.old.text == old]
    assert {hit.snippet: texts(hit.later) for hit in await memory.search(asked)}[f"- {old}"] == [new]
    await memory.resolve(conflict.old.id, conflict.new.id, replace=True)
    log = folder.root / conflict.new.path
    log.write_text(log.read_text().replace(new, "Edited by hand."))
    assert texts(await memory.search(asked))[0] == "Edited by hand."


async def test_scopes_hold_for_pairs_and_decisions(mw):
    shared = await mw.remember("The kiln fires at 900 degrees.", at="2026-01-01")
    ans = await mw.remember("The kiln fires at 950 degrees.", at="2026-01-02", user="an")
    bos = await mw.remember("The kiln fires at 990 degrees.", at="2026-01-03", user="bo")
    assert await listed(mw) == [] and await listed(mw, user="an") == [(shared.text, ans.text)]
    assert sorted(await listed(mw, all_scopes=True)) == [(shared.text, ans.text), (shared.text, bos.text)]
    assert "990" not in str(await mw.search("kiln", user="an"))
    for error, arguments, scope in [
        (ScopeError, (shared.id, ans.id, True), {"user": "an"}),
        (MemoryNotFoundError, (ans.id, bos.id, False), {"user": "an"}),
        (ConfigError, (shared.id, ans.id, True), {"all_scopes": True}),
        (ConfigError, (ans.id, bos.id, False), {"all_scopes": True}),
        (ConfigError, (shared.id, shared.id, True), {}),
    ]:
        with pytest.raises(error):
            await mw.resolve(*arguments, **scope)
    await mw.resolve(shared.id, ans.id, False, user="an")
    assert await listed(mw, all_scopes=True) == [(shared.text, bos.text)]


async def test_commands_and_tools_decide(memory, mem, pair):
    old, new = pair
    assert f"old {old.id}  2026-01-10  {OLD}" in mem("conflicts", "-n", "1").stdout
    assert "either --replace, --keep-both or" in mem("resolve", old.id, new.id, status=2).stderr
    tools = MemoryTools(memory)
    [first] = (await tools.call("memory_conflicts", {"limit": 1}))["conflicts"]
    done = await tools.call("memory_resolve", {"old": first["old"]["id"], "new": new.id, "replace": True})
    assert done["old"]["replaced_by"] == new.id
    assert mem("resolve", old.id, new.id, "--replace", "--json").json()["old"]["status"] == "forgotten"
    assert "was replaced by" in mem("resolve", new.id, old.id, "--replace", status=1).stderr
    assert f"replaced by {new.id}" in mem("search", ASKED, "--history").stdout


class Judge:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    async def complete(self, messages, *, tool=None):
        self.asked.append(json.loads(messages[-1]["content"])["old"]["text"])
        return json.dumps({"decision": self.answer, "reason": "It says so."})


async def judged(memory, answer):
    await memory.close()
    memory.language_model = Judge(answer)
    return memory.language_model


@pytest.mark.parametrize(("answer", "first"), [("replace", NEW), ("keep_both", OLD)])
async def test_tidy_waits_for_approval(folder, memory, pair, answer, first):
    judge, before = await judged(memory, answer), folder.snapshot()
    assert (await memory.tidy(dry_run=True, limit=1)).resolutions and folder.snapshot() == before
    [proposed] = (await memory.tidy(limit=1)).resolutions
    [waiting] = await memory.list_memories(status="pending")
    assert waiting.id == proposed.proposal and OLD in waiting.text and waiting.reason == "It says so."
    assert texts(await memory.search(ASKED))[0] == OLD and (OLD, NEW) not in await listed(memory)
    await memory.approve(waiting.id)
    hit = (await memory.search(ASKED))[0]
    assert (texts([hit]), hit.later, await memory.list_memories(status="pending")) == ([first], (), [])
    assert judge.asked == [OLD, OLD]


async def test_tidy_applies_reports_and_does_not_ask_again_after_a_rejection(memory, pair):
    with pytest.raises(ConfigError, match="needs a language model"):
        await memory.tidy()
    await judged(memory, "maybe")
    assert "neither replace nor keep_both" in (await memory.tidy(limit=1)).failures[0]
    judge = await judged(memory, "replace")
    [proposed] = (await memory.tidy(limit=1)).resolutions
    await memory.update(pair[1].id, "We pushed the morning sync to eleven.")
    with pytest.raises(ConfigError, match="has changed since"):
        await memory.approve(proposed.proposal)
    await memory.forget(proposed.proposal)
    await memory.tidy(dry_run=True)
    assert judge.asked.count(OLD) == 1 and (await listed(memory))[0][0] == OLD
    await memory.remember("Logs are shipped to Loki and kept for a year.")
    [applied] = (await memory.tidy(apply=True, limit=1)).resolutions
    assert (applied.old.text, applied.old.status) == (SOFTWARE_NOTES[2], "forgotten")


async def test_lines_of_one_typed_note_come_last_among_the_pairs(folder, memory):
    folder.log(9, "The seat check read from the replica.", "The seat check now reads from the primary.")
    folder.log(2, "Seats are checked against the cache.")
    pairs = await memory.conflicts()
    assert [pair.old.path == pair.new.path for pair in pairs] == [False, False, True]
