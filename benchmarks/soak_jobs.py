"""The jobs that the soak kills. Each repeats its work without end, and reports what has been acknowledged."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from memweave import SyncMemWeave, load_config

Report = Callable[..., None]


class Scripted:
    """A language model that makes a fact and a relation of each message."""

    async def complete(self, messages: list[dict[str, str]], *, tool: Any = None) -> str:
        said = json.loads(messages[-1]["content"]).get("new_messages")
        if not said:
            return '{"decisions": []}' if tool else "A summary."
        name = said[0]["text"]
        relation = {"source": f"Owner {name}", "relation": "owns", "target": f"Thing {name}"}
        return json.dumps({"facts": [{"text": f"Learned {name}.", "relations": [relation]}]})


def opened(root: Path) -> SyncMemWeave:
    return SyncMemWeave(
        load_config(root, {"progress": False, "require_user": False}), language_model=Scripted()
    )


def write(memory: SyncMemWeave, name: str, number: int, report: Report) -> None:
    """Report the state that holds now, and the one that the next change would make of it."""
    text, revised = f"Fact {name}.", f"Fact {name}, revised."
    memory_id = memory.remember(text).id
    if number % 3 == 0:
        report(memory_id, text, revised)
        memory.update(memory_id, text := revised)
    if number % 4 == 1:
        report(memory_id, text, "")
        memory.forget(memory_id)
        text = ""
    report(memory_id, text)


def learn(memory: SyncMemWeave, name: str, number: int, report: Report) -> None:
    report(name, "begun")
    memory.learn([{"role": "user", "content": name}], user=name.partition("n")[0], conversation=name)
    report(name, "done")


def purge(memory: SyncMemWeave, name: str, number: int, report: Report) -> None:
    memory.remember_many(
        [f"Secret zq{name}x.", {"text": f"Seen zq{name}x.", "type": "episodic"}], user="gone"
    )
    memory.purge(user="gone")
    report(f"zq{name}x")


def index(memory: SyncMemWeave, name: str, number: int, report: Report) -> None:
    memory.index(force=True)


def rebuild(memory: SyncMemWeave, name: str, number: int, report: Report) -> None:
    memory.rebuild_index()


def work(job: Callable[..., None], root: Path, name: str, pipe: Connection) -> None:
    with opened(root) as memory:
        memory.search("load the model", strategy="vector")
        pipe.send(None)
        for number in itertools.count():
            job(memory, f"{name}n{number}", number, lambda *values: pipe.send(values))
