"""Kill writers, `learn`, `purge`, indexers and rebuilds at random moments, and check that nothing is lost.

python -m benchmarks.soak [--rounds 250] [--seed 1]
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import random
import re
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from benchmarks import soak_jobs as jobs
from memweave import SyncMemWeave

_LONGEST_SECONDS = 0.5
_ROUNDS_A_WORKSPACE = 10  # in a large one, most kills would fall into the same long step
_PRELOADED = ["benchmarks.soak_jobs", "memweave.api.operations", "memweave.learning.learn", "filelock"]
_WHOLE_LINE = re.compile(r"- (~~)?Fact \w+(, revised)?\.(?(1)~~) <!-- mem [^>]* -->")


class LossError(Exception):
    """Something that was acknowledged is gone, or the next command does not work."""


def soak(root: Path, rounds: int, seed: int) -> Counter[str]:
    """Each round kills a writer, a `learn` and a `purge`, and with them a writer, an indexer or a rebuild."""
    chance, done = random.Random(seed), Counter[str]()
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(_PRELOADED)
    reported: dict[str, dict[str, list[str]]] = defaultdict(dict)  # by job and key: the states allowed
    (root / "memory").mkdir(parents=True, exist_ok=True)
    for number in range(rounds):
        for day in range(1, 6):  # work for the indexer
            (root / f"memory/2026-01-0{day}.md").write_text(f"- Log {number} of day {day}.\n" * 3)
        chosen = (jobs.write, jobs.learn, jobs.purge, (jobs.write, jobs.index, jobs.rebuild)[number % 3])
        workers: list[tuple[str, Any, Any]] = []
        try:
            for place, job in enumerate(chosen):
                ours, theirs = processes.Pipe(duplex=False)
                worker = processes.Process(target=jobs.work, args=(job, root, f"r{number}w{place}", theirs))
                worker.start()
                theirs.close()
                workers.append((job.__name__, worker, ours))
            for _, _, pipe in workers:
                pipe.recv()
            for name, worker, _ in chance.sample(workers, len(workers)):
                time.sleep(chance.uniform(0, _LONGEST_SECONDS))
                _require(worker.is_alive(), f"{name} failed before it was killed")
                worker.kill()
        finally:
            for _, worker, _ in workers:
                worker.kill()
                worker.join()
        for name, _, pipe in workers:
            done[f"kills during {name}"] += 1
            with pipe, contextlib.suppress(EOFError):
                while True:
                    key, *states = pipe.recv()
                    reported[name][key] = states
                    done["acknowledged changes"] += states != ["begun"]
        stored = b"".join(path.read_bytes() for path in root.rglob("*") if path.is_file())
        _require(not any(marker.encode() in stored for marker in reported["purge"]), "purged text is stored")
        with jobs.opened(root) as memory:
            _check_learning(memory, reported["learn"])
        _check(root, reported["write"], number)
    return done


def _check_learning(memory: SyncMemWeave, states: dict[str, list[str]]) -> None:
    """A run that was killed is repeated, as its user would. Then each fact and relation is there once."""
    for name in [name for name, state in states.items() if state == ["begun"]]:
        jobs.learn(memory, name, 0, lambda key, state: states.update({key: [state]}))
    facts = Counter(found.text for found in memory.list_memories(all_scopes=True))
    relations = Counter(link.target for link in memory.graph(all_scopes=True).relations)
    for name in states:
        counts = facts[f"Learned {name}."], relations[f"Thing {name}"]
        _require(counts == (1, 1), f"the fact and the relation of {name} are there {counts} times")


def _check(root: Path, allowed: dict[str, list[str]], number: int) -> None:
    facts = root / "memory/facts.md"
    text = facts.read_text() if facts.exists() else "\n"
    lines = list(filter(None, text.split("\n")))
    _require(text.endswith("\n") and all(map(_WHOLE_LINE.fullmatch, lines)), "facts.md is torn")
    with jobs.opened(root) as memory:
        memory.purge(user="gone")  # completes one that was killed
        hits = memory.search(f"Log {number} of day 3")
        _require(
            bool(hits) and hits[0].snippet == f"- Log {number} of day 3.", "a search misses the latest log"
        )
        listed = [*memory.list_memories(), *memory.list_memories(status="forgotten")]
        stored = {m.id: m.text if m.status == "active" else "" for m in listed if m.path == "memory/facts.md"}
        _require(len(stored) == len(lines), "the index and the file differ, or a line stands twice")
        for memory_id, states in allowed.items():
            _require(
                stored.get(memory_id) in states, f"{memory_id} is {stored.get(memory_id)!r}, not in {states}"
            )
        faults = [finding.message for finding in memory.doctor() if finding.status != "ok"]
        _require(not faults, f"doctor says {faults}")


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise LossError(fault)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=250)
    parser.add_argument("--seed", type=int, default=1)
    arguments, done = parser.parse_args(), Counter[str]()
    for first in range(0, arguments.rounds, _ROUNDS_A_WORKSPACE):
        with tempfile.TemporaryDirectory() as root:
            rounds = min(_ROUNDS_A_WORKSPACE, arguments.rounds - first)
            done += soak(Path(root), rounds, arguments.seed * 100_000 + first)
    print("Nothing was lost:", ", ".join(f"{number:,} {what}" for what, number in sorted(done.items())))


if __name__ == "__main__":
    main()
