"""One search with mempalace on local Chroma: FOLDER ADDRESS QUERY, or --index for the query."""

import os
import sys


def main(folder: str, address: str, query: str) -> None:
    model = {"MODEL": "openai-compat", "API_URL": address, "API_MODEL": "minilm"}
    os.environ.update({f"MEMPALACE_EMBEDDING_{name}": value for name, value in model.items()})
    if query == "--index":
        from mempalace.miner import mine

        mine(f"{folder}/memory", f"{folder}/palace")
    else:
        from mempalace.searcher import search_memories

        if not search_memories(query, f"{folder}/palace").get("results"):
            sys.exit("found nothing")


if __name__ == "__main__":
    main(*sys.argv[1:])
