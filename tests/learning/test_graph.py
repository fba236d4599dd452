import datetime as dt

import pytest

from tests.learning.conftest import chat
from tests.support import texts

pytestmark = pytest.mark.usefixtures("each_backend")


def job(script, target, source="An", **more):
    text = f"{source} has a job with {target}."
    kinds = {"source_kind": "person", "target_kind": "company"}
    relation = {
        "source": source,
        "relation": "works at",
        "target": target,
        "exclusive": True,
        **kinds,
        **more,
    }
    script.facts[text] = [{"text": text, "relations": [relation]}]
    return text


async def holding(mw, entity="An", **options):
    return [(r.source, r.relation, r.target) for r in (await mw.graph(entity, **options)).relations]


async def test_conflicting_relation_ends_and_stays(folder, script, mw):
    await mw.learn(chat(job(script, "Acme", date="2024-03-01"), job(script, "Sao Travel", date="2026-01-10")))
    assert "- works_at [[Acme]] (2024-03-01 to 2026-01-10<!-- mem id=" in folder.read("memory/entities/An.md")
    assert await holding(mw) == [("An", "works_at", "Sao Travel")]
    assert await holding(mw, as_of=dt.date(2025, 1, 1)) == [("An", "works_at", "Acme")]
    assert len(await holding(mw, history=True)) == 2
    assert (await mw.graph("sao travel")).entities[0].kind == "company"
    found = " ".join(texts(await mw.search("An works at", type="relation", min_score=0)))
    assert "Sao Travel" in found and "Acme" not in found


async def test_relation_with_no_date_claims_no_start_and_outlasts_an_earlier_one(folder, script, mw):
    await mw.learn(chat(job(script, "Sao Travel")))
    [link] = (await mw.graph("An", as_of=dt.date(2020, 1, 1))).relations
    assert (link.since, link.until) == (None, None)
    await mw.learn(chat(job(script, "Acme", date="2024-03-01")))
    assert await holding(mw) == [("An", "works_at", "Sao Travel")]
    await mw.learn(chat(job(script, "Viettel")))
    assert await holding(mw) == [("An", "works_at", "Viettel")]


async def test_relation_ends_with_a_fact_that_the_same_batch_outdates(script, mw):
    script.decisions = {"An has retired.": ("DELETE", "Acme", "")}
    await mw.learn(chat(job(script, "Acme", date="2024-03-01"), *script.decisions))
    assert await holding(mw) == [] and len(await holding(mw, history=True)) == 1


async def test_relation_told_late_does_not_end_the_present_one(script, mw):
    await mw.learn(chat(job(script, "Sao Travel", date="2026-01-10"), job(script, "Acme", date="2024-03-01")))
    assert await holding(mw) == [("An", "works_at", "Sao Travel")]


async def test_names_match_by_alias_then_by_meaning_but_not_across_numbers(folder, script, mw):
    folder.write("memory/entities/An.md", "---\naliases: [Nguyễn Văn An]\n---\n")
    await mw.learn(
        chat(
            job(script, "Acme Corporation", source="nguyễn văn an"),
            job(script, "Acme Corp", source="Bo"),
            job(script, "Studio 4", source="Chi"),
            job(script, "Studio 5", source="Dung"),
        )
    )
    assert [source for source, _, _ in await holding(mw, "Acme Corp")] == ["An", "Bo"]
    assert await holding(mw, "Studio 5") == [("Dung", "works_at", "Studio 5")]


async def test_graph_keeps_scopes(script, mw):
    await mw.learn(chat(job(script, "Acme")), user="an")
    assert (
        await holding(mw, user="an")
        == await holding(mw, None, all_scopes=True)
        == [("An", "works_at", "Acme")]
    )
    for scope in ({}, {"user": "bo"}):
        assert (await mw.graph("Acme", **scope)).entities == (await mw.graph(**scope)).entities == ()
        assert await mw.search("Acme", **scope) == [] and await mw.context("Acme", **scope) == ""


async def test_typed_relations_count_with_no_model(folder, memory):
    folder.write(
        "memory/entities/An.md", "---\naliases: [Xq]\n---\n- works_at [[Acme]]\n- likes [[Tea]] (to 2020)\n"
    )
    folder.write("memory/entities/Acme.md", '- based_in [[Huế "old"]] (2019)\n')
    assert await holding(memory, "xq") == [("An", "works_at", "Acme")]
    assert len(await holding(memory, depth=2)) == 2
    assert "An works at Acme" in await memory.context("Who is Xq?")
    assert "An works at Acme" in texts(await memory.search("which employer?", min_score=0))


def test_graph_command(folder, mem):
    folder.note("memory/entities/An.md", "works_at [[Acme]]", "likes [[Tea]] (to 2020)")
    folder.note("memory/entities/Acme.md", 'based_in [[Huế "old"]] (2019)')
    assert "An works_at Acme" in mem("graph", "An").stdout and "based_in" in mem("graph").stdout
    assert len(mem("graph", "An", "--as-of", "2019-06-01", "--json").json()["relations"]) == 2
    assert 'n2["Huế #34;old#34;"]' in mem("graph", "An", "--depth", "2", "--mermaid").stdout


async def test_relations_follow_their_fact(folder, script, mw):
    [proposal] = (await mw.learn(chat(job(script, "Acme")), pending=True)).operations
    assert await holding(mw) == []
    await mw.approve(proposal.id)
    assert await holding(mw) == [("An", "works_at", "Acme")]
    await mw.forget(proposal.id)
    assert await holding(mw, history=True) == []

    [added] = (await mw.learn(chat(job(script, "Sao Travel")))).operations
    await mw.purge(added.id)
    assert "Sao Travel" not in folder.read("memory/entities/An.md")


async def test_rebuild_with_no_model_gives_the_same_memories_and_graph(script, mw, open_memory):
    script.decisions = {job(script, "Sao Travel"): ("DELETE", "Acme", "")}
    await mw.learn(chat(job(script, "Acme", date="2024-03-01"), job(script, "Sao Travel")), user="an")

    async def everything(memory):
        listed = [await memory.list_memories(all_scopes=True, status=s) for s in ("active", "forgotten")]
        return listed, await memory.graph(history=True, all_scopes=True)

    before = await everything(mw)
    await mw.close()
    plain = await open_memory(llm__model=None)
    await plain.rebuild_index()
    assert await everything(plain) == before and all(before[0]) and len(before[1].relations) == 2
