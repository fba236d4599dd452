"""Runs in memweave 0.2.1's own environment: reads a job as JSON and prints each question's hits."""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from memweave import EmbeddingConfig, MemoryConfig, MemWeave


async def answer(job: dict[str, Any]) -> list[list[tuple[str, int, int]]]:
    config = MemoryConfig(
        workspace_dir=job["folder"],
        db_path=Path(job["folder"], ".peer", "index.sqlite"),
        embedding=EmbeddingConfig(model="openai/minilm", api_base=job["address"], api_key="none"),
        progress=False,
    )
    async with MemWeave(config) as memory:
        await memory.index()
        found = [await memory.search(question, **job["options"]) for question in job["questions"]]
    return [[(hit.path, hit.start_line, hit.end_line) for hit in hits] for hits in found]


if __name__ == "__main__":
    print(json.dumps(asyncio.run(answer(json.load(sys.stdin)))))
