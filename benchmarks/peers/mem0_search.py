"""One search with mem0 on local Qdrant, with no inference: FOLDER ADDRESS QUERY, or --index for the query."""

import sys
from pathlib import Path

from mem0 import Memory


def main(folder: str, address: str, query: str) -> None:
    store = {"path": f"{folder}/qdrant", "on_disk": True, "embedding_model_dims": 384}
    memory = Memory.from_config(
        {
            "embedder": {"provider": "openai", "config": {"model": "minilm", "openai_base_url": address}},
            "llm": {"provider": "openai", "config": {"openai_base_url": address}},
            "vector_store": {"provider": "qdrant", "config": store},
        }
    )
    if query != "--index":
        if not memory.search(query, filters={"user_id": "all"}, threshold=0)["results"]:
            sys.exit("found nothing")
    elif not memory.get_all(filters={"user_id": "all"})["results"]:
        for file in Path(folder, "memory").rglob("*.md"):
            lines = [
                line[2:] for line in file.read_text(encoding="utf-8").splitlines() if line.startswith("- ")
            ]
            memory.add([{"role": "user", "content": line} for line in lines], user_id="all", infer=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
