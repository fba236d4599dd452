import shutil

import pytest

from memweave.workspace import atomic
from tests.learning.conftest import chat

SAID = "I work at Zeppelin Works."
RELATION = {"source": "An", "relation": "works_at", "target": "Zeppelin Works"}


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def one_fact(script):
    script.facts[SAID] = [{"text": "An works at Zeppelin Works.", "relations": [RELATION]}]


async def holds(memory):
    facts, graph = await memory.list_memories(user="an"), await memory.graph("An", user="an")
    return [fact.text for fact in facts], [link.target for link in graph.relations]


@pytest.mark.parametrize("saved", range(5))
async def test_run_that_dies_between_any_two_files_is_whole_after_the_next(mw, monkeypatch, saved):
    publish, left = atomic._publish, iter(range(saved))

    def dying(item):
        if next(left, None) is None:
            raise Killed
        publish(item)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(atomic, "_publish", dying)
        await mw.learn(chat(SAID), user="an")
    await mw.learn(chat(SAID), user="an")
    assert await holds(mw) == (["An works at Zeppelin Works."], ["Zeppelin Works"])


async def test_fact_that_an_older_version_left_without_relations_gets_them(folder, mw):
    await mw.learn(chat(SAID), user="an")
    await mw.close()
    for name in ("entities", "conversations"):
        shutil.rmtree(folder.root / "memory" / name)
    await mw.learn(chat(SAID), user="an")
    assert await holds(mw) == (["An works at Zeppelin Works."], ["Zeppelin Works"])


async def test_purge_takes_the_relations_entities_and_summary_of_a_fact(folder, mw):
    [operation, *_] = (await mw.learn(chat(SAID, *"abcdefghijkl"), user="an", conversation="c")).operations
    await mw.close()
    assert sum(b"Zeppelin" in data for data in folder.snapshot().values()) == 4
    await mw.purge(operation.id, user="an")
    assert [
        path for path in folder.root.rglob("*") if path.is_file() and b"eppelin" in path.read_bytes()
    ] == []
