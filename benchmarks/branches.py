"""Clones that remember, update and forget on branches, and merge with real git and no merge attributes.

python -m benchmarks.branches [--clones 5] [--rounds 200] [--seed 1] [--newest N] [--only-add] [--one-file]
"""

from __future__ import annotations

import argparse
import os
import random
import subprocess
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memweave import SyncMemWeave, load_config

_MARKERS = (b"<<<<<<< ", b"=======", b">>>>>>> ")
_KINDS: tuple[dict[str, Any], ...] = ({}, {}, {"type": "episodic"}, {"user": "an"})
State = dict[str, str | None]  # each id's text, or None if it is forgotten


@dataclass
class Branch:
    name: str
    base: State
    changes: State = field(default_factory=dict)
    lines_above: str = ""  # those directly above the lines that it added

    @property
    def only_adds(self) -> bool:
        return self.base.keys().isdisjoint(self.changes)


class Clone:
    def __init__(self, root: Path, memory: SyncMemWeave) -> None:
        self.root, self.memory = root, memory
        self.branches: list[Branch] = []


def git(root: Path, *arguments: str, check: bool = True) -> subprocess.CompletedProcess[str]:
    command = ["git", "-c", "user.name=Sim", "-c", "user.email=sim@example.com", *arguments]
    alone = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(command, cwd=root, env=alone, check=check, capture_output=True, text=True)


class Team:
    """`main` is what the main branch must hold. `counts` has what happened, and each fault."""

    def __init__(self, seed: int, newest: int, editing: float) -> None:
        """The share `editing` of the branches edit. They pick from the `newest` memories, or all for 0."""
        self._editing = editing
        self._random, self._newest, self._written = random.Random(seed), newest, 0
        self.main: State = {}
        self.counts: Counter[str] = Counter()

    def play(self, clone: Clone, number: int) -> None:
        """A clone may have two branches open, which wait while the others merge theirs."""
        if len(clone.branches) < 2:
            git(clone.root, "fetch", "-q")
            clone.branches.append(Branch(f"work-{number}", dict(self.main)))
            git(clone.root, "checkout", "-q", "-b", clone.branches[-1].name, "origin/main")
            self._work(clone, clone.branches[-1])
        if len(clone.branches) == 2 or self._random.random() < 0.4:
            self._merge(clone, clone.branches.pop(self._random.randrange(len(clone.branches))))

    def _work(self, clone: Clone, branch: Branch) -> None:
        may_edit = self._random.random() < self._editing
        for _ in range(self._random.randint(1, 3)):
            self._written += 1
            text = f"Valve {self._written} was checked."
            newest = [name for name, said in (branch.base | branch.changes).items() if said][-self._newest :]
            if not (may_edit and newest):
                added = clone.memory.remember(text, **self._random.choice(_KINDS))
                branch.changes[added.id] = text
                branch.lines_above += ["", *(clone.root / added.path).read_text().splitlines()][
                    added.start_line - 1
                ]
            elif self._random.random() < 0.65:
                branch.changes[clone.memory.update(self._random.choice(newest), text, all_scopes=True).id] = (
                    text
                )
            else:
                branch.changes[clone.memory.forget(self._random.choice(newest), all_scopes=True).id] = None
        git(clone.root, "add", "-A")
        git(clone.root, "commit", "-q", "-m", branch.name)

    def _merge(self, clone: Clone, branch: Branch) -> None:
        git(clone.root, "fetch", "-q")
        git(clone.root, "checkout", "-q", "-B", "main", "origin/main")
        how = self._random.choice(("--squash", "--no-ff"))
        conflicts = git(clone.root, "merge", how, "--no-commit", branch.name, check=False).returncode != 0
        kind = "that only add" if branch.only_adds else "that edit"
        self.counts.update({f"merges {kind}": 1, f"merges {kind}, with a conflict in git": conflicts})
        edited = [name for name, text in branch.base.items() if self.main[name] != text]
        if branch.only_adds and not any(name in branch.lines_above for name in edited):
            self.counts["FAULT: additions conflict, with no edit of the line above"] += conflicts
        disputed = {
            name
            for name, text in branch.changes.items()
            if name in branch.base and self.main[name] not in (branch.base[name], text)
        }
        faults, recalled = clone.memory.check(), self._recalled(clone)
        self.counts["true conflicts"] += len(disputed)
        self.counts["FAULT: not reported"] += len(disputed - {fault.id for fault in faults})
        struck = [name for name in disputed if None in (self.main[name], branch.changes[name])]
        self.counts["FAULT: revived"] += sum(name in recalled for name in struck)

        self.main |= branch.changes
        for name in dict.fromkeys(fault.id for fault in faults if fault.id):
            self._settle(clone, name)
        for path in {fault.path for fault in clone.memory.check()}:
            self.counts["files whose markers were deleted by hand"] += 1
            lines = (clone.root / path).read_bytes().splitlines(keepends=True)
            (clone.root / path).write_bytes(b"".join(line for line in lines if not line.startswith(_MARKERS)))
        self._compare(self._recalled(clone))
        git(clone.root, "add", "-A")
        git(clone.root, "commit", "-q", "--allow-empty", "-m", f"Merge {branch.name}")
        git(clone.root, "push", "-q", "origin", "main")

    def _settle(self, clone: Clone, name: str) -> None:
        """The reviewer takes the version that changed, and the branch's where both did."""
        found = clone.memory.versions(name, all_scopes=True)
        texts = [None if version.status == "forgotten" else version.text for version in found]
        clone.memory.resolve(name, take=texts.index(self.main[name]) + 1, all_scopes=True)

    def _recalled(self, clone: Clone) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for memory in clone.memory.list_memories(all_scopes=True):
            found.setdefault(memory.id, []).append(memory.text)
        return found

    def _compare(self, recalled: dict[str, list[str]]) -> None:
        for name, text in self.main.items():
            found = recalled.get(name, [])
            self.counts["FAULT: lost"] += bool(text) and text not in found
            self.counts["FAULT: doubled"] += len(found) > 1
            self.counts["FAULT: revived"] += bool(found) and not text


