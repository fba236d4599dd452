"""A program written against memweave 1.0. Never edit it.

python program_1_0.py WORKSPACE_1_0 NEW_FOLDER
"""

import asyncio
import datetime as dt
import shutil
import subprocess
import sys

import memweave
from memweave import MemoryConfig, MemWeave, ModelReply, RawSearchRow, SyncMemWeave
from memweave.cli import cli
from memweave.config import EmbeddingConfig, QueryConfig
from memweave.exceptions import ConfigError, MemoryNotFoundError, ScopeError
from memweave.integrations.tools import MemoryTools
from memweave.search.retrieval import RawSearchRow as StrategyRow
from memweave.types import SearchResult

DAY = dt.date(2026, 6, 17)


class Model:
    async def complete(self, messages, *, tool=None):
        if tool is None:
            return "- Kiln talk."
        answer = '{"facts": [{"text": "Bo owns a kiln.", "message": 0}], "operation": "ADD", "id": ""}'
        return ModelReply(tool_arguments=answer, tokens_used=3)


class Letters:
    async def embed_query(self, text):
        return [1.0 + text.count(letter) for letter in "aeiou"]

    async def embed_batch(self, texts):
        return [await self.embed_query(text) for text in texts]


class Fixed:
    async def search(self, db, query, query_vec, model, limit, *, source_filter=None):
        return [RawSearchRow("1", "MEMORY.md", "memory", 3, 3, "The studio is in Huế.", 0.9)]

    async def apply(self, rows, query, **kwargs):
        return rows[: kwargs.get("keep")]


async def fails(call, error):
    try:
        await call
    except error as raised:
        return isinstance(raised, memweave.MemWeaveError)
    return False


async def read(mem):
    hits = await mem.search(
        "what is our cache?", user="an", as_of=DAY, max_results=3, explain=True, rerank=False
    )
    assert isinstance(hits[0], SearchResult) and hits.best_score > 0
    assert (hits[0].path, hits[0].type, hits[0].user) == ("memory/users/an.md", "decision", "an")
    assert await mem.search(
        "缓存", strategy="keyword", since=DAY, until=DAY, source_filter="memory", user="an"
    )
    assert await mem.search(
        "kiln", namespace="shop", metadata={"size": 2}, mmr_lambda=0.5, decay=False, also=[]
    )
    assert await mem.search("kiln", decay_half_life_days=30, min_score=0, all_scopes=True)
    assert (await mem.get("MEMORY.md", 3, 3)).text == "- The studio is in Huế."
    assert "currency: VND" in await mem.context("money", user="an", max_tokens=400)
    assert [task.text for task in await mem.list_memories(tasks="open", limit=5)] == ["Order clay."]
    assert [link.target for link in (await mem.graph("An", user="an", depth=2)).relations] == ["Sao Travel"]
    assert (await MemoryTools(mem, user="an").call("memory_search", {"query": "cache"}))["results"]


async def write(mem):
    async with mem.session("run") as session:
        old = await mem.remember("The glaze is blue.", user="bo", importance=0.9, ttl="7d", metadata={"a": 1})
        assert (await mem.remember("The glaze is blue.", user="bo")).duplicate
    assert [change.kind for change in session.commit.changes] == ["added"]
    assert (await mem.update(old.id, "The glaze is red.", user="bo", reason="new batch", pinned=True)).rev > 1
    assert [change.text for change in await mem.diff()] == ["The glaze is red."]
    assert (await mem.restore(old.id)).text == "The glaze is blue."
    new = await mem.remember("The glaze is green.", user="bo", replaces=old.id)
    commit = await mem.commit("Green")
    assert (await mem.log(1))[0].rev == commit.rev == (await mem.history(new.id, user="bo"))[0].rev
    assert len((await mem.revert(commit.rev)).changes) == 2
    assert (await mem.forget(old.id, user="bo", reason="sold")).status == "forgotten"
    assert await fails(mem.forget(old.id), MemoryNotFoundError) and await fails(
        mem.remember(" "), ConfigError
    )
    one, _ = await mem.remember_many(["One.", {"text": "Two.", "type": "episodic"}])
    assert await fails(mem.forget(one.id, user="bo"), ScopeError)
    assert (
        await mem.prune(max_age={"episodic": "1d"}, duplicates=True, dry_run=True, all_scopes=True)
    ).memories

    await mem.set_preferences("bo", {"a": 1, "b": [2]})
    await mem.set_preference("bo", "c", True)
    assert (
        await mem.unset_preference("bo", "a")
        == await mem.preferences("bo")
        == {"units": "metric", "b": [2], "c": True}
    )
    said = [{"role": "user", "content": "I own a kiln."}]
    [operation] = (await mem.learn(said, user="bo", conversation="kiln", pending=True)).operations
    assert (await mem.approve(operation.id, user="bo")).text == "Bo owns a kiln."
    assert await mem.flush(said) == "- Kiln talk."
    assert (await mem.purge(user="bo")).files_deleted


async def main(root):
    config = MemoryConfig(workspace_dir=root, progress=False, query=QueryConfig(max_results=6))
    assert MemoryConfig.from_dict(config.to_dict()) == config and config.memory_dir.name == "memory"
    async with MemWeave(config, language_model=Model()) as mem:
        assert (
            (await mem.index(force=True)).files_indexed
            == len(await mem.files())
            == (await mem.status()).files
        )
        assert (await mem.add("MEMORY.md")).files_skipped == 1 and (await mem.rebuild_index()).chunks_created
        assert await mem.init() == [] and all(finding.status != "error" for finding in await mem.doctor())
        await mem.start_watching()
        await read(mem)
        await mem.stop_watching()
        await write(mem)


if __name__ == "__main__":
    folder = shutil.copytree(sys.argv[1], sys.argv[2])
    for command in (
        ["init", "-q"],
        ["add", "-A"],
        ["-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-qm", "Start"],
    ):
        subprocess.run(["git", *command], cwd=folder, check=True)
    asyncio.run(main(folder))
    settings = memweave.load_config(folder, {"progress": False})
    with SyncMemWeave(settings, embedding_provider=Letters()) as memory:
        memory.register_strategy("fixed", Fixed())
        memory.register_postprocessor(Fixed())
        assert (
            memory.search("x", strategy="fixed")[0].path == "MEMORY.md"
            and memory.search("kiln", keep=0) == []
        )
    assert StrategyRow is RawSearchRow and cli.commands and EmbeddingConfig(model="none").timeout
    memweave.enable_logging()
    print("passed with", memweave.__version__)
