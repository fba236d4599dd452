"""Writes into a long file, and git's history of one memory among many commits."""

from __future__ import annotations

import argparse
import contextlib
import shutil
import subprocess
from pathlib import Path

from benchmarks import corpus
from benchmarks.speed_warm import opened
from benchmarks.timing import in_turns, row, shown, timed_row

_SIZES = (100, 10_000)
_COMMITS = 1_000


def marked(number: int, text: str) -> str:
    return f"- {text} <!-- mem id=m{number:07} at=2026-01-{1 + number // 400 % 28:02}T09:30+00:00 -->\n"


def emptied(root: Path) -> Path:
    shutil.rmtree(root, ignore_errors=True)
    (root / "memory").mkdir(parents=True)
    return root


async def writes(arguments: argparse.Namespace) -> None:
    texts, new = list(corpus.sentences(max(_SIZES))), corpus.queries()[:41]
    async with contextlib.AsyncExitStack() as stack:
        jobs = {}
        for size in _SIZES:
            root = emptied(arguments.work / f"writes-{size}")
            (root / "memory/facts.md").write_text("".join(map(marked, range(size), texts)), "utf-8")
            memory = await stack.enter_async_context(opened(root, watch=False))
            await memory.index()
            jobs[f"remember {size}"] = lambda n, memory=memory: memory.remember(new[n])
            jobs[f"update {size}"] = lambda n, m=memory, s=size: m.update(
                f"m{s // 2 + n:07}", f"Now: {new[n]}"
            )
            jobs[f"forget {size}"] = lambda n, memory=memory, s=size: memory.forget(f"m{s // 2 + n:07}")
        times = await in_turns(jobs, range(len(new)))
    for call in ("remember", "update", "forget"):
        few, many = (times[f"{call} {size}"].p50 for size in _SIZES)
        timed_row(f"`{call}` in a file of 10,000 lines, against 100", many, few)


async def history(arguments: argparse.Namespace) -> None:
    root, text, stream = emptied(arguments.work / "history"), "- A typed line.\n", []
    for number, sentence in enumerate(corpus.sentences(_COMMITS)):
        text += marked(number, sentence)
        about = f"committer Test <test@example.com> {1_700_000_000 + number} +0000\ndata 4\nnote"
        stream.append(
            f"commit refs/heads/main\n{about}\nM 644 inline memory/facts.md\ndata {len(text)}\n{text}\n"
        )
    for words, given in (
        ("init -q -b main", ""),
        ("fast-import --quiet", "".join(stream)),
        ("reset -q --hard", ""),
    ):
        subprocess.run(["git", *words.split()], cwd=root, input=given, text=True, check=True)
    async with opened(root, watch=False) as memory:
        names = {"never committed": (await memory.remember("Not yet in git.")).id, "marked": "m0000500"}
        names["typed"] = next(m.id for m in await memory.list_memories() if m.at is None)
        jobs = {
            f"`history` of a memory that is {kind}": lambda _, n=n: memory.history(n)
            for kind, n in names.items()
        }
        times = await in_turns(jobs | {"`log` of 10 commits": lambda _: memory.log(10)}, range(4))
    for name, taken in times.items():
        row(f"{name}, among 1,000 commits", shown(taken.p50))
