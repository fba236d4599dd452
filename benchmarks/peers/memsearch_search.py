"""One search with memsearch on Milvus Lite: FOLDER ADDRESS QUERY, or --index for the query."""

import asyncio
import sys

from memsearch import MemSearch


async def main(folder: str, address: str, query: str) -> None:
    model = {"embedding_model": "minilm", "embedding_base_url": address, "embedding_api_key": "none"}
    memory = MemSearch([f"{folder}/memory"], milvus_uri=f"{folder}/milvus.db", **model)
    if query == "--index":
        await memory.index()
    elif not await memory.search(query):
        sys.exit("found nothing")
    memory.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
