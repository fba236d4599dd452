"""Kill writers, the indexer and rebuilds at random moments, and check that nothing is lost.

python -m benchmarks.soak [--rounds 100] [--seed 1]
"""

from __future__ import annotations

import argparse
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from memweave import SyncMemWeave, load_config

JOBS = ("write", "index", "rebuild")
_LONGEST_SECONDS = 0.6
_WHOLE_LINE = re.compile(r"- (~~)?Fact \w+(, revised)?\.(?(1)~~) <!-- mem [^>]* -->")


class LossError(Exception):
    """Something that was acknowledged is gone, or the next command does not work."""


def soak(root: Path, rounds: int, seed: int) -> Counter[str]:
    """Each round kills a writer, and with it another writer, an indexer or a rebuild."""
    chance, done = random.Random(seed), Counter[str]()
    allowed: dict[str, set[str]] = {}  # by id: the state last acknowledged, and the one then under way
    (root / "memory").mkdir(parents=True, exist_ok=True)
    for number in range(rounds):
        for day in range(1, 6):  # work for the indexer
            (root / f"memory/2026-01-0{day}.md").write_text(f"- Log {number} of day {day}.\n" * 3)
        jobs = ("write", JOBS[number % len(JOBS)])
        workers = [_start(job, root, f"r{number}w{n}") for n, job in enumerate(jobs)]
        try:
            for worker in workers:
                _require(worker.stdout is not None and worker.stdout.readline() == "ready\n", "no start")
            for worker in chance.sample(workers, len(workers)):
                time.sleep(chance.uniform(0, _LONGEST_SECONDS))
                _require(worker.poll() is None, "a worker failed before it was killed")
                worker.kill()
        finally:
            for worker in workers:
                worker.kill()
        for job, worker in zip(jobs, workers, strict=True):
            done[f"kills during {job}"] += 1
            for line in worker.communicate()[0].split("\n")[:-1]:
                memory_id, *states = json.loads(line)
                allowed[memory_id] = set(states)
                done["acknowledged changes"] += 1
        _check(root, allowed, number)
    return done


def _check(root: Path, allowed: dict[str, set[str]], number: int) -> None:
    facts = root / "memory/facts.md"
    text = facts.read_text() if facts.exists() else "\n"
    lines = list(filter(None, text.split("\n")))
    _require(text.endswith("\n") and all(map(_WHOLE_LINE.fullmatch, lines)), "facts.md is torn")
    with SyncMemWeave(load_config(root, {"progress": False})) as memory:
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


def _start(job: str, root: Path, name: str) -> subprocess.Popen[str]:
    command = [sys.executable, "-m", "benchmarks.soak", "--worker", job, str(root), name]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=Path(__file__).parent.parent)


def _work(job: str, root: str, name: str) -> None:
    """After each change a writer prints what now holds, and what its next change would make of it."""

    def report(*values: str) -> None:
        print(json.dumps(values), flush=True)

    with SyncMemWeave(load_config(root, {"progress": False})) as memory:
        memory.search("load the model", strategy="vector") if job == "write" else memory.status()
        print("ready", flush=True)
        for number in itertools.count():
            if job != "write":
                memory.rebuild_index() if job == "rebuild" else memory.index(force=True)
                continue
            text, revised = f"Fact {name}n{number}.", f"Fact {name}n{number}, revised."
            memory_id = memory.remember(text).id
            if number % 3 == 0:
                report(memory_id, text, revised)
                memory.update(memory_id, text := revised)
            if number % 4 == 1:
                report(memory_id, text, "")
                memory.forget(memory_id)
                text = ""
            report(memory_id, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--worker", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        _work(*arguments.worker)
    with tempfile.TemporaryDirectory() as root:
        done = soak(Path(root), arguments.rounds, arguments.seed)
    print("Nothing was lost:", ", ".join(f"{number:,} {what}" for what, number in sorted(done.items())))


if __name__ == "__main__":
    main()
