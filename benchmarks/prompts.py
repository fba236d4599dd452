"""How often the prompt hook stays silent when it should, and recalls when it should.

python -m benchmarks.prompts [--show]
"""

from __future__ import annotations

import argparse
import asyncio
import tempfile
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from memweave import MemWeave, load_config
from memweave.agents.adapters import ADAPTERS
from memweave.agents.adapters.base import Event, EventKind
from memweave.agents.handlers import handle
from memweave.agents.installs import MemoryLocation

SETS = sorted(Path(__file__).with_suffix("").glob("*.toml"))


class Outcome(NamedTuple):
    noisy: dict[str, str]  # the ordinary prompts that got something, with what they got
    missed: dict[str, str]
    ordinary: int
    bearing: int


async def measure(file: Path, root: Path) -> Outcome:
    data = tomllib.loads(await asyncio.to_thread(file.read_text, "utf-8"))
    async with MemWeave(load_config(root, {"progress": False})) as memory:
        await memory.remember_many([fact for fact, *_ in data["facts"]])
        for number, (prompt, answer, *_) in enumerate([*data["said"], *data["chatter"]]):
            await _hook(root, "answer", f"earlier-{number // 4}", prompt=prompt, answer=answer)
        await memory.index()
    wanted = {prompt: [fact] for fact, *prompts in data["facts"] for prompt in prompts}
    wanted |= {prompt: row[:2] for row in data["said"] for prompt in row[2:]}
    got = {
        prompt: await _hook(root, "prompt", prompt, prompt=prompt) for prompt in [*data["ordinary"], *wanted]
    }
    noisy = {prompt: got[prompt] for prompt in data["ordinary"] if got[prompt]}
    # Of an exchange, the longer line is the one that holds the fact.
    missed = {
        prompt: got[prompt] for prompt, lines in wanted.items() if max(lines, key=len) not in got[prompt]
    }
    return Outcome(noisy, missed, len(data["ordinary"]), len(wanted))


async def _hook(root: Path, kind: EventKind, conversation: str, **said: Any) -> str:
    context: list[str] = []
    await handle(
        ADAPTERS["claude"],
        Event(kind, kind, conversation, str(root), **said),
        MemoryLocation(root),
        root,
        context.append,
        print,
    )
    return "".join(context)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", action="store_true", help="list the prompts that went wrong")
    show = parser.parse_args().show
    print("| set | ordinary prompts that get nothing | prompts that get their memory |\n| --- | --- | --- |")
    for file in SETS:
        with tempfile.TemporaryDirectory() as root:
            noisy, missed, ordinary, bearing = asyncio.run(measure(file, Path(root)))
        print(
            f"| {file.stem} | {ordinary - len(noisy)} of {ordinary} | {bearing - len(missed)} of {bearing} |"
        )
        for prompt, context in (noisy | missed).items() if show else ():
            print(
                "noisy" if prompt in noisy else "missed",
                repr(prompt),
                *context.splitlines()[3:-1],
                sep="\n    ",
            )


if __name__ == "__main__":
    main()