def simulate(
    work: Path,
    clones: int,
    rounds: int,
    seed: int,
    *,
    newest: int = 0,
    editing: float = 0.5,
    separate_files: bool = True,
) -> Counter[str]:
    git(work, "init", "-q", "--bare", "-b", "main", "origin")
    git(work, "clone", "-q", "origin", "first")
    (work / "first/memory").mkdir()
    (work / "first/memory/MEMORY.md").write_text("# Memory\n")
    for command in (("add", "-A"), ("commit", "-m", "Start"), ("push", "origin", "HEAD:main")):
        git(work / "first", *command)
    team, turns = Team(seed, newest, editing), random.Random(seed)
    settings = {"embedding.model": "none", "progress": False, "separate_files": separate_files}
    settings |= {"commit_private": True, "require_user": False}  # so that users' files are merged too
    with ExitStack() as stack:
        members = []
        for root in (work / f"clone-{number}" for number in range(clones)):
            git(work, "clone", "-q", "origin", root.name)
            members.append(Clone(root, stack.enter_context(SyncMemWeave(load_config(root, settings)))))
        for number in range(rounds):
            team.play(turns.choice(members), number)
        files = git(work / "origin", "ls-tree", "-r", "--name-only", "main").stdout.split()
    team.counts.update({"memories": len(team.main), "files": len(files)})
    return team.counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--clones", 5), ("--rounds", 200), ("--seed", 1)):
        parser.add_argument(name, type=int, default=default)
    parser.add_argument("--newest", type=int, default=0, help="edit only among this many newest memories")
    parser.add_argument("--only-add", action="store_true", help="no branch updates or forgets")
    parser.add_argument("--one-file", action="store_true", help="with separate_files off")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        counts = simulate(
            Path(work),
            given.clones,
            given.rounds,
            given.seed,
            newest=given.newest,
            editing=0 if given.only_add else 0.5,
            separate_files=not given.one_file,
        )
    print("\n".join(f"{name}: {number}" for name, number in sorted(counts.items())))


if __name__ == "__main__":
    main()
