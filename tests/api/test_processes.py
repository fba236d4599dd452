"""Processes as servers run them: forked, and with many workspaces open."""

import os

import pytest

from tests.support import run_python

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("each_backend"),
    pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it counts what Linux lists"),
]

FORKING = """
import os, signal, sys
from memweave import SyncMemWeave, load_config

memory = SyncMemWeave(load_config(sys.argv[1], {"progress": False}))
memory.remember("The parent fired the kiln.")
children = []
for number in range(3):
    if (child := os.fork()) == 0:
        signal.alarm(120)
        memory.remember(f"Child {number} glazed a bowl.")
        found = memory.search("who heated the oven?", min_score=0, max_results=9)
        memory.close()
        os._exit(0 if any("parent" in hit.snippet for hit in found) else 1)
    children.append(child)
    memory.search("kiln")
print([os.waitpid(child, 0)[1] for child in children], len(memory.list_memories()))
print({finding.status for finding in memory.doctor()})
"""
MANY = """
import asyncio, os, resource, sys
from memweave import MemWeave, load_config
from memweave.index.sqlite import connection
from memweave.embeddings.onnx import OnnxEmbeddings

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
connection.IDLE_SECONDS, loads, load = 1, [], OnnxEmbeddings._load
OnnxEmbeddings._load = lambda self: loads.append(1) or load(self)

def held():
    with os.scandir("/proc/self/fd") as entries:
        return [os.readlink(entry.path) for entry in entries if os.path.exists(entry.path)]

async def main():
    settings = {"progress": False, "postgres.pool_size": 6}
    every = [MemWeave(load_config(f"{sys.argv[1]}/{n}", settings)) for n in range(int(sys.argv[2]))]
    await asyncio.gather(*(memory.remember(f"Kiln {n}.") for n, memory in enumerate(every)))
    found = await asyncio.gather(*(memory.search("kiln") for memory in every))
    assert [hits[0].snippet for hits in found] == [f"- Kiln {n}." for n in range(len(every))]
    sockets = sum(name.startswith("socket") for name in held()) - 2  # the event loop has a pair
    print(len(os.listdir("/proc/self/task")) < 50, sockets <= 6, len(loads))
    while any(sys.argv[1] in name for name in held()):
        await asyncio.sleep(0.2)
    await asyncio.gather(*(memory.close() for memory in every))

asyncio.run(main())
"""


def test_a_workspace_opened_before_a_fork_works_in_parent_and_children(folder):
    assert run_python(FORKING, folder.root) == "[0, 0, 0] 4\n{'ok'}\n"


def test_many_workspaces_share_a_model_threads_and_connections(folder):
    assert run_python(MANY, folder.root, 200) == "True True 1\n"
