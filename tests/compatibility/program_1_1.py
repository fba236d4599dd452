"""A program written against memweave 1.1. It uses what 1.0 did not have. Never edit it.

python program_1_1.py WORKSPACE_1_1 NEW_FOLDER
"""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import memweave
from memweave import MemWeave, SyncMemWeave, load_config
from memweave.exceptions import UserRequiredError
from memweave.integrations.tools import MemoryTools


def git(folder, *words):
    command = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *words]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def mem_json(folder, *words):
    command = [sys.executable, "-m", "memweave", "-w", folder, *words, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


async def truth(mem, folder):
    hits = await mem.search("Bát Tràng clay", history=True)
    assert {hit.status for hit in hits} >= {"active", "replaced"}
    old = await mem.remember("The studio opens at nine.", at="2026-01-05T09:00")
    new = await mem.remember("The studio opens at ten now.", at="2026-03-05T09:00")
    assert old.id in [memory.id for memory in new.related]
    assert (old.id, new.id) in [(pair.old.id, pair.new.id) for pair in await mem.conflicts()]
    [hit] = [hit for hit in await mem.search("The studio opens at nine.") if hit.id == old.id]
    assert [note.id for note in hit.later][:1] == [new.id]
    await mem.resolve(old.id, new.id, replace=True)
    assert (await mem.show(old.id)).replaced_by == new.id

    cited = (await mem.search("Firing goes to cone 6."))[0]
    assert (cited.via, cited.stale) == ("agent", False)
    Path(folder, "kiln.txt").write_text("cone = 10\n")
    assert (await mem.show(cited.id)).stale
    assert "conflicts" in await MemoryTools(mem).call("memory_conflicts", {})


async def teams(mem):
    await mem.commit()
    one, two = await mem.remember_many(["The kiln is blue.", "The wheel is red."])
    first = await mem.commit(ids=[one.id])
    assert [change.id for change in await mem.diff()] == [two.id]
    assert [change.id for change in await mem.diff("HEAD~1..HEAD")] == [one.id]
    await mem.update(one.id, "The kiln is green.")
    await mem.commit()
    assert (await mem.restore(one.id, rev=first.rev)).text == "The kiln is blue."
    waiting = await mem.remember("The door is oak.", pending=True)
    assert (await mem.approve(waiting.id)).status == "active" and await mem.check() == []


def services(folder):
    with SyncMemWeave(load_config(folder, {"require_user": True, "progress": False})) as mem:
        try:
            mem.remember("For whom?")
        except UserRequiredError:
            stored = [mem.remember(f"Order {n}.", user="cy", metadata={"n": n}) for n in range(3)]
        assert mem.list_memories(user="cy", metadata={"n": {"gte": 2}}) == stored[2:]
        assert mem.list_memories(user="cy", after=stored[0].id, limit=1) == stored[1:2]
        assert "cy" in mem.users() and len(mem.export(user="cy").splitlines()) == 3
        log = Path(folder, "said.json")
        log.write_text('[{"role": "user", "content": "My parcel came late again."}]')
        mem.import_history([log], user="cy")
        assert mem.search("late parcel", user="cy")[0].via == "import"
        mem.learn([{"role": "user", "content": "I collect teapots."}], user="cy", conversation="tea")
        assert mem.purge(conversation="tea", user="cy").memories
        assert mem.doctor("MEMORY.md")[0].status == "ok"
        return stored[0].id


async def main(folder):
    async with MemWeave(load_config(folder, {"progress": False})) as mem:
        await truth(mem, folder)
        await teams(mem)


if __name__ == "__main__":
    copy = shutil.copytree(sys.argv[1], sys.argv[2])
    for step in ("init -q", "add -A", "commit -qm Start"):
        git(copy, *step.split())
    asyncio.run(main(copy))
    name = services(copy)
    assert mem_json(copy, "show", name, "--user", "cy")["text"] == "Order 0."
    assert "cy" in mem_json(copy, "users")
    print("passed with", memweave.__version__)
