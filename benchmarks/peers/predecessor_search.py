"""One search with memweave 0.2.1: FOLDER ADDRESS QUERY, or --index for the query."""

import asyncio
import sys

from memweave import EmbeddingConfig, MemoryConfig, MemWeave


async def main(folder: str, address: str, query: str) -> None:
    embedding = EmbeddingConfig(model="openai/minilm", api_base=address, api_key="none")
    async with MemWeave(MemoryConfig(workspace_dir=folder, embedding=embedding, progress=False)) as memory:
        if query == "--index":
            await memory.index()
        elif not await memory.search(query, min_score=0):
            sys.exit("found nothing")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
