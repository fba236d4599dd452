"""Runs in mem0's own environment, with no inference: reads a job as JSON and prints each question's hits."""

import json
import sys
from pathlib import Path
from typing import Any

from mem0 import Memory


def answer(job: dict[str, Any]) -> list[list[tuple[str, int, int]]]:
    folder, server = Path(job["folder"]), {"openai_base_url": job["address"]}
    memory = Memory.from_config(
        {
            "embedder": {"provider": "openai", "config": {"model": "minilm", **server}},
            "llm": {"provider": "openai", "config": server},
            "vector_store": {
                "provider": "qdrant",
                "config": {"path": ":memory:", "embedding_model_dims": 384},
            },
            "history_db_path": ":memory:",
        }
    )
    for file in sorted((folder / "memory").glob("*.md")):
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if line.startswith("- "):
                place = {"file": f"memory/{file.name}", "line": number}
                memory.add(line[2:], user_id="all", metadata=place, infer=False)
    options = {"filters": {"user_id": "all"}, "top_k": job["options"]["max_results"], "threshold": 0}
    found = (
        [hit["metadata"] for hit in memory.search(text, **options)["results"]] for text in job["questions"]
    )
    return [[(place["file"], place["line"], place["line"]) for place in places] for places in found]


if __name__ == "__main__":
    print(json.dumps(answer(json.load(sys.stdin))))
