"""Runs in memsearch's own environment: reads a job as JSON and prints each question's hits."""

import asyncio
import json
import os
import sys
from typing import Any

from memsearch import MemSearch


async def answer(job: dict[str, Any]) -> list[list[tuple[str, int, int]]]:
    folder = job["folder"]
    model = {"embedding_model": "minilm", "embedding_base_url": job["address"], "embedding_api_key": "none"}
    memory = MemSearch([f"{folder}/memory"], milvus_uri=f"{folder}/milvus.db", **model)
    await memory.index()
    found = [await memory.search(text, top_k=job["options"]["max_results"]) for text in job["questions"]]
    memory.close()
    return [
        [(f"memory/{os.path.basename(h['source'])}", h["start_line"], h["end_line"]) for h in hits]
        for hits in found
    ]


if __name__ == "__main__":
    print(json.dumps(asyncio.run(answer(json.load(sys.stdin)))))
