from typing import TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

from memweave import EmbeddingConfig, MemoryConfig
from memweave.integrations.langgraph import MemWeaveStore


@pytest.fixture
def store(folder):
    with MemWeaveStore(MemoryConfig(workspace_dir=folder.root, progress=False)) as opened:
        yield opened


class State(TypedDict):
    said: str
    recalled: list


async def test_graph_remembers_between_runs_and_a_person_can_correct_it(folder, store):
    def turn(state):
        hits = get_store().search(("users", "an"), query=state["said"], limit=1)
        get_store().put(("users", "an", "facts"), state["said"], {"text": state["said"], "sure": True})
        return {"recalled": [hit.value for hit in hits]}

    graph = StateGraph(State).add_node(turn).add_edge(START, "turn").compile(store=store)
    await store.aput(("users", "bo"), "1", {"text": "What can I not eat? Shrimp."})
    assert graph.invoke({"said": "I am allergic to peanuts."})["recalled"] == []
    graph.invoke({"said": "I drive a scooter."})
    folder.write("memory/facts.md", folder.read("memory/facts.md").replace("peanuts. <", "cashews. <"))
    answer = await graph.ainvoke({"said": "What can I not eat?"})
    assert answer["recalled"] == [{"text": "I am allergic to cashews.", "sure": True}]


def test_filters_expiry_and_unindexed_items(folder, store):
    for number in range(4):
        store.put(
            ("n",), str(number), {"text": "The kiln.", "size": number}, index=False if number == 3 else None
        )
    assert [item.key for item in store.search(("n",), filter={"size": {"$gte": 1}}, offset=1)] == ["2", "3"]
    assert {item.key for item in store.search((), query="kiln", filter={"size": {"$ne": 0}})} == {"1", "2"}
    store.put(("n",), "0", {"text": "Soon gone."}, ttl=5)
    assert "expires=" in folder.read("memory/facts.md")
    store.put(("n",), "0", {"text": "Here to stay."})
    assert store.get(("n",), "0").value == {"text": "Here to stay."}
    assert "expires=" not in folder.read("memory/facts.md").splitlines()[-1]


NAMESPACES = st.lists(st.sampled_from(["a", "1", "Huế /"]), min_size=1, max_size=2).map(tuple)
VALUES = st.dictionaries(
    st.sampled_from(["text", "data", "n"]), st.text(max_size=8) | st.integers() | st.none()
)


@settings(max_examples=25)
@given(st.lists(st.tuples(NAMESPACES, st.sampled_from(["1", "1.0", "k"]), st.none() | VALUES), max_size=8))
def test_store_answers_as_langgraphs_own(tmp_path_factory, puts):
    def view(store):
        for namespace, key, value in puts:
            store.delete(namespace, key) if value is None else store.put(namespace, key, value)
        items = {(i.namespace, i.key): i.value for i in store.search(("a",), limit=100)}
        return items, [
            item and item.value for item in (store.get(namespace, key) for namespace, key, _ in puts)
        ]

    config = MemoryConfig(workspace_dir=tmp_path_factory.mktemp("store"), embedding=EmbeddingConfig("none"))
    with MemWeaveStore(config) as store:
        assert view(store) == view(InMemoryStore())
        held = sorted({item.namespace for item in store.search((), limit=100)})
        assert store.list_namespaces(suffix=("1",)) == [
            namespace for namespace in held if namespace[-1] == "1"
        ]
        assert store.list_namespaces(max_depth=1) == sorted({namespace[:1] for namespace in held})


def test_whole_conversation_as_a_query_is_searched_by_its_end(folder):
    with MemWeaveStore(MemoryConfig(workspace_dir=folder.root, progress=False)) as store:
        store.put(("an",), "diet", {"text": "Allergic to peanuts."})
        store.put(("an",), "car", {"text": "Drives a blue van."})
        talk = "We spoke about the blue van. " * 1000 + "Hm. " * 250 + "Which food am I allergic to? Peanuts?"
        assert store.search(("an",), query=talk)[0].key == "diet"
